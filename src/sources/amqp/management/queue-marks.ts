import { broker } from "../../../catalog/broker.js";
import { explain } from "../../../catalog/reasons.js";
import type { Collection } from "../../../store/collection.js";
import type { Resource } from "../../../store/resource.js";
import { ledQueues, type LedQueue } from "./led-queues.js";
import type { QueueListing } from "./queue-listing.js";

/** A queue at its limit dips below it with each delivery. */
const FULL_SHARE = 0.95;
const NAMES_SHOWN = 3;

/** Reports what a queue's settings say of its depth: that it waits by design, or has reached its limit. */
export class QueueMarks {
  /** By key: whether a queue that looks like a delay has had consumers. Then it is a work queue that has lost them. */
  readonly consumed = new Map<string, boolean>();
  /** Those that look like a delay, of which that is not known yet. */
  unsure: LedQueue[] = [];

  constructor(private readonly resource: Resource) {}

  report(out: Collection, { holding, limits }: QueueListing): void {
    const { resource, consumed } = this;
    const labelsOf = ({ vhost, name }: LedQueue): { vhost: string; queue: string } => ({ vhost, queue: name });
    const idle =
      holding.size > 0 ? ledQueues(resource, broker.queueReady, (_, consumers) => (at) => !consumers(at)) : [];
    const waiting = idle.filter(({ key }) => holding.has(key));
    const keys = new Set(waiting.map(({ key }) => key));
    for (const key of consumed.keys()) if (!keys.has(key)) consumed.delete(key);
    this.unsure = waiting.filter(({ key }) => holding.get(key) === "delay" && !consumed.has(key));
    for (const queue of waiting.filter(({ key }) => !consumed.get(key))) {
      out.add(broker.queueHolding, 1, { ...labelsOf(queue), kind: holding.get(queue.key)! });
    }

    if (limits.size === 0) return;
    const least = [...limits.values()].reduce((a, b) => Math.min(a, b)) * FULL_SHARE;
    const deep = ledQueues(resource, broker.queueReady, (column) => (at) => column.value(at) >= least);
    const full = deep.filter(({ key, value }) => value >= (limits.get(key) ?? Infinity) * FULL_SHARE);
    for (const queue of full) out.add(broker.queueFull, 1, labelsOf(queue));
    const names = full.slice(0, NAMES_SHOWN).map(({ vhost, name }) => `${name} in vhost ${vhost}`);
    explain(out, broker.discarded, names.join(", "), { reason: "maxlen" });
  }
}
