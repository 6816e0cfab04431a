/** Helpers for the routes that list something of the whole cluster: changes, audit findings and incidents. */
import type { FastifyReply, FastifyRequest } from "fastify";
import type * as z from "zod";
import type { MissingPeer } from "../alerting/peers/missing-peer.js";
import type { Gateway } from "../gateway/gateway.js";
import { forPeer } from "./query.js";

export function hasParameter({ query }: FastifyRequest, name: string): boolean {
  return Object.hasOwn(query as object, name);
}

/** Puts the same request to every peer. Returns `undefined` if the request itself came from a peer. */
export async function gatherFromPeers<Reply>(
  { onCall }: Gateway,
  request: FastifyRequest,
  schema: z.ZodType<Reply>,
  timeoutMs?: number,
): Promise<{ replies: Reply[]; missingPeers: MissingPeer[] } | undefined> {
  if (hasParameter(request, "local")) return undefined;
  return (await onCall.peers?.gather(forPeer(request), schema, timeoutMs)) ?? { replies: [], missingPeers: [] };
}

/**
 * Answers with the bare list, or with `details` if the request asks for them. Either way a header names the peers whose
 * part is missing, since a bare list has no place for that.
 */
export function sendList(
  request: FastifyRequest,
  reply: FastifyReply,
  list: object[],
  details: { missingPeers: MissingPeer[] } & Record<string, unknown>,
): object {
  const urls = details.missingPeers.map(({ url }) => url);
  if (urls.length > 0) reply.header("brokerscope-missing-peers", urls.join(", "));
  return hasParameter(request, "details") ? details : list;
}
