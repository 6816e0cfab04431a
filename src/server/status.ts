import type { FastifyInstance } from "fastify";
import { resourceNames, type PeerReport } from "../alerting/peers/report.js";
import type { Gateway } from "../gateway/gateway.js";

interface StatusQuery {
  /**
   * Other gateways poll with `brief=2` at each collection interval, and get a shorter reply with only the fields that
   * they use. Gateways of version 0.1 send `brief` without a value.
   */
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
  const { id, alerts, outbound, brokerViews } = gateway.alerting;
  // A gateway of version 0.1 does not know the severity `notice`, and would reject a reply that contains it.
  const knowsNotices = brief !== "";
  return {
    id,
    resources: gateway.status("open alerts").resources.map((resource) => ({
      ...resourceNames.parse(resource),
      endpoints: resource.endpoints.map(({ name, ok, error, warnings }) => ({ name, ok, error, warnings })),
      checks: resource.checks.filter(({ severity }) => knowsNotices || severity !== "notice"),
    })),
    notificationLogs: outbound.notificationLogs(),
    movedQueues: [...alerts.movedQueues.own.values()],
    silences: outbound.silences.digest,
    habits:
      habits === undefined
        ? undefined
        : brokerViews.flatMap(({ cluster, ledger }) =>
            cluster && ledger ? { cluster, habits: ledger.sharedHabits() } : [],
          ),
  };
}
