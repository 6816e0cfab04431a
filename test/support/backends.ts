/** A stand-in backend for each way out. All are told how to answer in the same words, and show the same samples. */
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import grpc from "@grpc/grpc-js";
import { defer } from "../../tools/rig/basics.js";
import { decodeRequest, pointsOf, unpack } from "../../tools/rig/otlp.js";
import { samplesOf } from "./remote-write.js";

export const WAYS_OUT = {
  "OTLP as protobuf": { type: "otlp", protocol: "http/protobuf" },
  "OTLP as JSON": { type: "otlp", protocol: "http/json" },
  "OTLP over gRPC": { type: "otlp", protocol: "grpc" },
  "remote write 1.0": { type: "prometheus_remote_write", version: "1.0" },
  "remote write 2.0": { type: "prometheus_remote_write", version: "2.0" },
};

const ANSWERS = {
  accept: { status: 200, code: grpc.status.OK },
  unavailable: { status: 503, code: grpc.status.UNAVAILABLE },
  broken: { status: 500, code: grpc.status.INTERNAL },
  "no login": { status: 401, code: grpc.status.UNAUTHENTICATED },
  "wrong path": { status: 404, code: grpc.status.UNIMPLEMENTED },
  refuse: { status: 400, code: grpc.status.INVALID_ARGUMENT },
  "too large": { status: 413, code: grpc.status.RESOURCE_EXHAUSTED, words: "Received message larger than max" },
};

const same = (bytes) => bytes;
export const PASS_THROUGH = {
  requestSerialize: same,
  requestDeserialize: same,
  responseSerialize: same,
  responseDeserialize: same,
};
export const grpcPath = (signal) => `/opentelemetry.proto.collector.${signal.toLowerCase()}.v1.${signal}Service/Export`;

/** A server of `@grpc/grpc-js`. `handlers` are by signal, `Metrics` or `Logs`. Returns what takes a socket for it. */
export function grpcServer(t, handlers, { credentials = grpc.ServerCredentials.createInsecure(), options } = {}) {
  const server = new grpc.Server(options);
  for (const [signal, Export] of Object.entries(handlers)) {
    server.addService({ Export: { path: grpcPath(signal), ...PASS_THROUGH } }, { Export });
  }
  defer(t, () => server.forceShutdown());
  return server.createConnectionInjector(credentials).injectConnection;
}

/** Listens on a free port until the test ends. Between `stop` and `start` it resets every connection. */
export async function listen(t, takeSocket) {
  const sockets = new Set();
  let up = true;
  const server = createServer((socket) => {
    if (!up) return socket.resetAndDestroy();
    sockets.add(socket.on("error", () => {}));
    takeSocket(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    up = false;
    for (const socket of sockets) socket.destroy();
  };
  defer(t, () => (stop(), server.close()));
  return { port: server.address().port, sockets, stop, start: () => (up = true) };
}

function fromOtlp(decoded) {
  return pointsOf(decoded).map(({ name, labels, resource, value, ended, timeMs }) => {
    return { name, labels: { ...labels, job: resource["service.name"] }, value, ended, timeMs };
  });
}

/**
 * `answer(samples)` says, at once or later, which of `ANSWERS` a request gets. `stored` has the samples of those that
 * were accepted, and `exporter` the settings that lead here.
 */
export async function startBackend(t, way) {
  const backend = { stored: [], requests: 0, answer: () => "accept" };
  const take = async (samples) => {
    backend.requests++;
    const answer = await backend.answer(samples);
    if (answer === "accept") for (const sample of samples) backend.stored.push(sample);
    return { words: `told to ${answer}`, ...ANSWERS[answer] };
  };

  function overGrpc() {
    const Metrics = async ({ request }, done) => {
      const { code, words } = await take(fromOtlp(decodeRequest(request)));
      done(code ? { code, details: words } : null, Buffer.alloc(0));
    };
    return grpcServer(t, { Metrics });
  }

  function overHttp() {
    const server = createHttpServer(async (request, response) => {
      const type = request.headers["content-type"];
      const body = await buffer(request).catch(() => undefined);
      if (!body) return;
      const isRemoteWrite = request.headers["content-encoding"] === "snappy";
      const samples = isRemoteWrite
        ? samplesOf(body, type.includes("v2") ? "2.0" : "1.0")
        : fromOtlp(decodeRequest(unpack(body, request.headers["content-encoding"]), "metrics", type.includes("json")));
      const { status, words } = await take(samples);
      const written = status === 200 ? samples.length : 0;
      if (type.includes("v2")) response.setHeader("x-prometheus-remote-write-samples-written", written);
      response.writeHead(status).end(status === 200 ? "" : words);
    });
    return (socket) => server.emit("connection", socket);
  }

  const { port, start, stop } = await listen(t, way.protocol === "grpc" ? overGrpc() : overHttp());
  return Object.assign(backend, { start, stop, exporter: { ...way, endpoint: `http://127.0.0.1:${port}/write` } });
}
