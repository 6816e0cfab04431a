import { NOT_FOUND } from "../bytes/hash-slots.js";
import type { Renumbering } from "../bytes/shared-array.js";
import type { Labels, Metric, StartTimes } from "../model/metric.js";
import { runYielding } from "../runtime/yielding.js";
import { ColumnReader } from "./column-reader.js";
import { Columns, FLAGS } from "./columns.js";
import { hasOutgrown, SLACK } from "./garbage.js";
import type { LabelSets } from "./label-sets.js";
import { planCompaction } from "./compaction.js";
import { OrderedListing, type Listing, type Run } from "./listing.js";
import { copyOf, seal, type Points } from "../formats/points.js";
import type { Staging } from "./staging.js";

const { ENDING, LIVE, STAMPED } = FLAGS;

/**
 * Describes one committed collection: its time, the labels that the gateway adds to all its points, and the start times
 * of its counters.
 */
export interface Commit {
  readonly timeMs: number;
  /** The labels that all points of the collection share, such as `broker.role`. */
  readonly commonLabels: Labels;
  readonly starts: StartTimes;
}

type RenumberingListener = (series: Renumbering, labelSets: Renumbering) => void;

const NO_COLUMNS: readonly ColumnReader<SeriesTable>[] = [];

/**
 * The series that come from one of a target's requests, such as a broker's `/metrics`. A collection first writes its
 * values as pending ("staged"), and `commit` makes them current all at once. Series ids do not change until `compact`
 * runs, so the collecting code may cache them between collections.
 */
export class SeriesTable {
  readonly labelSets: LabelSets;
  readonly staging: Staging;
  readonly live: Listing;
  /** The series that need a stale marker as a result of the last `commit` or `endAll`. */
  readonly ended: Listing;

  last: Commit | undefined;
  beforeLast: Commit | undefined;
  /** The latest collection failed, so the values are not current. */
  failing = false;
  /** The number of times that `compact` has renumbered the ids. */
  generation = 0;
  /**
   * A counter that rises whenever the set of exported series changes, or the labels that the gateway adds to all of
   * them do.
   */
  revision = 0;
  /** The number of readers that rely on the current ids. The table is not compacted while this is above zero. */
  pins = 0;
  /** Gives the names that a metric had in the broker's reply, for `once --explain`. Not every source sets it. */
  originsOf: ((metric: Metric) => string[]) | undefined;

  readonly #columns: Columns;
  readonly #live = new OrderedListing();
  readonly #ended = new OrderedListing();
  #listeners: RenumberingListener[] = [];
  #sortedCount = 0;
  #savedRevision = 0;
  /**
   * The size of the label sets and the number of metric components at the last time when the table held no series that
   * had disappeared. Growth beyond these sizes triggers a compaction.
   */
  #sizeWithoutGarbage = { bytes: 0, metricParts: 0 };

  constructor(
    readonly commonKeys: readonly string[],
    readonly name = "",
  ) {
    this.staging = this.#columns = new Columns(commonKeys);
    this.labelSets = this.#columns.labelSets;
    this.live = this.#live;
    this.ended = this.#ended;
  }

  /** The current series of a gauge or counter, including series that are not exported. */
  columns(metric: Metric): readonly ColumnReader<SeriesTable>[] {
    const runs = this.#live.named(metric.name);
    return runs.length === 0 ? NO_COLUMNS : runs.map((run) => this.column(run));
  }

