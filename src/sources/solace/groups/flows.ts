/** Reads the flows from queues to their consumers. Only SEMP v2 has them, and each queue takes a request. */
import { broker } from "../../../catalog/broker.js";
import { markIncomplete } from "../../../catalog/checks.js";
import { holders } from "../../../catalog/ledger-inputs.js";
import type { Labels } from "../../../model/metric.js";
import type { Resource } from "../../../store/resource.js";
import type { Scheduling } from "../semp/connection.js";
import type { Collector } from "../semp/poll.js";
import { replyOrRefusal, SempError } from "../semp/reply.js";
import { v2Path, type Session } from "../semp/session.js";
import { TopItems } from "./top-items.js";

/** The most queues whose flows are read in one collection. */
const MAX_QUEUES = 20;

export interface Flow {
  readonly id: string;
  readonly client: string;
  readonly unacked: number;
  /** The messages that the consumer has acknowledged on this flow. */
  readonly acked: number;
}

export function endpointPath({ vhost, queue, queue_type }: Labels): string {
  return v2Path("msgVpns", vhost!, queue_type === "topic_endpoint" ? "topicEndpoints" : "queues", queue!);
}

export function flowsPath(labels: Labels): string {
  return `${endpointPath(labels)}/txFlows`;
}

/** The consumer flows of one queue or topic endpoint, or `undefined` if it has been deleted. */
export async function readFlows(session: Session, labels: Labels, scheduling: Scheduling): Promise<Flow[] | undefined> {
  const flows: Flow[] = [];
  const select = "flowId,clientName,unackedMsgCount,ackedMsgCount";
  const walk = session.walkV2(flowsPath(labels), { select }, scheduling, (flow) =>
    flows.push({
      id: String(flow.flowId),
      client: String(flow.clientName),
      unacked: Number(flow.unackedMsgCount),
      acked: Number(flow.ackedMsgCount),
    }),
  );
  return unlessGone(walk.then(() => flows));
}

/** The user and address of a client, as far as it is still connected. */
export async function identifyClient(
  session: Session,
  vhost: string,
  name: string,
  scheduling: Scheduling,
): Promise<{ user?: string; address?: string }> {
  const path = `${v2Path("msgVpns", vhost, "clients", name)}?select=clientUsername,clientAddress`;
  const [client] = (await unlessGone(session.semp.get(path, scheduling)))?.objects ?? [];
  return { user: client?.clientUsername?.toString(), address: client?.clientAddress?.toString() };
}

/** Resolves to `undefined` if the queue or client was deleted before the request reached the broker. */
function unlessGone<Reply>(asked: Promise<Reply>): Promise<Reply | undefined> {
  return asked.catch((error: unknown) => {
    if (error instanceof SempError && error.code === "VPN_NOT_FOUND") return undefined;
    throw error;
  });
}

/** The queues and topic endpoints with the most unacknowledged messages, and how many have any at all. */
export function mostUnacked(resource: Resource, max: number): { queues: Labels[]; count: number } {
  const top = new TopItems<() => Labels>(max);
  let count = 0;
  for (const column of resource.columns(broker.queueUnacked)) {
    for (let index = 0; index < column.length; index++) {
      if (!(column.value(index) > 0)) continue;
      count++;
      top.offer(() => column.labels(index), column.value(index));
    }
  }
  return { queues: top.best.map((labelsOf) => labelsOf()), count };
}

/**
 * Collects how many messages each consumer holds unacknowledged and has acknowledged, so that the `ConsumerStuck` check
 * can find a consumer that makes no progress.
 */
export function holdersCollector(resource: Resource): Collector {
  return async ({ session, out, scheduling }) => {
    const listedMs = session.clock.monotonic();
    const { queues, count } = mostUnacked(resource, MAX_QUEUES);
    for (const labels of queues) {
      const flows = await replyOrRefusal(readFlows(session, labels, scheduling));
      if (flows instanceof SempError)
        return markIncomplete(out, holders.unacked, "SEMP v2, to list a queue's consumers");
      for (const { id, client, unacked, acked } of flows ?? []) {
        if (!(unacked > 0)) continue;
        const holder = out.labelSet({ ...labels, id, name: client });
        out.add(holders.unacked, unacked, holder);
        out.add(holders.settled, acked, holder);
      }
    }
    out.add(holders.listedTime, listedMs);
    if (count > MAX_QUEUES)
      markIncomplete(
        out,
        holders.unacked,
        `a place among the ${MAX_QUEUES} queues with the most unacknowledged messages`,
      );
  };
}
