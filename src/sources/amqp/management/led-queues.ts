import { broker } from "../../../catalog/broker.js";
import type { Column } from "../../../store/column.js";
import type { Resource } from "../../../store/resource.js";
import { queueKey, type QueueName } from "../queue-name.js";

export interface LedQueue extends QueueName {
  readonly key: string;
  /** Its series in the column that was searched. */
  readonly value: number;
}

/** The queues with messages in `metric` that `chooser` picks by index, the deepest first. Only those are decoded. */
export function ledQueues(
  resource: Resource,
  metric: typeof broker.queueDepth,
  chooser: (column: Column, consumers: (index: number) => number | undefined) => (index: number) => boolean,
): LedQueue[] {
  const found: LedQueue[] = [];
  for (const column of resource.columns(metric).filter(({ failing }) => !failing)) {
    const isChosen = chooser(column, column.sibling(broker.queueConsumers));
    for (let index = 0; index < column.length; index++) {
      const value = column.value(index);
      if (!(value > 0) || !isChosen(index)) continue;
      const { vhost = "", queue: name } = column.labels(index);
      if (name !== undefined) found.push({ vhost, name, key: queueKey({ vhost, name }), value });
    }
  }
  return found.sort((a, b) => b.value - a.value);
}
