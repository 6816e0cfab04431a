/** How each broker's `/api/queues` tells the health and the type of a queue. */
import type { HttpClient } from "../../../runtime/http/client.js";
import { isRelease } from "../mapping.js";
import { broker } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";
import { stringsOf } from "./api.js";
import type { Row } from "./json-rows.js";
import { isAnswering, rabbitmqNodeName } from "./own-node.js";
import { listNodes } from "./peers.js";
import { eachQueue, queueKey, type QueueName } from "./queue-names.js";

export type UnhealthyState = "closed" | "paused" | "down" | "minority";

/**
 * A list without statistics costs RabbitMQ a quarter of the time. On 4.x it says as much, but 3.10 then calls a quorum
 * queue that has its members and no leader `live`, so there it is kept for nodes with more queues than this.
 */
const MOST_QUEUES_WITH_STATISTICS = 5000;

/** All that is kept of a list of queues, however long. */
export class QueueStates {
  /** By vhost and name, since a queue can appear on two pages. */
  readonly unhealthy = new Map<string, QueueName & { state: UnhealthyState }>();
  /** The streams that this node serves and `/metrics` does not mark. */
  readonly streams: QueueName[] = [];
  readonly vhosts = new Set<string>();
  count = 0;

  note({ vhost, name }: QueueName, state: UnhealthyState | undefined, isStream: boolean): void {
    this.count++;
    this.vhosts.add(vhost);
    if (isStream) this.streams.push({ vhost, name });
    if (state) this.unhealthy.set(queueKey({ vhost, name }), { vhost, name, state });
  }
}

/** `state=` is not sent: before 2.11 it is ignored, and the streams need every row anyway. */
export async function lavinmqQueueStates(client: HttpClient, signal: AbortSignal): Promise<QueueStates> {
  const states = new QueueStates();
  await eachQueue(client, "columns=name,vhost,state,arguments", signal, (row) => {
    const { state } = row;
    const isStream = (row.arguments as Row | null | undefined)?.["x-queue-type"] === "stream";
    states.note(row, state === "closed" || state === "paused" ? state : undefined, isStream);
  });
  return states;
}

export async function rabbitmqQueueStates(
  client: HttpClient,
  signal: AbortSignal,
  resource: Resource,
): Promise<QueueStates> {
  const states = new QueueStates();
  const ownNode = rabbitmqNodeName(resource);
  const version = resource.samples(broker.info)[0]?.labels["broker.version"];
  const marksStreams = isAnswering(resource) && isRelease(version, { before: "4.1" });
  const isLean =
    isRelease(version, { from: "4.0" }) || (resource.total(broker.queues) ?? 0) > MOST_QUEUES_WITH_STATISTICS;
  const query = `columns=name,vhost,type,state,node,members,online${isLean ? "&disable_stats=true" : ""}`;
  const silent: (Row & QueueName)[] = [];

  await eachQueue(client, query, signal, (row) => {
    const isStream = row.type === "stream";
    if (isStream && (row.state ?? "live") === "live" && row.node !== ownNode) silent.push(row);
    else states.note(row, rabbitmqState(row), marksStreams && isStream && row.node === ownNode);
  });

  // 3.10 shows a stream whose leader died, with no majority left to replace it, just like one that is new.
  const nodes = silent.length > 0 ? await listNodes(client, signal) : [];
  const stopped = new Set(nodes.filter(({ running }) => running === false).map(({ name }) => name));
  for (const row of silent) states.note(row, stopped.has(row.node) ? "down" : rabbitmqState(row), false);
  return states;
}

function rabbitmqState(row: Row): UnhealthyState | undefined {
  const { state } = row;
  if (state === "down" || state === "crashed" || state === "stopped") return "down";
  if (state === "minority") return state;
  // 3.10 calls a queue that has lost its majority `running`, or nothing.
  const members = stringsOf(row.members)?.length;
  const online = stringsOf(row.online)?.length;
  if (!members || online === undefined || online * 2 > members) return undefined;
  return online === 0 ? "down" : "minority";
}
