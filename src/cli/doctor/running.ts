/** Asks a running gateway for what it has seen. */
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import * as z from "zod";
import type { Culprit } from "../../model/culprit.js";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import type { PeerConfig } from "../../schema/peer.js";
import { serverUrl, type ServerConfig } from "../../config/server.js";
import { HttpClient } from "../../runtime/http/client.js";

const TIMEOUT_MS = 10_000;
const MAX_BODY_BYTES = 64 << 20;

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
      severity: z.enum(["critical", "warning"]),
      state: z.enum(["firing", "pending", "unjudged", "passing"]),
      labels: z.record(text, text),
      sinceMs: z.number().optional(),
      omitted: z.number().optional(),
      lacks: text.optional(),
      interrupted: z.boolean().optional(),
      culprits: z.array(z.looseObject({ name: text }).transform((culprit): Culprit => culprit)).optional(),
      culpritsError: text.optional(),
      summary: text,
      advice: text,
    }),
  ),
  events: z.array(z.object({ timeMs: z.number(), event: text, text: text })).optional(),
  unmatchedTopics: z.array(topic).optional(),
});

const sender = z.object({ name: text, error: problem.optional() });
const peer = z.object({
  url: text,
  ok: z.boolean().optional(),
  error: problem.optional(),
  resources: z.array(resource),
});

/** The part of a GatewayStatus that `doctor` reads. The gateway that answers may be of another version. */
const status = z.object({
  startedAtMs: z.number(),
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
  /** Something listens there and would not tell, so a gateway may be firing unseen. */
  refusal?: Problem;
}

const ABSENT = ["CONNECTION_REFUSED", "NOT_A_GATEWAY", "NOT_FOUND"];

export function gatewayClient(server: ServerConfig): HttpClient {
  return new HttpClient(serverUrl(server), peerOf(server), { maxBodyBytes: MAX_BODY_BYTES });
}

/** The running gateway's status, or why there is none to be had. */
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
    const hint = "what it fires is missing here. Run doctor with the `server` settings that the gateway has";
    const refusal = ABSENT.includes(code) ? undefined : { code, message, hint };
    return { reason: code === "CONNECTION_REFUSED" ? `no gateway runs on ${url}` : message, refusal };
  } finally {
    await client?.close();
  }
}

/** The gateway is reached by address, so its own certificate is the one to trust, under a name that it bears. */
function peerOf({ token, tls }: ServerConfig): PeerConfig {
  const names = tls && new X509Certificate(readFileSync(tls.cert_file)).subjectAltName;
  const serverName = /(?:^|, )DNS:([^,]+)/.exec(names ?? "")?.[1]?.replace("*", "any");
  return {
    bearer_token: token,
    headers: {},
    timeout: TIMEOUT_MS,
    tls: { ca_file: tls?.cert_file, server_name: serverName, insecure_skip_verify: false },
  };
}
