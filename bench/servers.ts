/**
 * The two servers of a measurement: a broker that replays a workload, and a backend that stores the requests it gets.
 */
import type { IncomingHttpHeaders, RequestListener, ServerResponse } from "node:http";
import { createServer } from "node:http2";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { defer, serve, type Scope } from "../tools/rig/basics.js";
import type { RoundBody, Workload } from "./workloads.js";

export interface Arrival {
  readonly body: Buffer;
  readonly headers: IncomingHttpHeaders;
}

export interface Backend {
  readonly url: string;
  readonly requests: Arrival[];
}

/**
 * Serves `rounds` as a broker's large reply, one for each request, and then leaves requests unanswered.
 * `onRound` is called as each is asked for, and once more for the request after the last.
 */
export function startBroker(
  t: Scope,
  workload: Workload,
  rounds: readonly RoundBody[],
  onRound?: (index: number) => void,
): Promise<string> {
  let served = 0;
  const packed = (chunks: readonly Buffer[]) => (workload.gzip ? [gzipSync(Buffer.concat(chunks))] : chunks);
  const bodies = rounds.map(({ chunks }) => packed(chunks));
  const totals = rounds.map((_, round) => workload.metrics && packed([workload.metrics(round)])[0]);
  const handler: RequestListener = (request, response) => {
    const { pathname } = new URL(request.url!, "http://broker");
    response.setHeader("content-type", "text/plain; version=0.0.4");
    if (workload.gzip) response.setHeader("content-encoding", "gzip");
    if (pathname.endsWith("/metrics")) return void response.end(totals[served] ?? totals.at(-1));
    if (served <= rounds.length) onRound?.(served);
    const body = bodies[served++];
    if (!body) return;
    if (workload.pieceBytes) void trickle(response, body, workload.pieceBytes);
    else sendWhole(response, body);
  };
  return serve(t, handler, { keepAliveTimeout: workload.idleMs ?? 0 });
}

function sendWhole(response: ServerResponse, chunks: readonly Buffer[]): void {
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  response.setHeader("content-length", length);
  for (const chunk of chunks) response.write(chunk);
  response.end();
}

/** Sends a reply as a broker does that writes while it renders: one HTTP chunk about every millisecond. */
async function trickle(response: ServerResponse, chunks: readonly Buffer[], pieceBytes: number): Promise<void> {
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += pieceBytes) {
      response.write(chunk.subarray(at, at + pieceBytes));
      await sleep(1);
    }
  }
  response.end();
}

/** Keeps request bodies as they came, so that checking them takes no CPU from the run. */
export async function startBackend(t: Scope, roundTripMs = 0): Promise<Backend> {
  const requests: Arrival[] = [];
  const handler: RequestListener = (request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk: Buffer) => chunks.push(chunk));
    request.on("end", () => {
      requests.push({ body: Buffer.concat(chunks), headers: request.headers });
      setTimeout(() => response.end(), roundTripMs);
    });
  };
  return { url: await serve(t, handler, { keepAliveTimeout: 0 }), requests };
}

export async function startGrpcBackend(t: Scope): Promise<Backend> {
  const requests: Arrival[] = [];
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    requests.push({ body, headers: request.headers });
    response.setHeader("content-type", "application/grpc");
    response.addTrailers({ "grpc-status": "0" });
    response.end(Buffer.alloc(5));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  defer(t, () => server.close());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}
