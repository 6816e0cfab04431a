import type { Collection } from "../../store/collection.js";
import type { Naming, SourceContext } from "../source.js";
import type { Quirk, SeriesMapping } from "./mapping.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { NativeSeries } from "../../formats/prometheus/families.js";
import type { LabelDecoder, Output, Translator } from "../prometheus/plans.js";
import type { MetricsDialect, Report, NodeInfo } from "./dialect.js";

type Relabel = NonNullable<Output["relabel"]>;

export interface Translation {
  readonly dialect: MetricsDialect;
  readonly node: NodeInfo;
  readonly naming: Naming;
  readonly endpoint: string;
  /** Whether this endpoint gives the node totals that come from details, and whether it gives anything else. */
  readonly gives: { readonly totals: boolean; readonly rest: boolean };
  /** Applies `vhosts` and `queues`; `undefined` if they let everything through. */
  readonly filter: Relabel | undefined;
  readonly decoder: (tableName: string) => LabelDecoder;
}

const TELEMETRY = /^telemetry_/;
/** Only these names are mapped in `/metrics/detailed`, whatever else stands in its reply. */
const DETAIL = /_detailed_| /;

const hiddenTwins = new Map<Metric, Metric>();

/** Under native naming, the checks and the status page still need the normalized metrics. */
export function normalized(metric: Metric, naming: Naming): Metric {
  if (naming !== "native" || metric.hidden) return metric;
  if (!hiddenTwins.has(metric)) hiddenTwins.set(metric, { ...metric, hidden: true });
  return hiddenTwins.get(metric)!;
}

export function reporter(out: Collection, { settings }: SourceContext): Report {
  return (metric, value, labels) => out.add(normalized(metric, settings.naming), value, labels);
}

/** Says from a broker's mapping table what each series of one endpoint feeds. It is asked once for a name. */
export class TableTranslator implements Translator {
  /** Of the metrics fed so far, those that the table marks for repair. */
  readonly repaired = new Map<string, Metric>();
  readonly #filtered = new Map<Relabel, Relabel>();
  readonly #withEndpoint: Relabel;

  constructor(private readonly translation: Translation) {
    this.#withEndpoint = (labels) => ({ ...labels, endpoint: translation.endpoint });
  }

  decoder({ name }: NativeSeries): LabelDecoder {
    const { dialect, node, decoder } = this.translation;
    return decoder(dialect.tableName(name, node));
  }

  outputs(series: NativeSeries): Output[] {
    const { dialect, node, naming, endpoint, gives } = this.translation;
    const name = dialect.tableName(series.name, node);
    const mappings =
      series.part === "value"
        ? dialect.series.filter(({ from, ifAlone }) => from === name && !(ifAlone && node.clustered))
        : [];
    if (endpoint !== "metrics" && (dialect.infoNames?.test(name) || (mappings.length > 0 && !DETAIL.test(name))))
      return [];
    // Of two quirks that say the same thing, the earlier counts.
    const quirk = dialect.quirks
      .filter(({ names }) => names.test(name))
      .reduce<Partial<Quirk>>((earlier, later) => ({ ...later, ...earlier }), {});

    const targets = mappings
      .filter(({ nodeTotal }) => (nodeTotal ? gives.totals : gives.rest))
      .map((one) => this.#mapped(one));
    const isNormalized = Boolean(quirk.copy) || mappings.some(({ keepsOwnName }) => !keepsOwnName);
    const isPrinted = !series.name.includes(" ");
    if (gives.rest && isPrinted && (naming !== "normalized" || !isNormalized))
      targets.push(this.#native(series, quirk));
    for (const { metric } of quirk.repaired ? targets : []) {
      // A metric that is hidden under every naming only feeds another, which is repaired where it is worked out.
      if (!mappings.some((mapping) => mapping.metric === metric && metric.hidden))
        this.repaired.set(metric.name, metric);
    }
    return targets;
  }

  #mapped({ metric, scale, sum, relabel, nodeTotal }: SeriesMapping): Output {
    const { naming } = this.translation;
    return { metric: normalized(metric, naming), scale, sum, relabel: nodeTotal ? relabel : this.#filter(relabel) };
  }

  #native({ name, metric }: NativeSeries, quirk: Partial<Quirk>): Output {
    const { node, naming, endpoint } = this.translation;
    const onlyQueues = quirk.copyUnlessQueue && naming === "normalized" && endpoint !== "metrics";
    return {
      metric: corrected(metric, quirk),
      scale: quirk.mayHoldMilliseconds && node.millisecondTimes ? 0.001 : 1,
      relabel: TELEMETRY.test(name) ? this.#withEndpoint : this.#filter(onlyQueues ? ofQueue : undefined),
    };
  }

  /** The filter and then `relabel`. One `relabel` always gives the same function, so that its work is shared. */
  #filter(relabel: Relabel | undefined): Relabel | undefined {
    const { filter } = this.translation;
    if (!filter || !relabel) return filter ?? relabel;
    if (!this.#filtered.has(relabel)) this.#filtered.set(relabel, (labels) => filter(labels) && relabel(labels));
    return this.#filtered.get(relabel);
  }
}

/** Many brokers of one release share their series' descriptions, and so they share these. */
const corrections = new WeakMap<Metric, Map<string, Metric>>();

function corrected(metric: Metric, quirk: Partial<Quirk>): Metric {
  const since = metric.kind === "gauge" ? undefined : quirk.since;
  const key = quirk.gauge ? "gauge" : (since ?? "");
  if (key === "" && metric.since === undefined) return metric;
  const known = corrections.get(metric) ?? new Map<string, Metric>();
  if (!known.has(key))
    known.set(key, quirk.gauge ? { ...metric, kind: "gauge", prometheusType: "gauge" } : { ...metric, since });
  corrections.set(metric, known);
  return known.get(key)!;
}

function ofQueue(labels: Labels): Labels | undefined {
  return labels.queue === undefined ? undefined : labels;
}
