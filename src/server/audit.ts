import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { auditReport, DEFAULT_IDLE } from "../audit/finding.js";
import type { Gateway } from "../gateway/gateway.js";
import { timeSpan } from "../schema/values.js";
import { gatherFromPeers, sendList } from "./cluster-lists.js";
import { queryOf } from "./query.js";

/** How long to wait for another gateway's audit. With hundreds of thousands of queues, an audit takes a few seconds. */
const PEER_TIMEOUT_MS = 8000;

const auditQuery = z.object({ idle: timeSpan.refine((ms) => ms > 0, "must be more than 0").prefault(DEFAULT_IDLE) });

/**
 * `GET /api/audit`: the audit findings of this gateway and its peer gateways. With the parameter `local`, which
 * gateways use when they ask each other, it returns only this gateway's report.
 */
export function registerAudit(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/audit", async (request, reply) => {
    const { idle: idleMs } = queryOf(request, auditQuery);
    const { audit, mergeReports } = await import("../audit/audit.js");
    const { alerting } = gateway;
    const [own, peers] = await Promise.all([
      audit({ brokers: alerting.brokerViews, idleMs, nowMs: alerting.nowMs, teamOf: alerting.teamOf }),
      gatherFromPeers(gateway, request, auditReport, PEER_TIMEOUT_MS),
    ]);
    if (!peers) return own;
    const report = mergeReports([own, ...peers.replies], idleMs);
    return sendList(request, reply, report.findings, { ...report, missingPeers: peers.missingPeers });
  });
}
