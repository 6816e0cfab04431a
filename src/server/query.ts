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

/** The path that puts the same request to a peer. `local` makes the peer answer for its own brokers only. */
export function forPeer({ url }: FastifyRequest): string {
  return `${url}${url.includes("?") ? "&" : "?"}local`;
}

interface PeerOptions {
  /** The answer is already known, so no peer is asked. */
  readonly skip?: boolean;
  /** Asks only the peers that watch the resource with this key. */
  readonly watching?: string;
  readonly timeoutMs?: number;
}

/**
 * Puts the same request to every peer, and gives their replies and the URLs of those that did not answer. Returns
 * `undefined` if the request itself came from a peer, which wants only this gateway's own part.
 */
export function askPeers<Reply>(
  { onCall }: Gateway,
  request: FastifyRequest,
  schema: z.ZodType<Reply>,
  { skip, watching, timeoutMs }: PeerOptions = {},
): Promise<{ replies: Reply[]; silentUrls: string[] }> | undefined {
  if (Object.hasOwn(request.query as object, "local")) return undefined;
  const asked = skip ? [] : (onCall.peers?.askEach(forPeer(request), schema, watching, timeoutMs) ?? []);
  return Promise.all(asked).then((answers) => ({
    replies: answers.flatMap(({ reply }) => (reply === undefined ? [] : [reply])),
    silentUrls: answers.filter(({ reply }) => reply === undefined).map(({ url }) => url),
  }));
}
