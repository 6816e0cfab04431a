/** Turns an entry of `custom_checks` into a `Check` like the built-in ones. */
import { globPattern } from "../../model/patterns.js";
import { nearest } from "../../schema/faults.js";
import type { Column } from "../../store/column.js";
import type { Resource } from "../../store/resource.js";
import type { Check } from "../check.js";
import type { History } from "../history.js";
import { flatHistory } from "../increases.js";
import { aggregate, durationText } from "../promql.js";
import { RATE_WINDOW_MS } from "../readings.js";
import type { Figure, Subject } from "../vector.js";
import { NO_HISTORY, NO_INPUT, type Condition, type NotTrue, type Unknown, type Verdict } from "../verdict.js";
import type { View } from "../view.js";
import { formatValue, nameOf } from "../wording.js";
import type { CustomCheck } from "./config.js";
import { SeriesFinder, shownNames, type NamedSeries } from "./series.js";

/**
 * If no target has a custom check's metric, the search for a similar name to suggest runs once in this many
 * evaluations.
 */
const SUGGEST_EVERY_ROUNDS = 4;

export function customRow(custom: CustomCheck): Check {
  const { alert: name, metric, rate, operator, threshold, unit, severity, advice, summary } = custom;
  const limit = `${operator === ">" ? "above" : "below"} ${formatValue(threshold, unit)}`;
  const measured = `${metric} ${rate ? "rises by {value} a second" : "is {value}"}, which is ${limit}`;
  return {
    ...{ name, severity, advice, unit, forMs: custom.for },
    kinds: ["lavinmq", "rabbitmq", "solace", "host", "gateway", "scrape"],
    isCustom: true,
    optional: true,
    atOnce: !rate,
    condition: () => new CustomCondition(custom),
    when: `${metric} is ${limit}`,
    summary: !summary ? measured : summary.includes("{value}") ? summary : `${summary.replace(/\.$/, "")}: ${measured}`,
    needs: `the metric ${metric}`,
  };
}

/** The increases of a counter's series on one target. */
interface Rates {
  readonly firstMs: number;
  latestMs: number;
  /**
   * The running total of each series' increases, by the key of its labels. A series has an entry only while it has
   * risen within the rate window.
   */
  readonly histories: Map<string, History>;
}

class CustomCondition implements Condition {
  readonly lowerIsWorse: boolean;
  /** True once any target has had a series that matches the check's `metric` and `match`. */
  #hasAppeared = false;
  /**
   * While no series has matched: the most similar metric name that exists, to suggest to the user, and the key of the
   * target that has it.
   */
  #suggestion: { name: string; target: string } | undefined;

  constructor(private readonly custom: CustomCheck) {
    this.lowerIsWorse = custom.operator === "<";
  }

  promql(): string {
    const { rate, operator, threshold } = this.custom;
    const selector = this.#selector();
    const value = rate
      ? aggregate("sum", `rate(${selector}[${durationText(RATE_WINDOW_MS)}])`)
      : aggregate("max", selector);
    return `${value} ${operator} ${threshold}`;
  }

  evaluate(view: View): Verdict {
    const { metric, match, rate, summary = "" } = this.custom;
    const memory = view.remember(this, () => ({
      finder: new SeriesFinder(view.resource, metric, match),
      commits: new WeakSet<object>(),
      hasHadSeries: false,
    }));
    const found = memory.finder.find();
    // Reading the metric through the view tells the evaluator which endpoint provides it.
    for (const { run } of found) view.has(run.entry.metric);
    const missing = (): NotTrue => (isIncomplete(view.resource) ? NO_INPUT : "absent");
    if (!eachSeries(found, (series, column, index) => series.subjectAt(column, index) !== null)) {
      const unknown = memory.hasHadSeries ? NO_INPUT : this.#whyNeverSeen(view, found.length > 0);
      return { holding: [], stateOf: missing, unknown: unknown ?? NO_INPUT, applies: unknown !== undefined };
    }
    memory.hasHadSeries = this.#hasAppeared = true;

    const rates = rate ? this.#updateRates(view, found, memory.commits) : undefined;
    // A short history cannot show that a counter rises too slowly, nor can a single value show any rate.
    const watchedMs = rates ? view.nowMs - rates.firstMs : Infinity;
    view.needsHistory(RATE_WINDOW_MS - watchedMs);
    if (watchedMs === 0 || (this.lowerIsWorse && watchedMs < RATE_WINDOW_MS))
      return { holding: [], stateOf: () => NO_HISTORY, unknown: NO_HISTORY };

    const holding: Figure[] = [];
    const mayHold = rates && !this.#isPast(0) && rates.histories.size === 0 ? [] : found;
    eachSeries(mayHold, (series, column, index) => {
      if (!rates && !this.#isPast(column.value(index))) return;
      const subject = series.subjectAt(column, index);
      const value = rates && subject ? (rates.histories.get(subject.key)?.rate() ?? 0) : column.value(index);
      if (subject && this.#isPast(value)) holding.push({ subject, value });
    });
    let values: Map<string, number> | undefined;
    const stateOf = ({ key }: Subject): NotTrue => {
      const value = (values ??= valuesOf(found)).get(key);
      return value === undefined ? missing() : Number.isNaN(value) ? NO_INPUT : "false";
    };
    const isNamed = /\{(?!value\})\w+\}/.test(summary);
    return { holding, stateOf, remarkOf: ({ key, labels }) => (key && !isNamed ? ` (${nameOf(labels)})` : "") };
  }

  #selector(): string {
    const { metric, match } = this.custom;
    const matchers = Object.entries(match).map(([label, globs]) => `${label}=~${JSON.stringify(globPattern(globs))}`);
    return matchers.length > 0 ? `${metric}{${matchers.join(", ")}}` : metric;
  }

