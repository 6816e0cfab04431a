/**
 * The node's own totals of lost messages. RabbitMQ counts losses by reason but not by queue, so these totals limit what
 * can be attributed to a queue: no queue has lost more messages to a cause than its node has.
 */
import { broker, unexported } from "../catalog/broker.js";
import type { Metric } from "../model/metric.js";
import type { Resource } from "../store/resource.js";
import { hasAnyOf } from "./inputs.js";

/** The causes of a loss, each with its `reason` label. */
export const REASONS = {
  expired: "expired",
  overflowed: "maxlen",
  rejected: "rejected",
  exhausted: "delivery_limit",
} as const;

export type Cause = keyof typeof REASONS;
export const CAUSES = Object.keys(REASONS) as Cause[];

/** An increase in a node's counter of lost messages counts as recent for one to two periods of this length. */
const PERIOD_SECONDS = 300;

export class Total {
  #value = NaN;
  #periodStart = -Infinity;
  #current = 0;
  #previous = 0;
  /** Negative if more has been attributed to queues than the node has lost. */
  #unassigned = 0;
  /** The increases of the counter in the last two periods, the oldest first. */
  readonly #rises: { time: number; count: number }[] = [];
  lastRise = -Infinity;
  /**
   * When the counter first rose after a loss of this cause was last attributed to a queue. NaN if it has not risen
   * since.
   */
  unassignedSince = NaN;
  lastAssigned = -Infinity;

  get isKnown(): boolean {
    return !Number.isNaN(this.#value);
  }

  /** How much the counter has risen in the last 5 to 10 minutes. Infinity if the broker has no such counter. */
  get recentRise(): number {
    return this.isKnown ? this.#current + this.#previous : Infinity;
  }

  /** How many of the node's recently lost messages have not been attributed to any queue. */
  get unassigned(): number {
    return this.isKnown ? Math.max(0, this.#unassigned) : Infinity;
  }

  /** How many of the messages that the node had lost by `time` have not been attributed to any queue. */
  unassignedBy(time: number): number {
    return this.isKnown ? Math.max(0, this.#unassigned - this.riseSince(time)) : Infinity;
  }

  /** How much the counter has risen after `time`. Infinity if the broker has no such counter. */
  riseSince(time: number): number {
    if (!this.isKnown) return Infinity;
    let sum = 0;
    for (let at = this.#rises.length - 1; at >= 0 && this.#rises[at]!.time > time; at--) sum += this.#rises[at]!.count;
    return sum;
  }

  /** The counter's largest increase between two collections, among the increases whose time passes `isWanted`. */
  largestRise(isWanted: (time: number) => boolean): number {
    return Math.max(0, ...this.#rises.filter(({ time }) => isWanted(time)).map(({ count }) => count));
  }

  noteAssigned(count: number, now: number): void {
    if (this.isKnown) this.#unassigned -= count;
    [this.unassignedSince, this.lastAssigned] = [NaN, now];
  }

  update(value: number, now: number): void {
    if (now - this.#periodStart >= PERIOD_SECONDS) {
      [this.#previous, this.#current, this.#periodStart] = [this.#current, 0, now];
      if (this.#previous === 0) this.unassignedSince = NaN;
      this.#unassigned = Math.max(0, Math.min(this.#unassigned, this.#previous));
      while (this.#rises[0] && now - this.#rises[0].time > 2 * PERIOD_SECONDS) this.#rises.shift();
    }
    if (value > this.#value) {
      this.#unassigned += value - this.#value;
      this.#current += value - this.#value;
      this.#rises.push({ time: now, count: value - this.#value });
      this.lastRise = now;
      if (Number.isNaN(this.unassignedSince)) this.unassignedSince = now;
    }
    this.#value = value;
  }
}

const hasTotals = hasAnyOf([broker.discarded, broker.deadLettered, unexported.uncountedDepartures]);

export class NodeLosses {
  readonly expired = new Total();
  readonly overflowed = new Total();
  readonly rejected = new Total();
  readonly exhausted = new Total();
  /**
   * The node's total of deliveries and acknowledgements over protocols that the broker leaves out of its per-queue
   * counters.
   */
  readonly uncountedDepartures = new Total();

  #wasReported = false;

  update(resource: Resource, now: number): void {
    // LavinMQ and Solace never report these totals.
    if (!(this.#wasReported ||= resource.tables.some(hasTotals))) return;
    const totals: Partial<Record<string, number>> = {};
    const add = (metric: Metric): void => {
      for (const column of resource.columns(metric)) {
        for (let index = 0; index < column.length; index++) {
          const { reason = "" } = column.cachedLabels(index);
          totals[reason] = (totals[reason] ?? 0) + column.value(index);
        }
      }
    };
    add(broker.discarded);
    add(broker.deadLettered);
    for (const cause of CAUSES) this[cause].update(totals[REASONS[cause]] ?? NaN, now);
    this.uncountedDepartures.update(resource.value(unexported.uncountedDepartures) ?? NaN, now);
  }
}
