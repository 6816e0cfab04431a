import { compacted, GONE, grown, sharedArray, type Renumbering } from "../bytes/shared-array.js";
import type { Labels, Metric, Part } from "../model/metric.js";
import { runYielding } from "../runtime/yielding.js";
import type { Run } from "../store/listing.js";
import { PointReader } from "../formats/points.js";
import { SeriesTable, type Commit } from "../store/series-table.js";
import { shownAs, type Shaping } from "./shaping.js";
import { CollectedSum } from "./collected-sum.js";
import type { SavedTotals } from "./totals.js";

/**
 * Special values in `#shapedIds`: the relabel rules have not run on the series yet, have dropped it, or have removed
 * its name.
 */
const UNBOUND = 0;
const DROPPED = -1;
const NAMELESS = -2;
/**
 * The values in `#members` besides zero: one input series, or several, are relabelled to an output series. Several are
 * summed.
 */
const ONE = 1;
const SEVERAL = 2;
const SERIES_A_CHUNK = 128;

/** What the relabelled tables of all of one target's endpoints share. */
export interface ShapingContext {
  readonly shaping: Shaping;
  readonly totals: SavedTotals;
  addsUp(metric: Metric): boolean;
  /** Returns one shared object for all the metrics that `/metrics` would show with the same name and type. */
  canonical(metric: Metric): Metric;
  /** Whether another endpoint of the same target currently exports this metric with these labels, after relabelling. */
  isTaken(table: SeriesTable, metric: Metric, labelSet: number): boolean;
}

/**
 * A copy of one endpoint's series with the `team` label added and the relabel rules applied. The rules run once for
 * each series, and after that only the series' value is copied.
 */
export class ShapedTable {
  readonly table: SeriesTable;
  /** The sum for each output series that several input series are relabelled to, by the output series' id. */
  sums = new Map<number, CollectedSum>();
  /**
   * By metric name: how many series of the latest collection were dropped, because relabel rules removed their name or
   * made them identical to a series that they cannot be added to.
   */
  readonly lost = new Map<string, number>();

  /** By input series id: one plus the id of the output series that it is relabelled to. */
  #shapedIds: Int32Array = sharedArray(Int32Array, 0);
  /** By input series id: the sum that the series is added to, and the series' index within that sum. */
  #sumOf: (CollectedSum | undefined)[] = [];
  #memberOf: Int32Array = sharedArray(Int32Array, 0);
  /**
   * Counts the collections. The sums use this count in place of a timestamp, since a clock may stand still or go back.
   */
  #collections = 0;
  /** By output series id: whether no, one or several input series have been relabelled to it. */
  #members: Uint8Array = sharedArray(Uint8Array, 0);
  /** The output series that another endpoint of the same target was already exporting. */
  #contested = new Set<number>();
  #boundRevision = -1;
  #common: { collected?: Labels; shaped: Labels } = { shaped: {} };

