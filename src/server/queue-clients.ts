/** `GET /api/queue/clients` lists a queue's publishers and consumers. */
import type { FastifyInstance } from "fastify";
import { askOwnBrokers, clientsOf, clientsQuery } from "../alerting/queue-clients.js";
import type { Gateway } from "../gateway/gateway.js";
import type { QueueClients } from "../sources/shared/queue-clients.js";
import { hasParameter } from "./cluster-lists.js";
import { queryOf } from "./query.js";
import { sendJson } from "./refusals.js";

export function registerQueueClients(app: FastifyInstance, gateway: Gateway): void {
  // Concurrent requests with the same query share one lookup. Otherwise the lookups would wait in line for the few HTTP
  // connections to each other gateway, and time out.
  const inProgress = new Map<string, Promise<QueueClients>>();
  app.get("/api/queue/clients", async (request, reply) => {
    const query = queryOf(request, clientsQuery);
    if (hasParameter(request, "local")) return askOwnBrokers(gateway.alerting, query);
    const key = JSON.stringify(query);
    if (!inProgress.has(key))
      inProgress.set(
        key,
        clientsOf(gateway.alerting, query).finally(() => inProgress.delete(key)),
      );
    return sendJson(reply, await inProgress.get(key)!);
  });
}
