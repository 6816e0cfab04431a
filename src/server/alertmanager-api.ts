/** The part of Alertmanager's API v2 that `amtool` needs. The status page and `brokerscope silence` use it too. */
import type { IncomingMessage } from "node:http";
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import * as z from "zod";
import { digestOf } from "../alerting/notify/digest.js";
import { gettableSilence, parsePostedSilence } from "../alerting/silences/api-format.js";
import { compileMatchers, formatMatcher, parseMatcher } from "../alerting/silences/matchers.js";
import { stateOf } from "../alerting/silences/silence.js";
import { notifiedLabels } from "../alerting/state/notified-labels.js";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError } from "../model/errors.js";
import { formatBytes } from "../model/format.js";
import { bodyWithTimeout } from "../runtime/listener/body.js";
import { version } from "../runtime/version.js";
import { queryOf } from "./query.js";

/** The routes that the gateway's own status page may write to. */
export const PAGE_WRITABLE_ROUTES = new Set(["/api/v2/silences", "/api/v2/silence/:id"]);

const MAX_BODY_BYTES = 1 << 20;
/**
 * Alertmanager's API needs an `endsAt` even for a firing alert. Like Prometheus, the gateway gives a time this far in
 * the future.
 */
const VALID_MS = 4 * 60_000;
const STATUS_BY_CODE: Record<string, number> = { BAD_REQUEST: 400, UNKNOWN_SILENCE: 404 };

const included = z.stringbool().default(true);
const filter = z.union([z.string().transform((one) => [one]), z.array(z.string())]).default([]);
const silenceQuery = z.object({ filter, active: included, pending: included, expired: included });
const alertQuery = z.object({ filter, active: included, silenced: included, inhibited: included });

type ById = { Params: { id: string } };

export function registerAlertmanagerApi(app: FastifyInstance, gateway: Gateway): void {
  const { alerting } = gateway;
  const { silences } = alerting.outbound;
  app.get("/api/peer/silences", () => silences.all());

  void app.register((api, _, done) => {
    // Some clients declare JSON on a DELETE that has no body, which fastify's own parser would refuse.
    api.removeAllContentTypeParsers();
    api.addContentTypeParser("*", (_request, _body, parsed) => parsed(null));
    api.setErrorHandler(sendError);

    api.get("/api/v2/status", () => statusOf(gateway));
    api.get("/api/v2/alerts", (request) => alertsOf(gateway, queryOf(request, alertQuery)));
    api.get("/api/v2/silences", (request) => {
      const query = queryOf(request, silenceQuery);
      // As in Alertmanager, a filter selects the silences that have the very same matcher.
      const wanted = query.filter.map((text) => formatMatcher(parseMatcher(text)));
      return silences
        .all()
        .filter((one) => query[stateOf(one, alerting.nowMs)])
        .filter(({ matchers }) => wanted.every((text) => matchers.some((matcher) => formatMatcher(matcher) === text)))
        .sort((a, b) => b.endsMs - a.endsMs)
        .map((one) => gettableSilence(one, alerting.nowMs));
    });
    api.post("/api/v2/silences", async ({ raw }) => {
      const body = await readBody(raw, gateway.config.server.timeout);
      return { silenceID: silences.set(parsePostedSilence(body)).id };
    });
    api.get<ById>("/api/v2/silence/:id", ({ params }) => gettableSilence(silences.get(params.id), alerting.nowMs));
    api.delete<ById>("/api/v2/silence/:id", ({ params }) => {
      silences.expire(params.id);
      return {};
    });
    done();
  });
}

/**
 * Reads a POST body, which the gateway's HTTP server leaves unparsed. The content type is ignored, because `curl -d`
 * labels JSON as form data.
 */
async function readBody(request: IncomingMessage, timeoutMs: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of bodyWithTimeout(request, timeoutMs, "server.timeout")) {
    if ((bytes += chunk.length) > MAX_BODY_BYTES) {
      const message = `the body is over ${formatBytes(MAX_BODY_BYTES)}, far more than silences.max_size allows`;
      throw new GatewayError("BAD_REQUEST", { message });
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** Alertmanager's errors are a JSON string, and `amtool` can print no other form. */
function sendError(error: FastifyError, _request: FastifyRequest, reply: FastifyReply): FastifyReply {
  const status = error instanceof GatewayError ? STATUS_BY_CODE[error.code] : undefined;
  if (status === undefined) throw error;
  return reply
    .code(status)
    .type("application/json; charset=utf-8")
    .send(`${JSON.stringify(error.message)}\n`);
}

function statusOf(gateway: Gateway): object {
  const { startedAtMs, peers } = gateway.selfStatus();
  const answering = peers.filter(({ ok }) => ok);
  return {
    cluster: {
      name: gateway.alerting.id,
      status: peers.length > 0 ? "ready" : "disabled",
      peers: answering.map(({ url, resources }) => ({
        name: resources.find(({ node }) => node)?.node ?? url,
        address: url,
      })),
    },
    versionInfo: { version, revision: "", branch: "", buildUser: "", buildDate: "", goVersion: "" },
    config: {
      original: "# This is Brokerscope. It serves alerts and silences, and has no Alertmanager configuration.\n",
    },
    uptime: new Date(startedAtMs).toISOString(),
  };
}

/** The gateway's own firing alerts. One that several nodes of a cluster report is listed once. */
function alertsOf({ alerting }: Gateway, query: z.output<typeof alertQuery>): object[] {
  const matches = compileMatchers(query.filter.map(parseMatcher));
  const iso = (timeMs: number): string => new Date(timeMs).toISOString();
  const byFingerprint = new Map<string, object>();
  for (const alert of alerting.alerts.firing()) {
    const labels = notifiedLabels(alert);
    if (!matches(labels)) continue;
    const silencedBy = alerting.outbound.silencedBy(labels);
    const inhibitedBy = alert.inhibitedBy === undefined ? [] : [alert.inhibitedBy];
    const isActive = silencedBy.length + inhibitedBy.length === 0;
    if (
      (isActive && !query.active) ||
      (silencedBy.length > 0 && !query.silenced) ||
      (inhibitedBy.length > 0 && !query.inhibited)
    )
      continue;
    const fingerprint = digestOf(Object.entries(labels).sort());
    byFingerprint.set(fingerprint, {
      labels,
      annotations: { summary: alert.summary, description: alert.advice, unconfirmed: alert.unconfirmed },
      receivers: [],
      fingerprint,
      startsAt: iso(alert.startsAtMs),
      updatedAt: iso(alerting.nowMs),
      endsAt: iso(alerting.nowMs + VALID_MS),
      status: { state: isActive ? "active" : "suppressed", silencedBy, inhibitedBy, mutedBy: [] },
    });
  }
  return [...byFingerprint.values()];
}
