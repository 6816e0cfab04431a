/** Lists the consumers of one queue on demand, for the queue's page. */
import { broker } from "../../catalog/broker.js";
import { GatewayError } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import type { Resource } from "../../store/resource.js";
import type { QueueClients, QueueConsumer } from "../shared/queue-clients.js";
import { identifyClient, readFlows } from "./groups/flows.js";
import { PRIORITY } from "./semp/rate-limiter.js";
import type { Session } from "./semp/session.js";

/** How long an answer is shared between everyone who asks about the same queue. */
const CACHE_MS = 30_000;
/** The most queues whose consumers are requested from the broker within `CACHE_MS`. */
const MAX_QUEUES = 4;
/** The most consumers whose user and address are looked up, at one request each. */
const MAX_IDENTIFIED = 5;

export class QueueClientLists {
  readonly #answers = new Map<string, { askedMs: number; clients: Promise<QueueClients | undefined> }>();

  constructor(
    private readonly session: Session,
    private readonly resource: Resource,
    private readonly closing: AbortSignal,
  ) {}

  async get(vhost: string, queue: string): Promise<QueueClients | undefined> {
    const nowMs = this.session.clock.monotonic();
    for (const [key, { askedMs }] of this.#answers) if (nowMs - askedMs >= CACHE_MS) this.#answers.delete(key);
    const key = JSON.stringify([vhost, queue]);
    if (!this.#answers.has(key)) {
      if (this.#answers.size >= MAX_QUEUES) {
        const message = "the clients of several other queues were just requested from the broker";
        throw new GatewayError("BUSY", { message, hint: "try again in half a minute" });
      }
      this.#answers.set(key, { askedMs: nowMs, clients: this.#read(vhost, queue) });
    }
    return this.#answers.get(key)!.clients;
  }

  async #read(vhost: string, queue: string): Promise<QueueClients | undefined> {
    const { session, resource } = this;
    const candidates: Labels[] = [
      { vhost, queue },
      { vhost, queue, queue_type: "topic_endpoint" },
    ];
    const labels = candidates.find((candidate) => resource.value(broker.queueDepth, candidate) !== undefined);
    const scheduling = { priority: PRIORITY.health, signal: this.closing };
    const timeMs = session.clock.now();
    const flows = labels && (await readFlows(session, labels, scheduling));
    if (!flows) return undefined;

    const unackedByClient = new Map<string, number>();
    for (const { client, unacked } of flows) unackedByClient.set(client, (unackedByClient.get(client) ?? 0) + unacked);
    const consumers = [...unackedByClient]
      .sort(([, a], [, b]) => b - a)
      .map(([name, unacked]): QueueConsumer => ({ name, unacked }));
    for (const consumer of consumers.slice(0, MAX_IDENTIFIED))
      Object.assign(consumer, await identifyClient(session, vhost, consumer.name, scheduling));
    return {
      publishers: [],
      consumers,
      exchanges: [],
      timeMs,
      notes: ["Solace does not report who publishes to a queue."],
    };
  }
}
