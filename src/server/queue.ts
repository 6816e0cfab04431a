/**
 * `GET /api/queue`, which gives autoscalers a queue's depth and rates. An unknown value is never given as 0, which
 * would make an autoscaler stop every worker.
 */
import type { FastifyInstance } from "fastify";
import { RE2JS } from "re2js";
import * as z from "zod";
import type { WatchedTarget } from "../alerting/watched-target.js";
import { broker } from "../catalog/broker.js";
import { PASSIVE } from "../checks/check.js";
import type { Gateway } from "../gateway/gateway.js";
import { shownWaitTime } from "../ledger/figures.js";
import { Ledger } from "../ledger/ledger.js";
import { GatewayError } from "../model/errors.js";
import type { Labels, Metric } from "../model/metric.js";
import { globPattern } from "../model/patterns.js";
import { quoted } from "../model/remote-text.js";
import { STALE_INTERVALS } from "../sources/source.js";
import { forPeer, queryOf } from "./query.js";
import { sendJson } from "./refusals.js";

const question = z.object({
  name: z.string().min(1).optional(),
  pattern: z.string().min(1).max(255).optional(),
  vhost: z.string().default("/"),
  type: z.string().optional(),
  cluster: z.string().optional(),
  node: z.string().optional(),
  local: z.string().optional(),
});

/** A gateway of an older version omits the newer fields from its reply, so a missing field is read as null. */
const figure = z.number().nullable().default(null);
const figures = z.object({
  depth: z.number(),
  ready: figure,
  unacked: figure,
  consumers: figure,
  drain_time: figure,
  wait_time: figure,
  publish_rate: figure,
  consume_rate: figure,
  node: z.string(),
});
/** The totals of the queues on one broker node that match the requested name or pattern. */
const share = z.object({
  figures,
  queues: z.number(),
  cluster: z.string().optional(),
  /** The node has all the queues of its cluster, as a leader does, so other nodes need not be seen. */
  isWhole: z.boolean(),
});
const finding = z.object({
  found: figures.optional(),
  shares: z.array(share).default([]),
  /** The broker nodes that might have the queue but have no fresh data, and the other gateways that did not reply. */
  blind: z.array(z.string()),
  /**
   * True if some node is in a role that holds queues, unlike a follower or standby. Until one is, a missing queue gets
   * 503 and not 404.
   */
  serves: z.boolean().optional(),
  /** Some node has a replica of the queue in a standby Message VPN. */
  hasStandby: z.boolean().optional(),
});

type Question = z.output<typeof question>;
type Figures = z.output<typeof figures>;
type Share = z.output<typeof share>;
type Finding = z.output<typeof finding>;

export function registerQueue(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/queue", async (request, reply) => {
    const asked = queryOf(request, question);
    if ((asked.name === undefined) === (asked.pattern === undefined)) {
      throw new GatewayError("BAD_REQUEST", { message: "either the parameter name or pattern must be given" });
    }
    const own = findHere(gateway, asked);
    if (asked.local !== undefined) return own;
    const theirs = own.found ? [] : (gateway.alerting.peers?.askEach(forPeer(request), finding) ?? []);
    const all = await firstFound([
      Promise.resolve(own),
      ...theirs.map((answer) => answer.then(({ url, reply = { blind: [url], shares: [] } }) => reply)),
    ]);
    if (all.found) return sendJson(reply, all.found);
    // A sum over the matching queues is returned only if no node's queues can be missing from it, since it would
    // otherwise be too low.
    const isComplete = all.blind.length === 0 || all.shares.some(({ isWhole }) => isWhole);
    if (all.shares.length > 0 && isComplete) return sendJson(reply, total(all.shares));
    throw notFound(asked, all);
  });
}

function notFound({ name, pattern, vhost }: Question, { blind, serves, hasStandby }: Finding): GatewayError {
  const which = name === undefined ? `a queue like ${JSON.stringify(pattern)}` : `queue ${JSON.stringify(name)}`;
  const queue = `${which} in vhost ${JSON.stringify(vhost)}`;
  if (blind.length === 0 && serves && !hasStandby) {
    return new GatewayError("UNKNOWN_QUEUE", {
      message: `no broker reports ${queue}`,
      hint: "check the names, the broker's `vhosts` and `queues` settings, and that `peers` lists the other nodes",
    });
  }
  let cause = hasStandby ? "only its standby site is seen" : "no node that is watched has queues now";
  if (blind.length > 0) cause = `${quoted(blind.join(", "))} cannot be seen`;
  const message = `there are no fresh figures for ${queue}: ${cause}`;
  return new GatewayError("QUEUE_STALE", { message, hint: "the status page gives the cause" });
}

