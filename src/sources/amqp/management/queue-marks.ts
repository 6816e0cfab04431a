import { broker } from "../../../catalog/broker.js";
import { explain } from "../../../catalog/reasons.js";
import type { Collection } from "../../../store/collection.js";
import type { Resource } from "../../../store/resource.js";
import { ledQueues, type LedQueue } from "./led-queues.js";
import type { QueueStates } from "./queues.js";

/** A queue at its limit dips below it with each delivery. */
const FULL_SHARE = 0.95;
const NAMES_SHOWN = 3;

/** Reports what a queue's settings say of its depth: that it waits by design, or has reached its limit. */
export class QueueMarks {
  /** The keys of those that look like a delay but have had consumers, and so are work queues that have lost them. */
  consumed = new Set<string>();
  /** Those that are taken for a delay. */
  delays: LedQueue[] = [];
  /** Those that are full, and drop a message for each that comes. */
  dropping: LedQueue[] = [];

  constructor(
    private readonly states: QueueStates,
    private readonly resource: Resource,
  ) {}

  report(out: Collection): void {
    this.#reportHolding(out);
    this.#reportFull(out);
  }

  isFull(key: string, ready: number): boolean {
    return ready >= (this.states.listing?.limits.get(key)?.most ?? Infinity) * FULL_SHARE;
  }

  #reportHolding(out: Collection): void {
    const holding = this.states.listing?.holding;
    if (!holding?.size) return void (this.delays = []);
    this.consumed = new Set([...this.consumed].filter((key) => holding.has(key)));
    const idle = ledQueues(this.resource, broker.queueReady, (_, consumers) => (at) => !consumers(at));
    const waiting = idle.filter(({ key }) => holding.has(key) && !this.consumed.has(key));
    for (const { vhost, name, key } of waiting)
      out.add(broker.queueHolding, 1, { vhost, queue: name, kind: holding.get(key)! });
    this.delays = waiting.filter(({ key }) => holding.get(key) === "delay");
  }

  #reportFull(out: Collection): void {
    const limits = this.states.listing?.limits;
    if (!limits?.size) return void (this.dropping = []);
    const least = [...limits.values()].reduce((lowest, { most }) => Math.min(lowest, most), Infinity) * FULL_SHARE;
    const deep = ledQueues(this.resource, broker.queueReady, (column) => (at) => column.value(at) >= least);
    const full = deep.filter(({ key, value }) => this.isFull(key, value));
    for (const { vhost, name } of full) out.add(broker.queueFull, 1, { vhost, queue: name });
    this.dropping = full.filter(({ key }) => limits.get(key)!.drops);
    const names = this.dropping.slice(0, NAMES_SHOWN).map(({ vhost, name }) => `${name} in vhost ${vhost}`);
    explain(out, broker.discarded, names.join(", "), { reason: "maxlen" });
  }
}
