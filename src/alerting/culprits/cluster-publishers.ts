/**
 * Completes the culprits of an alert about what arrives in a queue. A RabbitMQ node knows only the publishers that are
 * connected to it, and the largest may be connected to another node.
 */
import type { Culprit, Inquiry } from "../../model/culprit.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { QueueClient, QueuePublisher } from "../../sources/shared/queue-clients.js";
import { CULPRIT_TIMEOUT_MS } from "./inquirer.js";

/** A node that hangs must not make the notification leave without the culprits that the other nodes have named. */
const TIMEOUT_MS = CULPRIT_TIMEOUT_MS - 500;
/** A publisher with less than this share of the fastest publisher's rate is not named. */
const MIN_SHARE = 0.1;

/**
 * @param own The answers of the alert's own node, one for each inquiry.
 * @param publishersOf Lists a queue's publishers on all nodes. It gives `undefined` if the node has no such cluster.
 */
export async function withClusterPublishers(
  inquiries: readonly Inquiry[],
  own: Promise<Culprit[][]>,
  publishersOf: (vhost: string, queue: string) => Promise<QueuePublisher[]> | undefined,
): Promise<Culprit[][]> {
  const listed: (QueuePublisher[] | undefined)[] = [];
  const requests = inquiries.map(async ({ suspicion, labels: { vhost, queue } }, index) => {
    if (suspicion === "publishing" && vhost !== undefined && queue !== undefined)
      listed[index] = await publishersOf(vhost, queue);
  });
  const [answers] = await Promise.all([own, waitAtMost(TIMEOUT_MS, Promise.allSettled(requests))]);
  return answers.map((culprits, index) => (listed[index] ? merged(culprits, listed[index]) : culprits));
}

/** Ranks the publishers by their rates. A culprit of the alert's own node whose rate is unknown comes last. */
function merged(own: readonly Culprit[], publishers: readonly QueuePublisher[]): Culprit[] {
  const keyOf = ({ address, name }: QueueClient): string => address ?? name;
  const ownByKey = new Map(own.map((culprit) => [keyOf(culprit), culprit]));
  const rated = new Map(publishers.flatMap((each) => (each.publish_rate === undefined ? [] : [[keyOf(each), each]])));
  const fastestFirst = [...rated.values()].sort((a, b) => b.publish_rate! - a.publish_rate!);
  const maxRate = fastestFirst[0]?.publish_rate;
  if (!maxRate) return [...own];
  const named = fastestFirst
    .filter(({ publish_rate }) => publish_rate! >= MIN_SHARE * maxRate)
    .map((publisher): Culprit => {
      const { name, user, address, publish_rate: publishRate } = publisher;
      return { name, user, address, ...ownByKey.get(keyOf(publisher)), publishRate };
    });
  return [...named, ...own.filter((culprit) => !rated.has(keyOf(culprit)))];
}
