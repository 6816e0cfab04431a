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
  /**
   * Whether this endpoint reports the node totals that are computed from details, and whether it reports all other
   * series.
   */
  readonly gives: { readonly totals: boolean; readonly rest: boolean };
  /** Applies the `vhosts` and `queues` settings. `undefined` if they select everything. */
  readonly filter: Relabel | undefined;
  readonly decoder: (tableName: string) => LabelDecoder;
}

const TELEMETRY = /^telemetry_/;
/**
 * Matches the names that may be mapped in a reply of `/metrics/detailed`. Other names there repeat `/metrics`, or are
 * imitations.
 */
const DETAIL = /_detailed_| /;

const hiddenTwins = new Map<Metric, Metric>();

/**
 * With `naming: native`, returns a hidden copy of a normalized metric, because the checks and the status page still
 * need its values.
 */
export function normalized(metric: Metric, naming: Naming): Metric {
  if (naming !== "native" || metric.hidden) return metric;
  if (!hiddenTwins.has(metric)) hiddenTwins.set(metric, { ...metric, hidden: true });
  return hiddenTwins.get(metric)!;
}

export function reporter(out: Collection, { settings }: SourceContext): Report {
  return (metric, value, labels) => out.add(normalized(metric, settings.naming), value, labels);
}

/** Looks up in a broker's mapping table which metrics each of its series feeds. The parser asks once for each name. */
export class TableTranslator implements Translator {
  /** The metrics that this translator has fed and whose totals need repair, by name. */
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
    // If two quirks set the same property, the earlier in the table wins.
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
      // A metric that is always hidden is only an input to another metric, and that other metric is repaired instead.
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

  /**
   * Combines the filter with `relabel`. The same `relabel` always gives the same function, so that the parser can reuse
   * its results.
   */
  #filter(relabel: Relabel | undefined): Relabel | undefined {
    const { filter } = this.translation;
    if (!filter || !relabel) return filter ?? relabel;
    if (!this.#filtered.has(relabel)) this.#filtered.set(relabel, (labels) => filter(labels) && relabel(labels));
    return this.#filtered.get(relabel);
  }
}

/**
 * Corrected copies of metric descriptions. Brokers of the same release share their descriptions, so they share these
 * copies too.
 */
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
