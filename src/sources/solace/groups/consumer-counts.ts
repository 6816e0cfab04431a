import { broker } from "../../../catalog/broker.js";
import type { Labels } from "../../../model/metric.js";
import type { Poll } from "../semp/poll.js";
import { replyOrRefusal, SempError } from "../semp/reply.js";
import { flowsPath } from "./flows.js";
import { TopItems } from "./top-items.js";

/** A queue that holds messages, and for which the listing gave no number of consumers. */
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
/**
 * How long a number of consumers is reused. It is shorter than the `for` of QueueWithoutConsumers, so that an old 0
 * cannot fire that check.
 */
const VALID_MS = 4 * 60_000;

/**
 * Counts the consumers of queues through SEMP v2. That takes one request for each queue, so only a few queues are
 * counted in each collection.
 */
export class ConsumerCounts {
  #known = new Map<string, Count>();

  async report({ session, out, scheduling }: Poll, queues: readonly Uncounted[]): Promise<void> {
    const nowMs = session.clock.monotonic();
    const known = new Map<string, Count>();
    const due = new TopItems<Uncounted>(COUNTS_A_ROUND);
    for (const queue of queues) {
      const { key, depth, unacked } = queue;
      const last = this.#known.get(key);
      // A cached 0 is out of date if the queue now has unacknowledged messages, since only a consumer can hold those.
      const valid = last && nowMs - last.atMs < VALID_MS && !(last.count === 0 && unacked > 0);
      if (valid) known.set(key, last);
      due.offer(queue, valid ? nowMs - last.atMs : VALID_MS, Number(unacked === 0), depth);
    }
    for (const { key, labels } of due.best) {
      // An error is ignored, since the queue may have been deleted after it was listed.
      const answer = await replyOrRefusal(session.semp.get(`${flowsPath(labels)}?count=1`, scheduling));
      known.set(key, { count: answer instanceof SempError ? undefined : answer.count, atMs: nowMs });
    }
    for (const { key, labels } of queues) out.add(broker.queueConsumers, known.get(key)?.count, labels);
    this.#known = known;
  }
}
