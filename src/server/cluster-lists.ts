/**
 * Helpers for the routes that merge a list from all the gateways of a cluster: changes, audit findings and incidents.
 */
import type { FastifyReply, FastifyRequest } from "fastify";
import type * as z from "zod";
import type { MissingPeer } from "../alerting/peers/missing-peer.js";
import type { Gateway } from "../gateway/gateway.js";
import { forPeer } from "./query.js";

export function hasParameter({ query }: FastifyRequest, name: string): boolean {
  return Object.hasOwn(query as object, name);
}

/**
 * Forwards the request to every other gateway in `peers`. Returns `undefined` if the request itself came from another
 * gateway, which wants only this gateway's data.
 */
export async function gatherFromPeers<Reply>(
  { alerting }: Gateway,
  request: FastifyRequest,
  schema: z.ZodType<Reply>,
  timeoutMs?: number,
): Promise<{ replies: Reply[]; missingPeers: MissingPeer[] } | undefined> {
  if (hasParameter(request, "local")) return undefined;
  return (await alerting.peers?.gather(forPeer(request), schema, timeoutMs)) ?? { replies: [], missingPeers: [] };
}

/**
 * Returns the reply's body: the plain array, or the `details` object if the request has the parameter `details`. A
 * response header names the other gateways that did not answer, because a plain array has no field for them.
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
