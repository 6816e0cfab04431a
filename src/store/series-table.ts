import { NOT_FOUND } from "../bytes/hash-slots.js";
import type { Renumbering } from "../bytes/shared-array.js";
import type { Labels, Metric, StartTimes } from "../model/metric.js";
import { inSteps } from "../runtime/steps.js";
import { ColumnReader } from "./column-reader.js";
import { Columns, FLAGS } from "./columns.js";
import { hasOutgrown, SLACK } from "./garbage.js";
import type { LabelSets } from "./label-sets.js";
import { planLayout } from "./layout.js";
import { OrderedListing, type Listing, type Run } from "./listing.js";
import { copyOf, seal, type Points } from "../formats/points.js";
import type { Staging } from "./staging.js";

const { ENDING, LIVE, STAMPED } = FLAGS;

/** What is particular to one committed collection. */
export interface Commit {
  readonly timeMs: number;
  /** The labels that all its points share, such as the role. */
  readonly commonLabels: Labels;
  readonly starts: StartTimes;
}

type RenumberingListener = (series: Renumbering, labelSets: Renumbering) => void;

const NO_COLUMNS: readonly ColumnReader<SeriesTable>[] = [];

/**
 * The series of one endpoint, in columns that only this folder sees. A collection stages values, and `commit` makes
 * them current all at once. Ids are stable until `compact`, so a source may remember them.
 */
export class SeriesTable {
  readonly labelSets: LabelSets;
  readonly staging: Staging;
  readonly live: Listing;
  /** The series that the last `commit` or `endAll` ended. */
  readonly ended: Listing;

  last: Commit | undefined;
  beforeLast: Commit | undefined;
  /** The latest collection failed, so the values are not current. */
  failing = false;
  /** Rises with each `compact`. */
  generation = 0;
  /** Rises whenever other series are live than before, or they have other common labels. */
  revision = 0;
  /** While a reader holds a pin, ids stay as they are. */
  pins = 0;
  /** Set by a source that can tell under which names it was given what it made a metric of. */
  originsOf: ((metric: Metric) => string[]) | undefined;

  readonly #columns: Columns;
  readonly #live = new OrderedListing();
  readonly #ended = new OrderedListing();
  #listeners: RenumberingListener[] = [];
  #sortedCount = 0;
  /** The label bytes and channels that the table had when it last held nothing that has vanished. */
  #tidy = { bytes: 0, channels: 0 };

  /**
   * @param commonKeys Of the labels that all its points share.
   * @param name That of its endpoint.
   */
  constructor(
    readonly commonKeys: readonly string[],
    readonly name = "",
  ) {
    this.staging = this.#columns = new Columns(commonKeys);
    this.labelSets = this.#columns.labelSets;
    this.live = this.#live;
    this.ended = this.#ended;
  }

  /** The current series of a gauge or counter, hidden ones included. */
  columns(metric: Metric): readonly ColumnReader<SeriesTable>[] {
    const runs = this.#live.named(metric.name);
    return runs.length === 0 ? NO_COLUMNS : runs.map((run) => this.column(run));
  }

