import { broker } from "../../../catalog/broker.js";
import type { Labels } from "../../../model/metric.js";
import type { Poll } from "../semp/poll.js";
import { answerTo, SempError } from "../semp/reply.js";
import { v2Path } from "../semp/session.js";
import { Leaders } from "./leaders.js";

/** A queue that holds messages, and whose consumers its listing did not count. */
export interface Uncounted {
  readonly key: string;
  readonly labels: Labels;
  readonly depth: number;
  readonly unacked: number;
}

interface Count {
  readonly count: number | undefined;
  readonly atMs: number;
}

const COUNTS_A_ROUND = 10;
/** A count stands for this long, which is less than QueueWithoutConsumers waits. */
const VALID_MS = 4 * 60_000;

/** The path in SEMP v2 of the flows from an endpoint to its consumers. */
export function flowsPath({ vhost, queue, queue_type }: Labels): string {
  return v2Path("msgVpns", vhost!, queue_type === "topic_endpoint" ? "topicEndpoints" : "queues", queue!, "txFlows");
}

/** SEMP v2 takes a request to count one queue's consumers, so the queues take turns. */
export class ConsumerCounts {
  #known = new Map<string, Count>();

  async report({ session, out, turn }: Poll, queues: readonly Uncounted[]): Promise<void> {
    const nowMs = session.clock.monotonic();
    const known = new Map<string, Count>();
    const due = new Leaders<Uncounted>(COUNTS_A_ROUND);
    for (const queue of queues) {
      const { key, depth, unacked } = queue;
      const last = this.#known.get(key);
      // Somebody holds messages of it, so it no longer has no consumer.
      const valid = last && nowMs - last.atMs < VALID_MS && !(last.count === 0 && unacked > 0);
      if (valid) known.set(key, last);
      due.offer(queue, valid ? nowMs - last.atMs : VALID_MS, Number(unacked === 0), depth);
    }
    for (const { key, labels } of due.best) {
      // The queue may be gone by now.
      const answer = await answerTo(session.semp.get(`${flowsPath(labels)}?count=1`, turn));
      known.set(key, { count: answer instanceof SempError ? undefined : answer.count, atMs: nowMs });
    }
    for (const { key, labels } of queues) out.add(broker.queueConsumers, known.get(key)?.count, labels);
    this.#known = known;
  }
}
