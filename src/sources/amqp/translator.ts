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
   * Which series this scrape reports. `totals` covers the node-wide sums that are computed from `/metrics/detailed`,
   * and `rest` covers all other series.
   */
  readonly gives: { readonly totals: boolean; readonly rest: boolean };
  /** Applies the `vhosts` and `queues` settings. `undefined` if they select everything. */
  readonly filter: Relabel | undefined;
  readonly decoder: (tableName: string) => LabelDecoder;
}

const TELEMETRY = /^telemetry_/;
/**
 * Matches the metric names that may be mapped to `broker.*` metrics in a reply of `/metrics/detailed`. Any other name
 * there repeats `/metrics`, or is part of an unescaped queue name that looks like a sample.
 */
const DETAIL = /_detailed_| /;

const hiddenTwins = new Map<Metric, Metric>();

/**
 * Returns the metric unchanged, except with `naming: native`, where it returns a copy that is not exported. The alert
 * checks and the status page still need the values of `broker.*` metrics.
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
  /**
   * The counters that the broker may lower when an object is deleted, and that the gateway must keep from falling, by
   * metric name.
   */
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
    // If several entries of the `quirks` table match this metric and set the same property, the earliest entry wins.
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
      // A counter that the broker lowers when a queue is deleted is corrected so that it never falls. A hidden metric
      // is not corrected, because it is only an input to an exported counter that is.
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
 * A cache of metric descriptions whose type or start time the gateway has corrected. Brokers of the same version share
 * the original descriptions, so they share the corrected copies too.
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
