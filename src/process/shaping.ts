/**
 * Adds the `team` label from `owners` to one series, and applies the relabel rules to its name and labels. Values are
 * handled elsewhere.
 */
import { SCOPE_PREFIX, type Labels, type Metric, type Part } from "../model/metric.js";
import { prometheusName } from "../model/prometheus-names.js";
import { BOUND_LABELS, formatBound, suffixOf } from "../model/series-names.js";
import { ownerFinder, TEAM, type Owner } from "./owners.js";
import type { Rule } from "./relabel/config.js";
import { renamed } from "./relabel/renamed.js";
import { Rules, type Named, type Origin, type Trace } from "./relabel/rules.js";

export interface ShapingConfig {
  /** The target's or receiver's own relabel rules, followed by the top-level rules. */
  readonly rules: readonly Rule[];
  /** For a scrape: how many of the rules are the scrape's own. */
  readonly scrapeRules?: number;
  readonly owners: readonly Owner[];
}

export interface Series {
  readonly metric: Metric;
  readonly part: Part;
  /** All labels of the series, including the labels that every series of its endpoint shares. */
  readonly labels: Labels;
}

/**
 * A series as `/metrics` shows it, which is also how relabel rules see it. `/metrics` has no series for a `_created`
 * time, so that time is given the name of its counter, or of its histogram's or summary's `_count`.
 */
export function shownAs({ metric, part, labels }: Series, base = prometheusName(metric)): Named {
  const isBound = typeof part === "number";
  const shownPart = part !== "created" ? part : metric.kind === "counter" ? "value" : "count";
  return {
    name: base + suffixOf(metric.kind, shownPart),
    labels:
      isBound || metric.scope
        ? { ...labels, ...metric.scope, ...(isBound && { [BOUND_LABELS[metric.kind]!]: formatBound(metric, part) }) }
        : labels,
    identity: metric.identity,
    isScrapeReport: metric.isScrapeReport,
  };
}

export class Shaping {
  readonly #rules: Rules;
  readonly #ownerOf: (labels: Labels) => Owner | undefined;
  readonly #names = new WeakMap<Metric, string>();
  /** The metrics that relabel rules have produced by renaming: by original metric, and then by new name and scope. */
  #variants = new WeakMap<Metric, Map<string, Metric>>();

  constructor(
    readonly config: ShapingConfig,
    private readonly origin: Origin,
  ) {
    this.#rules = new Rules(config.rules, config.scrapeRules);
    this.#ownerOf = ownerFinder(config.owners);
  }

  /** Whether the relabel rules or `owners` could give different values to a label that all points otherwise share. */
  mayChange(key: string): boolean {
    return (key === TEAM && this.config.owners.length > 0) || this.#rules.mayChange(key);
  }

  nameOf(metric: Metric): string {
    if (!this.#names.has(metric)) this.#names.set(metric, prometheusName(metric));
    return this.#names.get(metric)!;
  }

  /** Empties the cache of renamed metrics, whose names may come from label values that no longer exist. */
  forget(): void {
    this.#variants = new WeakMap();
  }

  /** Adds the `team` label. Call it before `relabel`, so that rules can read that label. */
  withOwner(labels: Labels): Labels {
    const owner = this.#ownerOf(labels);
    return owner ? { ...labels, [TEAM]: owner.team } : labels;
  }

  /**
   * Applies the relabel rules to a series. Returns the same object if no rule changes the series, and `undefined` if a
   * rule drops it. The result's metric may have an empty name.
   */
  relabel(series: Series, trace?: Trace): Series | undefined {
    if (this.config.rules.length === 0) return series;
    const { metric, part } = series;
    const before = shownAs(series, this.nameOf(metric));
    const after = this.#rules.apply(before, this.origin, trace);
    if (!after) return undefined;
    if (metric.kind !== "histogram" && metric.kind !== "summary") {
      return after === before ? series : this.#placed(metric, part, after);
    }

    const point = this.#pointOf(series, before, after);
    const count = shownAs({ ...series, part: "count" }, this.nameOf(metric));
    const countAfter = this.#rules.apply(count, this.origin);
    if (after === before && countAfter === count) return series;
    const countPoint = countAfter && this.#pointOf({ ...series, part: "count" }, count, countAfter);
    if (point && countPoint && isSame(point, countPoint)) return this.#placed(metric, part, point);
    // An OTLP histogram or summary needs its count. So if the rules give a bucket, quantile or sum a different name or
    // labels from its `_count` series, that series is sent as a plain gauge.
    return part === "created" ? undefined : this.#placed(metric, "value", after, true);
  }

  /**
   * The name and labels of the histogram or summary that a relabelled bucket, quantile, sum or count belongs to.
   * Returns `undefined` if the rules changed the series' suffix, or its `le` or `quantile` label.
   */
  #pointOf({ metric, part }: Series, before: Named, after: Named): Named | undefined {
    const suffix = before.name.slice(this.nameOf(metric).length);
    const bound = BOUND_LABELS[metric.kind]!;
    if (!after.name.endsWith(suffix) || after.labels[bound] !== before.labels[bound]) return undefined;
    const labels = Object.entries(after.labels).filter(([key]) => key !== bound || typeof part !== "number");
    return {
      ...after,
      name: after.name.slice(0, after.name.length - suffix.length),
      labels: Object.fromEntries(labels),
    };
  }

  #placed(metric: Metric, part: Part, { name, labels, identity }: Named, plain = false): Series {
    const isSameMetric = !metric.scope && !plain && name === this.nameOf(metric) && identity === metric.identity;
    if (isSameMetric) return { metric, part, labels };
    const entries = Object.entries(labels);
    const scope = metric.scope ? entries.filter(([key]) => key.startsWith(SCOPE_PREFIX)) : [];
    const variants = this.#variants.get(metric) ?? new Map<string, Metric>();
    const key = JSON.stringify([name, scope, plain, identity]);
    if (!variants.has(key)) {
      const kept: Metric = plain ? { ...metric, kind: "gauge", prometheusType: "unknown" } : metric;
      const named = plain || name !== this.nameOf(metric) ? renamed(kept, name) : kept;
      variants.set(key, { ...named, identity, scope: scope.length > 0 ? Object.fromEntries(scope) : undefined });
      this.#variants.set(metric, variants);
    }
    const own = Object.fromEntries(entries.filter((entry) => !scope.includes(entry)));
    return { metric: variants.get(key)!, part, labels: own };
  }
}

function isSame(a: Named, b: Named): boolean {
  const keys = Object.keys({ ...a.labels, ...b.labels });
  const isSameIdentity = a.identity?.job === b.identity?.job && a.identity?.instance === b.identity?.instance;
  return a.name === b.name && isSameIdentity && keys.every((key) => (a.labels[key] ?? "") === (b.labels[key] ?? ""));
}
