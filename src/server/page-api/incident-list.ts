/**
 * `GET /api/page/incidents` lists the newest incidents (the saved records of alerts), optionally for one queue or
 * broker.
 */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import type { Outline } from "../../alerting/incidents/incident.js";
import type { MissingPeer } from "../../alerting/peers/missing-peer.js";
import type { Gateway } from "../../gateway/gateway.js";
import { clusterIncidents } from "../incidents.js";
import { queryOf } from "../query.js";

export interface IncidentList {
  incidents: Outline[];
  /** The number of incidents that match, including those beyond `limit`. */
  total: number;
  missingPeers: MissingPeer[];
}

const text = z.string().optional();
const incidentQuery = z.object({
  limit: z.coerce.number().int().min(1).default(50),
  vhost: text,
  queue: text,
  broker: text,
  cluster: text,
});

export function registerIncidentList(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/page/incidents", async (request): Promise<IncidentList> => {
    const { limit, vhost, queue, broker, cluster } = queryOf(request, incidentQuery);
    const { incidents, missingPeers } = await clusterIncidents(gateway, request);
    const matching = incidents.filter(
      ({ source, subject, labels }) =>
        (broker ?? source) === source &&
        (cluster === undefined || (labels.broker_cluster ?? cluster) === cluster) &&
        (queue === undefined || (subject.queue === queue && subject.vhost === vhost)),
    );
    return { incidents: matching.slice(0, limit), total: matching.length, missingPeers };
  });
}
