/** `GET /api/page/status` and `GET /api/page/chart`. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { chart, type Chart } from "../../alerting/incidents/incident.js";
import { allChecks } from "../../checks/table.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { GatewayStatus, ResourceStatus } from "../../gateway/status.js";
import { GZIPPED } from "../gzip.js";
import { askPeers, queryOf } from "../query.js";

/** A check that cannot be evaluated, for the same reason on each of some brokers, hosts or scrape targets. */
export interface UnjudgedCheck {
  readonly alert: string;
  readonly summary: string;
  /** Indexes into `resources`. */
  readonly resources: number[];
}

/** `/api/status` with only the open alerts in each `checks`. The other results are most of its bytes, and are summed up. */
export interface PageStatus extends GatewayStatus {
  /** The shortest scrape interval of any broker. The status page refreshes about this often. */
  intervalMs: number;
  /** The number of checks that pass. */
  passing: number;
  unjudged: UnjudgedCheck[];
  /** The names of the checks whose condition concerns a whole cluster, so that every node raises the same alert. */
  clusterWide: string[];
}

export function registerPageStatus(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/page/status", GZIPPED, (): PageStatus => {
    const status = gateway.status();
    const { config } = gateway;
    return {
      ...status,
      resources: status.resources.map((resource) => ({
        ...resource,
        checks: resource.checks.filter(({ sinceMs }) => sinceMs !== undefined),
      })),
      intervalMs: Math.min(config.interval, ...config.brokers.map(({ interval }) => interval ?? Infinity)),
      ...sumUpChecks(status.resources),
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

function sumUpChecks(resources: readonly ResourceStatus[]): Pick<PageStatus, "passing" | "unjudged"> {
  let passing = 0;
  const unjudged = new Map<string, UnjudgedCheck>();
  for (const [index, { checks }] of resources.entries()) {
    for (const { alert, summary, state, interrupted } of checks) {
      if (state === "passing") passing++;
      if (state !== "unjudged" || interrupted) continue;
      const key = alert + summary;
      const same = unjudged.get(key);
      if (same) same.resources.push(index);
      else unjudged.set(key, { alert, summary, resources: [index] });
    }
  }
  return { passing, unjudged: [...unjudged.values()] };
}
