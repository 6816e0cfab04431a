import { GatewayError } from "../../model/errors.js";
import type { HttpClient } from "../../runtime/http/client.js";
import { isRelease } from "./mapping.js";
import type { Collection } from "../../store/collection.js";
import { TextFeed } from "../prometheus/feed.js";
import type { Reply } from "../prometheus/reply.js";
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
  readonly node: Sighting;
  readonly names: Names;
  /** The families of the last whole reply, which are the same object while its headers are the same. */
  whole?: Reply["families"];
  /** The counters that may be stuck and have never been seen to move, and the families that they were sought in. */
  stuck: string[];
  searched?: Reply["families"];
  translator?: TableTranslator;
  translatorKey?: string;
}

export function familyMissing(what: string): GatewayError {
  return new GatewayError("FAMILY_MISSING", {
    message: `the reply lacks ${what}, which this broker gave before, so all of it was dropped`,
    hint: "look in the broker's log for an error while it wrote its metrics",
  });
}

/** One of a broker's endpoints of Prometheus text, on its way into a collection. */
export class Exposition {
  readonly #feed: TextFeed;
  readonly #reader: ExpositionReader;
  #skipped = false;
  #era: Era | undefined;

  constructor(private readonly options: ExpositionOptions) {
    this.#feed = new TextFeed(options.context.scanners, options.context.settings.limits);
    this.#reader = new ExpositionReader(this.#feed, options, (table) => this.#era?.names.replyStarts(table));
  }

  read(out: Collection, request: ExpositionRequest): Promise<Fetched> {
    return this.#reader.read(out, request);
  }

  /** Both brokers can fail part of the way through a reply and still answer 200. Throws if this is such a reply. */
  requireWhole(reply: Reply, node: Sighting, isSteady: (name: string) => boolean): void {
    const era = this.#eraOf(node);
    if (era.whole === reply.families) return;
    for (const name of era.whole?.keys() ?? [])
      if (isSteady(name) && !reply.families.has(name)) throw familyMissing(name);
    era.whole = reply.families;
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
    const era = this.#era;
    const { version, serving, perObject } = era?.node ?? {};
    if (era && version === node.version && serving === node.serving && perObject === node.perObject) return era;
    const names = new Names(this.options.dialect, node, (text) => this.#reader.spills.reveal(text));
    return (this.#era = { node, names, stuck: [] });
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
    if (era.searched !== reply.families) {
      const quirks = this.options.dialect.quirks.filter(({ stuck }) => stuck && isRelease(version, stuck));
      const isNew = (name: string): boolean => !era.searched?.has(name) && quirks.some(({ names }) => names.test(name));
      era.stuck = [...new Set([...era.stuck, ...[...reply.families.keys()].filter(isNew)])];
      era.searched = reply.families;
    }
    if (era.stuck.length > 0) era.stuck = era.stuck.filter((name) => !reply.value(name));
    for (const name of era.stuck) withhold(reply, name, (value) => value === 0);
  }
}
