/** Adds up received series that relabel rules have made identical, so that they are exported as one series. */
import * as z from "zod";
import { Sum } from "../../process/sum.js";
import type { ReceiverContext } from "../receiver.js";
import { ChangeLog } from "./change-log.js";
import type { PointNumbers } from "./point-numbers.js";
import type { Aggregation } from "./relabel-cache.js";
import { CleanupSchedule, LOOKBACK_MS, type StateBudget } from "./series-state.js";

/** One received point. */
export interface MemberPoint extends PointNumbers {
  /** A hash that identifies the point's series as it was received, before relabelling. */
  readonly member: string;
  readonly startMs: number;
  readonly timeMs: number;
  readonly ended: boolean;
}

/** What to export for a group of received points that relabel rules have merged into one series. */
export interface MergeResult<Point> {
  /** The received point whose attributes and exemplars are exported. If it is absent, nothing is exported. */
  readonly point?: Point;
  /** The summed value, or a histogram's summed count, sum and buckets. If absent, the point keeps its own numbers. */
  readonly numbers?: readonly number[];
  readonly startMs?: number;
  readonly timeMs?: number;
  /** The points that cannot be added to the others. */
  readonly collided: Point[];
}

interface Member {
  /** The index of this received series in the `Sum` that adds it to the others. */
  readonly row: number;
  /** When the series was last received, by the gateway's clock. */
  seenMs: number;
  /** Series whose latest points arrived together have the same number here. Zero means that this is not known. */
  batch: number;
  ended: boolean;
}

/** Estimates of heap use. */
const BYTES = { series: 700, member: 180, number: 12 };
/**
 * For this long after the saved sums were lost, any counter that loses a label is assumed to have been part of a sum,
 * and restarts from zero.
 */
const LOST_MS = 3_600_000;

/** JSON has no infinity, and writes null for it. */
const numbers = z.array(z.number().catch(0));
const savedSeries = z.object({
  id: z.string(),
  total: numbers,
  form: z.string(),
  startMs: z.number(),
  forgotMs: z.number(),
  sentMs: z.number().default(0),
  receivedMs: z.number().default(0),
  /**
   * The received series in the sum, each with its latest time and numbers. An appended record lists only the series
   * that have changed. A time of -1 says that the series has left the sum.
   */
  members: z.array(z.tuple([z.string(), z.number(), numbers])),
});
type SavedSeries = z.output<typeof savedSeries>;

export class MergedSeries {
  /**
   * How the points are added up (such as `counter` or `gauge`), followed for histograms by their bucket layout. Only
   * points that match can be added. Empty before the first point.
   */
  form = "";
  sum = new Sum(false);
  readonly members = new Map<string, Member>();
  startMs = 0;
  /** The time of the latest point that was sent. */
  sentMs = 0;
  /** The time of the latest point that was received. */
  receivedMs = 0;
  /**
   * A received series that started before this time may have been counted already and then forgotten, so its first
   * point is not counted as an increase.
   */
  forgotMs = 0;
  /** The keys of the received series that have changed since the sum was last saved. */
  readonly #changed = new Set<string>();
  #batches = 0;

  constructor(
    readonly key: string,
    private readonly budget: StateBudget,
  ) {
    budget.add(BYTES.series);
  }

