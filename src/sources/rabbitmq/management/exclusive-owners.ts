import type { Call } from "../../shared/json-api.js";
import { textAt } from "../../shared/json-fields.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";

const MAX_LOOKUPS_PER_LISTING = 100;

/**
 * Counts the exclusive queues that each connection has declared, to find a client that leaks them. RabbitMQ names a
 * queue's connection only when the queue is fetched individually. Each queue is therefore fetched once, when it appears
 * in a second list of all queues, which skips short-lived reply queues. Queues that were already in the first list, and
 * those beyond `MAX_LOOKUPS_PER_LISTING`, are never fetched, because counting them later would look like a growing
 * leak.
 */
export class ExclusiveOwners {
  /** The number of exclusive queues of each connection, by connection id. */
  counts = new Map<string, number>();
  /**
   * For each exclusive queue: the connection that declared it, `new` if that has not been looked up yet, or `skipped`
   * if it never will be.
   */
  #owners: Map<string, { connectionId: string } | "new" | "skipped"> | undefined;

  async update(call: Call, exclusive: readonly QueueName[]): Promise<void> {
    const before = this.#owners;
    const owners: NonNullable<typeof before> = new Map();
    const counts = new Map<string, number>();
    let lookups = 0;
    for (const queue of exclusive) {
      const key = queueKey(queue);
      let owner = before?.get(key);
      if (owner === undefined) owner = before ? "new" : "skipped";
      else if (owner === "new")
        owner = (lookups++ < MAX_LOOKUPS_PER_LISTING && (await ownerOf(call, queue))) || "skipped";
      owners.set(key, owner);
      if (typeof owner === "object") counts.set(owner.connectionId, (counts.get(owner.connectionId) ?? 0) + 1);
    }
    this.#owners = owners;
    this.counts = counts;
  }
}

async function ownerOf(call: Call, { vhost, name }: QueueName): Promise<{ connectionId: string } | undefined> {
  const path = `/api/queues/${encodeURIComponent(vhost)}/${encodeURIComponent(name)}?columns=owner_pid_details`;
  const connectionId = textAt(await call.find(path, [400, 401, 403, 404, 405]), "owner_pid_details", "name");
  return connectionId === undefined ? undefined : { connectionId };
}