  /** Returns a reader for the current series of one metric, given that metric's entry in `live.runs`. */
  column(run: Run): ColumnReader<SeriesTable> {
    return new ColumnReader(this, run, this.#live.order, this.#columns);
  }

  /** The current value of the series with exactly these labels, found without a scan. */
  value(metric: Metric, labels: Labels): number | undefined {
    const metricPart = this.#columns.metricParts.find(metric);
    return metricPart === undefined ? undefined : this.#valueAt(metricPart, this.labelSets.lookup(labels), "values");
  }

  /** Whether the table has any series of a metric, including vanished series that are not yet freed. */
  hasMetric(metric: Metric): boolean {
    return this.#columns.metricParts.entryOf(metric) !== undefined;
  }

  /**
   * Returns a function that tells whether the table currently exports the metric with a label set id. Unlike `finder`,
   * this also works for histograms and summaries.
   */
  liveTest(metric: Metric): (labelSet: number) => boolean {
    const metricParts = this.#columns.metricParts.entryOf(metric)?.ids() ?? [];
    return (labelSet) => metricParts.some((metricPart) => this.#columns.findLive(metricPart, labelSet) !== NOT_FOUND);
  }

  /** Returns a function that gives a metric's value for a label set id. */
  finder(metric: Metric, which: "values" | "previous"): (labelSet: number) => number | undefined {
    const metricPart = this.#columns.metricParts.find(metric);
    return (labelSet) => (metricPart === undefined ? undefined : this.#valueAt(metricPart, labelSet, which));
  }

  /**
   * Returns the current series (`live`) or the series to mark as stale (`ended`), as the arrays that the exporters'
   * encoders read. The result is valid until the commit has been handed to the exporters.
   */
  points(listing: Listing): Points {
    const { series, metricParts, labelSets, values, previous, times, previousTimes, exemplars } = this.#columns;
    const { arena, offsets } = labelSets.data;
    const simple = !exemplars && listing.runs.every((run) => !run.composite && !run.stamped);
    const parts = simple ? undefined : metricParts.all.map((metricPart) => metricPart.part);
    return seal({
      order: (listing === this.live ? this.#live : this.#ended).order,
      labelSets: { arena, offsets },
      labelSetOf: series.data.second,
      values,
      previous,
      details: parts && { partIdOf: series.data.first, parts, times, previousTimes, exemplars },
    });
  }

  /** A copy of the currently exported series, which stays valid through later commits. */
  copyOfLive(): Points {
    return copyOf(this.points(this.live), this.live.length, this.#columns.count);
  }

  /**
   * Whether the table may export a series that is not yet in the list on disk, because its set of series has changed
   * since `takeUnsaved` was last called.
   */
  get mayHaveUnsaved(): boolean {
    return this.#savedRevision !== this.revision;
  }

  /**
   * Calls `visit` with the id of each of one metric's current series that is not yet in the list of exported series on
   * disk, and flags the series as saved.
   */
  takeUnsaved({ from, to }: Run, visit: (id: number) => void): void {
    const [columns, { order }] = [this.#columns, this.#live];
    for (let at = from; at < to; at++) if (columns.markSaved(order[at]!)) visit(order[at]!);
    this.#savedRevision = this.revision;
  }

  /** Flags every series as not yet written to the list of exported series on disk, so that all are written again. */
  forgetSaved(): void {
    this.#columns.forgetSaved();
  }

  /** Drops the uncommitted values of the collection in progress. */
  discard(): void {
    this.#columns.discard();
  }

  /**
   * Makes the values of the collection in progress current. An exported series that got no value is marked as stale. If
   * `commonLabels` have changed, all the earlier series are marked as stale.
   */
  commit(commit: Commit): void {
    const columns = this.#columns;
    const relabelled = this.last?.commonLabels !== commit.commonLabels;
    const outcome = columns.commit(relabelled);
    this.beforeLast = this.last;
    this.last = commit;
    this.failing = false;
    if (outcome !== 0) this.revision++;
    if (outcome & (LIVE | STAMPED)) this.#live.build(columns, LIVE, STAMPED);
    if (outcome & ENDING) this.#ended.build(columns, ENDING, 0);
    else if (this.#ended.runs.length > 0) this.#ended.runs = [];
    if (outcome & ENDING && !relabelled) this.#skipStaleMarkersOfRetyped();
    if (outcome !== 0 && columns.knownCount === columns.count) this.#recordSizeWithoutGarbage();
  }

  /**
   * Marks every exported series as stale. Their last values are kept, so that deltas continue from them if collection
   * succeeds again.
   */
  endAll(): void {
    this.#columns.endAll();
    this.revision++;
    this.#live.runs = [];
    this.#ended.build(this.#columns, ENDING, 0);
  }

  /** Frees the exemplars, which are needed only until the exporters have encoded the commit. */
  published(): void {
    this.#columns.exemplars = undefined;
  }

  /** Registers a listener that is told how `compact` changed the ids. Returns the function that unregisters it. */
  onRenumbering(listener: RenumberingListener): () => void {
    this.#listeners.push(listener);
    return () => void (this.#listeners = this.#listeners.filter((other) => other !== listener));
  }

  /**
   * Whether enough series have appeared or vanished to make `compact` worth its cost. A table is not sorted after its
   * first collection, which is already the most expensive one.
   */
  get needsCompaction(): boolean {
    const { count, knownCount, labelSets, partCount } = this.#columns;
    if (this.pins > 0) return false;
    if (this.beforeLast && hasOutgrown(count, this.#sortedCount)) return true;
    return (
      hasOutgrown(Math.max(count, labelSets.count), knownCount) ||
      hasOutgrown(labelSets.byteLength, this.#sizeWithoutGarbage.bytes, SLACK.bytes) ||
      hasOutgrown(partCount, this.#sizeWithoutGarbage.metricParts)
    );
  }

  /**
   * Frees the series that have disappeared, and sorts the others. No collection may be in progress, and no worker may
   * be reading the table.
   */
  async compact(): Promise<void> {
    const columns = this.#columns;
    const keep = await runYielding(columns.known());
    const layout = await runYielding(planCompaction(columns.series, keep, columns.partCount, columns.labelSets));
    const compact = await runYielding(columns.prepareCompaction(layout));
    if (this.pins > 0) return;
    compact();
    this.#sortedCount = columns.count;
    this.#recordSizeWithoutGarbage();
    this.#live.build(columns, LIVE, STAMPED);
    this.#ended.runs = [];
    this.generation++;
    for (const listener of this.#listeners) listener(layout.series, layout.labelSets);
    await runYielding(columns.series.index());
  }

  #valueAt(metricPart: number, labelSet: number, which: "values" | "previous"): number | undefined {
    const id = this.#columns.findLive(metricPart, labelSet);
    return id === NOT_FOUND ? undefined : this.#columns[which][id];
  }

  #recordSizeWithoutGarbage(): void {
    this.#sizeWithoutGarbage = { bytes: this.labelSets.byteLength, metricParts: this.#columns.partCount };
  }

  /**
   * Cancels the stale markers of a metric that only changed its type, such as from gauge to counter, because a marker
   * would clash with the new value under the same name.
   */
  #skipStaleMarkersOfRetyped(): void {
    const kinds = new Map(this.live.runs.map(({ entry: { metric } }) => [metric.name, metric.kind]));
    this.#ended.runs = this.#ended.runs.filter(
      ({ entry: { metric } }) => (kinds.get(metric.name) ?? metric.kind) === metric.kind,
    );
  }
}