  /** Starts the sum from the latest point of a series that was exported unmerged until a second series joined it. */
  continueFrom(aggregation: Aggregation, point: MemberPoint, nowMs: number): void {
    this.#reset(`${aggregation} ${point.form}`.trim(), point.numbers.length);
    this.startMs = point.startMs;
    this.sentMs = this.receivedMs = point.timeMs;
    this.sum.record(this.#join(point.member, nowMs).row, point.timeMs, point.numbers);
  }

  /** Adds points that arrived in one request, each from a different received series, and returns what to export. */
  merge<Point extends MemberPoint>(
    aggregation: Aggregation,
    points: readonly Point[],
    nowMs: number,
  ): MergeResult<Point> {
    const live = points.filter(({ ended }) => !ended);
    for (const { member, ended } of points) if (ended) this.#end(member);
    if (live.length === 0) {
      if (this.#present(nowMs).length > 0) return { collided: [] };
      return { point: points[0], timeMs: this.#nextTime(points[0]!.timeMs), collided: [] };
    }
    const fitting = this.#fitting(aggregation, live, nowMs);
    const collided = live.length === fitting.size ? [] : live.filter((point) => !fitting.has(point));
    if (fitting.size === 0) return { collided };

    const point = [...fitting].reduce((a, b) => (b.timeMs > a.timeMs ? b : a));
    const hasChanged = this.#record(aggregation, fitting, live.length < points.length, nowMs);
    if (aggregation === "none") return { point, collided };
    // A request that the client repeats changes nothing. The latest sum is exported again, in case the first attempt
    // did not reach the backlog.
    if (!hasChanged && point.timeMs < this.receivedMs) return { collided };
    const timeMs = hasChanged ? this.#nextTime(point.timeMs) : Math.max(this.sentMs, point.timeMs);
    this.receivedMs = Math.max(this.receivedMs, point.timeMs);
    const sum = aggregation === "counter" ? this.sum.totals : this.sum.latest(timeMs - LOOKBACK_MS);
    return { point, numbers: [...sum], startMs: this.startMs, timeMs, collided };
  }

  /** Removes from the sum the received series that were last seen before `beforeMs`. */
  forgetSilent(beforeMs: number): void {
    for (const [key, { row, seenMs }] of this.members) {
      if (seenMs >= beforeMs) continue;
      this.forgotMs = Math.max(this.forgotMs, this.sum.timeOf(row));
      this.#leave(key);
    }
  }

  toSaved(which: "all" | "changed"): SavedSeries {
    const { key: id, sum, form, startMs, forgotMs, sentMs, receivedMs } = this;
    const members = Array.from(
      which === "all" ? this.members.keys() : this.#changed,
      (key): SavedSeries["members"][0] => {
        const member = this.members.get(key);
        return member ? [key, sum.timeOf(member.row), sum.numbersOf(member.row)] : [key, -1, []];
      },
    );
    this.#changed.clear();
    return { id, total: sum.totals, form, startMs, forgotMs, sentMs, receivedMs, members };
  }

  restore({ form, total, members, startMs, forgotMs, sentMs, receivedMs }: SavedSeries, nowMs: number): void {
    if (form !== this.form) this.#reset(form, total.length);
    Object.assign(this, { startMs, forgotMs, sentMs, receivedMs });
    this.sum.totals = total;
    for (const [key, timeMs, baseline] of members) {
      this.#leave(key);
      if (timeMs >= 0) this.#join(key, nowMs, timeMs, baseline);
    }
    this.#changed.clear();
  }

  /**
   * Picks the points that can be added to the sum. When a histogram's bucket bounds change, the sum restarts, but only
   * once no other active series still has the old bounds. If the metric cannot be summed at all, one received series is
   * kept until it falls silent.
   */
  #fitting<Point extends MemberPoint>(aggregation: Aggregation, live: readonly Point[], nowMs: number): Set<Point> {
    const formOf = (point: Point): string => `${aggregation} ${point.form}`.trim();
    let fitting = live.filter((point) => formOf(point) === this.form);
    if (fitting.length === 0) {
      const arriving = new Set(live.map(({ member }) => member));
      if (this.#present(nowMs).some((key) => !arriving.has(key))) return new Set();
      const [first] = live as [Point];
      this.#reset(formOf(first), first.numbers.length);
      this.startMs = first.startMs < this.forgotMs ? first.timeMs : first.startMs;
      fitting = live.filter((point) => formOf(point) === this.form);
    }
    if (aggregation !== "none") return new Set(fitting);
    const [kept = fitting[0]!.member] = this.#present(nowMs);
    return new Set(fitting.filter(({ member }) => member === kept));
  }

  /**
   * Adds points to the sum, and returns whether any of them was new.
   * @param replaces One of the summed series has just gone stale, so a new series may be the same counter under other
   * labels.
   */
  #record(aggregation: Aggregation, points: Iterable<MemberPoint>, replaces: boolean, nowMs: number): boolean {
    const batch = ++this.#batches;
    const superseded = new Set<number>();
    for (const { member: key, numbers, startMs, timeMs } of points) {
      const wasCounted = startMs < this.forgotMs || (replaces && startMs <= this.sentMs);
      const member = this.members.get(key) ?? this.#join(key, nowMs, 0, wasCounted ? numbers : undefined);
      member.seenMs = nowMs;
      if (!this.sum.record(member.row, timeMs, numbers)) continue;
      superseded.add(member.batch);
      member.batch = batch;
      member.ended = false;
      this.#changed.add(key);
    }
    // If a gauge series used to arrive together with these series and is now missing, it has disappeared, and leaves
    // the sum.
    if (aggregation === "gauge") {
      for (const [key, member] of this.members)
        if (member.batch !== 0 && superseded.has(member.batch)) this.#leave(key);
    }
    return superseded.size > 0;
  }

  /**
   * The timestamp for the next exported sum. Received points may share a timestamp or come late, but each new sum needs
   * a later timestamp, or a backend would refuse it.
   */
  #nextTime(timeMs: number): number {
    return (this.sentMs = Math.max(timeMs, this.sentMs + 1));
  }

  #present(nowMs: number): string[] {
    return [...this.members].flatMap(([key, { ended, seenMs }]) => (!ended && nowMs - seenMs < LOOKBACK_MS ? key : []));
  }

