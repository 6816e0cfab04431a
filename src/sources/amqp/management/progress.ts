/** Finds out whether messages leave a queue that seems to stand still. Only the management API counts across nodes. */
import { broker, unexported } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";
import type { SourceContext } from "../../source.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";
import { numberAt, type Call } from "./api.js";
import { ledQueues, type LedQueue } from "./led-queues.js";
import type { Queue } from "./queue-listing.js";
import { QueueMarks } from "./queue-marks.js";
import type { QueueStates } from "./queues.js";
import type { ManagementSource } from "./source.js";

const LOOKS_PER_ROUND = 10;
/** So that each is looked at every five rounds, and none seems still for lack of a look. */
const MAX_WATCHED = 5 * LOOKS_PER_ROUND;
/** A queue that has moved makes room for the others. A delay is looked at again, since statistics come late. */
const REST_ROUNDS = { moved: 2, delay: 4 };

/** How one broker gives the statistics of a few queues. */
export interface Inspector {
  /** Each has `messages_unacknowledged` and `message_stats`, unless statistics are off. Others may come along. */
  inspect(call: Call, queues: readonly QueueName[]): Promise<Queue[]>;
  /** Whether a queue's statistics miss some of its departures. */
  missesSome?(queue: Queue): boolean;
  /** A figure that moves with those, and perhaps with other traffic too. `undefined` if there is none. */
  missed(queue: Queue): number | undefined;
}

interface Look {
  /** Messages that were acknowledged or needed no acknowledgement. */
  readonly settled: number;
  readonly delivered: number;
  readonly unacked: number;
}

/** Adds the endpoints that work from the depths and the list of queues. */
export function watchQueues(
  source: ManagementSource,
  states: QueueStates,
  inspector: Inspector,
  { resource, clock }: Pick<SourceContext, "resource" | "clock">,
): QueueMarks {
  const marks = new QueueMarks(states, resource);
  /** By key, the one that was looked at longest ago first. */
  const watched = new Map<string, Look>();
  const [stillTurns, delayTurns] = [new Turns(REST_ROUNDS.moved), new Turns(REST_ROUNDS.delay)];
  /** Since when each has kept its depth, with nothing to prove that messages leave it or that none do. */
  const doubted = new Map<string, number>();
  let hasStatistics = true;

  source.add("progress", async (call, out) => {
    const queues = standingStill(resource).filter(({ key }) => !states.listing?.streams.has(key));
    const followed = queues.filter(({ key }) => watched.has(key) || doubted.has(key));
    const still = new Map(followed.map((queue) => [queue.key, queue]));
    for (const known of [watched, doubted]) for (const key of known.keys()) if (!still.has(key)) known.delete(key);
    const unwatched = queues.filter(({ key }) => !watched.has(key));
    const due = [
      ...[...watched.keys()].slice(0, LOOKS_PER_ROUND).map((key) => still.get(key)!),
      ...stillTurns.next(unwatched, Math.min(LOOKS_PER_ROUND, MAX_WATCHED - watched.size)),
    ];
    for (const queue of due) still.set(queue.key, queue);
    const delays = delayTurns.next(marks.delays, LOOKS_PER_ROUND);
    const answers = due.length + delays.length > 0 ? await inspector.inspect(call, [...due, ...delays]) : [];
    const found = new Map(answers.map((queue) => [queueKey(queue), queue]));
    if (answers.length > 0) hasStatistics = answers.some((queue) => queue.messages_unacknowledged !== undefined);

    for (const { key } of delays) {
      if (counted(found.get(key), "deliver", "deliver_no_ack") > 0) marks.consumed.add(key);
      else delayTurns.rest(key);
    }
    for (const { key } of due) {
      const queue = found.get(key);
      const [before, now] = [watched.get(key), lookAt(queue, inspector)];
      watched.delete(key);
      if (now && !(before && hasMoved(before, now))) watched.set(key, now);
      else stillTurns.rest(key);
      if (!queue || !inspector.missesSome?.(queue)) doubted.delete(key);
      else if (!watched.has(key) && !doubted.has(key)) doubted.set(key, clock.monotonic());
    }
    if (hasStatistics) out.add(unexported.progressWatched, 1);
    for (const [key, { settled }] of watched) {
      const { vhost, name } = still.get(key)!;
      out.add(unexported.queueProgress, settled, { vhost, queue: name });
    }
    for (const [key, sinceMs] of doubted) {
      const { vhost, name } = still.get(key)!;
      out.add(unexported.queueDoubted, (clock.monotonic() - sinceMs) / 1000, { vhost, queue: name });
    }
  });
  source.endpoints.push({ name: "marks", derived: true, collect: (out) => marks.report(out) });
  return marks;
}

/** Picks a few queues in each round: first those that have had no turn, then those that have rested longest. */
class Turns {
  #round = 0;
  #restingSince = new Map<string, number>();

  constructor(private readonly restRounds: number) {}

  next(queues: readonly LedQueue[], most: number): LedQueue[] {
    const resting = queues.filter(({ key }) => this.#restingSince.has(key));
    const since = ({ key }: LedQueue): number => this.#restingSince.get(key)!;
    this.#round++;
    this.#restingSince = new Map(resting.map((queue) => [queue.key, since(queue)]));
    const fresh = queues.slice(0, most + resting.length).filter(({ key }) => !this.#restingSince.has(key));
    if (fresh.length >= most) return fresh.slice(0, most);
    const rested = resting.filter((queue) => this.#round - since(queue) >= this.restRounds);
    return [...fresh, ...rested.sort((a, b) => since(a) - since(b))].slice(0, most);
  }

  rest(key: string): void {
    this.#restingSince.set(key, this.#round);
  }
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
