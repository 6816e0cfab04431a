import { compacted, GONE, grown, sharedArray, type Renumbering } from "../bytes/shared-array.js";
import type { Labels, Metric, Part } from "../model/metric.js";
import { runYielding } from "../runtime/yielding.js";
import type { Run } from "../store/listing.js";
import { PointReader } from "../formats/points.js";
import { SeriesTable, type Commit } from "../store/series-table.js";
import { shownAs, type Shaping } from "./shaping.js";
import { Sum, type SavedSums } from "./sums.js";

/** In `targets`, which holds each id plus one. */
const UNBOUND = 0;
const DROPPED = -1;
const NAMELESS = -2;
/** In `members`. From `SEVERAL` on, a series has a `Sum`. */
const ONE = 1;
const SEVERAL = 2;
const STEP_SERIES = 128;

/** What the shaped tables of a resource share. */
export interface ShapingContext {
  readonly shaping: Shaping;
  readonly saved: SavedSums;
  addsUp(metric: Metric): boolean;
  /** The one metric that stands for all which `/metrics` would show under this one's name and type. */
  canonical(metric: Metric): Metric;
  /** Whether a shaped table other than `table` has this point now. */
  isTaken(table: SeriesTable, metric: Metric, labelSet: number): boolean;
}

/** The series of one table as owners and rules leave them. Each is worked out once, and then only its value is copied. */
export class ShapedTable {
  readonly table: SeriesTable;
  /** By shaped series, for those that several feed. */
  sums = new Map<number, Sum>();
  /** By name: how many series the latest collection lost. */
  readonly lost = new Map<string, number>();

  /** By collected series: the shaped one that it feeds. */
  #targets: Int32Array = sharedArray(Int32Array, 0);
  /** By collected series: what it last gave to a sum, in case it skips a collection. */
  #given: Float64Array = sharedArray(Float64Array, 0);
  /** By shaped series: how many have fed it. */
  #members: Uint8Array = sharedArray(Uint8Array, 0);
  /** The shaped series that another table had first. */
  #contested = new Set<number>();
  #boundRevision = -1;
  #common: { collected?: Labels; shaped: Labels } = { shaped: {} };

