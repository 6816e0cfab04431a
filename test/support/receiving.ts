import assert from "node:assert/strict";
import { once } from "node:events";
import grpc from "@grpc/grpc-js";
import { defer } from "../../tools/rig/basics.js";
import { CODECS, decodeRequest } from "../../tools/rig/otlp.js";
import { grpcPath, PASS_THROUGH } from "./backends.js";
import { startGateway } from "./gateway.js";
import { ask } from "./server.js";

export const ANY_PORTS = { type: "otlp", http: "127.0.0.1:0", grpc: "127.0.0.1:0" };
export const TIME = "1798761600123456789";

export const attributes = (labels) =>
  Object.entries(labels).map(([key, value]) => ({
    key,
    value: typeof value === "string" ? { stringValue: value } : value,
  }));

/** A request in the form of OTLP/JSON. */
export const requestOf = (metrics, resource = { "service.name": "app" }, scope = { name: "lib" }) => ({
  resourceMetrics: [{ resource: { attributes: attributes(resource) }, scopeMetrics: [{ scope, metrics }] }],
});
export const point = (labels, fields) => ({ attributes: attributes(labels), timeUnixNano: TIME, ...fields });
export const gauge = (name, ...dataPoints) => ({ name, gauge: { dataPoints } });
export const counter = (name, ...dataPoints) => ({
  name,
  sum: { dataPoints, aggregationTemporality: 2, isMonotonic: true },
});
export const histogram = (name, ...dataPoints) => ({ name, histogram: { dataPoints, aggregationTemporality: 2 } });

const IDS = new Set(["traceId", "spanId"]);

/** By protobufjs, from the form of OTLP/JSON. */
export function protobufOf(request) {
  const plain = JSON.parse(JSON.stringify(request), (key, value) => (IDS.has(key) ? Buffer.from(value, "hex") : value));
  return Buffer.from(CODECS.metrics.encode(CODECS.metrics.fromObject(plain)).finish());
}

/** What protobufjs makes of a request, for comparing it with what a backend got. */
export const decoded = (request) => decodeRequest(protobufOf(request));

/** One call by `@grpc/grpc-js`. Resolves with its status, and the reply if there is one. */
export async function callGrpc(
  t,
  url,
  message,
  { headers = {}, path = grpcPath("Metrics"), credentials, options } = {},
) {
  const client = new grpc.Client(new URL(url).host, credentials ?? grpc.credentials.createInsecure(), options);
  defer(t, () => client.close());
  let reply;
  const { requestSerialize, responseDeserialize } = PASS_THROUGH;
  const metadata = grpc.Metadata.fromHttp2Headers(headers);
  const call = client.makeUnaryRequest(
    path,
    requestSerialize,
    responseDeserialize,
    message,
    metadata,
    (_, got) => (reply = got),
  );
  const [status] = await once(call, "status");
  return { ...status, code: grpc.status[status.code], reply };
}

/** `startGateway` with a receiver on free ports. */
export async function startReceiving(t, { receiver, ...settings } = {}, options = {}) {
  const running = await startGateway(t, { receivers: [{ ...ANY_PORTS, ...receiver }], ...settings }, options);
  const urlOf = (protocol) => running.logs.findLast((line) => line.protocol === protocol).url;
  const post = (body, headers, path = "/v1/metrics") =>
    ask(urlOf("http") + path, {
      method: "POST",
      body,
      headers: { "content-type": "application/x-protobuf", ...headers },
    });
  const postJson = (request) =>
    post(typeof request === "string" ? request : JSON.stringify(request), { "content-type": "application/json" });
  return {
    ...running,
    urlOf,
    post,
    postJson,
    call: (message, more) => callGrpc(t, urlOf("grpc"), message, more),
    /** Sends metrics, and gives the points that reach the backend. */
    async pass(...metrics) {
      assert.equal((await post(protobufOf(requestOf(metrics)))).status, 200);
      return running.received();
    },
  };
}
