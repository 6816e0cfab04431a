/** What the page asks for under `/api/page/`. These paths are its own, and change with it. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { chart, type Chart, type Outline } from "../alerting/incidents/incident.js";
import { queueOf } from "../alerting/incidents/queue-traces.js";
import { allChecks } from "../checks/table.js";
import type { Gateway } from "../gateway/gateway.js";
import type { GatewayStatus } from "../gateway/status.js";
import { mergeRankings, queueRanking, rankQueues, type QueueRanking } from "./page-queues.js";
import { forPeer, queryOf } from "./query.js";

const MAX_LISTED = 1000;

/** `/api/status` without the checks that pass, which are most of its bytes. */
export interface PageStatus extends GatewayStatus {
  intervalMs: number;
  passing: number;
  /** The checks that every node of a cluster fires alike. */
  clusterWide: string[];
  /** The latest. */
  incidents: Outline[];
  incidentCount: number;
}

export interface PageQueues extends QueueRanking {
  /** The length at which the lists were cut. */
  most: number;
  /** The urls of the peers whose queues are missing. */
  unanswered: string[];
}

const most = z.coerce.number().int().min(1).max(MAX_LISTED).default(10);
const local = z.string().optional();
const statusQuery = z.object({ incidents: most });
const queuesQuery = z.object({ search: z.string().default(""), most, local });
const chartQuery = z.object({ source: z.string(), local }).catchall(z.string());

export function registerPageData(app: FastifyInstance, gateway: Gateway): void {
  const { onCall } = gateway;

  app.get("/api/page/status", async (request): Promise<PageStatus> => {
    const { incidents: shown } = queryOf(request, statusQuery);
    const incidents = (await onCall.incidents?.list()) ?? [];
    const status = gateway.status();
    const { config } = gateway;
    return {
      ...status,
      resources: status.resources.map((resource) => ({
        ...resource,
        checks: resource.checks
          .filter(({ state }) => state !== "passing")
          .map((check) => (check.sinceMs === undefined ? { ...check, advice: "" } : check)),
      })),
      intervalMs: Math.min(config.interval, ...config.brokers.map(({ interval }) => interval ?? Infinity)),
      passing: status.resources.flatMap(({ checks }) => checks).filter(({ state }) => state === "passing").length,
      clusterWide: allChecks.filter(({ clusterWide }) => clusterWide).map(({ name }) => name),
      incidents: incidents.slice(0, shown),
      incidentCount: incidents.length,
    };
  });

  // Of a node, or with `vhost` and `queue` of one queue, whose history is kept from then on.
  app.get("/api/page/chart", async (request): Promise<Chart> => {
    const { source: key, local, ...subject } = queryOf(request, chartQuery);
    const recorder = onCall.source(key)?.recorder;
    const queue = queueOf(subject);
    if (queue) recorder?.queues.want(queue, onCall.nowMs);
    if (recorder) return queue ? recorder.queueChart(queue) : recorder.nodeChart();
    const answers = local === undefined ? (onCall.peers?.askEach(forPeer(request), chart, key) ?? []) : [];
    return (await Promise.all(answers)).find(({ reply }) => reply)?.reply ?? { timesMs: [], lines: {} };
  });

  app.get("/api/page/queues", async (request): Promise<PageQueues> => {
    const { search, most, local } = queryOf(request, queuesQuery);
    const asking = local === undefined ? (onCall.peers?.askEach(forPeer(request), queueRanking) ?? []) : [];
    const resources = onCall.brokers.map(({ target }) => target.runner.resource);
    const own = await rankQueues(resources, search, most);
    for (const listed of [...own.deepest, ...own.growing]) listed.cluster = onCall.source(listed.source)?.cluster;
    const answers = await Promise.all(asking);
    const unanswered = answers.flatMap(({ url, reply }) => (reply ? [] : url));
    return { ...mergeRankings([own, ...answers.flatMap(({ reply }) => reply ?? [])], most), most, unanswered };
  });
}
