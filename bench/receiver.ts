/** Measures the built gateway while it receives OTLP and forwards it to a backend. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:http2";
import { gzipSync } from "node:zlib";
import { CONTENT_TYPE, EXPORT_PATHS, prefixOf } from "../src/formats/grpc/frame.js";
import { defer, seeded, type Scope } from "../tools/rig/basics.js";
import { CODECS } from "../tools/rig/otlp.js";
import { freePort } from "../tools/rig/programs.js";
import { tally } from "./arrivals.js";
import { cpuMs, peakRssMib, scoped, SEED, startBackend, startGateway, type Settings } from "./rig.js";
import { figure, table, whole } from "./table.js";

interface Case {
  readonly form: "protobuf" | "json" | "grpc";
  readonly pointsARequest: number;
  readonly series: number;
  readonly exporter?: Settings;
  readonly relabel?: readonly Settings[];
}

const METRICS = ["depth", "ready", "unacked", "consumers", "size"].map((name) => `app_queue_${name}`);
const ROUNDS = { warm: 3, measured: 8 };
const LARGE: Case = { form: "protobuf", pointsARequest: 10_000, series: 120_000 };
const CASES: Record<string, Case> = {
  "Protobuf, 10,000 points a request": LARGE,
  "The same by gRPC": { ...LARGE, form: "grpc" },
  "The same as JSON": { ...LARGE, form: "json" },
  "Protobuf, leaving as remote write": { ...LARGE, exporter: { type: "prometheus_remote_write" } },
  "Protobuf, with a rule that adds a label": {
    ...LARGE,
    relabel: [{ source_labels: ["queue"], regex: "([a-z]+)\\..*", target_label: "app" }],
  },
  "Protobuf, 100 points a request": { ...LARGE, pointsARequest: 100, series: 30_000 },
};

/** The gzipped requests of one round, each with a different resource. Every point has five attributes. */
function bodiesOf({ form, pointsARequest, series }: Case): { bodies: Buffer[]; sum: number } {
  const random = seeded(SEED);
  const attributes = (labels: Record<string, string>) =>
    Object.entries(labels).map(([key, stringValue]) => ({ key, value: { stringValue } }));
  const timeUnixNano = `${Date.now()}000000`;
  let sum = 0;
  const bodies = Array.from({ length: series / pointsARequest }, (_, index) => {
    const queues = Array.from({ length: pointsARequest / METRICS.length }, () => {
      const queue = `${random.pick(["orders", "mail", "search"])}.${random.below(2 ** 40).toString(16)}`;
      return attributes({ node: `mq-${index}`, role: "leader", cluster: "orders", vhost: "production", queue });
    });
    const metrics = METRICS.map((name) => {
      const dataPoints = queues.map((own) => ({ attributes: own, timeUnixNano, asDouble: random.below(5000) }));
      if (name === METRICS[0]) for (const { asDouble } of dataPoints) sum += asDouble;
      return { name, gauge: { dataPoints } };
    });
    const resource = { attributes: attributes({ "service.name": "app", "service.instance.id": `mq-${index}` }) };
    const request = { resourceMetrics: [{ resource, scopeMetrics: [{ scope: { name: "bench" }, metrics }] }] };
    return gzipSync(form === "json" ? JSON.stringify(request) : CODECS.metrics.encode(request).finish());
  });
  return { bodies, sum };
}

function senderOf(t: Scope, form: Case["form"], origin: string): (body: Buffer) => Promise<void> {
  if (form !== "grpc") {
    const headers = {
      "content-type": `application/${form === "json" ? form : "x-protobuf"}`,
      "content-encoding": "gzip",
    };
    return async (body) => {
      const reply = await fetch(`${origin}/v1/metrics`, { method: "POST", headers, body });
      assert.equal(reply.status, 200, await reply.text());
    };
  }
  const session = connect(origin);
  defer(t, () => session.destroy());
  const headers = {
    ":method": "POST",
    ":path": EXPORT_PATHS.metrics,
    "content-type": CONTENT_TYPE,
    "grpc-encoding": "gzip",
  };
  return async (body) => {
    const stream = session.request(headers).end(Buffer.concat([prefixOf(body, true), body]));
    assert.equal((await once(stream.resume(), "trailers"))[0]["grpc-status"], "0");
  };
}

function measure(one: Case): Promise<{ pointsACpuSecond: number; rssMib: number }> {
  return scoped(async (t) => {
    const { bodies, sum } = bodiesOf(one);
    const backend = await startBackend(t);
    const address = `127.0.0.1:${await freePort()}`;
    const gateway = await startGateway(t, {
      host: false,
      receivers: [{ type: "otlp", [one.form === "grpc" ? "grpc" : "http"]: address, relabel: one.relabel }],
      exporters: [{ type: "otlp", endpoint: backend.url, ...one.exporter }],
    });
    await gateway.settled();
    const send = senderOf(t, one.form, `http://${address}`);
    const run = async (rounds: number): Promise<number> => {
      const before = cpuMs(gateway.child);
      for (let round = 0; round < rounds; round++) for (const body of bodies) await send(body);
      await gateway.settled();
      return cpuMs(gateway.child) - before;
    };
    await run(ROUNDS.warm);
    const seconds = (await run(ROUNDS.measured)) / 1000;
    const rssMib = peakRssMib(gateway.child);
    assert.equal(tally(backend.requests).get(METRICS[0]!)?.sum, sum * (ROUNDS.warm + ROUNDS.measured));
    return { pointsACpuSecond: (one.series * ROUNDS.measured) / seconds, rssMib };
  });
}

/** CPU time is that of the whole gateway process. The values of one metric are checked to have arrived. */
export async function receiverBenchmark(): Promise<string> {
  const rows = [];
  for (const [name, one] of Object.entries(CASES)) {
    const { pointsACpuSecond, rssMib } = await measure(one);
    rows.push([name, whole(pointsACpuSecond), figure(rssMib)]);
  }
  return table(["Received, gzipped", "Points a second of CPU", "Peak RSS, MiB"], rows);
}
