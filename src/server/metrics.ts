import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { isLoopback } from "../model/address.js";
import { GatewayError } from "../model/errors.js";
import { formatDuration } from "../model/format.js";
import type { Logger } from "../runtime/log.js";
import { CONTENT_TYPE, renderMetrics } from "./exposition/render.js";
import type { Gateway } from "../gateway/gateway.js";

/** The limit on concurrent requests, each of which holds a copy of every value in memory. */
const MAX_READERS = 16;

/** Serves `GET /metrics`. A client that is still reading after `timeoutMs` is disconnected, to free its memory. */
export function registerMetrics(app: FastifyInstance, gateway: Gateway, timeoutMs: number, log: Logger): void {
  const readers = new Set<Readable>();
  app.get("/metrics", (request, reply) => {
    if (readers.size >= MAX_READERS)
      throw new GatewayError("BUSY", { message: `${MAX_READERS} other clients are still reading /metrics` });
    const resources = gateway.targets.map(({ runner }) => runner.resource);
    const text = Readable.from(renderMetrics(resources), { objectMode: false });
    const release = (): void => {
      clearTimeout(timer);
      readers.delete(text.destroy());
    };
    const timer = setTimeout(() => {
      log.warn(
        { code: "READER_TOO_SLOW", client: request.ip, hint: "raise server.timeout if the link is that slow" },
        `a client had not read /metrics after ${formatDuration(timeoutMs)}, and was cut off`,
      );
      request.socket.destroy();
      // A pipelined reply that waits behind another on the same connection gets no close event, so release it here.
      release();
    }, timeoutMs).unref();
    readers.add(text);
    reply.raw.once("close", release);

    reply.type(CONTENT_TYPE).header("vary", "accept-encoding");
    if (!wantsGzip(request)) return reply.send(text);
    const packed = pipeline(text, createGzip({ level: 1, chunkSize: 1 << 16 }), () => {});
    return reply.header("content-encoding", "gzip").send(packed);
  });
}

/** Over loopback, compressing costs more than the bytes that it saves. */
function wantsGzip({ headers, socket }: FastifyRequest): boolean {
  const isAccepted = /\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))/i.test(String(headers["accept-encoding"]));
  return isAccepted && !isLoopback(socket.remoteAddress ?? "");
}
