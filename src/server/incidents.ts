import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { within } from "../alerting/incidents/incident.js";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError } from "../model/errors.js";
import { duration } from "../schema/values.js";
import { queryOf } from "./query.js";

const listing = z.object({ since: duration.optional() });
const reading = z.object({ format: z.enum(["json", "text"]).default("json") });

/** `GET /api/incidents` and `GET /api/incidents/ID`. */
export function registerIncidents(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/incidents", async (request) => {
    const { since = Infinity } = queryOf(request, listing);
    return within((await gateway.onCall.incidents?.list()) ?? [], since, gateway.onCall.nowMs);
  });
  app.get<{ Params: { id: string } }>("/api/incidents/:id", async (request) => {
    const { format } = queryOf(request, reading);
    const incident = await gateway.onCall.incidents?.read(request.params.id);
    if (!incident) {
      const hint = "/api/incidents lists those that are kept";
      throw new GatewayError("UNKNOWN_INCIDENT", { message: "no incident has this id", hint });
    }
    if (format === "json") return incident;
    return (await import("../alerting/incidents/report.js")).reportText(incident, gateway.onCall.nowMs);
  });
}
