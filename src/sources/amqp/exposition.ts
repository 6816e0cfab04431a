import { GatewayError } from "../../model/errors.js";
import type { HttpClient } from "../../runtime/http/client.js";
import { isRelease } from "./mapping.js";
import type { Collection } from "../../store/collection.js";
import { TextFeed } from "../../formats/prometheus/feed.js";
import type { Reply } from "../../formats/prometheus/reply.js";
import type { SourceContext } from "../source.js";
import type { Sighting } from "./dialect.js";
import { withhold } from "./lines.js";
import { Names } from "./names.js";
import { ExpositionReader, type Fetched, type ExpositionRequest } from "./exposition-reader.js";
import type { CounterRepair } from "./repair.js";
import { reporter, TableTranslator, type Translation } from "./translator.js";
import type { TrueNames } from "./names/true-names.js";

export interface ExpositionOptions extends Pick<Translation, "dialect" | "endpoint" | "gives" | "filter"> {
  readonly context: SourceContext;
  readonly client: HttpClient;
  readonly repair: CounterRepair;
  readonly trueNames: TrueNames | undefined;
}

/** All that holds for as long as the node is the same release in the same mode. */
interface Era {
  readonly key: string;
  readonly names: Names;
  /** The families that it has given. */
  readonly given: Set<string>;
  /** By name: whether the counter may be stuck, and has never been seen to move. */
  readonly stuck: Map<string, boolean>;
  translator?: TableTranslator;
  translatorKey?: string;
}

export function familyMissing(what: string): GatewayError {
  return new GatewayError("FAMILY_MISSING", {
    message: `the reply lacks ${what}, which this broker gave before, so all of it was dropped`,
    hint: "look in the broker's log for an error while it wrote its metrics",
  });
}

/** One of a broker's pages of Prometheus text, on its way into a collection. */
export class Exposition {
  readonly #feed: TextFeed;
  readonly #reader: ExpositionReader;
  #skipped = false;
  #era: Era | undefined;

  constructor(private readonly options: ExpositionOptions) {
    this.#feed = new TextFeed(options.context.scanners, options.context.settings.limits.max_line_size);
    this.#reader = new ExpositionReader(this.#feed, options, (table) => this.#era?.names.replyStarts(table));
  }

  read(out: Collection, request: ExpositionRequest): Promise<Fetched> {
    return this.#reader.read(out, request);
  }

  /** Both brokers can fail part of the way through a reply and still answer 200. Throws if this is such a reply. */
  requireWhole(reply: Reply, node: Sighting, isSteady: (name: string) => boolean): void {
    const { given } = this.#eraOf(node);
    for (const name of given) if (!reply.families.has(name)) throw familyMissing(name);
    for (const name of reply.families.keys()) if (!given.has(name) && isSteady(name)) given.add(name);
  }

  /** @param serviceMs When the node began to serve, which is when its repaired totals were zero. */
  async write(
    out: Collection,
    reply: Reply,
    node: Sighting,
    serviceMs: number | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const { context, dialect, gives, repair, trueNames } = this.options;
    const era = this.#eraOf(node);
    dialect.amend(reply, node, gives.totals ? reporter(out, context) : undefined);
    this.#withholdStuck(reply, node, era);
    // An undecided text stays in the table for a while after its queue has gone, and is then not worth a call.
    await era.names.examine(reply.table, async (isNew) =>
      isNew || this.#skipped ? trueNames?.get(isNew, signal) : undefined,
    );
    const translator = this.#translatorOf(node, era);
    await this.#feed.write(out, reply, translator);
    this.#skipped = reply.skipped > 0;
    if (this.#skipped && trueNames?.problem) out.warn(trueNames.problem);
    if (translator.repaired.size > 0) repair.apply(out, translator.repaired.values(), serviceMs);
  }

  #eraOf(node: Sighting): Era {
    const key = JSON.stringify([node.version, node.serving, node.perObject]);
    if (this.#era?.key === key) return this.#era;
    const names = new Names(this.options.dialect, node, (text) => this.#reader.spills.reveal(text));
    return (this.#era = { key, names, given: new Set(), stuck: new Map() });
  }

  /** A new translator binds every line anew, so one is kept for as long as its answers hold. */
  #translatorOf(node: Sighting, era: Era): TableTranslator {
    const key = `${era.names.revision} ${node.millisecondTimes}`;
    if (era.translator && era.translatorKey === key) return era.translator;
    const { naming } = this.options.context.settings;
    era.translatorKey = key;
    return (era.translator = new TableTranslator({
      ...this.options,
      node,
      naming,
      decoder: (name) => era.names.decoder(name),
    }));
  }

  #withholdStuck(reply: Reply, { version }: Sighting, era: Era): void {
    const quirks = this.options.dialect.quirks.filter(({ stuck }) => stuck && isRelease(version, stuck));
    if (quirks.length === 0) return;
    for (const name of reply.families.keys()) {
      if (era.stuck.get(name) === false || !quirks.some(({ names }) => names.test(name))) continue;
      era.stuck.set(name, !reply.value(name));
      if (era.stuck.get(name)) withhold(reply, name, (value) => value === 0);
    }
  }
}
