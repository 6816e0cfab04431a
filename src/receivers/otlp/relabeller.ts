import { setImmediate } from "node:timers/promises";
import { PairSet } from "../../bytes/pair-set.js";
import { grown, sharedArray } from "../../bytes/shared-array.js";
import { bufferOf } from "../../bytes/words.js";
import { RequestBuilder, type Received } from "../../formats/otlp/read/builder.js";
import { metricsOf, type ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import { PointCursor } from "../../formats/otlp/read/point.js";
import type { Rule } from "../../process/relabel/config.js";
import { Sum } from "../../process/sum.js";
import type { ReceiverContext } from "../receiver.js";
import { MergedSeriesSet, type MemberPoint, type MergedSeries, type MergeResult } from "./merged-series.js";
import { addChanged, addWithAttributes, numbersOf, type PointChanges, type PointNumbers } from "./point-numbers.js";
import type { Rejections } from "./rejections.js";
import { RelabelCache, RESULT, type MetricEntry, type NewSeries, type Variant } from "./relabel-cache.js";
import { digest, type StateBudget } from "./series-state.js";

/** Past this size the cache is emptied, and the rules run again for each series. It holds about 300,000 usual series. */
const MAX_CACHE_BYTES = 48 << 20;
/** Running the rules on a new series takes microseconds, so the event loop gets a turn after this many. */
const NEW_SERIES_A_TURN = 1000;
const OVER_LIMIT = -1;
/**
 * Points of different series whose times are closer than this are assumed to come from the same export cycle of the
 * client.
 */
const SAME_COLLECTION_MS = 500;

/**
 * A received point that is held back, because relabel rules have made its series identical to others that it must be
 * added to.
 */
interface HeldPoint extends MemberPoint {
  readonly id: number;
  readonly entry: MetricEntry;
  readonly cursor: PointCursor;
}

/**
 * Applies relabel rules to received points. A series after relabelling is called an output. Most outputs come from one
 * received series, whose points are passed on with their new labels. When a second received series is relabelled to the
 * same output, a `MergedSeries` adds them up.
 */
export class Relabeller {
  readonly #mergedSet: MergedSeriesSet;
  #cache!: RelabelCache;
  /** False if all rules only keep or drop series, so that no two can become identical. */
  #canMerge = false;
  /**
   * Assigns an id to each distinct series after relabelling, keyed by 64 bits of a hash of its resource, name and
   * labels.
   */
  readonly #outputs = new PairSet();
  /**
   * By received series id: the id of the series that it is relabelled to, or `OVER_LIMIT` if `max_state_size` left no
   * room to sum it.
   */
  #outputOf: Int32Array = sharedArray(Int32Array, 0);
  /** By relabelled series id: the only received series that maps to it, or -1 once several do. */
  #onlySeries: Int32Array = sharedArray(Int32Array, 0);
  /**
   * By relabelled series id, three numbers: the time, start time and value of its latest point. A sum starts from that
   * point if a second received series is relabelled to the same series.
   */
  #latest: Float64Array = sharedArray(Float64Array, 0);
  readonly #latestHistograms = new Map<number, PointNumbers>();
  /**
   * The relabelled series that several received series map to, by id. Deltas are added up within a request only, so
   * they need no `MergedSeries`.
   */
  readonly #merged = new Map<number, { identity: string; series: MergedSeries | undefined }>();
  /**
   * By received series id: the key under which the series takes part in a sum. Only series that are summed have an
   * entry.
   */
  readonly #memberKeys = new Map<number, string>();
  #hasOverLimit = false;
  /** An estimate of the memory used by `#latestHistograms`, `#merged` and `#memberKeys`. */
  #mapBytes = 0;
  /**
   * The renamed or rescoped copy of the metric that is being written. The copy is reused for all its points, because
   * `RequestBuilder` starts a new metric whenever it is given another object.
   */
  readonly #renamed = new Map<Variant, ReceivedMetric>();

  constructor(
    private readonly context: ReceiverContext,
    private readonly budget: StateBudget,
  ) {
    this.#mergedSet = new MergedSeriesSet(context, budget);
  }

  setRules(rules: readonly Rule[]): void {
    this.#cache = new RelabelCache(rules);
    this.#canMerge = rules.some(({ action }) => !/^(keep|drop)(equal)?$/.test(action));
    this.#clear();
  }

  close(): Promise<void> {
    return this.#mergedSet.close();
  }

  async apply(piece: Received, rejections: Rejections): Promise<Received[]> {
    const nowMs = this.context.clock.now();
    const hasFreed = this.#mergedSet.cleanUp(nowMs) || (this.#hasOverLimit && !this.budget.isFull);
    if (hasFreed || this.#cache.bytes + this.#mapBytes > MAX_CACHE_BYTES) this.#clear();
    // Every series is looked up before any is written, since a later series may merge with an earlier one.
    const metrics = Array.from(metricsOf(bufferOf(piece.protobuf)), (metric) => ({
      metric,
      entry: this.#cache.metricOf(metric),
    }));
    const ids: number[] = [];
    for (const { metric, entry } of metrics) {
      for (const point = new PointCursor(metric); !this.#lookUp(entry, point, ids, nowMs);) await setImmediate();
    }

    const builder = new RequestBuilder();
    const held = new Map<number, HeldPoint[]>();
    let at = 0;
    for (const { metric, entry } of metrics) {
      for (const point = new PointCursor(metric); point.next();)
        this.#place(ids[at++]!, entry, point, builder, held, rejections);
    }
    for (const [output, points] of held) this.#merge(output, points, builder, rejections, nowMs);
    this.#mergedSet.save([...held.keys()].flatMap((output) => this.#merged.get(output)!.series ?? []));
    this.#renamed.clear();
    return builder.finish();
  }

  #clear(): void {
    this.#cache.clear();
    this.#outputs.truncate(0);
    for (const map of [this.#latestHistograms, this.#merged, this.#memberKeys]) map.clear();
    this.#mapBytes = 0;
    this.#hasOverLimit = false;
  }

  /** Appends the series id of each point to `ids`. Returns false if it has stopped early, to let other work run. */
  #lookUp(entry: MetricEntry, point: PointCursor, ids: number[], nowMs: number): boolean {
    const cache = this.#cache;
    while (point.next()) {
      const { count } = cache;
      const id = cache.idOf(entry, point);
      ids.push(id);
      if (id < count) continue;
      const series = cache.relabel(id, entry, point);
      if (series && this.#canMerge) this.#assignOutput(id, entry, series, nowMs);
      if (cache.count % NEW_SERIES_A_TURN === 0) return false;
    }
    return true;
  }

  #assignOutput(id: number, entry: MetricEntry, { identity, losesLabel }: NewSeries, nowMs: number): void {
    const key = digest(identity);
    const bits = Buffer.from(key, "base64url");
    const { count } = this.#outputs;
    const output = this.#outputs.intern(bits.readInt32LE(0), bits.readInt32LE(4));
    (this.#outputOf = grown(this.#outputOf, id + 1))[id] = output;
    if (output === count) {
      (this.#onlySeries = grown(this.#onlySeries, output + 1))[output] = id;
      (this.#latest = grown(this.#latest, output * 3 + 3))[output * 3] = 0;
      const mayHaveBeenSummed = entry.aggregation === "counter" && losesLabel;
      const series =
        this.#mergedSet.get(key) ?? (mayHaveBeenSummed ? this.#mergedSet.createIfLost(key, nowMs) : undefined);
      if (series) this.#markMerged(output, identity, series);
      return;
    }
    const first = this.#onlySeries[output]!;
    // One series may have several ids, as when its attributes come in another order.
    if (first < 0 || this.#cache.identityOf(first) === this.#cache.identityOf(id)) return;
    if (entry.aggregation === "delta") return this.#markMerged(output, identity, undefined);
    if (this.budget.isFull) {
      this.#outputOf[id] = OVER_LIMIT;
      this.#hasOverLimit = true;
      return;
    }

    const series = this.#mergedSet.create(key);
    this.#markMerged(output, identity, series);
    const [timeMs = 0, startMs = 0, value = 0] = this.#latest.subarray(output * 3);
    if (timeMs === 0) return;
    const numbers = this.#latestHistograms.get(output) ?? {
      numbers: entry.aggregation === "none" ? [] : [value],
      form: "",
    };
    const member = this.#memberKey(first, output);
    series.continueFrom(entry.aggregation, { ...numbers, member, startMs, timeMs, ended: false }, nowMs);
  }

  #markMerged(output: number, identity: string, series: MergedSeries | undefined): void {
    this.#onlySeries[output] = -1;
    this.#merged.set(output, { identity, series });
    this.#mapBytes += 120 + identity.length;
  }

  #memberKey(id: number, output: number): string {
    let key = this.#memberKeys.get(id);
    if (key) return key;
    this.#memberKeys.set(id, (key = digest(this.#cache.identityOf(id) + this.#merged.get(output)!.identity)));
    this.#mapBytes += 80;
    return key;
  }

  /** Writes a point, rejects it, or holds it back to be merged. */
  #place(
    id: number,
    entry: MetricEntry,
    point: PointCursor,
    builder: RequestBuilder,
    held: Map<number, HeldPoint[]>,
    rejections: Rejections,
  ): void {
    const result = this.#cache.attributes[id];
    if (result === RESULT.filtered) return void rejections.filtered++;
    if (result === RESULT.nameless) return rejections.add("collided", entry.metric.name);
    if (!this.#canMerge) return this.#write(id, point, builder);
    const output = this.#outputOf[id]!;
    if (output === OVER_LIMIT) return rejections.add("over_limit", entry.metric.name);
    if (this.#onlySeries[output]! >= 0) {
      this.#noteLatest(id, output, entry, point);
      return this.#write(id, point, builder);
    }
    const member = this.#memberKey(id, output);
    if (this.budget.isFull && this.#merged.get(output)!.series?.members.has(member) === false) {
      return rejections.add("over_limit", entry.metric.name);
    }
    const { startMs, timeMs, ended } = point;
    const { numbers, form } =
      entry.aggregation === "none" ? { numbers: [], form: "" } : numbersOf(point, this.#cache.variantOf(id).dropped);
    const heldPoint = { id, entry, cursor: point.held(), member, numbers, form, startMs, timeMs, ended };
    if (!held.get(output)?.push(heldPoint)) held.set(output, [heldPoint]);
  }

  #noteLatest(id: number, output: number, { aggregation }: MetricEntry, point: PointCursor): void {
    const latest = this.#latest;
    const { timeMs } = point;
    if (timeMs < latest[output * 3]! || aggregation === "delta") return;
    if (point.ended) {
      // A counter's last value still counts, since the series that replaces it may go on from there.
      if (aggregation !== "counter") latest[output * 3] = 0;
      return;
    }
    latest[output * 3] = timeMs;
    if (aggregation === "none") return;
    latest[output * 3 + 1] = point.startMs;
    if (point.metric.type.name !== "histogram") return void (latest[output * 3 + 2] = point.value);
    const numbers = numbersOf(point, this.#cache.variantOf(id).dropped);
    if (!this.#latestHistograms.has(output)) this.#mapBytes += 200 + 20 * numbers.numbers.length;
    this.#latestHistograms.set(output, numbers);
  }

  #merge(output: number, points: HeldPoint[], builder: RequestBuilder, rejections: Rejections, nowMs: number): void {
    const { series } = this.#merged.get(output)!;
    for (const batch of batchesOf(points)) {
      const { aggregation } = batch[0]!.entry;
      const result = series && aggregation !== "delta" ? series.merge(aggregation, batch, nowMs) : addDeltas(batch);
      for (const { entry } of result.collided) rejections.add("collided", entry.metric.name);
      if (result.point) this.#write(result.point.id, result.point.cursor, builder, result);
    }
  }

  #write(id: number, point: PointCursor, builder: RequestBuilder, changes?: PointChanges): void {
    const { labelSets } = this.#cache;
    const attributes = this.#cache.attributes[id]!;
    const variant = this.#cache.variantOf(id);
    const metric = variant.heads ? this.#renamedMetric(point.metric, variant) : point.metric;
    if (changes || variant.dropped || point.scattered) {
      const bytes = attributes === RESULT.unchanged ? undefined : labelSets.bytes(attributes);
      addChanged(builder, metric, point, { ...changes, attributes: bytes, dropped: variant.dropped });
    } else if (attributes === RESULT.unchanged) builder.add(metric, point.view, point.from, point.to);
    else {
      const { arena, offsets } = labelSets.data;
      addWithAttributes(builder, metric, point, arena, offsets[attributes]!, offsets[attributes + 1]!);
    }
  }

  #renamedMetric(received: ReceivedMetric, variant: Variant): ReceivedMetric {
    if (this.#renamed.get(variant)?.data !== received.data)
      this.#renamed.set(variant, { ...received, ...variant.heads });
    return this.#renamed.get(variant)!;
  }
}

/**
 * Sorts by time the points that are relabelled to one series, and groups them into one batch for each export cycle of
 * the client.
 */
function* batchesOf(points: HeldPoint[]): Generator<HeldPoint[]> {
  const batch = new Map<string, HeldPoint>();
  let earliestMs = 0;
  for (const point of points.sort((a, b) => a.timeMs - b.timeMs)) {
    if (batch.has(point.member) || (batch.size > 0 && point.timeMs - earliestMs >= SAME_COLLECTION_MS)) {
      yield [...batch.values()];
      batch.clear();
    }
    if (batch.size === 0) earliestMs = point.timeMs;
    batch.set(point.member, point);
  }
  yield [...batch.values()];
}

/** Deltas need no state: the sum of some deltas is itself a delta. */
function addDeltas(batch: readonly HeldPoint[]): MergeResult<HeldPoint> {
  const live = batch.filter(({ ended }) => !ended);
  const last = live.at(-1);
  if (!last) return { collided: [] };
  const fits = ({ entry, form }: HeldPoint): boolean => entry.aggregation === "delta" && form === last.form;
  if (!fits(last)) return { collided: live };
  const sum = new Sum(false, last.numbers.length);
  let { startMs } = last;
  for (const point of live.filter(fits)) {
    sum.record(sum.join(-1), point.timeMs, point.numbers);
    startMs = Math.min(startMs, point.startMs);
  }
  return { point: last, numbers: sum.latest(0), startMs, collided: live.filter((point) => !fits(point)) };
}
