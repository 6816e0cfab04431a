import http from "node:http";
import https from "node:https";
import { encodeStatus, statusAsJson } from "../../formats/grpc/status.js";
import { GatewayError } from "../../model/errors.js";
import { linger, LINGER_MS, type Address } from "../../runtime/listener/listen.js";
import type { KeyPair } from "../../schema/key-pair.js";
import { noSuchPath, responseAsJson, responseOf, statusOf } from "./responses.js";
import type { Intake } from "./intake.js";

const PATH = /^\/v1\/metrics\/?(?:\?|$)/;
const TYPES = { json: "application/json", protobuf: "application/x-protobuf" };
/** Longer than senders keep an idle connection, so that no sender writes into a connection that is being closed. */
const KEEP_ALIVE_MS = 620_000;

export function httpServer(intake: Intake, listen: Address, pair: KeyPair | undefined): http.Server {
  const { timeoutMs } = intake;
  const options = {
    headersTimeout: timeoutMs,
    // Node's own timeout is later than the `server.timeout` that `Intake` enforces, so that the client gets the
    // gateway's explanation first.
    requestTimeout: timeoutMs + LINGER_MS,
    connectionsCheckingInterval: Math.ceil(timeoutMs / 2),
    keepAliveTimeout: KEEP_ALIVE_MS,
  };
  const server = pair
    ? https.createServer({ ...options, ...pair, handshakeTimeout: timeoutMs })
    : http.createServer(options);
  return server.on("request", (request, response) => void serve(intake, listen, request, response));
}

async function serve(
  intake: Intake,
  listen: Address,
  request: http.IncomingMessage,
  response: http.ServerResponse,
): Promise<void> {
  const { headers } = request;
  const type = (headers["content-type"] ?? "").split(";")[0]!.trim().toLowerCase();
  const json = type === TYPES.json;
  const form = json ? "json" : "protobuf";
  const answer = await intake.take({ listen, headers, body: request, form, fault: faultOf(request, type) });

  response.setHeader("content-type", TYPES[form]);
  if (!("code" in answer))
    return void response.end((json ? responseAsJson : responseOf)(answer.rejected, answer.reason));
  const status = statusOf(answer);
  if (status.retryAfterMs) response.setHeader("retry-after", status.retryAfterMs / 1000);
  if (status.http === 401) response.setHeader("www-authenticate", "Bearer");
  response.statusCode = status.http;
  response.end(json ? statusAsJson(status) : encodeStatus(status));
  if (!request.complete) linger(request);
}

function faultOf({ method, url = "" }: http.IncomingMessage, type: string): GatewayError | undefined {
  if (method !== "POST" || !PATH.test(url)) return noSuchPath("POST them to /v1/metrics");
  if (type === TYPES.json || type === TYPES.protobuf || type === "application/protobuf") return undefined;
  return new GatewayError("UNSUPPORTED_ENCODING", {
    message: "the body's Content-Type is not one of OTLP",
    hint: `send ${TYPES.protobuf} or ${TYPES.json}`,
  });
}
