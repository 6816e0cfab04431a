import type { FastifyInstance, FastifyRequest } from "fastify";
import * as z from "zod";
import { newestFirst } from "../alerting/incidents/files.js";
import { incident, outline, within, type Incident, type Outline } from "../alerting/incidents/incident.js";
import { describeMissingPeer, type MissingPeer } from "../alerting/peers/missing-peer.js";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError } from "../model/errors.js";
import { timeSpan } from "../schema/values.js";
import { hasParameter, sendList } from "./cluster-lists.js";
import { queryOf } from "./query.js";

const listing = z.object({ since: timeSpan.optional() });
const reading = z.object({ format: z.enum(["json", "text"]).default("json") });

/** `GET /api/incidents` and `GET /api/incidents/ID`, for the whole cluster. With `local`, for this gateway alone. */
export function registerIncidents(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/incidents", async (request, reply) => {
    const { since = Infinity } = queryOf(request, listing);
    const { incidents: all, missingPeers } = await clusterIncidents(gateway, request);
    const incidents = within(all, since, gateway.alerting.nowMs);
    return sendList(request, reply, incidents, { incidents, missingPeers });
  });
  app.get<{ Params: { id: string } }>("/api/incidents/:id", async (request) => {
    const { format } = queryOf(request, reading);
    const { id } = request.params;
    const found = (await gateway.alerting.incidents?.read(id)) ?? (await incidentOfPeer(gateway, request, id));
    if (format === "json") return found;
    return (await import("../alerting/incidents/report.js")).reportText(found, gateway.alerting.nowMs);
  });
}

/** The incidents of this gateway and of its peers, newest first. */
export async function clusterIncidents(
  { alerting }: Gateway,
  request: FastifyRequest,
): Promise<{ incidents: Outline[]; missingPeers: MissingPeer[] }> {
  const peers = hasParameter(request, "local") ? undefined : alerting.peers;
  // A gateway of version 0.1 ignores `local`, and lists only its own incidents anyway.
  const [own = [], gathered] = await Promise.all([
    alerting.incidents?.list(),
    peers?.gather("/api/incidents?local", z.array(outline)),
  ]);
  if (!gathered) return { incidents: own, missingPeers: [] };
  const byId = new Map([...gathered.replies.flat(), ...own].map((one) => [one.id, one]));
  return { incidents: [...byId.values()].sort(newestFirst), missingPeers: gathered.missingPeers };
}

async function incidentOfPeer({ alerting }: Gateway, request: FastifyRequest, id: string): Promise<Incident> {
  const peers = hasParameter(request, "local") || !outline.shape.id.safeParse(id).success ? undefined : alerting.peers;
  const { replies = [], missingPeers = [] } = (await peers?.gather(`/api/incidents/${id}?local`, incident)) ?? {};
  if (replies[0]) return replies[0];
  // `missingPeers` also lists gateways that answered 404. Only the gateways that did not answer at all are named in the
  // error.
  const silent = missingPeers.filter(({ silentSinceMs }) => silentSinceMs !== undefined);
  const hint =
    silent.map((peer) => describeMissingPeer(peer, "incidents")).join(" ") ||
    "/api/incidents lists those that are kept";
  const message =
    silent.length > 0 ? "no gateway that answers has an incident with this id" : "no incident has this id";
  throw new GatewayError("UNKNOWN_INCIDENT", { message, hint });
}
