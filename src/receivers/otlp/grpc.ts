import http2, { type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import type { Server } from "node:net";
import { CONTENT_TYPE, EXPORT_PATHS, prefixOf } from "../../formats/grpc/frame.js";
import { trailersOf } from "../../formats/grpc/status.js";
import { LINGER_MS, type Address } from "../../runtime/listener/listen.js";
import type { KeyPair } from "../../schema/key-pair.js";
import { noSuchPath, responseOf, statusOf } from "./responses.js";
import type { Intake } from "./intake.js";

/** With HTTP/2's default window of 64 KiB, a distant sender would wait for a round trip after every 64 KiB. */
const WINDOW_BYTES = 2 ** 20;
const IDLE_MS = 600_000;
const HEADERS = {
  ":status": 200,
  "content-type": CONTENT_TYPE,
  "grpc-accept-encoding": "identity,gzip,deflate,snappy,zstd",
};

export function grpcServer(intake: Intake, listen: Address, pair: KeyPair | undefined): Server {
  const options = { settings: { maxConcurrentStreams: 100, initialWindowSize: WINDOW_BYTES } };
  const server = pair
    ? http2.createSecureServer({ ...options, ...pair, handshakeTimeout: intake.timeoutMs })
    : http2.createServer(options);
  server.on("session", (session: http2.ServerHttp2Session) => {
    session.setLocalWindowSize(4 * WINDOW_BYTES);
    session.setTimeout(IDLE_MS, () => session.destroy());
  });
  server.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
    // The error needs no handling here: `Intake` sees a reset call as a body that was cut off.
    stream.on("error", () => {});
    void serve(intake, listen, stream, headers);
  });
  return server;
}

async function serve(
  intake: Intake,
  listen: Address,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
): Promise<void> {
  const isGrpc = /^application\/grpc(?:\+proto)?(?:;|$)/.test(headers["content-type"] ?? "");
  const isExport = isGrpc && headers[":method"] === "POST" && headers[":path"] === EXPORT_PATHS.metrics;
  const fault = isExport ? undefined : noSuchPath(`call ${EXPORT_PATHS.metrics} over gRPC`);
  const answer = await intake.take({ listen, headers, body: stream, form: "grpc", fault });
  if (stream.closed || stream.destroyed) return;

  if ("code" in answer) {
    // gRPC reports errors with HTTP status 200. A client that does not speak gRPC would take that for success, so it
    // gets 415.
    stream.respond(
      { ...HEADERS, ...(!isGrpc && { ":status": 415 }), ...trailersOf(statusOf(answer)) },
      { endStream: true },
    );
    setTimeout(() => stream.close(), LINGER_MS).unref();
    return void stream.resume();
  }
  const message = responseOf(answer.rejected, answer.reason);
  stream.respond(HEADERS, { waitForTrailers: true });
  stream.once("wantTrailers", () => stream.sendTrailers(trailersOf({ code: "OK", message: "" })));
  stream.end(Buffer.concat([prefixOf(message, false), message]));
}
