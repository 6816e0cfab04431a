import type { Labels, Metric, Role } from "../model/metric.js";
import type { Column } from "../store/column.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { DIFFERS, type Selector } from "./selector.js";
import { keyOf, WHOLE, type Subject, type Vector } from "./vector.js";

/**
 * An expression that gives a small instant vector, such as a gauge's value or a counter's rate. It can be written as
 * PromQL, or computed by the gateway.
 */
export interface Reading {
  /** @param offset Is appended to each selector, as in ` offset 15m`. */
  promql(offset?: string): string;
  read(view: View): Vector;
}

/** The roles in which a node holds no queues and serves no clients. */
export const PASSIVE: readonly Role[] = ["follower", "standby", "monitor"];

/**
 * Points to the series of one metric in one endpoint's table. It stays valid until a series is added to that table or
 * removed from it.
 */
export class Place {
  constructor(
    readonly table: SeriesTable,
    private readonly run: SeriesTable["live"]["runs"][number],
  ) {}

  get column(): Column {
    return this.table.column(this.run);
  }
}

/** The series that have the same values for the labels that a check groups by, as with PromQL's `by`. */
export interface Group {
  readonly subject: Subject;
  readonly members: { readonly place: Place; readonly index: number }[];
}

const NOWHERE: readonly Place[] = [];
const NO_GROUPS: readonly Group[] = [];
/**
 * For a metric with up to this many series, the labels are simply matched again whenever the set of series changes.
 * Larger metrics cache the result for each label set.
 */
const FEW_SERIES = 32;

/**
 * The stored series of one target, as the checks read them. Nearly every collection has the same series as the one
 * before, so the position and grouping of the series are cached until the set of series changes.
 */
export class View {
  /** The start of the current evaluation, on the monotonic clock. */
  nowMs = NaN;
  round = 0;
  /**
   * Rises when the node starts or stops serving clients, as in a failover. The node's metrics jump at that moment, so
   * rates and slopes start again.
   */
  term = 0;
  /** While this is set, every metric that a condition reads is added to it. */
  metricsRead: Set<Metric> | undefined;
  /**
   * How much longer the gateway must collect before the time windows of the current check are full. The evaluator
   * resets this before each check.
   */
  historyWaitMs = 0;
  /** The name that the other nodes of its cluster know the broker by. */
  nodeName: () => string | undefined = () => undefined;
  #isPassive: boolean | undefined;
  readonly #listings: unknown[] = [];
  readonly #places = new Map<string, readonly Place[]>();
  readonly #groups = new WeakMap<Selector, { places: readonly Place[]; groups: readonly Group[] }>();
  readonly #memory = new WeakMap<object, unknown>();
  readonly #trends: Map<string, unknown>;

