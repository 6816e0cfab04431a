/** `GET /api/page/queue`: what the page of one queue shows. It is read from memory, and costs the broker nothing. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { chart } from "../../alerting/incidents/incident.js";
import { peerCheck } from "../../alerting/peers/report.js";
import type { WatchedTarget } from "../../alerting/watched-target.js";
import { broker } from "../../catalog/broker.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { Labels } from "../../model/metric.js";
import type { QueueDefinition, Topology } from "../../model/topology.js";
import { resolve } from "../../sources/shared/dead-letter-routes.js";
import type { Column } from "../../store/column.js";
import { askPeers, queryOf } from "../query.js";
import { figure, figuresAt, finite, queueRow, queueRowAt, teamFinderOf, withoutDuplicates } from "./queue-row.js";
import { brokerCoverage, coverageOf, unseenQueues, type UnseenQueues } from "./unseen-queues.js";

/** The terms of the ledger, other than arrivals and consumption, that the page shows. */
const TERMS = [
  "refused",
  "expired",
  "overflowed",
  "rejected",
  "exhausted",
  "unexplained",
  "deadLettered",
  "delivered",
  "redelivered",
] as const;

const text = z.string().optional();

const queueDetail = queueRow.extend({
  /** Messages a second. */
  rates: z.partialRecord(z.enum(TERMS), figure),
  fillSeconds: figure,
  drainSeconds: figure,
  /** The ledger's `Usage`. */
  usage: text,
  usualConsumeGapSeconds: figure,
  idleSeconds: figure,
  /** Such as `paused`, if the queue is not running. */
  state: text,
  /** Absent while the queue's settings have not been read. A limit that the queue does not have is absent too. */
  limits: z
    .object({
      maxLength: figure,
      maxBytes: figure,
      messageTtlSeconds: figure,
      deliveryLimit: figure,
      refusesWhenFull: z.boolean(),
      deadLetterTarget: z.enum(["none", "present", "missing"]),
    })
    .optional(),
  /** From the broker's topology. */
  setup: z
    .object({
      type: text,
      policy: text,
      leader: text,
      members: z.array(z.string()).readonly().optional(),
      deadLetterExchange: text,
      deadLetterQueues: z.array(z.string()),
      /** The first few. A binding without `source` is a Solace topic subscription. */
      bindings: z.array(z.object({ source: text, routingKey: z.string() })),
      bindingCount: z.number(),
    })
    .optional(),
  /** All of the queue's open alerts on this broker. `/api/status` lists only the worst 50 of each check and team. */
  alerts: z.array(peerCheck),
  history: chart,
});

export type QueueDetail = z.output<typeof queueDetail>;

export interface QueuePage {
  /** More than one if several clusters have a queue of this name, and the request does not say which is meant. */
  found: QueueDetail[];
  unseen: UnseenQueues[];
}

const MAX_BINDINGS = 20;
const MAX_DEAD_LETTER_QUEUES = 10;

const queueQuery = z.object({
  vhost: z.string().default("/"),
  name: z.string(),
  type: text,
  cluster: text,
  broker: text,
});
const localPage = z.object({ found: z.array(queueDetail), coverage: z.array(brokerCoverage) });

export function registerQueueDetail(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/page/queue", async (request): Promise<QueuePage | z.output<typeof localPage>> => {
    const { vhost, name, type, cluster, broker: key } = queryOf(request, queueQuery);
    const labels = { queue: name, ...(type && { queue_type: type }), vhost };
    const brokers = gateway.onCall.brokers.filter(
      (source) =>
        (cluster ?? source.cluster) === source.cluster && (key === undefined || source === gateway.onCall.source(key)),
    );
    const own = {
      found: brokers.flatMap((source) => detailsOn(gateway, source, labels)),
      coverage: brokers.map(coverageOf),
    };
    // A queue is in one place within its cluster, so a peer that hangs need not delay the page of a queue that is here.
    const isSettled =
      (cluster ?? key) !== undefined && own.found.some(({ staleSinceMs }) => staleSinceMs === undefined);
    const asking = askPeers(gateway, request, localPage, { skip: isSettled });
    if (!asking) return own;
    const { replies, silentUrls } = await asking;
    const parts = [own, ...replies];
    const coverage = parts.flatMap((part) => part.coverage);
    return {
      found: withoutDuplicates(parts.flatMap(({ found }) => found)),
      unseen: unseenQueues(gateway, coverage, silentUrls),
    };
  });
}

