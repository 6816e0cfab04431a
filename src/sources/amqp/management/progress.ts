/** Finds out whether messages leave a queue that seems to stand still. Only the management API counts across nodes. */
import { broker, unexported } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";
import { queueKey, type QueueName } from "../queue-name.js";
import { numberAt, type Ask, type Call } from "./api.js";
import { ledQueues, type LedQueue } from "./led-queues.js";
import type { Queue } from "./queue-listing.js";
import { QueueMarks } from "./queue-marks.js";
import type { QueueStates } from "./queues.js";
import type { ManagementSource } from "./source.js";

const LOOKS_PER_ROUND = 10;
/** So that each is looked at every five rounds, and none seems still for lack of a look. */
const MOST_WATCHED = 5 * LOOKS_PER_ROUND;
/** A queue that has moved makes room for the others, and for this many rounds at least. */
const REST_ROUNDS = 2;

/** How one broker gives the statistics of a few queues. */
export interface Inspector {
  /** Each has `messages_unacknowledged` and `message_stats`, unless statistics are off. Others may come along. */
  inspect(call: Call, queues: readonly QueueName[]): Promise<Queue[]>;
  /** A count of the departures that a queue's statistics miss, or `undefined` if they miss some that nothing counts. */
  missed(queue: Queue): number | undefined;
}

interface Look {
  /** Messages that were acknowledged or needed no acknowledgement. */
  readonly settled: number;
  readonly delivered: number;
  readonly unacked: number;
}

/** Adds the endpoints that work from the depths and the list of queues. */
export function watchProgress(
  source: ManagementSource,
  states: QueueStates,
  inspector: Inspector,
  resource: Resource,
): void {
  const marks = new QueueMarks(resource);
  /** By key, the one that was looked at longest ago first. */
  const watched = new Map<string, Look>();
  /** By key: the round in which a queue was last seen to move. */
  let rested = new Map<string, number>();
  let round = 0;
  let hasStatistics = true;

  const ask: Ask = async (call, out) => {
    round++;
    const { listing } = states;
    const still = new Map(
      standingStill(resource).flatMap((queue) => (listing?.streams.has(queue.key) ? [] : [[queue.key, queue]])),
    );
    for (const key of watched.keys()) if (!still.has(key)) watched.delete(key);
    rested = new Map([...rested].filter(([key]) => still.has(key)));

    const restOf = ({ key }: LedQueue): number => rested.get(key) ?? -REST_ROUNDS;
    const newcomers = [...still.values()]
      .filter((queue) => !watched.has(queue.key) && round - restOf(queue) >= REST_ROUNDS)
      .sort((a, b) => restOf(a) - restOf(b))
      .slice(0, Math.min(LOOKS_PER_ROUND, MOST_WATCHED - watched.size));
    const due = [...[...watched.keys()].slice(0, LOOKS_PER_ROUND).map((key) => still.get(key)!), ...newcomers];
    const unsure = marks.unsure.slice(0, LOOKS_PER_ROUND);
    const asked = [...due, ...unsure];
    const answers = asked.length > 0 ? await inspector.inspect(call, asked) : [];
    const found = new Map(answers.map((queue) => [queueKey(queue), queue]));
    if (answers.length > 0) hasStatistics = answers.some((queue) => queue.messages_unacknowledged !== undefined);

    for (const { key } of unsure) marks.consumed.set(key, counted(found.get(key), "deliver", "deliver_no_ack") > 0);
    for (const { key } of due) {
      const [before, now] = [watched.get(key), lookAt(found.get(key), inspector)];
      watched.delete(key);
      if (now && !(before && hasMoved(before, now))) watched.set(key, now);
      else rested.set(key, round);
    }
    if (hasStatistics) out.add(unexported.progressWatched, 1);
    for (const [key, { settled }] of watched) {
      const { vhost, name } = still.get(key)!;
      out.add(unexported.queueProgress, settled, { vhost, queue: name });
    }
  };

  source.add("progress", ask);
  source.endpoints.push({
    name: "marks",
    derived: true,
    collect: (out) => states.listing && marks.report(out, states.listing),
  });
}

/** Those with consumers whose depth has not fallen, and for which this node has counted no acknowledgement. */
function standingStill(resource: Resource): LedQueue[] {
  return ledQueues(resource, broker.queueDepth, (column, consumers) => {
    const now = column.sibling(broker.queueAcknowledged);
    const before = column.sibling(broker.queueAcknowledged, "previous");
    return (at) =>
      Boolean(consumers(at)) && !(column.value(at) < column.previous(at)) && !((now(at) ?? 0) > (before(at) ?? 0));
  });
}

function counted(queue: Queue | undefined, ...names: string[]): number {
  return names.reduce((sum, name) => sum + (numberAt(queue, "message_stats", name) ?? 0), 0);
}

function lookAt(queue: Queue | undefined, inspector: Inspector): Look | undefined {
  const unacked = numberAt(queue, "messages_unacknowledged");
  const missed = queue && inspector.missed(queue);
  if (unacked === undefined || missed === undefined) return undefined;
  return {
    settled: counted(queue, "ack", "deliver_no_ack", "get_no_ack") + missed,
    delivered: counted(queue, "deliver"),
    unacked,
  };
}

/** A consumer without a prefetch limit takes ever more and is still stuck. One that rejects makes room, and is not. */
function hasMoved(before: Look, now: Look): boolean {
  return now.settled !== before.settled || (now.delivered !== before.delivered && now.unacked <= before.unacked);
}
