import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import { queueKey } from "../../sources/shared/queue-name.js";
import { clusterLabelsOf, isShortLived, type BrokerView } from "./broker-view.js";
import type { Batch } from "./topology-changes.js";

/**
 * After looking for changed consumer counts, the gateway pauses this many milliseconds per queue before it looks again.
 * A checksum of the counts costs about 30 ns a queue and a full comparison about 2 µs, so either takes about 0.02% of a
 * core.
 */
const PAUSE_MS_PER_QUEUE = { checksum: 0.2, comparison: 10 };

/**
 * Finds the queues whose number of consumers has changed. It uses the queue metrics already collected, so it needs no
 * management API.
 */
export class ConsumerChanges {
  #counts = new Map<string, number>();
  #checksum = NaN;
  #checkedMs = 0;
  #nextCheckAt = 0;

  constructor(
    private readonly broker: BrokerView,
    private readonly clock: Clock,
  ) {}

  compare(record: (batch: Batch) => void): void {
    const { broker, clock } = this;
    if (!broker.ledger || clock.monotonic() < this.#nextCheckAt) return;
    let [checksum, queueCount] = [0, 0];
    broker.ledger.forEach(({ consumers }) => {
      checksum = (Math.imul(checksum, 31) + (Number.isNaN(consumers) ? -1 : consumers + 1)) | 0;
      queueCount++;
    });
    const hasChanged = checksum !== this.#checksum;
    const [afterMs, timeMs] = [this.#checkedMs, clock.now()];
    this.#checksum = checksum;
    this.#checkedMs = timeMs;
    this.#nextCheckAt = clock.monotonic() + queueCount * PAUSE_MS_PER_QUEUE[hasChanged ? "comparison" : "checksum"];
    if (!hasChanged) return;

    const changed = this.#changedQueues();
    const place = clusterLabelsOf(broker);
    for (const change of ["added", "removed"] as const) {
      const queues = changed.filter(({ before, after }) => after > before === (change === "added"));
      const entryAt: Batch["entryAt"] = (index) => {
        const { labels, before, after } = queues[index]!;
        return {
          labels: { ...place, ...labels },
          text: `The consumers of queue ${labels.queue} went from ${before} to ${after}`,
        };
      };
      if (queues.length > 0) record({ kind: "consumers", change, timeMs, afterMs, count: queues.length, entryAt });
    }
  }

  /**
   * Compares each queue's consumer count with the previous one. A queue is skipped unless both counts are known, so a
   * queue that moves between nodes is not reported as changed.
   */
  #changedQueues(): { labels: Labels; before: number; after: number }[] {
    const counts = new Map<string, number>();
    const changed = new Map<string, { labels: Labels; before: number; after: number }>();
    this.broker.ledger!.forEach((queue) => {
      const after = queue.consumers;
      if (Number.isNaN(after)) return;
      const { vhost = "", queue: name = "" } = queue.labels;
      const key = queueKey({ vhost, name });
      const before = this.#counts.get(key) ?? after;
      counts.set(key, after);
      if (before !== after && !isShortLived({ vhost, name, settings: {} }))
        changed.set(key, { labels: { vhost, queue: name }, before, after });
    });
    this.#counts = counts;
    if (changed.size > 0)
      for (const queue of this.broker.topology().queues?.items ?? [])
        if (isShortLived(queue)) changed.delete(queueKey(queue));
    return [...changed.values()];
  }
}