  /** @param run One of `live.runs`. */
  column(run: Run): ColumnReader<SeriesTable> {
    return new ColumnReader(this, run, this.#live.order, this.#columns);
  }

  /** The current value of the series with exactly these labels, found without a scan. */
  value(metric: Metric, labels: Labels): number | undefined {
    const channel = this.#columns.channels.find(metric);
    return channel === undefined ? undefined : this.#valueAt(channel, this.labelSets.lookup(labels), "values");
  }

  /** Whether it has any series of a metric, live or not yet freed. */
  hasMetric(metric: Metric): boolean {
    return this.#columns.channels.entryOf(metric) !== undefined;
  }

  /** Whether a point of any kind of metric is live. */
  has(metric: Metric, labels: Labels): boolean {
    const channels = [...(this.#columns.channels.entryOf(metric)?.parts.values() ?? [])];
    const labelSet = channels.length > 0 ? this.labelSets.lookup(labels) : NOT_FOUND;
    return channels.some((channel) => this.#columns.findLive(channel, labelSet) !== NOT_FOUND);
  }

  /** Looks up the series of a metric by label set. */
  finder(metric: Metric, which: "values" | "previous"): (labelSet: number) => number | undefined {
    const channel = this.#columns.channels.find(metric);
    return (labelSet) => (channel === undefined ? undefined : this.#valueAt(channel, labelSet, which));
  }

  /** For writers: the series of `live` or `ended`. They hold until the change that has this table is published. */
  points(listing: Listing): Points {
    const { series, channels, labelSets, values, previous, times, previousTimes, exemplars } = this.#columns;
    const { arena, offsets } = labelSets.data;
    const simple = !exemplars && listing.runs.every((run) => !run.composite && !run.stamped);
    const parts = simple ? undefined : channels.all.map((channel) => channel.part);
    return seal({
      order: (listing === this.live ? this.#live : this.#ended).order,
      labelSets: { arena, offsets },
      labelSetOf: series.data.second,
      values,
      previous,
      details: parts && { channelOf: series.data.first, parts, times, previousTimes, exemplars },
    });
  }

  /** The values, parts, times and label set ids of `live`, in memory of their own. */
  copyOfLive(): Points {
    return copyOf(this.points(this.live), this.live.length, this.#columns.count);
  }

  /** Drops what the open collection staged. */
  discard(): void {
    this.#columns.discard();
  }

  /** Makes the staged values current. Series that were live and are not staged end; all do if `commonLabels` differ. */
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
    if (outcome & ENDING && !relabelled) this.#spareRetyped();
    if (outcome !== 0 && columns.knownCount === columns.count) this.#noteTidy();
  }

  /** Ends every live series. They keep their baselines, so deltas go on from there if the endpoint comes back. */
  endAll(): void {
    this.#columns.endAll();
    this.revision++;
    this.#live.runs = [];
    this.#ended.build(this.#columns, ENDING, 0);
  }

  /** Lets go of what only the exporters needed. */
  published(): void {
    this.#columns.exemplars = undefined;
  }

  /** Tells code that remembers ids how `compact` changed them, until the returned function is called. */
  onRenumbering(listener: RenumberingListener): () => void {
    this.#listeners.push(listener);
    return () => void (this.#listeners = this.#listeners.filter((other) => other !== listener));
  }

  /** Whether enough has come or gone to repay `compact`. The first collection is spared the sorting. */
  get isUntidy(): boolean {
    const { count, knownCount, labelSets, channelCount } = this.#columns;
    if (this.pins > 0) return false;
    if (this.beforeLast && hasOutgrown(count, this.#sortedCount)) return true;
    return (
      hasOutgrown(Math.max(count, labelSets.count), knownCount) ||
      hasOutgrown(labelSets.byteLength, this.#tidy.bytes, SLACK.bytes) ||
      hasOutgrown(channelCount, this.#tidy.channels)
    );
  }

  /** Frees what has vanished and sorts the rest. No collection may be open, and no worker reading. */
  async compact(): Promise<void> {
    const columns = this.#columns;
    const keep = await inSteps(columns.known());
    const layout = await inSteps(planLayout(columns.series, keep, columns.channelCount, columns.labelSets));
    const compact = await inSteps(columns.prepareCompaction(layout));
    if (this.pins > 0) return;
    compact();
    this.#sortedCount = columns.count;
    this.#noteTidy();
    this.#live.build(columns, LIVE, STAMPED);
    this.#ended.runs = [];
    this.generation++;
    for (const listener of this.#listeners) listener(layout.series, layout.labelSets);
    await inSteps(columns.series.index());
  }

  #valueAt(channel: number, labelSet: number, which: "values" | "previous"): number | undefined {
    const id = this.#columns.findLive(channel, labelSet);
    return id === NOT_FOUND ? undefined : this.#columns[which][id];
  }

  #noteTidy(): void {
    this.#tidy = { bytes: this.labelSets.byteLength, channels: this.#columns.channelCount };
  }

  /** A metric that changed its kind goes on under its name, and a marker would clash with its new value. */
  #spareRetyped(): void {
    const kinds = new Map(this.live.runs.map(({ entry: { metric } }) => [metric.name, metric.kind]));
    this.#ended.runs = this.#ended.runs.filter(
      ({ entry: { metric } }) => (kinds.get(metric.name) ?? metric.kind) === metric.kind,
    );
  }
}
