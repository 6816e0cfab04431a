/** Fetches the status of a running gateway. */
import * as z from "zod";
import type { Culprit } from "../../model/culprit.js";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { serverUrl, type ServerConfig } from "../../config/server.js";
import type { HttpClient } from "../../runtime/http/client.js";
import { gatewayClient } from "../gateway-client.js";

const text = z.string();
const problem = z.object({ code: text, message: text, hint: text.optional() });
const topic = z.object({ time: text, vhost: text, client: text, username: text, topic: text });

const resource = z.object({
  kind: text,
  key: text,
  cluster: text.optional(),
  role: text.optional(),
  endpoints: z.array(
    z.object({ name: text, ok: z.boolean().optional(), error: problem.optional(), warnings: z.array(problem) }),
  ),
  checks: z.array(
    z.object({
      alert: text,
      severity: z.enum(["critical", "warning", "notice"]),
      state: z.enum(["firing", "pending", "unjudged", "passing"]),
      labels: z.record(text, text),
      sinceMs: z.number().optional(),
      omitted: z.number().optional(),
      lacks: text.optional(),
      interrupted: z.boolean().optional(),
      lastSummary: text.optional(),
      inhibitedBy: text.optional(),
      culprits: z.array(z.looseObject({ name: text }).transform((culprit): Culprit => culprit)).optional(),
      culpritsError: text.optional(),
      summary: text,
      advice: text,
    }),
  ),
  events: z.array(z.object({ timeMs: z.number(), event: text, text })).optional(),
  unmatchedTopics: z.array(topic).optional(),
});

const sender = z.object({ name: text, error: problem.optional() });
const peer = z.object({
  url: text,
  ok: z.boolean().optional(),
  error: problem.optional(),
  resources: z.array(resource),
});

/**
 * The part of a GatewayStatus that `doctor` reads. It is validated, because the running gateway may be another version.
 */
const status = z.object({
  startedAtMs: z.number(),
  reloadError: problem.optional(),
  resources: z.array(resource),
  exporters: z.array(sender),
  notifiers: z.array(sender).default([]),
  peers: z.array(peer).default([]),
});

export type SeenResource = z.output<typeof resource>;
export type SeenResult = SeenResource["checks"][number];
export type SeenPeer = z.output<typeof peer>;
export type RunningGateway = z.output<typeof status> & { url: string };

export interface NoGateway {
  reason: string;
  /**
   * Set if something listens at the address but refused the request. A gateway may then have alerts that `doctor`
   * cannot see.
   */
  refusal?: Problem;
}

const NO_GATEWAY_CODES = ["CONNECTION_REFUSED", "NOT_A_GATEWAY", "NOT_FOUND"];

/** Returns the running gateway's status, or the reason why it could not be fetched. */
export async function askRunningGateway(server: ServerConfig): Promise<RunningGateway | NoGateway> {
  const url = serverUrl(server);
  let client: HttpClient | undefined;
  try {
    client = gatewayClient(server);
    const { data } = status.safeParse(await (await client.request({ path: "/api/status" })).json());
    if (!data) throw new GatewayError("NOT_A_GATEWAY", { message: `what answers on ${url} is not Brokerscope` });
    return { ...data, url };
  } catch (error) {
    const { code, message } = toProblem(error);
    const hint =
      "its alerts are missing from this report. Run doctor with the gateway's own `server` settings, or with sudo";
    const refusal = NO_GATEWAY_CODES.includes(code) ? undefined : { code, message, hint };
    return { reason: code === "CONNECTION_REFUSED" ? `no gateway runs on ${url}` : message, refusal };
  } finally {
    await client?.close();
  }
}