/**
 * Resolves with the first gateway's reply that has the queue, or else with all the replies merged. A gateway that hangs
 * therefore delays the answer only when no other gateway has the queue.
 */
function firstFound(findings: readonly Promise<Finding>[]): Promise<Finding> {
  return new Promise((resolve) => {
    for (const one of findings) void one.then((result) => result.found && resolve(result));
    void Promise.all(findings).then((all) =>
      resolve({
        shares: all.flatMap(({ shares }) => shares),
        blind: all.flatMap(({ blind }) => blind),
        serves: all.some(({ serves }) => serves),
        hasStandby: all.some(({ hasStandby }) => hasStandby),
      }),
    );
  });
}

function findHere({ alerting }: Gateway, asked: Question): Finding {
  const { cluster, node } = asked;
  const targets = alerting.brokers.filter(
    (target) => (cluster ?? target.cluster) === target.cluster && (node ?? nodeOf(target)) === nodeOf(target),
  );
  const isAsked = nameMatcher(asked);
  let hasStandby = false;
  const shares = targets.flatMap((target): Share[] => {
    const { resource } = target.target.runner;
    const all = queuesOn(target, asked, isAsked);
    const usable = node ? all : all.filter((labels) => Ledger.of(resource)?.find(labels)?.usage !== "standby");
    hasStandby ||= usable.length < all.length;
    if (usable.length === 0) return [];
    const figures = sum(usable.map((labels) => figuresOf(target, labels)));
    return [{ figures, queues: usable.length, cluster: target.cluster, isWhole: resource.role !== "peer" }];
  });
  if (asked.name !== undefined && shares[0]) {
    assertOneCluster(shares);
    return { found: shares[0].figures, shares: [], blind: [] };
  }
  return {
    shares,
    blind: targets.filter((target) => mayHide(target, asked.vhost, isAsked, alerting.nowMs)).map(nodeOf),
    serves: targets.some(({ target }) => !PASSIVE.includes(target.runner.resource.role)),
    hasStandby,
  };
}

/**
 * The pattern is compiled for this request alone, since the shared cache of compiled patterns never evicts an entry.
 */
function nameMatcher({ name, pattern }: Question): (queue: string | undefined) => boolean {
  if (pattern === undefined) return (queue) => queue === name;
  const compiled = RE2JS.compile(globPattern([pattern]), RE2JS.DOTALL);
  return (queue) => queue !== undefined && compiled.testExact(queue);
}

/** The labels of the queues that were asked for and have a fresh depth on this node. */
function queuesOn(target: WatchedTarget, asked: Question, isAsked: ReturnType<typeof nameMatcher>): Labels[] {
  const { name, pattern = "", vhost, type } = asked;
  if (name !== undefined) {
    const labels = { queue: name, ...(type && { queue_type: type }), vhost };
    return valueOf(target, broker.queueDepth, labels) === null ? [] : [labels];
  }
  // Searching the stored labels for the pattern's longest literal part spares decoding most of them.
  const word = Buffer.from(pattern.split(/[*?]/).reduce((a, b) => (b.length > a.length ? b : a)) || "queue");
  return target.freshColumns(broker.queueDepth).flatMap(({ table }) => {
    const depthOf = table.finder(broker.queueDepth, "values");
    const found: Labels[] = [];
    for (let id = 0; (id = table.labelSets.nextContaining(word, id)) >= 0; id++) {
      const labels = depthOf(id) === undefined ? {} : table.labelSets.labels(id);
      if (labels.vhost === vhost && labels.queue_type === type && isAsked(labels.queue)) found.push(labels);
    }
    return found;
  });
}

function assertOneCluster(shares: readonly Share[]): void {
  if (new Set(shares.map(({ cluster, figures }) => cluster ?? `node ${figures.node}`)).size <= 1) return;
  const message = `several brokers have a queue of this name: ${shares.map(({ figures }) => figures.node).join(", ")}`;
  throw new GatewayError("QUEUE_AMBIGUOUS", { message, hint: "add cluster=NAME or node=NAME" });
}

/**
 * Adds up the totals of the matching queues on each node. A node counts once even if two gateways watch it, and only
 * one leader counts if two claim all the queues during a failover.
 */
