/** Works out whether a node leads or follows each queue, for releases whose metrics have no `queue_info`. */
import type { Reply } from "../prometheus/reply.js";
import type { QueueName } from "../shared/queue-name.js";
import { INFERRED } from "./mapping.js";

/**
 * The first letters of the label names `vhost` and `queue`, which tell a queue's Raft series from RabbitMQ's internal
 * Raft series. The internal series have no labels, or the label `raft_cluster`.
 */
const QUEUE_LABEL_INITIALS = Buffer.from("vq");

export function queueLabelText({ vhost, name }: QueueName): string {
  return `vhost="${vhost}",queue="${name}"`;
}

/**
 * Adds a line for each queue to a parsed scrape, saying whether this node leads or follows the queue. Only a queue's
 * leader reports its depth and consumers, and every member of a quorum queue has Raft series. Returns false if the
 * scrape lacks those metrics.
 */
export function inferMemberships(reply: Reply, prefix: string, streams: readonly QueueName[]): boolean {
  const raft = `${prefix}raft_term_total`;
  const led = [`${prefix}queue_messages`, `${prefix}queue_consumers`].find((name) => reply.families.has(name));
  if (led === undefined || !reply.families.has(raft)) return false;

  const { table } = reply;
  const queuesOf = (name: string): number[] => Array.from(reply.lines(name), (line) => table.labelsOf(line));
  const isOfQueue = (text: number): boolean => QUEUE_LABEL_INITIALS.includes(table.labels.bytes(text)[1] ?? 0);
  const members = new Set(queuesOf(raft).filter(isOfQueue));
  const streamTexts = new Set([
    ...queuesOf(`${prefix}stream_segments`),
    // A stream has no queue process, so its count of reductions is 0.
    ...reply
      .lines(`${prefix}queue_process_reductions_total`)
      .flatMap((line) => (reply.valueAt(line) === 0 ? table.labelsOf(line) : [])),
    ...streams.flatMap(printings).map((text) => table.labels.findText(text)),
  ]);
  const quorumLeaders: number[] = [];
  const streamLeaders: number[] = [];
  const otherLeaders: number[] = [];
  for (const queue of queuesOf(led)) {
    (members.delete(queue) ? quorumLeaders : streamTexts.has(queue) ? streamLeaders : otherLeaders).push(queue);
  }
  reply.add(INFERRED.quorumLeader, quorumLeaders);
  reply.add(INFERRED.streamLeader, streamLeaders);
  reply.add(INFERRED.otherLeader, otherLeaders);
  reply.add(INFERRED.quorumFollower, [...members]);
  return true;
}

/**
 * Suppresses the warning about duplicate Raft series. RabbitMQ prints its internal Raft series with identical labels,
 * and sometimes prints a queue's Raft series twice. An operator can change neither.
 */
export function ignoreRepeatedRaft(reply: Reply): void {
  const { firstUnsent, table } = reply;
  if (!firstUnsent || !table.names.text(table.nameOf(firstUnsent.line)).includes("_raft_")) return;
  reply.unsent = 0;
  reply.firstUnsent = undefined;
}

/** The two ways in which RabbitMQ may print a queue's labels, depending on its version: without and with escaping. */
function printings(queue: QueueName): string[] {
  const escaped = (text: string): string => text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
  return [queue, { vhost: escaped(queue.vhost), name: escaped(queue.name) }].map((one) => `{${queueLabelText(one)}}`);
}