function detailsOn(gateway: Gateway, source: WatchedTarget, labels: Labels): QueueDetail[] {
  return source.target.runner.resource.columns(broker.queueDepth).flatMap((column) => {
    const index = indexOf(column, labels);
    return index === undefined ? [] : detailAt(gateway, source, column, index, labels);
  });
}

function indexOf(column: Column, labels: Labels): number | undefined {
  if (column.find(labels) === undefined) return undefined;
  const id = column.table.labelSets.lookup(labels);
  for (let index = 0; index < column.length; index++) if (column.labelSet(index) === id) return index;
  return undefined;
}

function detailAt(gateway: Gateway, source: WatchedTarget, column: Column, index: number, labels: Labels): QueueDetail {
  const { runner } = source.target;
  const row = queueRowAt(source, column, index, teamFinderOf(gateway));
  const figures = figuresAt(source, column, index);
  const current = row.staleSinceMs === undefined ? figures : undefined;
  const limits = figures?.limits;
  const topology = source.view?.topology();
  // Opening a queue's page starts its history, if it is not among the queues that have one anyway.
  source.recorder.queues.want(labels, gateway.onCall.nowMs);
  return {
    ...row,
    rates: Object.fromEntries(TERMS.map((term) => [term, finite(current?.currentRate(term))])),
    fillSeconds: finite(current?.fillTime),
    drainSeconds: finite(current?.drainTime),
    usage: figures?.usage,
    usualConsumeGapSeconds: finite(figures?.usualConsumeGap),
    idleSeconds: finite(current?.idleTime),
    state: ["closed", "paused", "down", "minority"].find((state) =>
      runner.resource.value(broker.queueUnhealthy, { ...labels, state }),
    ),
    limits: limits && {
      maxLength: finite(limits.maxLength),
      maxBytes: finite(limits.maxBytes),
      messageTtlSeconds: finite(limits.messageTtlSeconds),
      deliveryLimit: finite(limits.deliveryLimit),
      refusesWhenFull: limits.refusesWhenFull,
      deadLetterTarget: limits.deadLetterTarget,
    },
    setup: topology && setupOf(topology, row.vhost, row.name),
    alerts: gateway.onCall.queueResults(row.broker, labels),
    history: source.recorder.queueChart(labels),
  };
}

function setupOf(topology: Topology, vhost: string, name: string): QueueDetail["setup"] {
  const queue = definitionOf(topology, vhost, name);
  if (!queue) return undefined;
  const { settings, leader, members } = queue;
  const bindings = [];
  for (const binding of topology.bindings?.items ?? []) {
    if (binding.destination === name && binding.vhost === vhost && binding.destinationType === "queue")
      bindings.push({ source: binding.source, routingKey: binding.routingKey });
  }
  return {
    type: settings.type,
    policy: settings.policy,
    leader,
    members,
    deadLetterExchange: settings.deadLetterExchange,
    deadLetterQueues: deadLetterQueuesOf(topology, queue).slice(0, MAX_DEAD_LETTER_QUEUES),
    bindings: bindings.slice(0, MAX_BINDINGS),
    bindingCount: bindings.length,
  };
}

function deadLetterQueuesOf(topology: Topology, { vhost, settings }: QueueDefinition): string[] {
  const { deadLetterQueue, deadLetterExchange, deadLetterRoutingKey } = settings;
  if (deadLetterExchange === undefined) return deadLetterQueue === undefined ? [] : [deadLetterQueue];
  return resolve(topology, vhost, deadLetterExchange, deadLetterRoutingKey) ?? [];
}

function definitionOf({ queues }: Topology, vhost: string, name: string): QueueDefinition | undefined {
  for (const queue of queues?.items ?? []) if (queue.name === name && queue.vhost === vhost) return queue;
  return undefined;
}
