/**
 * `GET /api/page/queue` returns the data for the status page's view of one queue. The data comes from the gateway's
 * memory, so the broker gets no request.
 */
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

/** The message rates that a queue's page shows in addition to its arrival and consumption rates. */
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
  /** The rate of each kind of event in `TERMS`, in messages a second. */
  rates: z.partialRecord(z.enum(TERMS), figure),
  fillSeconds: figure,
  drainSeconds: figure,
  /**
   * How the queue appears to be used, such as `polled`, `batch`, `delay` or `dead-letter`. The type `Usage` lists the
   * values.
   */
  usage: text,
  usualConsumeGapSeconds: figure,
  idleSeconds: figure,
  /** The queue's state if it is not running: `closed`, `paused`, `down` or `minority`. */
  state: text,
  /**
   * The queue's limits. The object is absent until the gateway has read the queue's settings, and a field is absent if
   * the queue has no such limit.
   */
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
  /** How the queue is declared and bound on the broker. Absent until the gateway has read the queue's definition. */
  setup: z
    .object({
      type: text,
      policy: text,
      leader: text,
      members: z.array(z.string()).readonly().optional(),
      deadLetterExchange: text,
      deadLetterQueues: z.array(z.string()),
      /** The queue's first `MAX_BINDINGS` bindings. A binding without `source` is a Solace topic subscription. */
      bindings: z.array(z.object({ source: text, routingKey: z.string() })),
      bindingCount: z.number(),
    })
    .optional(),
  /**
   * All of the queue's pending and firing alerts on this broker. `/api/status` may omit some, because it lists only the
   * worst 50 alerts for each check and team.
   */
  alerts: z.array(peerCheck),
  history: chart,
});

export type QueueDetail = z.output<typeof queueDetail>;

export interface QueuePage {
  /**
   * The queues that match. There are several if more than one cluster has a queue of this name, and the request names
   * no cluster.
   */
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
    const brokers = gateway.alerting.brokers.filter(
      (source) =>
        (cluster ?? source.cluster) === source.cluster &&
        (key === undefined || source === gateway.alerting.source(key)),
    );
    const own = {
      found: brokers.flatMap((source) => detailsOn(gateway, source, labels)),
      coverage: brokers.map(coverageOf),
    };
    // A queue name is unique within a cluster. So if the request names a cluster or broker and this gateway has current
    // data for the queue, the other gateways are not asked, and one that hangs cannot delay the reply.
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
  // The gateway keeps chart history for only some queues, such as the deepest. Opening a queue's page adds the queue to
  // them.
  source.recorder.queues.want(labels, gateway.alerting.nowMs);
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
    alerts: gateway.alerting.queueResults(row.broker, labels),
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
