/** A real Delivery, with numbered batches to give it and a backend whose answers a test decides. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pino } from "pino";
import { parseConfig } from "../../../src/config/load.js";
import { Delivery } from "../../../src/exporters/delivery.js";
import { defer, eventually, fakeClock, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { CODECS, decodeRequest, pointsOf, unpack } from "../../../tools/rig/otlp.js";

export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

/** A request whose points, or log records, carry these numbers. */
export function requestOf(values, signal = "metrics", padding = "") {
  const dataPoints = values.map((asDouble) => ({ asDouble }));
  const metrics = [{ name: "m", description: padding, gauge: { dataPoints } }];
  const logRecords = values.map((doubleValue) => ({ body: { doubleValue } }));
  const request =
    signal === "logs"
      ? { resourceLogs: [{ resource: {}, scopeLogs: [{ logRecords }] }] }
      : { resourceMetrics: [{ resource: {}, scopeMetrics: [{ metrics }] }] };
  return Buffer.from(CODECS[signal].encode(CODECS[signal].fromObject(request)).finish());
}

/** Enqueues one batch. Each item of `requests` is the number, or the numbers, in one request. */
export function give(exporter, requests, { stream = "a", signal = "metrics", padding } = {}) {
  const { codec } = exporter.connection;
  const payloads = requests.flatMap((item) => {
    const values = [item].flat();
    return [...codec.fromOtlp(requestOf(values, signal, padding), values.length, signal)];
  });
  return exporter.enqueue({ signal, streams: [stream].flat(), format: codec.format, payloads });
}

/**
 * `backend.answer(request, response)` may be replaced at any time. It returns a status, or `[status, headers, body]`,
 * or "reset". `accepted` has the numbers that got a 2xx, and `requests` has every attempt.
 */
export async function startBackend(t, answer = () => 200) {
  const backend = { answer, accepted: [], requests: [] };
  backend.url = await serve(t, async (incoming, response) => {
    const { headers, url } = incoming;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const signal = url.includes("logs") ? "logs" : "metrics";
    const json = headers["content-type"] === "application/json";
    const decoded = decodeRequest(unpack(body, headers["content-encoding"]), signal, json);
    const values =
      signal === "logs"
        ? decoded.resourceLogs[0].scopeLogs[0].logRecords.map((record) => record.body.doubleValue)
        : pointsOf(decoded).map(({ value }) => value);
    const request = { url, headers, signal, json, values, atMs: performance.now() };
    backend.requests.push(request);
    const [status, replyHeaders, reply] = [await backend.answer(request, response)].flat();
    if (status === "reset") return incoming.socket.resetAndDestroy();
    if (status < 300) backend.accepted.push(...values);
    response.writeHead(status, replyHeaders).end(reply);
  });
  return backend;
}

export async function openDelivery(t, exporters, { stateDir = temporaryDirectory(t), measureDisk, backlog = {} } = {}) {
  const logs = [];
  const log = pino({ base: null }, { write: (line) => logs.push(JSON.parse(line)) });
  const clock = fakeClock();
  const configOf = (list, more) =>
    parseConfig({
      state_dir: stateDir,
      exporters: list.map((it) => ({ type: "otlp", timeout: "2m", ...it })),
      backlog,
      ...more,
    });
  const delivery = await Delivery.open(configOf(exporters), { log, clock, measureDisk });
  let closed;
  const close = () => (closed ??= delivery.close());
  defer(t, close);
  const status = (index = 0) => delivery.exporters[index].status();
  return {
    delivery,
    stateDir,
    clock,
    logs,
    close,
    status,
    logged: (code) => logs.filter((line) => line.code === code),
    give: (requests, { to = 0, ...options } = {}) => give(delivery.exporters[to], requests, options),
    reconfigure: (list, more) => delivery.reconfigure(configOf(list, more)),
    drained: (index = 0) => eventually(() => assert.equal(status(index).backlog.points, 0), 120_000),
    failing: (index = 0) => eventually(() => status(index).error ?? assert.fail("no error yet")),
  };
}

export function backlogFiles(stateDir, folder = "otlp") {
  const directory = join(stateDir, "backlog", folder);
  return readdirSync(directory)
    .sort()
    .map((name) => join(directory, name));
}

/** The counts of `dropped` that are not zero. */
export function losses({ dropped }) {
  return Object.fromEntries(Object.entries(dropped).filter(([, points]) => points > 0));
}

/** Enqueues an OTLP request as one batch. */
export function enqueueOtlp(exporter, streams, protobuf, points) {
  const { codec } = exporter.connection;
  const payloads = [...codec.fromOtlp(protobuf, points, "metrics")];
  exporter.enqueue({ signal: "metrics", streams, format: codec.format, payloads });
}
