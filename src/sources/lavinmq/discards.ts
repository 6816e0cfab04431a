import { broker } from "../../catalog/broker.js";
import type { Resource } from "../../store/resource.js";
import { numberAt, type Ask } from "../amqp/management/api.js";
import type { Inspector } from "../amqp/management/progress.js";
import type { QueueMarks } from "../amqp/management/queue-marks.js";
import { queueKey } from "../shared/queue-name.js";

/**
 * Before 2.11 no metric counts what a full queue drops. It is what was published to the queue and has neither been
 * delivered nor stayed, between two looks at both of which the queue was full.
 */
export function askDiscards(marks: QueueMarks, inspector: Inspector, resource: Resource): Ask {
  let total = 0;
  let gone = new Map<string, number>();
  return async (call, out) => {
    if (resource.columns(broker.discarded).some(({ table }) => table !== out.table)) return;
    const { dropping } = marks;
    // Each is taken out when it is counted, since a paged list may give it twice.
    const keys = new Set(dropping.map(({ key }) => key));
    const before = gone;
    gone = new Map();
    for (const queue of dropping.length > 0 ? await inspector.inspect(call, dropping) : []) {
      const key = queueKey(queue);
      const statistic = (name: string): number => numberAt(queue, "message_stats", name) ?? NaN;
      const now = statistic("publish") - statistic("deliver_get") - (numberAt(queue, "messages_ready") ?? NaN);
      // A queue that has just been purged has lost its messages on purpose.
      if (!keys.delete(key) || Number.isNaN(now) || !marks.isFull(key, queue.messages_ready as number)) continue;
      gone.set(key, now);
      total += Math.max(0, now - (before.get(key) ?? now));
    }
    out.add(broker.discarded, total, { reason: "maxlen" });
  };
}
