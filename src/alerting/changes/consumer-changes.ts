import type { ConsumerChange } from "../../ledger/figures.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import { queueKey } from "../../sources/shared/queue-name.js";
import { clusterLabelsOf, isShortLived, type BrokerView } from "./broker-view.js";
import type { Batch } from "./topology-changes.js";

/**
 * Records the queues whose number of consumers has changed. The ledger finds them in the queue metrics, so this needs
 * no management API.
 */
export class ConsumerChanges {
  #checkedMs = 0;

  constructor(
    private readonly broker: BrokerView,
    private readonly clock: Clock,
  ) {}

  compare(record: (batch: Batch) => void): void {
    const { broker, clock } = this;
    const [afterMs, timeMs] = [this.#checkedMs, clock.now()];
    this.#checkedMs = timeMs;
    const all = broker.ledger?.takeConsumerChanges() ?? [];
    if (all.length === 0) return;

    const changed = this.#ofLastingQueues(all);
    const place = clusterLabelsOf(broker);
    for (const change of ["added", "removed"] as const) {
      const queues = changed.filter(({ before, after }) => after > before === (change === "added"));
      const entryAt: Batch["entryAt"] = (index) => {
        const { labels, before, after } = queues[index]!;
        const { vhost, name } = nameOf(labels);
        return {
          labels: { ...place, vhost, queue: name },
          text: `The consumers of queue ${name} went from ${before} to ${after}`,
        };
      };
      if (queues.length > 0) record({ kind: "consumers", change, timeMs, afterMs, count: queues.length, entryAt });
    }
  }

  /** Leaves out the queues that come and go with a client, such as reply queues. */
  #ofLastingQueues(changes: readonly ConsumerChange[]): ConsumerChange[] {
    const shortLived = new Set<string>();
    for (const queue of this.broker.topology().queues?.items ?? [])
      if (isShortLived(queue)) shortLived.add(queueKey(queue));
    return changes.filter(({ labels }) => {
      const name = nameOf(labels);
      return !isShortLived({ ...name, settings: {} }) && !shortLived.has(queueKey(name));
    });
  }
}

function nameOf({ vhost = "", queue = "" }: Labels): { vhost: string; name: string } {
  return { vhost, name: queue };
}