  /**
   * @param earlier The view of the same target before a reload rebuilt it. The history of its rates and slopes is
   * carried over.
   */
  constructor(
    readonly resource: Resource,
    earlier?: View,
  ) {
    this.#trends = earlier ? earlier.#trends : new Map<string, unknown>();
    if (earlier) [this.round, this.term, this.#isPassive] = [earlier.round, earlier.term, earlier.#isPassive];
  }

  /**
   * Starts an evaluation. What the view returns is valid until the target's stored series are next updated or
   * compacted.
   */
  advance(nowMs: number): void {
    const { role, tables } = this.resource;
    this.nowMs = nowMs;
    this.round++;
    if (role !== "unknown") {
      if (this.#isPassive === !PASSIVE.includes(role)) this.term++;
      this.#isPassive = PASSIVE.includes(role);
    }
    tables.forEach((table, at) => {
      const [before, now] = [this.#listings[at] as SeriesTable["live"]["runs"] | undefined, table.live.runs];
      if (before === now) return;
      this.#listings[at] = now;
      for (const runs of [before ?? [], now]) for (const run of runs) this.#places.delete(run.entry.metric.name);
    });
  }

  /**
   * Returns state that is kept between evaluations of this target under the key `owner`, and creates it on first use.
   * The state may refer to the target's tables of series.
   */
  remember<T>(owner: object, create: (view: View) => T): T {
    let memory = this.#memory.get(owner) as T | undefined;
    if (!memory) this.#memory.set(owner, (memory = create(this)));
    return memory;
  }

  forget(owner: object): void {
    this.#memory.delete(owner);
  }

  /**
   * Returns the history behind a rate, slope or other function over time, keyed by its PromQL. Unlike the state that
   * `remember` keeps, this history survives every reload.
   */
  trend<T>(promql: string, create: (view: View) => T): T {
    let trend = this.#trends.get(promql) as T | undefined;
    if (!trend) this.#trends.set(promql, (trend = create(this)));
    return trend;
  }

  /** Notes that a rate or another function over time needs `waitMs` more of data to fill its window. */
  needsHistory(waitMs: number): void {
    if (waitMs > this.historyWaitMs) this.historyWaitMs = waitMs;
  }

  /**
   * Finds the series of a metric in each endpoint's table. Returns the same array for as long as the metric has the
   * same series.
   */
  places(metric: Metric): readonly Place[] {
    const { name } = metric;
    this.metricsRead?.add(metric);
    let places = this.#places.get(name);
    if (places) return places;
    places = this.resource.tables.flatMap((table) =>
      table.live.runs.filter((run) => run.entry.metric.name === name).map((run) => new Place(table, run)),
    );
    // `slice` drops the spare capacity that V8 gives a growing array, which would be most of its memory.
    this.#places.set(name, (places = places.length > 0 ? places.slice() : NOWHERE));
    return places;
  }

  has(metric: Metric): boolean {
    return this.places(metric).length > 0;
  }

  /**
   * When the metric was last collected, or 0. An endpoint with a long interval keeps the same values through many
   * evaluations.
   */
  committedMs(metric: Metric): number {
    let latestMs = 0;
    for (const { table } of this.places(metric)) latestMs = Math.max(latestMs, table.last!.timeMs);
    return latestMs;
  }

  /** The value of a metric that has a single series. */
  value(metric: Metric): number | undefined {
    return this.places(metric)[0]?.column.value(0);
  }

  /** The series that a selector matches, grouped by the labels in `by`. Always pass the same `by` for a selector. */
  groups(selector: Selector, by: readonly string[]): readonly Group[] {
    const places = this.places(selector.metric);
    if (places === NOWHERE) return NO_GROUPS;
    const known = this.#groups.get(selector);
    if (known?.places === places) return known.groups;
    const groups = groupsOf(places, selector, by);
    this.#groups.set(selector, { places, groups });
    return groups;
  }
}

function groupsOf(places: readonly Place[], selector: Selector, by: readonly string[]): readonly Group[] {
  const groups = new Map<string, Group>();
  for (const place of places) {
    const { column, table } = place;
    const matches = column.length > FEW_SERIES ? selector.matchesIn(table) : undefined;
    for (let index = 0; index < column.length; index++) {
      if (matches && (index = nextCandidate(column, matches, index)) === column.length) break;
      if (matches && !selector.admits(table, column.labelSet(index), matches)) continue;
      const labels = column.labels(index);
      if (!matches && !selector.matches(labels)) continue;
      const subject = subjectBy(labels, by);
      const group = groups.get(subject.key);
      if (group) group.members.push({ place, index });
      else groups.set(subject.key, { subject, members: [{ place, index }] });
    }
  }
  return groups.size > 0 ? [...groups.values()].slice() : NO_GROUPS;
}

/** The index of the next series that the selector is not already known to refuse. */
function nextCandidate(column: Column, matches: Uint8Array, from: number): number {
  let index = from;
  while (index < column.length && matches[column.labelSet(index)] === DIFFERS) index++;
  return index;
}

function subjectBy(from: Labels, by: readonly string[]): Subject {
  if (by.length === 0) return WHOLE;
  const labels: Record<string, string> = {};
  for (const name of by) if (from[name]) labels[name] = from[name];
  return { key: keyOf(labels), labels };
}
