import type { Call } from "../../amqp/management/api.js";
import { textAt } from "../../shared/json-fields.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";

const MAX_LOOKUPS_PER_LISTING = 100;

/**
 * Counts the exclusive queues that each connection has declared, to find a client that leaks them. RabbitMQ names the
 * owner only when a queue is read on its own, so each queue is looked up once, when it is in a second listing. That
 * skips short-lived reply queues. The queues of the first listing, and those beyond the limit of one listing, are never
 * looked up, because catching up on them later would make a steady client's count grow.
 */
export class ExclusiveOwners {
  /** By the connection's id. */
  counts = new Map<string, number>();
  /** By the key of a queue: the owner's connection, `new` until it is looked up, or `skipped`. */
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
