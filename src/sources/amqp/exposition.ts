import { GatewayError } from "../../model/errors.js";
import type { HttpClient } from "../../runtime/http/client.js";
import { isRelease } from "./mapping.js";
import type { Collection } from "../../store/collection.js";
import { TextFeed } from "../prometheus/feed.js";
import type { Reply } from "../prometheus/reply.js";
import type { SourceContext } from "../source.js";
import type { NodeInfo, Report } from "./dialect.js";
import { withhold } from "./lines.js";
import { LabelResolver } from "./names/label-resolver.js";
import { ExpositionReader, type Fetched, type ExpositionRequest } from "./exposition-reader.js";
import type { CounterRepair } from "../shared/counter-repair.js";
import { reporter, TableTranslator, type Translation } from "./translator.js";
import type { TrueNames } from "./names/true-names.js";

export interface ExpositionOptions extends Pick<Translation, "dialect" | "endpoint" | "gives" | "filter"> {
  readonly context: SourceContext;
  readonly client: HttpClient;
  readonly repair: CounterRepair;
  readonly trueNames: TrueNames | undefined;
}

/** State that stays valid until the node's version, its role or its per-object mode changes. */
interface ReleaseState {
  readonly node: NodeInfo;
  readonly names: LabelResolver;
  /**
   * The metric families of the last complete scrape. The parser returns the same object for as long as the `# TYPE` and
   * `# HELP` lines stay the same.
   */
  whole?: Reply["families"];
  /** The names of the counters that are known to be stuck at 0 in this release, and that have not been seen above 0. */
  stuck: string[];
  searched?: Reply["families"];
  translator?: TableTranslator;
  translatorKey?: string;
}

export function familyMissing(what: string): GatewayError {
  return new GatewayError("FAMILY_MISSING", {
    message: `the reply lacks ${what}, which this broker gave before, so the whole reply was dropped`,
    hint: "look in the broker's log for an error while it wrote its metrics",
  });
}

/** Reads one of a broker's Prometheus endpoints, translates its series, and writes them into a collection. */
export class Exposition {
  readonly #feed: TextFeed;
  readonly #reader: ExpositionReader;
  #skipped = false;
  #release: ReleaseState | undefined;

  constructor(private readonly options: ExpositionOptions) {
    this.#feed = new TextFeed(options.context.scanners, options.context.settings.limits);
    this.#reader = new ExpositionReader(this.#feed, options, (table) => this.#release?.names.replyStarts(table));
  }

  read(out: Collection, request: ExpositionRequest): Promise<Fetched> {
    return this.#reader.read(out, request);
  }

  /**
   * Throws if the reply lacks a family that earlier replies had. Both brokers can fail in the middle of a reply and
   * still answer 200.
   */
  requireWhole(reply: Reply, node: NodeInfo, isSteady: (name: string) => boolean): void {
    const release = this.#releaseOf(node);
    if (release.whole === reply.families) return;
    for (const name of release.whole?.keys() ?? [])
      if (isSteady(name) && !reply.families.has(name)) throw familyMissing(name);
    release.whole = reply.families;
  }

  /** @param serviceMs When the node started or became the leader, which is when its message counters were zero. */
  async write(out: Collection, reply: Reply, node: NodeInfo, serviceMs: number | undefined): Promise<void> {
    const { context, dialect, gives, filter, repair, trueNames } = this.options;
    const release = this.#releaseOf(node);
    const report = reporter(out, context);
    const filtered: Report = (metric, value, labels = {}) =>
      void ((filter?.(labels) ?? !filter) && report(metric, value, labels));
    dialect.amend(reply, node, {
      totals: gives.totals ? report : undefined,
      details: gives.rest ? filtered : undefined,
    });
    this.#withholdStuck(reply, node, release);
    // Ambiguous labels stay in the parser's cache for a while after their queue is deleted. The management API is
    // therefore asked again about known ambiguous labels only if the previous scrape had to skip lines.
    await release.names.examine(reply.table, async (isNew) =>
      isNew || this.#skipped ? trueNames?.get(isNew) : undefined,
    );
    const translator = this.#translatorOf(node, release);
    await this.#feed.write(out, reply, translator);
    this.#skipped = reply.skipped > 0;
    if (this.#skipped && trueNames?.problem) out.warn(trueNames.problem);
    if (translator.repaired.size > 0) repair.apply(out, translator.repaired.values(), serviceMs);
  }

  #releaseOf(node: NodeInfo): ReleaseState {
    const release = this.#release;
    const { version, serving, perObject } = release?.node ?? {};
    if (release && version === node.version && serving === node.serving && perObject === node.perObject) return release;
    const names = new LabelResolver(this.options.dialect, node, (text) => this.#reader.multiLineLabels.reveal(text));
    return (this.#release = { node, names, stuck: [] });
  }

  /**
   * Returns the object that maps the broker's series to exported metrics. Replacing it makes the parser map every line
   * again, so it is reused until the mapping would change.
   */
  #translatorOf(node: NodeInfo, release: ReleaseState): TableTranslator {
    const key = `${release.names.revision} ${node.millisecondTimes} ${node.clustered}`;
    if (release.translator && release.translatorKey === key) return release.translator;
    const { naming } = this.options.context.settings;
    release.translatorKey = key;
    return (release.translator = new TableTranslator({
      ...this.options,
      node,
      naming,
      decoder: (name) => release.names.decoder(name),
    }));
  }

  #withholdStuck(reply: Reply, { version }: NodeInfo, release: ReleaseState): void {
    if (release.searched !== reply.families) {
      const quirks = this.options.dialect.quirks.filter(({ stuck }) => stuck && isRelease(version, stuck));
      const isNew = (name: string): boolean =>
        !release.searched?.has(name) && quirks.some(({ names }) => names.test(name));
      release.stuck = [...new Set([...release.stuck, ...[...reply.families.keys()].filter(isNew)])];
      release.searched = reply.families;
    }
    if (release.stuck.length > 0) release.stuck = release.stuck.filter((name) => !reply.value(name));
    for (const name of release.stuck) withhold(reply, name, (value) => value === 0);
  }
}
