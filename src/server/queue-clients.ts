/** `GET /api/queue/clients`. The source caches the broker's answer, so any number of callers cost the broker the same. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { broker } from "../catalog/broker.js";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError, toProblem } from "../model/errors.js";
import { printable, quoted } from "../model/peer-text.js";
import type { QueueClients } from "../sources/shared/queue-clients.js";
import { askPeers, queryOf } from "./query.js";
import { sendJson } from "./refusals.js";

/** Longer than other questions to a peer may take, because this one makes the peer ask its broker. */
const PEER_TIMEOUT_MS = 7000;

const clientsQuery = z.object({
  name: z.string().min(1),
  vhost: z.string().default("/"),
  cluster: z.string().optional(),
  node: z.string().optional(),
});

const named = z.array(z.looseObject({ name: z.string() }));
/** What one gateway finds on its own brokers. */
const localResult = z.object({
  clients: z
    .object({ publishers: named, consumers: named, exchanges: named, timeMs: z.number(), notes: z.array(z.string()) })
    .optional(),
  /** Why a broker that has the queue, or might have it, could not be asked. */
  failure: z.object({ message: z.string(), hint: z.string().optional() }).optional(),
});

type ClientsQuery = z.output<typeof clientsQuery>;
type LocalResult = Omit<z.output<typeof localResult>, "clients"> & { clients?: QueueClients };

export function registerQueueClients(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/queue/clients", async (request, reply) => {
    const query = queryOf(request, clientsQuery);
    const own = await askOwnBrokers(gateway, query);
    const asking = askPeers(gateway, request, localResult, { skip: Boolean(own.clients), timeoutMs: PEER_TIMEOUT_MS });
    if (!asking) return own;
    const { replies, silentUrls } = await asking;
    const results = [own, ...replies];
    const clients = results.find((result) => result.clients)?.clients;
    if (clients) return sendJson(reply, clients);

    const queue = `queue ${JSON.stringify(query.name)} in vhost ${JSON.stringify(query.vhost)}`;
    const failure =
      results.find((result) => result.failure)?.failure ??
      (silentUrls.length > 0 ? { message: `the gateway at ${silentUrls.join(", ")} is not answering` } : undefined);
    if (failure) {
      const message = `the clients of ${queue} cannot be listed: ${failure.message}`;
      throw new GatewayError("CLIENTS_UNAVAILABLE", { message, hint: failure.hint });
    }
    throw new GatewayError("UNKNOWN_QUEUE", {
      message: `no broker reports ${queue}`,
      hint: "check the names, the broker's `vhosts` and `queues` settings, and that `peers` lists the other nodes",
    });
  });
}

/** Only a broker that reports the queue is asked, so a request for a made-up name never reaches a broker. */
async function askOwnBrokers({ onCall }: Gateway, { name, vhost, cluster, node }: ClientsQuery): Promise<LocalResult> {
  const nodeOf = ({ target }: (typeof onCall.brokers)[number]): string => target.config.labels["broker.node"]!;
  const candidates = onCall.brokers.filter(
    (source) => (cluster ?? source.cluster) === source.cluster && (node ?? nodeOf(source)) === nodeOf(source),
  );
  const holders = candidates.filter((source) =>
    source.freshColumns(broker.queueDepth).some((column) => column.find({ queue: name, vhost }) !== undefined),
  );
  if (new Set(holders.map((source) => source.cluster ?? source)).size > 1) {
    const message = `several brokers have a queue of this name: ${holders.map(nodeOf).join(", ")}`;
    throw new GatewayError("QUEUE_AMBIGUOUS", { message, hint: "add cluster=NAME or node=NAME" });
  }
  if (!holders[0]) {
    const failing = candidates.filter(({ target }) => target.runner.endpoints().some(({ ok }) => ok === false));
    return failing.length > 0
      ? { failure: { message: `collecting from ${quoted(failing.map(nodeOf).join(", "))} fails` } }
      : {};
  }

  const source = holders[0].target.runner.sources.find((each) => each.queueClients !== undefined);
  if (!source) {
    const message = `the gateway has no access to the management API of ${nodeOf(holders[0])}`;
    return { failure: { message, hint: "add `management` to this broker's configuration" } };
  }
  try {
    const clients = await source.queueClients!(vhost, name);
    return { clients: clients && withSafeTexts(clients) };
  } catch (error) {
    return { failure: toProblem(error) };
  }
}

/** Clients choose their own names. This shortens them, and removes secrets and characters that steer a terminal. */
function withSafeTexts(clients: QueueClients): QueueClients {
  const safe = (_: string, value: unknown): unknown => (typeof value === "string" ? printable(quoted(value)) : value);
  return JSON.parse(JSON.stringify(clients, safe)) as QueueClients;
}
