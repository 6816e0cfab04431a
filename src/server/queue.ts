/** `GET /api/queue`, for autoscalers. A figure that is not known is never given as 0, which would stop every worker. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import type { WatchedTarget } from "../alerting/watched-target.js";
import { broker } from "../catalog/broker.js";
import { PASSIVE } from "../checks/check.js";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError } from "../model/errors.js";
import type { Labels, Metric } from "../model/metric.js";
import { quoted } from "../model/peer-text.js";
import { STALE_INTERVALS } from "../sources/source.js";
import { forPeer, queryOf } from "./query.js";
import { sendJson } from "./refusals.js";

const question = z.object({
  name: z.string().min(1),
  vhost: z.string().default("/"),
  type: z.string().optional(),
  cluster: z.string().optional(),
  node: z.string().optional(),
  local: z.string().optional(),
});

const figure = z.number().nullable();
const figures = z.object({
  depth: z.number(),
  ready: figure,
  unacked: figure,
  consumers: figure,
  drain_time: figure,
  node: z.string(),
});
const finding = z.object({
  found: figures.optional(),
  /** The nodes on which the queue might be, unseen. */
  blind: z.array(z.string()),
  /** Some node is in a role that has queues. While none is, no queue can be called unknown. */
  serves: z.boolean().optional(),
});

type Question = z.output<typeof question>;
type Finding = z.output<typeof finding>;

export function registerQueue(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/queue", async (request, reply) => {
    const asked = queryOf(request, question);
    const own = findHere(gateway, asked);
    if (asked.local !== undefined) return own;
    const theirs = own.found ? [] : (gateway.onCall.peers?.askEach(forPeer(request), finding) ?? []);
    const { found, blind, serves } = await firstFound([
      Promise.resolve(own),
      ...theirs.map((answer) => answer.then(({ url, reply = { blind: [url] } }) => reply)),
    ]);
    if (found) return sendJson(reply, found);
    const queue = `queue ${JSON.stringify(asked.name)} in vhost ${JSON.stringify(asked.vhost)}`;
    if (blind.length > 0 || !serves) {
      const cause =
        blind.length > 0 ? `${quoted(blind.join(", "))} cannot be seen` : "no node that is watched has queues now";
      const message = `there are no fresh figures for ${queue}: ${cause}`;
      throw new GatewayError("QUEUE_STALE", { message, hint: "the status page gives the cause" });
    }
    throw new GatewayError("UNKNOWN_QUEUE", {
      message: `no broker reports ${queue}`,
      hint: "check the names, the broker's `vhosts` and `queues` settings, and that `peers` lists the other nodes",
    });
  });
}

/** The first that has the queue settles it, so a peer that hangs matters only when no other has it. */
function firstFound(findings: readonly Promise<Finding>[]): Promise<Finding> {
  return new Promise((resolve) => {
    for (const one of findings) void one.then((result) => result.found && resolve(result));
    void Promise.all(findings).then((all) =>
      resolve({ blind: all.flatMap(({ blind }) => blind), serves: all.some(({ serves }) => serves) }),
    );
  });
}

function findHere({ onCall }: Gateway, { name, vhost, type, cluster, node }: Question): Finding {
  const labels = { queue: name, ...(type && { queue_type: type }), vhost };
  const sources = onCall.brokers.filter(
    (source) => (cluster ?? source.cluster) === source.cluster && (node ?? nodeOf(source)) === nodeOf(source),
  );
  const holders = sources.filter((source) => valueOf(source, broker.queueDepth, labels) !== null);
  if (new Set(holders.map((source) => source.cluster ?? source)).size > 1) {
    const message = `several brokers have a queue of this name: ${holders.map(nodeOf).join(", ")}`;
    throw new GatewayError("QUEUE_AMBIGUOUS", { message, hint: "add cluster=NAME or node=NAME" });
  }
  if (holders[0]) return { found: figuresOf(holders[0], labels), blind: [] };
  return {
    blind: sources.filter((source) => mayHide(source, labels, onCall.nowMs)).map(nodeOf),
    serves: sources.some(({ target }) => !PASSIVE.includes(target.runner.resource.role)),
  };
}

function figuresOf(source: WatchedTarget, labels: Labels): Finding["found"] {
  const value = (metric: Metric): number | null => valueOf(source, metric, labels);
  const depth = value(broker.queueDepth)!;
  return {
    depth,
    ready: value(broker.queueReady),
    unacked: value(broker.queueUnacked),
    consumers: value(broker.queueConsumers),
    drain_time: depth === 0 ? 0 : (source.alerts.drainTime(labels) ?? null),
    node: nodeOf(source),
  };
}

function valueOf(source: WatchedTarget, metric: Metric, labels: Labels): number | null {
  const values = source.freshColumns(metric).map((column) => column.find(labels));
  return values.find((value) => value !== undefined) ?? null;
}

/** Whether the broker could have the queue though it gives no fresh depth for it. */
function mayHide(source: WatchedTarget, { vhost, queue }: Labels, nowMs: number): boolean {
  const { runner } = source.target;
  const depths = runner.resource.columns(broker.queueDepth);
  const endpoints = runner.endpoints().filter(({ derived }) => !derived);
  // Once its depths have ended, nothing tells which endpoint gave them.
  const suspects = depths.length > 0 ? endpoints.slice(0, 1) : endpoints;
  return (
    suspects.some(
      ({ ok, lastSuccessMs = 0, intervalMs }) => !ok || nowMs - lastSuccessMs >= STALE_INTERVALS * intervalMs,
    ) ||
    source.freshColumns(broker.queueDepth).length < depths.length ||
    runner.resource
      .samples(broker.queueUnhealthy)
      .some(({ labels }) => labels.vhost === vhost && labels.queue === queue)
  );
}

function nodeOf({ target }: WatchedTarget): string {
  return target.config.labels["broker.node"]!;
}
