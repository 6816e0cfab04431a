/** The shapes that a check's condition can have. Like the readings, each is both PromQL and code. */
import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Sample } from "../store/resource.js";
import { aggregate, onResource } from "./promql.js";
import { Selector } from "./selector.js";
import { keyOf, sampleOf, streamInfo, type Reading, type View } from "./view.js";
import { highest, keepWorst, withSibling, type Search } from "./worst.js";

/** A subject for which the condition held in the round before. */
export interface Held {
  readonly labels: Labels;
  readonly firing: boolean;
}

/** The subjects for which a condition holds, and how many more there are; or what it lacks. */
export type Verdict = { holding: Sample[]; omitted?: number } | { lacks: "input" | "history" };

export interface Condition {
  /** @param alert The name of the rule that it is for. */
  promql(alert: string): string;
  judge(view: View, held: readonly Held[]): Verdict;
}

function comparison(operator: ">" | "<") {
  /** @param witness A metric that vouches for a reading which is absent while all is well. */
  return (reading: Reading, limit: number | Reading, witness?: Metric): Condition => ({
    promql: () => `${reading.promql()} ${operator} ${typeof limit === "number" ? limit : limit.promql()}`,
    judge(view) {
      const vector = view.read(reading);
      const limitOf = (key: string): number =>
        typeof limit === "number" ? limit : (view.read(limit).get(key)?.value ?? NaN);
      if (vector.size === 0) return witness && view.has(witness) ? { holding: [] } : { lacks: "input" };
      const margins = [...vector].map(([key, sample]) => ({ sample, margin: sample.value - limitOf(key) }));
      if (margins.every(({ margin }) => Number.isNaN(margin))) return { lacks: "history" };
      const holding = margins.filter(({ margin }) => (operator === ">" ? margin > 0 : margin < 0));
      return { holding: holding.map(({ sample }) => sample) };
    },
  });
}

export const above = comparison(">");
export const below = comparison("<");

/** Holds for nothing on a resource that has one of the series of `selector`. */
export function unlessPresent(selector: Selector, condition: Condition): Condition {
  return {
    promql: (alert) => `${condition.promql(alert)} unless ${onResource([])} ${selector.promql}`,
    judge(view, held) {
      // It is judged all the same, so that its history has no gap when those series go.
      const verdict = condition.judge(view, held);
      return "holding" in verdict && view.samples(selector).length > 0 ? { holding: [] } : verdict;
    },
  };
}

export interface EachOptions {
  /** Whether there is input to judge by. The series themselves may be absent while all is well. */
  readonly judged: (view: View) => boolean;
  /** The queue must have no consumer, or some. Streams are then left out, since they keep what has been read. */
  readonly consumers?: "none" | "some";
}

const queueConsumers = new Selector(broker.queueConsumers);

/** Each series above a threshold, of a metric that may have one for every queue. */
export function eachAbove(selector: Selector, threshold: number, { judged, consumers }: EachOptions): Condition {
  const fits = (count: number | undefined): boolean => count !== undefined && count > 0 === (consumers === "some");
  return {
    promql() {
      const high = `${aggregate("max", selector.promql)} > ${threshold}`;
      if (!consumers) return high;
      const consumed = `${aggregate("max", queueConsumers.promql)} ${consumers === "some" ? ">" : "=="} 0`;
      return `${high} and ${consumed} unless ${onResource(["vhost", "queue"])} ${streamInfo.promql}`;
    },
    judge(view, held) {
      if (!judged(view)) return { lacks: "input" };
      const { resource } = view;
      const narrow: Search["narrow"] = (table, ids) => {
        const siblings = view.series(broker.queueConsumers).find((series) => series.table === table);
        if (siblings) return withSibling(siblings, ids, consumers === "some");
        return ids.filter((id) => fits(resource.value(broker.queueConsumers, sampleOf(table, id).labels)));
      };
      const search = { floor: threshold, ...(consumers && { narrow, exceptStreams: true }) };
      const streams = new Set(consumers && held.length > 0 ? view.streams.map(keyOf) : []);
      return worstOf(view, selector, held, search, ({ labels }, value) => {
        if (!(value > threshold) || streams.has(keyOf(labels))) return false;
        return !consumers || fits(resource.value(broker.queueConsumers, labels));
      });
    },
  };
}

/** Solace's usual thresholds, for a limit whose reply names none. */
const USUAL = { set: 0.8, clear: 0.6 };
const LIMIT_LABELS = ["limit", "vhost", "queue", "queue_type", "disk"];

/** Each limit from when it reaches the broker's own `set` threshold until it is back at its `clear` threshold. */
export function pastOwnThreshold(selector: Selector): Condition {
  return {
    promql(alert) {
      const used = aggregate("max", selector.promql);
      const threshold = (level: "set" | "clear"): string => {
        const own = new Selector(broker.limitThreshold, { where: { level } });
        return `(${aggregate("max", own.promql, ["level"])} or ${used} * 0 + ${USUAL[level]})`;
      };
      const firing = `${onResource(LIMIT_LABELS)} ALERTS{alertname="${alert}", alertstate="firing"}`;
      return `${used} >= ${threshold("set")} or (${used} > ${threshold("clear")} and ${firing})`;
    },
    judge(view, held) {
      if (!view.has(selector.metric)) return { lacks: "input" };
      const threshold = (labels: Labels, level: "set" | "clear"): number =>
        view.resource.value(broker.limitThreshold, { ...labels, level }) ?? USUAL[level];
      // Few series are above the lowest of all thresholds, and only those need their own looked up.
      let lowest = USUAL.clear;
      for (const { table, ids } of view.series(broker.limitThreshold)) {
        for (let at = 0; at < ids.length; at++) lowest = Math.min(lowest, table.values[ids[at]!]!);
      }
      const narrow: Search["narrow"] = (table, ids) =>
        ids.filter((id) => table.values[id]! >= threshold(sampleOf(table, id).labels, "set"));
      return worstOf(view, selector, held, { floor: lowest - Number.EPSILON, narrow }, ({ labels, firing }, value) => {
        return value >= threshold(labels, "set") || (firing && value > threshold(labels, "clear"));
      });
    },
  };
}

/** Those that held before and still do, joined by the highest of the rest. A pending one is never crowded out. */
function worstOf(
  view: View,
  selector: Selector,
  held: readonly Held[],
  search: Search,
  stillHolds: (held: Held, value: number) => boolean,
): Verdict {
  const followed = held.flatMap((subject) => {
    const { labels, firing } = subject;
    const value = view.resource.value(selector.metric, labels) ?? NaN;
    return selector.matches(labels) && stillHolds(subject, value) ? [{ labels, value, pinned: !firing }] : [];
  });
  const found = highest(view, selector, search);
  const holding = keepWorst(followed, found.samples);
  return { holding, omitted: Math.max(0, found.count - holding.length) };
}