  #isPast(value: number): boolean {
    return this.lowerIsWorse ? value < this.custom.threshold : value > this.custom.threshold;
  }

  /**
   * Adds the latest increases to each series' history. `commits` holds the collections that are already counted, since
   * an endpoint may be collected less often than the checks run.
   */
  #updateRates(view: View, found: readonly NamedSeries[], commits: WeakSet<object>): Rates {
    const { nowMs } = view;
    const create = (): Rates => ({ firstMs: nowMs, latestMs: nowMs, histories: new Map() });
    const rates = view.trend(`${this.custom.alert} ${this.#selector()}`, create);
    const fresh = found.filter(({ table }) => !commits.has(table.last!));
    if (fresh.length === 0) return rates;
    for (const { table } of fresh) commits.add(table.last!);
    const increases = new Map<string, number>();
    eachSeries(fresh, (series, column, index) => {
      const [value, before] = [column.value(index), column.previous(index)];
      const subject = value !== before && !Number.isNaN(value - before) && series.subjectAt(column, index);
      if (subject && nowMs > rates.firstMs) increases.set(subject.key, value < before ? value : value - before);
    });
    const { histories, firstMs, latestMs } = rates;
    for (const key of increases.keys()) {
      if (!histories.has(key)) histories.set(key, flatHistory(RATE_WINDOW_MS, firstMs, latestMs, nowMs));
    }
    for (const [key, history] of histories) {
      history.add(nowMs, history.latest + (increases.get(key) ?? 0));
      if (history.rate() === 0) histories.delete(key);
    }
    rates.latestMs = nowMs;
    return rates;
  }

  /**
   * Explains that no target has ever had the check's series. To show this only once, the explanation is returned for
   * the target with the most similar metric name, and `undefined` for all other targets.
   */
  #whyNeverSeen({ resource, round }: View, hasMetric: boolean): Unknown | undefined {
    if (this.#hasAppeared) return undefined;
    const { metric } = this.custom;
    if (hasMetric) this.#suggestion = { name: metric, target: resource.key };
    else if (!this.#suggestion || round % SUGGEST_EVERY_ROUNDS === 1 || round === 2) {
      const names = [...(this.#suggestion ? [this.#suggestion.name] : []), ...shownNames(resource)];
      const name = names.length > 0 ? nearest(metric, names).choice : undefined;
      if (name && name !== this.#suggestion?.name) this.#suggestion = { name, target: resource.key };
    }
    if (this.#suggestion?.target !== resource.key) return undefined;
    const needs = hasMetric
      ? `a series of ${metric} with the labels in \`match\`, and none has them`
      : `the metric ${metric}, which no source has reported. The nearest name is ${this.#suggestion.name}`;
    return { lacks: "input", needs };
  }
}

/** Visits each series until `visit` returns true. Returns whether it did. */
function eachSeries(
  found: readonly NamedSeries[],
  visit: (series: NamedSeries, column: Column, index: number) => boolean | void,
): boolean {
  return found.some((series) => {
    const { column, indexes } = series;
    const count = indexes?.length ?? column.length;
    for (let at = 0; at < count; at++) if (visit(series, column, indexes ? indexes[at]! : at)) return true;
    return false;
  });
}

function valuesOf(found: readonly NamedSeries[]): Map<string, number> {
  const values = new Map<string, number>();
  eachSeries(found, (series, column, index) => {
    const subject = series.subjectAt(column, index);
    if (subject) values.set(subject.key, column.value(index));
  });
  return values;
}

/** Whether a series may be missing only because an endpoint fails, has not answered yet, or has had no recent push. */
function isIncomplete({ tables }: Resource): boolean {
  return tables.some(
    ({ name, failing, last, live }) => failing || (name === "push" ? live.length === 0 : !last && name !== "checks"),
  );
}
