import type { Limits } from "../../../schema/limits.js";
import { HttpClient } from "../../../runtime/http/client.js";
import type { ManagementConfig } from "../config.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";
import { numberAt, unexpectedReply, type Call } from "./api.js";
import type { Item } from "../../shared/json-list.js";

export type Queue = Item & QueueName;
/** Walks a broker's `/api/queues` with this query. May give a queue twice. */
export type QueueWalk = (call: Call, query: string, onQueue: (queue: Queue) => void) => Promise<void>;
export type UnhealthyState = "closed" | "paused" | "down" | "minority";

/** The columns that `QueueListing.note` reads of either broker. */
export const LISTING_COLUMNS = "name,vhost,state,arguments,effective_policy_definition";

export function asQueue(item: Item): Queue {
  if (typeof item.vhost === "string" && typeof item.name === "string") return item as Queue;
  throw unexpectedReply("/api/queues", "lists a queue without a name");
}

/** The parameters with which both brokers list only queues of these names, in any vhost. */
export function named(queues: readonly QueueName[]): string {
  const names = queues.map(({ name }) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return `use_regex=true&name=${encodeURIComponent(`^(?:${names.join("|")})$`.toWellFormed())}`;
}

/** All that is kept of a list of queues, however long. Each map is by `queueKey`. */
export class QueueListing {
  readonly unhealthy = new Map<string, QueueName & { state: UnhealthyState }>();
  /** With the node that leads each, if the broker tells. */
  readonly streams = new Map<string, QueueName & { node: unknown }>();
  /** Those whose messages may wait by design. */
  readonly holding = new Map<string, "internal" | "delay">();
  /** The most ready messages of those that have a limit, and whether they then drop their oldest for good. */
  readonly limits = new Map<string, { most: number; drops: boolean }>();
  readonly vhosts = new Set<string>();
  count = 0;

  note(queue: Queue, state: UnhealthyState | undefined, kind?: "stream" | "internal"): void {
    const { vhost, name, node } = queue;
    const key = queueKey(queue);
    this.count++;
    this.vhosts.add(vhost);
    if (state) this.unhealthy.set(key, { vhost, name, state });
    if (kind === "stream") return void this.streams.set(key, { vhost, name, node });

    const { arguments: own, effective_policy_definition: policy } = queue as Record<string, Item | null | undefined>;
    const setting = (which: string): unknown => own?.[`x-${which}`] ?? policy?.[which];
    const deadLetters = setting("dead-letter-exchange") !== undefined;
    if (kind) this.holding.set(key, kind);
    else if (deadLetters && setting("message-ttl") !== undefined) this.holding.set(key, "delay");
    const most = Math.min(numberAt(own, "x-max-length") ?? Infinity, numberAt(policy, "max-length") ?? Infinity);
    if (most === Infinity) return;
    this.limits.set(key, { most, drops: !deadLetters && (setting("overflow") ?? "drop-head") === "drop-head" });
  }
}

/** The true name of every queue that the user may see. */
export async function listQueueNames(
  walk: QueueWalk,
  management: ManagementConfig,
  limits: Limits,
  signal: AbortSignal,
): Promise<QueueName[]> {
  const client = new HttpClient(management.url, management, { maxBodyBytes: limits.max_body_size });
  const names = new Map<string, QueueName>();
  try {
    await walk({ client, signal }, "columns=name,vhost&disable_stats=true", (one) => names.set(queueKey(one), one));
  } finally {
    await client.close();
  }
  return [...names.values()];
}
