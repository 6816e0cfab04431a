import type { FastifyInstance } from "fastify";
import type { Brief } from "../alerting/peers/brief.js";
import type { Gateway } from "../gateway/gateway.js";

/** `GET /api/status`. Peers ask for it with `?brief` in every round, and get only what they show or act on. */
export function registerStatus(app: FastifyInstance, gateway: Gateway): void {
  app.get<{ Querystring: { brief?: unknown } }>("/api/status", ({ query }) =>
    query.brief === undefined ? gateway.status() : briefOf(gateway),
  );
}

function briefOf(gateway: Gateway): Brief {
  const resources = gateway.status().resources.map((resource) => {
    const { kind, key, service, instance, node, cluster, clusterId, role, endpoints, checks } = resource;
    return {
      ...{ kind, key, service, instance, node, cluster, clusterId, role },
      endpoints: endpoints.map(({ name, ok, error, warnings }) => ({ name, ok, error, warnings })),
      checks: checks
        .filter(({ sinceMs }) => sinceMs !== undefined)
        .map((check) => ({
          ...check,
          severity: check.severity === "critical" ? check.severity : ("warning" as const),
        })),
    };
  });
  return { id: gateway.onCall.id, resources, claims: gateway.onCall.outbound.claims() };
}