  /** @param commonKeys The names of the labels that all points still share after the rules. */
  constructor(
    private readonly collected: SeriesTable,
    commonKeys: readonly string[],
    private readonly context: ShapingContext,
  ) {
    this.table = new SeriesTable(commonKeys, collected.name);
    collected.onRenumbering((series) => {
      this.#shapedIds = compacted(this.#shapedIds, series);
      const sumOf = new Array<CollectedSum | undefined>(this.#sumOf.length > 0 ? series.count : 0);
      this.#sumOf.forEach((sum, id) => {
        if (series.ids[id] === GONE) sum?.sum.leave(this.#memberOf[id]!);
        else if (sum) sumOf[series.ids[id]!] = sum;
      });
      this.#sumOf = sumOf;
      this.#memberOf = compacted(this.#memberOf, series);
    });
    this.table.onRenumbering((series) => this.#renumbered(series));
  }

  /**
   * Relabels and commits the input table's latest collection. The input table must not change until the promise
   * resolves.
   */
  async follow(): Promise<void> {
    const { collected, table } = this;
    const commit = collected.last!;
    const points = new PointReader(collected.points(collected.live));
    const runs = collected.live.runs.filter((run) => !run.entry.metric.hidden);
    if (commit.commonLabels !== this.#common.collected) this.#startOver(commit.commonLabels);
    if (this.#boundRevision !== collected.revision) await this.#bindNew(points, runs);

    this.lost.clear();
    this.#collections++;
    for (const run of runs) {
      const isPlain = !run.stamped && !points.hasExemplars;
      for (let at = run.from; (at = isPlain ? this.#copy(points, at, run.to) : at) < run.to; at++) {
        this.#stage(points, run, at);
      }
    }
    for (const [shapedId, sum] of this.sums) if (sum.members > 0) this.#settle(shapedId, sum);
    for (const shapedId of this.#contested) this.#dropIfTaken(shapedId);
    table.commit({ ...commit, commonLabels: this.#common.shaped });
  }

  /**
   * Relabel rules may read labels that all series share, such as the broker's role. So when those labels change, the
   * rules run again on every series.
   */
  #startOver(collected: Labels): void {
    const before = this.#common.shaped;
    const { commonKeys } = this.table;
    const shaped = Object.fromEntries(commonKeys.map((key) => [key, collected[key]!]));
    this.#common = { collected, shaped: commonKeys.every((key) => before[key] === shaped[key]) ? before : shaped };
    this.#shapedIds.fill(UNBOUND);
    this.#members.forEach((count, shapedId) => (this.#members[shapedId] = count === ONE ? 0 : count));
    this.#boundRevision = -1;
  }

  /**
   * Runs the relabel rules on the new series, grouped by label set, since series with the same labels share most of the
   * work.
   */
  async #bindNew(points: PointReader, runs: readonly Run[]): Promise<void> {
    const { staging, labelSets } = this.collected;
    const shapedIds = (this.#shapedIds = grown(this.#shapedIds, staging.count));
    // A list of the new series for each label set, linked by id plus one.
    const [first, next] = [new Int32Array(labelSets.count), new Int32Array(staging.count)];
    for (const { from, to } of runs.toReversed()) {
      for (let at = to - 1; at >= from; at--) {
        const id = points.id(at);
        if (shapedIds[id] !== UNBOUND) continue;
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
          this.#shapedIds[id] = this.#feed(after.metric, after.part, last.labelSet);
        } else this.#shapedIds[id] = after ? NAMELESS : DROPPED;
        if (++bound % SERIES_A_CHUNK === 0) yield;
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
    const shapedId = table.staging.seriesOf(metric, part, labelSet);
    const members = (this.#members = grown(this.#members, shapedId + 1));
    if (members[shapedId] === 0 && context.isTaken(table, metric, labelSet)) this.#contested.add(shapedId);
    if (members[shapedId]! < SEVERAL && (++members[shapedId]! === SEVERAL || context.totals.size > 0))
      this.#addSum(shapedId);
    return shapedId + 1;
  }

  /**
   * Starts summing an output series when a second input series is relabelled to it, or when a total was saved for it
   * before a restart.
   */
  #addSum(shapedId: number): void {
    const { staging, labelSets, last } = this.table;
    const [metric, part] = [staging.metricOf(shapedId), staging.partOf(shapedId)];
    const counts =
      part === "sum" ||
      part === "count" ||
      (part !== "created" && (metric.kind === "counter" || metric.kind === "histogram"));
    const labels = labelSets.labels(staging.labelSetOf(shapedId));
    const key = counts ? JSON.stringify(shownAs({ metric, part, labels })) : undefined;
    const { totals } = this.context;
    const isSaved = key !== undefined && totals.has(key);
    if (!isSaved && this.#members[shapedId] === ONE) return;
    const sum = new CollectedSum(key);
    if (counts && !isSaved && staging.hasBaseline(shapedId)) {
      sum.continueFrom(staging.baseline(shapedId), startOf(metric, last!), totals);
    }
    this.#members[shapedId] = SEVERAL;
    this.sums.set(shapedId, sum);
  }

  /**
   * The fast path: copies values for as long as each input series is either dropped or the only source of its output
   * series. Returns the position at which it stopped.
   */
  #copy(points: PointReader, from: number, to: number): number {
    const shapedIds = this.#shapedIds;
    const members = this.#members;
    const { staging } = this.table;
    for (let at = from; at < to; at++) {
      const shapedId = shapedIds[points.id(at)]!;
      if (shapedId > 0 && members[shapedId - 1] === ONE) staging.restage(shapedId - 1, points.value(at));
      else if (shapedId !== DROPPED) return at;
    }
    return to;
  }

  #stage(points: PointReader, { entry: { metric }, stamped }: Run, at: number): void {
    const { staging } = this.table;
    const id = points.id(at);
    const shapedId = this.#shapedIds[id]! - 1;
    const value = points.value(at);
    if (shapedId + 1 === NAMELESS) this.#lose(metric, 1);
    if (shapedId < 0) return;
    if (this.#members[shapedId] === ONE) {
      const exemplar = points.exemplar(at);
      staging.restage(shapedId, value);
      if (stamped) staging.stageTime(shapedId, points.timeMs(at));
      if (exemplar) staging.stageExemplar(shapedId, exemplar);
      return;
    }
    const part = points.part(at);
    // A sum of several series has no `_created` time.
    if (part === "created" || Number.isNaN(value)) return;
    const isQuantile = metric.kind === "summary" && typeof part === "number";
    const sum = this.sums.get(shapedId)!;
    if (this.#sumOf[id] !== sum) this.#join(id, sum, points.previous(at));
    sum.add(this.#memberOf[id]!, this.#collections, value, !isQuantile && this.context.addsUp(metric));
  }

  /** @param previous The series' value in the previous collection, or NaN. Only what exceeds it counts as an increase. */
  #join(id: number, sum: CollectedSum, previous: number): void {
    const memberOf = (this.#memberOf = grown(this.#memberOf, id + 1));
    this.#sumOf[id]?.sum.leave(memberOf[id]!);
    while (this.#sumOf.length < id) this.#sumOf.push(undefined);
    this.#sumOf[id] = sum;
    memberOf[id] = sum.sum.join(0, Number.isFinite(previous) ? [previous] : undefined);
  }

  #settle(shapedId: number, sum: CollectedSum): void {
    const { staging } = this.table;
    const { members } = sum;
    const metric = staging.metricOf(shapedId);
    const value = sum.take(this.#collections, startOf(metric, this.collected.last!), this.context.totals);
    if (value === undefined) this.#lose(metric, members);
    else staging.restage(shapedId, value);
  }

  /**
   * Drops an output series if another endpoint of the target already exports an identical one. Two endpoints are read
   * at different times, so their series cannot be added up.
   */
  #dropIfTaken(shapedId: number): void {
    const { staging } = this.table;
    const metric = staging.metricOf(shapedId);
    if (!staging.isStaged(shapedId)) return;
    if (!this.context.isTaken(this.table, metric, staging.labelSetOf(shapedId))) return;
    staging.withhold(shapedId);
    this.#lose(metric, 1);
  }

  #lose(metric: Metric, series: number): void {
    const name = this.context.shaping.nameOf(metric);
    this.lost.set(name, (this.lost.get(name) ?? 0) + series);
  }

  #renumbered(series: Renumbering): void {
    const { ids } = series;
    const shapedIds = this.#shapedIds;
    for (let id = 0; id < shapedIds.length; id++) if (shapedIds[id]! > 0) shapedIds[id] = ids[shapedIds[id]! - 1]! + 1;
    this.#members = compacted(this.#members, series);
    this.sums = new Map(
      [...this.sums].flatMap(([shapedId, sum]) => (ids[shapedId] === GONE ? [] : [[ids[shapedId]!, sum]])),
    );
    this.#contested = new Set(
      [...this.#contested].map((shapedId) => ids[shapedId]!).filter((shapedId) => shapedId !== GONE),
    );
    this.#boundRevision = -1;
  }
}

function startOf({ since }: Metric, { starts }: Commit): number | undefined {
  return since === undefined ? undefined : starts[since === "process" ? "process" : "service"];
}