function total(all: readonly Share[]): Figures & { queues: number } {
  const byNode = [...new Map(all.map((each) => [each.figures.node, each])).values()];
  // Nodes of one RabbitMQ cluster each lead some of the queues, whether or not the cluster has been given a name.
  if (byNode.some(({ isWhole, cluster }) => isWhole || cluster !== undefined)) assertOneCluster(byNode);
  const whole = byNode.find(({ isWhole }) => isWhole);
  const shares = whole ? [whole] : byNode;
  return {
    ...sum(shares.map(({ figures }) => figures)),
    node: shares.map(({ figures }) => figures.node).join(","),
    queues: shares.reduce((count, { queues }) => count + queues, 0),
  };
}

/**
 * Combines the statistics of several queues: counts and rates are added, and the longest waiting and drain times are
 * taken. A value that is unknown for one queue is unknown for the total, except that the longest known wait is kept.
 */
function sum(all: readonly Figures[]): Figures {
  const merged = (key: Exclude<keyof Figures, "node">, merge = (a: number, b: number) => a + b): number | null =>
    all.reduce<number | null>((sum, each) => (sum === null || each[key] === null ? null : merge(sum, each[key])), 0);
  return {
    depth: merged("depth")!,
    ready: merged("ready"),
    unacked: merged("unacked"),
    consumers: merged("consumers"),
    drain_time: merged("drain_time", Math.max),
    // Each waiting time is a lower bound, so the longest known wait is valid even if another queue's is unknown.
    wait_time: all.reduce((max, each) => Math.max(max, each.wait_time ?? 0), 0) || merged("wait_time", Math.max),
    publish_rate: rounded(merged("publish_rate"), 3),
    consume_rate: rounded(merged("consume_rate"), 3),
    node: all[0]!.node,
  };
}

function figuresOf(target: WatchedTarget, labels: Labels): Figures {
  const value = (metric: Metric): number | null => valueOf(target, metric, labels);
  const [depth, ready] = [value(broker.queueDepth)!, value(broker.queueReady)];
  const queue = Ledger.of(target.target.runner.resource)?.find(labels);
  // Drain times are computed a moment after new depths are stored, so they may still describe an empty queue when the
  // depth is already above 0.
  const isEmptyThere = queue?.depth === 0;
  return {
    depth,
    ready,
    unacked: value(broker.queueUnacked),
    consumers: value(broker.queueConsumers),
    drain_time: depth === 0 ? 0 : isEmptyThere ? null : rounded(queue?.drainTime),
    wait_time: depth === 0 || ready === 0 ? 0 : rounded(shownWaitTime(queue)) || null,
    publish_rate: rounded(queue?.currentRate("arrived"), 3),
    consume_rate: rounded(queue?.currentRate("consumed"), 3),
    node: nodeOf(target),
  };
}

function rounded(value: number | null | undefined, digits = 0): number | null {
  return Number.isFinite(value) ? Number(value!.toFixed(digits)) : null;
}

function valueOf(target: WatchedTarget, metric: Metric, labels: Labels): number | null {
  const values = target.freshColumns(metric).map((column) => column.find(labels));
  return values.find((value) => value !== undefined) ?? null;
}

/**
 * Whether the broker could have a requested queue even though the gateway has no fresh depth for that queue, for
 * example because a request to the broker is failing.
 */
function mayHide(
  target: WatchedTarget,
  vhost: string,
  isAsked: ReturnType<typeof nameMatcher>,
  nowMs: number,
): boolean {
  const { runner } = target.target;
  const depths = runner.resource.columns(broker.queueDepth);
  const endpoints = runner.endpoints().filter(({ derived }) => !derived);
  // When the broker has no depth series left, it is unknown which endpoint provided them, so a failure of any endpoint
  // may be hiding the queue.
  const suspects = depths.length > 0 ? endpoints.slice(0, 1) : endpoints;
  const isUnseen = ({ labels: { state, ...labels } }: { labels: Labels }): boolean =>
    labels.vhost === vhost && isAsked(labels.queue) && state !== "paused";
  return (
    suspects.some(
      ({ ok, lastSuccessMs = 0, intervalMs }) => !ok || nowMs - lastSuccessMs >= STALE_INTERVALS * intervalMs,
    ) ||
    target.freshColumns(broker.queueDepth).length < depths.length ||
    runner.resource.samples(broker.queueUnhealthy).some(isUnseen)
  );
}

function nodeOf({ target }: WatchedTarget): string {
  return target.config.labels["broker.node"]!;
}
