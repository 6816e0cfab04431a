import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { pipeline, type Writable } from "node:stream";
import { promisify } from "node:util";
import { createGzip } from "node:zlib";
import type { FastifyInstance } from "fastify";
import { returnBuffer } from "../bytes/buffer-pool.js";
import { GatewayError } from "../model/errors.js";
import { formatDuration } from "../model/format.js";
import type { Logger } from "../runtime/log.js";
import { CONTENT_TYPE, renderMetrics } from "./exposition/render.js";
import { usesGzip } from "./gzip.js";
import type { Gateway } from "../gateway/gateway.js";

/** The limit on concurrent requests, each of which holds a copy of every value in memory. */
const MAX_READERS = 16;

/** Serves `GET /metrics`. A client that is still reading after `timeoutMs` is disconnected, to free its memory. */
export function registerMetrics(app: FastifyInstance, gateway: Gateway, timeoutMs: number, log: Logger): void {
  const readers = new Set<AsyncGenerator<Buffer>>();
  app.get("/metrics", (request, reply) => {
    if (readers.size >= MAX_READERS)
      throw new GatewayError("BUSY", { message: `${MAX_READERS} other clients are still reading /metrics` });
    const text = renderMetrics(gateway.targets.map(({ runner }) => runner.resource));
    const release = (): void => {
      clearTimeout(timer);
      readers.delete(text);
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

    const isGzipped = usesGzip(reply.type(CONTENT_TYPE));
    const response = reply.hijack().raw.writeHead(200, reply.getHeaders() as OutgoingHttpHeaders);
    if (request.method === "HEAD") response.end();
    else send(text, isGzipped ? gzipTo(response) : response).catch(() => response.destroy());
  });
}

/**
 * Returns each chunk to the pool as soon as it is written, which a piped stream could not tell. With a new buffer for
 * each chunk, V8 collects its whole heap at every second request to a gateway with 1,000 brokers.
 */
async function send(chunks: AsyncIterable<Buffer>, output: Writable): Promise<void> {
  const write = promisify((chunk: Buffer, done: (error?: Error | null) => void) => output.write(chunk, done));
  for await (const chunk of chunks) {
    await write(chunk);
    returnBuffer(chunk.buffer);
  }
  output.end();
}

function gzipTo(response: ServerResponse): Writable {
  const gzip = createGzip({ level: 1, chunkSize: 1 << 16 });
  pipeline(gzip, response, () => {});
  return gzip;
}
