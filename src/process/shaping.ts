/** What owners and rules make of one series. It knows nothing of values or tables. */
import { SCOPE_PREFIX, type Labels, type Metric, type Part } from "../model/metric.js";
import { prometheusName } from "../model/prometheus-names.js";
import { BOUND_LABELS, formatBound, suffixOf } from "../model/series-names.js";
import { ownerFinder, TEAM, type Owner } from "./owners.js";
import type { Rule } from "./relabel/config.js";
import { renamed } from "./relabel/renamed.js";
import { Rules, type Named, type Origin, type Trace } from "./relabel/rules.js";

export interface ShapingConfig {
  /** The source's own rules, and then the top-level ones. */
  readonly rules: readonly Rule[];
  /** For a scrape: how many of the rules are its own. */
  readonly scrapeRules?: number;
  readonly owners: readonly Owner[];
}

export interface Series {
  readonly metric: Metric;
  readonly part: Part;
  /** Those of its point, the common ones included. */
  readonly labels: Labels;
}

/** A series as `/metrics` shows it, and so as rules see it. A creation time is not shown, and goes with its point. */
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
  /** By metric, then by its new name and scope. */
  #variants = new WeakMap<Metric, Map<string, Metric>>();

  constructor(
    readonly config: ShapingConfig,
    private readonly origin: Origin,
  ) {
    this.#rules = new Rules(config.rules, config.scrapeRules);
    this.#ownerOf = ownerFinder(config.owners);
  }

  /** Whether a label that all points share could differ among them afterwards. */
  mayChange(key: string): boolean {
    return (key === TEAM && this.config.owners.length > 0) || this.#rules.mayChange(key);
  }

  nameOf(metric: Metric): string {
    if (!this.#names.has(metric)) this.#names.set(metric, prometheusName(metric));
    return this.#names.get(metric)!;
  }

  /** Lets go of the metrics that rules have made, whose names may come from labels that are long gone. */
  forget(): void {
    this.#variants = new WeakMap();
  }

  /** Comes before the rules, so that they can read `team`. */
  withOwner(labels: Labels): Labels {
    const owner = this.#ownerOf(labels);
    return owner ? { ...labels, [TEAM]: owner.team } : labels;
  }

  /** The same object if no rule changes it, and `undefined` if one drops it. Its metric may be left with no name. */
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
    // OTLP has no point without a count, so what rules have parted from its count goes on as a plain number.
    return part === "created" ? undefined : this.#placed(metric, "value", after, true);
  }

  /** The name and labels of the histogram or summary that a part still belongs to, if it is still such a part. */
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
