import type { Labels, Metric, Role } from "../model/metric.js";
import type { Column } from "../store/column.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { DIFFERS, type Selector } from "./selector.js";
import { keyOf, WHOLE, type Subject, type Vector } from "./vector.js";

/** A number for a resource, or for each of its few parts, worked out alike by PromQL and by the gateway. */
export interface Reading {
  /** @param offset Goes after each selector, as in ` offset 15m`. */
  promql(offset?: string): string;
  read(view: View): Vector;
}

/** The roles that hold no queues and serve no clients. */
export const PASSIVE: readonly Role[] = ["follower", "standby", "monitor"];

/** Where a metric's series are in one table. It holds for as long as the table has the same series. */
export class Place {
  constructor(
    readonly table: SeriesTable,
    private readonly run: SeriesTable["live"]["runs"][number],
  ) {}

  get column(): Column {
    return this.table.column(this.run);
  }
}

/** The series that make up one subject. */
export interface Group {
  readonly subject: Subject;
  readonly members: { readonly place: Place; readonly index: number }[];
}

const NOWHERE: readonly Place[] = [];
const NO_GROUPS: readonly Group[] = [];
/** Up to this many series are matched afresh when they change, which saves keeping a verdict for every label set. */
const FEW = 32;

/**
 * What a resource has committed, as the checks see it. Nearly every round has the series of the round before, so where
 * they are and which subject each belongs to is worked out only when they change.
 */
export class View {
  /** On the monotonic clock. */
  nowMs = NaN;
  round = 0;
  /** Rises when the node begins or ceases to serve. Its figures then jump, which is no trend. */
  term = 0;
  #isPassive: boolean | undefined;
  readonly #listings: unknown[] = [];
  readonly #places = new Map<string, readonly Place[]>();
  readonly #groups = new Map<Selector, { places: readonly Place[]; groups: readonly Group[] }>();
  readonly #memory = new Map<object, unknown>();

  constructor(readonly resource: Resource) {}

  /** Starts a round. What the view gives is valid until the resource next commits or compacts. */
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

  /** What a reading keeps for this resource from round to round. */
  remember<T>(reading: object, create: (view: View) => T): T {
    let memory = this.#memory.get(reading) as T | undefined;
    if (!memory) this.#memory.set(reading, (memory = create(this)));
    return memory;
  }

  /** The same array for as long as the metric has the same series. */
  places({ name }: Metric): readonly Place[] {
    let places = this.#places.get(name);
    if (places) return places;
    places = this.resource.tables.flatMap((table) =>
      table.live.runs.filter((run) => run.entry.metric.name === name).map((run) => new Place(table, run)),
    );
    // A copy has no room to grow, which would be most of its size.
    this.#places.set(name, (places = places.length > 0 ? places.slice() : NOWHERE));
    return places;
  }

  has(metric: Metric): boolean {
    return this.places(metric).length > 0;
  }

  /** When a metric was last committed, or 0. A slow endpoint's values stay the same for many rounds. */
  committedMs(metric: Metric): number {
    let latestMs = 0;
    for (const { table } of this.places(metric)) latestMs = Math.max(latestMs, table.last!.timeMs);
    return latestMs;
  }

  /** The value of a metric that has one series. */
  value(metric: Metric): number | undefined {
    return this.places(metric)[0]?.column.value(0);
  }

  /** The few series that a selector matches, by the labels in `by`, which must always be the same for it. */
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
    const verdicts = column.length > FEW ? selector.verdictsOf(table) : undefined;
    for (let index = 0; index < column.length; index++) {
      if (verdicts && (index = nextUnrefused(column, verdicts, index)) === column.length) break;
      if (verdicts && !selector.admits(table, column.labelSet(index), verdicts)) continue;
      const labels = column.labels(index);
      if (!verdicts && !selector.matches(labels)) continue;
      const subject = subjectBy(labels, by);
      const group = groups.get(subject.key);
      if (group) group.members.push({ place, index });
      else groups.set(subject.key, { subject, members: [{ place, index }] });
    }
  }
  return groups.size > 0 ? [...groups.values()].slice() : NO_GROUPS;
}

function nextUnrefused(column: Column, verdicts: Uint8Array, from: number): number {
  let index = from;
  while (index < column.length && verdicts[column.labelSet(index)] === DIFFERS) index++;
  return index;
}

function subjectBy(from: Labels, by: readonly string[]): Subject {
  if (by.length === 0) return WHOLE;
  const labels: Record<string, string> = {};
  for (const name of by) if (from[name]) labels[name] = from[name];
  return { key: keyOf(labels), labels };
}
