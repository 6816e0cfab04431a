import type { FastifyRequest } from "fastify";
import type * as z from "zod";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError } from "../model/errors.js";

/** Parses a request's query. Throws `BAD_REQUEST`, naming the parameter, if the query does not fit the schema. */
export function queryOf<Query>({ query }: FastifyRequest, schema: z.ZodType<Query>): Query {
  const { data, error } = schema.safeParse(query);
  if (!error) return data;
  const { path, code, message } = error.issues[0]!;
  const fault = code === "invalid_type" ? " must be given, and only once" : `: ${message}`;
  throw new GatewayError("BAD_REQUEST", { message: `the parameter ${String(path[0])}${fault}` });
}

/**
 * The path with which to forward a request to another gateway. The added parameter `local` makes that gateway answer
 * for its own brokers only, without forwarding the request again.
 */
export function forPeer({ url }: FastifyRequest): string {
  return `${url}${url.includes("?") ? "&" : "?"}local`;
}

interface PeerOptions {
  /** True if this gateway already has the whole answer, so that no other gateway is asked. */
  readonly skip?: boolean;
  /** Asks only the gateways that collect from the broker or host that has this `key` in `/api/status`. */
  readonly watching?: string;
  readonly timeoutMs?: number;
}

/**
 * Forwards the request to every other gateway in `peers`, and returns their replies and the URLs of the gateways that
 * did not answer. Returns `undefined` if the request itself came from another gateway, which wants only this gateway's
 * data.
 */
export function askPeers<Reply>(
  { alerting }: Gateway,
  request: FastifyRequest,
  schema: z.ZodType<Reply>,
  { skip, watching, timeoutMs }: PeerOptions = {},
): Promise<{ replies: Reply[]; silentUrls: string[] }> | undefined {
  if (Object.hasOwn(request.query as object, "local")) return undefined;
  const asked = skip ? [] : (alerting.peers?.askEach(forPeer(request), schema, watching, timeoutMs) ?? []);
  return Promise.all(asked).then((answers) => ({
    replies: answers.flatMap(({ reply }) => (reply === undefined ? [] : [reply])),
    silentUrls: answers.filter(({ reply }) => reply === undefined).map(({ url }) => url),
  }));
}
