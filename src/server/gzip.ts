/** Compression of the replies that can be large. */
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import type { FastifyReply } from "fastify";
import { isLoopback } from "../model/address.js";

/**
 * Decides whether to compress a reply, and sets its headers to match. Over loopback, compressing costs more than the
 * bytes that it saves.
 */
export function usesGzip(reply: FastifyReply): boolean {
  const { headers, socket } = reply.request;
  const isAccepted = /\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))/i.test(String(headers["accept-encoding"]));
  const isUsed = isAccepted && !isLoopback(socket.remoteAddress ?? "");
  reply.header("vary", "accept-encoding");
  if (isUsed) reply.header("content-encoding", "gzip");
  return isUsed;
}

/** Route options that compress the route's JSON reply. */
export const GZIPPED = {
  async onSend(_request: unknown, reply: FastifyReply, json: unknown): Promise<unknown> {
    return usesGzip(reply) ? await promisify(gzip)(json as string, { level: 1 }) : json;
  },
};
