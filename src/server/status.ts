import type { FastifyInstance } from "fastify";
import { resourceNames, type PeerReport } from "../alerting/peers/report.js";
import type { Gateway } from "../gateway/gateway.js";

interface StatusQuery {
  /** Peers ask with `brief=2` in every round, and get only what they show or act on. Version 0.1 asks with `brief`. */
  brief?: unknown;
  habits?: unknown;
}

/** `GET /api/status`. */
export function registerStatus(app: FastifyInstance, gateway: Gateway): void {
  app.get<{ Querystring: StatusQuery }>("/api/status", ({ query }) =>
    query.brief === undefined ? gateway.status() : reportForPeer(gateway, query),
  );
}

function reportForPeer(gateway: Gateway, { brief, habits }: StatusQuery): PeerReport {
  const { id, outbound, brokerViews } = gateway.onCall;
  // Version 0.1 would reject the whole report for the severity `notice`.
  const knowsNotices = brief !== "";
  return {
    id,
    resources: gateway.status().resources.map((resource) => ({
      ...resourceNames.parse(resource),
      endpoints: resource.endpoints.map(({ name, ok, error, warnings }) => ({ name, ok, error, warnings })),
      checks: resource.checks.filter(
        ({ sinceMs, severity }) => sinceMs !== undefined && (knowsNotices || severity !== "notice"),
      ),
    })),
    notificationLogs: outbound.notificationLogs(),
    silences: outbound.silences.digest,
    habits:
      habits === undefined
        ? undefined
        : brokerViews.flatMap(({ cluster, ledger }) =>
            cluster && ledger ? { cluster, habits: ledger.sharedHabits() } : [],
          ),
  };
}
