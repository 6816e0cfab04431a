/** `GET /api/page/status` and `GET /api/page/chart`. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { chart, type Chart } from "../../alerting/incidents/incident.js";
import { allChecks } from "../../checks/table.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { GatewayStatus } from "../../gateway/status.js";
import { askPeers, queryOf } from "../query.js";

/** `/api/status` without the checks that pass, which are most of its bytes. */
export interface PageStatus extends GatewayStatus {
  /** The shortest scrape interval of any broker. The status page refreshes about this often. */
  intervalMs: number;
  /** The number of checks that pass. */
  passing: number;
  /** The names of the checks whose condition concerns a whole cluster, so that every node raises the same alert. */
  clusterWide: string[];
}

export function registerPageStatus(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/page/status", (): PageStatus => {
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
    };
  });

  // Returns the chart data for the last half hour of one broker or host, from whichever gateway collects from it.
  app.get("/api/page/chart", async (request): Promise<Chart> => {
    const { source: key } = queryOf(request, z.object({ source: z.string() }));
    const own = gateway.alerting.source(key)?.recorder.nodeChart();
    return (
      own ?? (await askPeers(gateway, request, chart, { watching: key }))?.replies[0] ?? { timesMs: [], lines: {} }
    );
  });
}