  /**
   * Handles a received series that has gone stale. A counter's last value is kept, in case the series comes back
   * without a reset.
   */
  #end(key: string): void {
    const member = this.members.get(key);
    if (member && this.sum.isCounter) member.ended = true;
    else this.#leave(key);
  }

  #reset(form: string, width: number): void {
    for (const key of this.members.keys()) this.#leave(key);
    this.form = form;
    this.sum = new Sum(form.startsWith("counter"), width);
  }

  #join(key: string, nowMs: number, timeMs = 0, baseline?: readonly number[]): Member {
    const member = { row: this.sum.join(timeMs, baseline), seenMs: nowMs, batch: 0, ended: false };
    this.members.set(key, member);
    this.#changed.add(key);
    this.budget.add(this.#memberBytes);
    return member;
  }

  #leave(key: string): void {
    const member = this.members.get(key);
    if (!member) return;
    this.sum.leave(member.row);
    this.members.delete(key);
    this.#changed.add(key);
    this.budget.add(-this.#memberBytes);
  }

  /**
   * The estimated memory for each series in the sum. A histogram's totals and bucket bounds are as long as one series'
   * numbers, so the estimate counts those numbers three times.
   */
  get #memberBytes(): number {
    return BYTES.member + this.sum.width * BYTES.number * 3;
  }
}

/** All the series that one receiver's relabel rules add up. The sums are saved, and survive a restart and a kill. */
export class MergedSeriesSet {
  readonly #all = new Map<string, MergedSeries>();
  readonly #log: ChangeLog<SavedSeries>;
  readonly #cleanup: CleanupSchedule;
  /** When the saved sums were found to be lost. */
  readonly #lostMs: number | undefined;

  constructor(
    context: ReceiverContext,
    private readonly budget: StateBudget,
  ) {
    const { state, clock } = context;
    const nowMs = clock.now();
    this.#cleanup = new CleanupSchedule(budget, nowMs);
    this.#log = new ChangeLog("sums", () => this.#toSaved(), context);
    // An earlier release kept the sums in the gateway's saved state instead of their own file, and marked a counter
    // with the word "total" where "counter" is now used.
    const inDocument = (state.load("sums", z.array(savedSeries)) ?? []).map((saved) => ({
      ...saved,
      form: saved.form.replace(/^total/, "counter"),
    }));
    const records = this.#log.load(savedSeries) ?? inDocument;
    this.#lostMs = this.#log.lost || state.lost ? nowMs : undefined;
    for (const saved of records) {
      const series = this.get(saved.id) ?? this.create(saved.id);
      if (this.#lostMs === undefined) series.restore(saved, nowMs);
      else series.forgotMs = this.#lostMs;
    }
    if (inDocument.length === 0) return;
    this.#log.rewrite();
    state.save("sums", []);
  }

  get(key: string): MergedSeries | undefined {
    return this.#all.get(key);
  }

  create(key: string): MergedSeries {
    const series = new MergedSeries(key, this.budget);
    this.#all.set(key, series);
    return series;
  }

  /**
   * After the saved sums were lost, any counter that loses a label to a relabel rule may earlier have been exported as
   * part of a larger sum. That counter must restart from zero, since any other fall makes a spike in `rate()`. Returns
   * a sum that starts from zero, or `undefined` if nothing was lost recently.
   */
  createIfLost(key: string, nowMs: number): MergedSeries | undefined {
    if (this.#lostMs === undefined || nowMs - this.#lostMs >= LOST_MS || this.budget.isFull) return undefined;
    return Object.assign(this.create(key), { forgotMs: this.#lostMs });
  }

  /** Saves the sums that have changed. Call this method before their new values are exported. */
  save(changed: Iterable<MergedSeries>): void {
    this.#log.append(Array.from(changed, (series) => series.toSaved("changed")));
  }

  /**
   * Forgets the series that have been silent for a long time, if a cleanup is due. Returns whether a whole sum was
   * deleted, in which case callers must drop their references to sums.
   */
  cleanUp(nowMs: number): boolean {
    const beforeMs = this.#cleanup.due(nowMs);
    if (beforeMs === undefined || this.#all.size === 0) return false;
    const { size } = this.#all;
    for (const series of this.#all.values()) {
      series.forgetSilent(beforeMs);
      if (series.members.size > 0 || (series.forgotMs === this.#lostMs && nowMs - this.#lostMs < LOST_MS)) continue;
      this.#all.delete(series.key);
      this.budget.add(-BYTES.series);
    }
    this.#log.rewrite();
    return this.#all.size < size;
  }

  close(): Promise<void> {
    return this.#log.close();
  }

  *#toSaved(): Generator<SavedSeries> {
    for (const series of this.#all.values()) yield series.toSaved("all");
  }
}