  /** @param commonKeys Of the labels that all points still share afterwards. */
  constructor(
    private readonly collected: SeriesTable,
    commonKeys: readonly string[],
    private readonly context: ShapingContext,
  ) {
    this.table = new SeriesTable(commonKeys, collected.name);
    collected.onRenumbering((series) => {
      this.#targets = compacted(this.#targets, series);
      this.#given = compacted(this.#given, series);
    });
    this.table.onRenumbering((series) => this.#renumbered(series));
  }

  /** Commits what the collected table has just committed. That table must hold still meanwhile. */
  async follow(): Promise<void> {
    const { collected, table } = this;
    const commit = collected.last!;
    const points = new PointReader(collected.points(collected.live));
    const runs = collected.live.runs.filter((run) => !run.entry.metric.hidden);
    if (commit.commonLabels !== this.#common.collected) this.#startOver(commit.commonLabels);
    if (this.#boundRevision !== collected.revision) await this.#bindNew(points, runs);

    this.lost.clear();
    for (const run of runs) {
      const isPlain = !run.stamped && !points.hasExemplars;
      for (let at = run.from; (at = isPlain ? this.#copy(points, at, run.to) : at) < run.to; at++) {
        this.#stage(points, run, at);
      }
    }
    for (const [target, sum] of this.sums) if (sum.members > 0) this.#settle(target, sum);
    for (const target of this.#contested) this.#yield(target);
    table.commit({ ...commit, commonLabels: this.#common.shaped });
  }

  /** Rules may read the role, so a new one has every series worked out again. */
  #startOver(collected: Labels): void {
    const before = this.#common.shaped;
    const { commonKeys } = this.table;
    const shaped = Object.fromEntries(commonKeys.map((key) => [key, collected[key]!]));
    this.#common = { collected, shaped: commonKeys.every((key) => before[key] === shaped[key]) ? before : shaped };
    this.#targets.fill(UNBOUND);
    this.#members.forEach((count, target) => (this.#members[target] = count === ONE ? 0 : count));
    this.#boundRevision = -1;
  }

  /** Takes the new series label set by label set, since those that share one share most of the work. */
  async #bindNew(points: PointReader, runs: readonly Run[]): Promise<void> {
    const { staging, labelSets } = this.collected;
    const targets = (this.#targets = grown(this.#targets, staging.count));
    // A list of the new series for each label set, linked by id plus one.
    const [first, next] = [new Int32Array(labelSets.count), new Int32Array(staging.count)];
    for (const { from, to } of runs.toReversed()) {
      for (let at = to - 1; at >= from; at--) {
        const id = points.id(at);
        if (targets[id] !== UNBOUND) continue;
        next[id] = first[points.labelSet(at)]!;
        first[points.labelSet(at)] = id + 1;
      }
    }
    await runYielding(this.#bindLists(first, next));
    this.#boundRevision = this.collected.revision;
  }

  *#bindLists(first: Int32Array, next: Int32Array): Generator<void, void> {
    const { shaping } = this.context;
    const { staging, labelSets } = this.collected;
    let bound = 0;
    for (let labelSet = 0; labelSet < first.length; labelSet++) {
      if (first[labelSet] === 0) continue;
      const labels = shaping.withOwner({ ...labelSets.labels(labelSet), ...this.#common.collected });
      let last: { labels: Labels; labelSet: number } | undefined;
      for (let id = first[labelSet]! - 1; id >= 0; id = next[id]! - 1) {
        const after = shaping.relabel({ metric: staging.metricOf(id), part: staging.partOf(id), labels });
        if (after?.metric.name) {
          if (after.labels !== last?.labels) last = { labels: after.labels, labelSet: this.#labelSetOf(after.labels) };
          this.#targets[id] = this.#feed(after.metric, after.part, last.labelSet);
        } else this.#targets[id] = after ? NAMELESS : DROPPED;
        if (++bound % STEP_SERIES === 0) yield;
      }
    }
  }

  #labelSetOf(labels: Labels): number {
    const own: Record<string, string> = {};
    for (const key in labels) if (!Object.hasOwn(this.#common.shaped, key)) own[key] = labels[key]!;
    return this.table.labelSets.idOf(own);
  }

  #feed(given: Metric, part: Part, labelSet: number): number {
    const { context, table } = this;
    const metric = context.canonical(given);
    const target = table.staging.seriesOf(metric, part, labelSet);
    const members = (this.#members = grown(this.#members, target + 1));
    if (members[target] === 0 && context.isTaken(table, metric, labelSet)) this.#contested.add(target);
    if (members[target]! < SEVERAL && (++members[target]! === SEVERAL || context.saved.isWaiting)) this.#addSum(target);
    return target + 1;
  }

  /** For a series that has its second member now, or had several before the gateway restarted. */
  #addSum(target: number): void {
    const { staging, labelSets, last } = this.table;
    const [metric, part] = [staging.metricOf(target), staging.partOf(target)];
    const counts =
      part === "sum" ||
      part === "count" ||
      (part !== "created" && (metric.kind === "counter" || metric.kind === "histogram"));
    const labels = labelSets.labels(staging.labelSetOf(target));
    const key = counts ? JSON.stringify(shownAs({ metric, part, labels })) : undefined;
    const restored = key === undefined ? undefined : this.context.saved.claim(key);
    if (!restored && this.#members[target] === ONE) return;
    const baseline =
      counts && staging.hasBaseline(target)
        ? { total: staging.baseline(target), surplus: 0, startMs: startOf(metric, last!) }
        : undefined;
    this.#members[target] = SEVERAL;
    this.sums.set(target, restored ?? new Sum(key, baseline, !baseline && this.context.saved.areLost));
  }

  /** Copies values for as long as each series feeds one of its own, or none. Returns the first other position. */
  #copy(points: PointReader, from: number, to: number): number {
    const targets = this.#targets;
    const members = this.#members;
    const { staging } = this.table;
    for (let at = from; at < to; at++) {
      const target = targets[points.id(at)]!;
      if (target > 0 && members[target - 1] === ONE) staging.restage(target - 1, points.value(at));
      else if (target !== DROPPED) return at;
    }
    return to;
  }

  #stage(points: PointReader, { entry: { metric }, stamped }: Run, at: number): void {
    const { staging } = this.table;
    const id = points.id(at);
    const target = this.#targets[id]! - 1;
    const value = points.value(at);
    if (target + 1 === NAMELESS) this.#lose(metric, 1);
    if (target < 0) return;
    if (this.#members[target] === ONE) {
      const exemplar = points.exemplar(at);
      staging.restage(target, value);
      if (stamped) staging.stageTime(target, points.timeMs(at));
      if (exemplar) staging.stageExemplar(target, exemplar);
      return;
    }
    const part = points.part(at);
    // A sum has no time of creation.
    if (part === "created" || Number.isNaN(value)) return;
    const isQuantile = metric.kind === "summary" && typeof part === "number";
    const given = (this.#given = grown(this.#given, id + 1));
    const before = Number.isNaN(points.previous(at)) ? given[id]! : points.previous(at);
    this.sums.get(target)!.add(value, before, !isQuantile && this.context.addsUp(metric));
    given[id] = value;
  }

  #settle(target: number, sum: Sum): void {
    const { staging } = this.table;
    const { members } = sum;
    const metric = staging.metricOf(target);
    const value = sum.take(startOf(metric, this.collected.last!));
    if (value === undefined) this.#lose(metric, members);
    else staging.restage(target, value);
  }

  /** Two endpoints are read at different times, so their series cannot be added up. The first to have one keeps it. */
  #yield(target: number): void {
    const { staging } = this.table;
    const metric = staging.metricOf(target);
    if (!staging.isStaged(target)) return;
    if (!this.context.isTaken(this.table, metric, staging.labelSetOf(target))) return;
    staging.withhold(target);
    this.#lose(metric, 1);
  }

  #lose(metric: Metric, series: number): void {
    const name = this.context.shaping.nameOf(metric);
    this.lost.set(name, (this.lost.get(name) ?? 0) + series);
  }

  #renumbered(series: Renumbering): void {
    const { ids } = series;
    const targets = this.#targets;
    for (let id = 0; id < targets.length; id++) if (targets[id]! > 0) targets[id] = ids[targets[id]! - 1]! + 1;
    this.#members = compacted(this.#members, series);
    this.sums = new Map([...this.sums].flatMap(([target, sum]) => (ids[target] === GONE ? [] : [[ids[target]!, sum]])));
    this.#contested = new Set([...this.#contested].map((target) => ids[target]!).filter((target) => target !== GONE));
    this.#boundRevision = -1;
  }
}

function startOf({ since }: Metric, { starts }: Commit): number | undefined {
  return since === undefined ? undefined : starts[since === "process" ? "process" : "service"];
}
