import * as z from "zod";
import { addExponential, readExponential, withoutBuckets } from "../../formats/otlp/exponential.js";
import type { ExponentialHistogram } from "../../formats/otlp/exponential.js";
import type { RequestBuilder } from "../../formats/otlp/read/builder.js";
import type { ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import type { PointCursor } from "../../formats/otlp/read/point.js";
import type { ReceiverContext } from "../receiver.js";
import { ChangeLog } from "./change-log.js";
import { addChanged, numbersOf } from "./point-numbers.js";
import { CleanupSchedule, LOOKBACK_MS, type StateBudget } from "./series-state.js";

/**
 * How many recent requests are remembered, so that a client's retry does not add its deltas twice. Clients retry for a
 * few minutes, and while the gateway is down no other requests push theirs out.
 */
const REMEMBERED_REQUESTS = 20_000;
/** Estimates of heap use. */
const BYTES = { total: 280, exponential: 300, number: 10 };

const buckets = z.object({ offset: z.number(), counts: z.array(z.number()) });
const exponential = z.object({
  count: z.number(),
  sum: z.number(),
  scale: z.number(),
  zeroCount: z.number(),
  zeroThreshold: z.number(),
  negative: buckets,
  positive: buckets,
});
/** A saved record is either the hash of a received request, or a running total with the key of its series. */
const savedRecord = z.union([
  z.tuple([z.string(), z.string(), z.number(), z.number(), z.number(), z.array(z.number()).or(exponential)]),
  z.string(),
]);
type SavedRecord = string | [key: string, form: string, startMs: number, sentMs: number, receivedMs: number, Numbers];
type Numbers = readonly number[] | ExponentialHistogram;

interface RunningTotal {
  /**
   * The histogram's bucket layout, such as its bounds, as text. A delta with a different layout restarts the total from
   * zero.
   */
  readonly form: string;
  readonly startMs: number;
  /** The times of the latest total that was sent, and of the latest delta that was received. */
  sentMs: number;
  receivedMs: number;
  /** When the series was last received, by the gateway's clock. */
  seenMs: number;
  numbers: Numbers;
}

/**
 * Turns delta sums and delta histograms into the running totals that Prometheus needs. Every delta is added, even if
 * it comes late or from a second process with the same identity. Only a request that has been seen before, byte for
 * byte, is taken to be a retry and adds nothing. The totals survive a restart and a kill.
 */
export class DeltaTotals {
  readonly #totals = new Map<string, RunningTotal>();
  /** The digests of the latest requests, oldest first. */
  readonly #requests = new Set<string>();
  readonly #changed = new Set<string>();
  /** The hash of the request that is being processed. `undefined` if that request is a retry. */
  #request: string | undefined;
  readonly #log: ChangeLog<SavedRecord>;
  readonly #cleanup: CleanupSchedule;
  #nowMs: number;

  constructor(
    private readonly context: ReceiverContext,
    private readonly budget: StateBudget,
  ) {
    const seenMs = (this.#nowMs = context.clock.now());
    this.#cleanup = new CleanupSchedule(budget, seenMs);
    this.#log = new ChangeLog("deltas", () => this.#toSaved(), context);
    for (const record of (this.#log.lost ? undefined : this.#log.load(savedRecord)) ?? []) {
      if (typeof record === "string") this.#remember(record);
      else {
        const [key, form, startMs, sentMs, receivedMs, numbers] = record;
        this.#set(key, { form, startMs, sentMs, receivedMs, seenMs, numbers });
      }
    }
  }

  /** Starts a request. Call `commit` after its last point, and before its totals are sent. */
  begin(requestDigest: string): void {
    this.#nowMs = this.context.clock.now();
    this.#request = this.#requests.has(requestDigest) ? undefined : requestDigest;
  }

  /**
   * Adds a delta to the total of `key`, and writes the total as a point of `metric`, which must be cumulative. Returns
   * why the point is rejected, if it is.
   */
  add(
    key: string,
    point: PointCursor,
    metric: ReceivedMetric,
    builder: RequestBuilder,
  ): "invalid" | "over_limit" | undefined {
    const write = ({ numbers, startMs }: RunningTotal, timeMs: number, withoutExemplars = false): void =>
      addChanged(builder, metric, point, { numbers, startMs, timeMs, withoutExemplars });
    let total = this.#totals.get(key);
    if (point.ended) {
      if (total && this.#request)
        addChanged(builder, metric, point, { timeMs: this.#nextTime(key, total, point.timeMs) });
      return undefined;
    }
    const delta = deltaOf(point);
    if (!isFiniteNumbers(delta.numbers)) return "invalid";
    if (!total && (this.budget.isFull || !this.#request)) return "over_limit";
    if (!this.#request) {
      // The client's first attempt may not have reached the backlog, so the latest total is sent again. A duplicate
      // does no harm.
      if (point.timeMs >= total!.receivedMs && total!.form === delta.form) write(total!, total!.sentMs);
      return undefined;
    }

    const continues = total?.form === delta.form;
    if (!total || !continues) {
      const startMs = point.startMs > 0 ? Math.min(point.startMs, point.timeMs - 1) : point.timeMs - 1;
      const { sentMs = 0, receivedMs = 0 } = total ?? {};
      total = { form: delta.form, startMs, sentMs, receivedMs, seenMs: 0, numbers: zeroOf(delta.numbers) };
      this.#set(key, total);
    }
    // `increase` and `rate` see only the difference between two samples. So a delta that is the first of its series,
    // or the first after a long pause, is preceded by the total without it.
    if (!continues || point.timeMs - total.sentMs >= LOOKBACK_MS) {
      write(total, this.#nextTime(key, total, point.timeMs - 1), true);
    }
    this.budget.add(-bytesOf(total));
    total.numbers = added(total.numbers, delta.numbers);
    this.budget.add(bytesOf(total));
    total.receivedMs = Math.max(total.receivedMs, point.timeMs);
    write(total, this.#nextTime(key, total, point.timeMs));
    return undefined;
  }

  commit(): void {
    if (this.#request) this.#remember(this.#request);
    const records = Array.from(this.#changed, (key) => this.#recordOf(key));
    this.#log.append(this.#request ? [...records, this.#request] : records);
    this.#changed.clear();
  }

  /** Deletes the totals of series that have received no delta for a long time, if a cleanup is due. */
  cleanUp(): void {
    const beforeMs = this.#cleanup.due(this.context.clock.now());
    if (beforeMs === undefined) return;
    const { size } = this.#totals;
    for (const [key, total] of this.#totals) if (total.seenMs < beforeMs) this.#set(key, undefined);
    if (this.#totals.size < size) this.#log.rewrite();
  }

  close(): Promise<void> {
    return this.#log.close();
  }

  /**
   * The timestamp for the next total of a series. After a late delta it is 1 ms after the previous total, since a
   * backend would refuse an earlier time.
   */
  #nextTime(key: string, total: RunningTotal, timeMs: number): number {
    this.#changed.add(key);
    total.seenMs = this.#nowMs;
    return (total.sentMs = Math.max(timeMs, total.sentMs + 1));
  }

  #set(key: string, total: RunningTotal | undefined): void {
    const before = this.#totals.get(key);
    this.budget.add((total ? bytesOf(total) : 0) - (before ? bytesOf(before) : 0));
    if (total) this.#totals.set(key, total);
    else this.#totals.delete(key);
  }

  #remember(request: string): void {
    if (this.#requests.add(request).size > REMEMBERED_REQUESTS)
      this.#requests.delete(this.#requests.keys().next().value!);
  }

  #recordOf(key: string): SavedRecord {
    const { form, startMs, sentMs, receivedMs, numbers } = this.#totals.get(key)!;
    return [key, form, startMs, sentMs, receivedMs, numbers];
  }

  *#toSaved(): Generator<SavedRecord> {
    yield* this.#requests;
    for (const key of this.#totals.keys()) yield this.#recordOf(key);
  }
}

function deltaOf(point: PointCursor): { numbers: Numbers; form: string } {
  if (point.metric.type.name !== "exponential") return numbersOf(point);
  const numbers = readExponential(point);
  return { numbers, form: `exponential ${numbers.zeroThreshold}` };
}

/** One NaN or infinity would spoil the total for ever. The limit leaves room to add without overflow. */
function isFiniteNumbers(numbers: Numbers): boolean {
  return ("scale" in numbers ? [numbers.sum] : numbers).every((number) => Math.abs(number) < 1e290);
}

function zeroOf(numbers: Numbers): Numbers {
  return "scale" in numbers ? { ...withoutBuckets(numbers), count: 0, sum: 0, zeroCount: 0 } : numbers.map(() => 0);
}

function added(total: Numbers, delta: Numbers): Numbers {
  if ("scale" in total) return addExponential(total, delta as ExponentialHistogram);
  return total.map((number, at) => number + (delta as number[])[at]!);
}

function bytesOf({ form, numbers }: RunningTotal): number {
  if (!("scale" in numbers)) return BYTES.total + form.length + numbers.length * BYTES.number;
  const { negative, positive } = numbers;
  return BYTES.total + BYTES.exponential + (negative.counts.length + positive.counts.length) * BYTES.number;
}
