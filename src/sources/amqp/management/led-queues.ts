import { broker } from "../../../catalog/broker.js";
import type { Column } from "../../../store/column.js";
import type { Resource } from "../../../store/resource.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";

export interface LedQueue extends QueueName {
  readonly key: string;
  /** Its series in the column that was searched. */
  readonly value: number;
}

type Named = Omit<LedQueue, "value">;

/** By label set. Mostly the same queues are picked round after round, and in an incident they may be all. */
const decoded = new WeakMap<Column["table"], { generation: number; queues: Map<number, Named | undefined> }>();

function queueAt(column: Column, index: number): Named | undefined {
  const { table } = column;
  const { generation } = table;
  if (decoded.get(table)?.generation !== generation) decoded.set(table, { generation, queues: new Map() });
  const { queues } = decoded.get(table)!;
  const labelSet = column.labelSet(index);
  if (!queues.has(labelSet)) {
    const { vhost = "", queue: name } = column.labels(index);
    queues.set(labelSet, name === undefined ? undefined : { vhost, name, key: queueKey({ vhost, name }) });
  }
  return queues.get(labelSet);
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
      const queue = queueAt(column, index);
      if (queue) found.push({ vhost: queue.vhost, name: queue.name, key: queue.key, value });
    }
  }
  return found.sort((a, b) => b.value - a.value);
}
