/** The built gateway reading a flood of log lines, from a file and over TCP syslog, with and without forwarding. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createWriteStream, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { eventually, serve, temporaryDirectory, type Scope } from "../tools/rig/basics.js";
import { decodeRequest, unpack } from "../tools/rig/otlp.js";
import { freePort } from "../tools/rig/programs.js";
import { cpuMs, MIB, peakRssMib, scoped, startGateway } from "./rig.js";

const BLOCK_LINES = 10_000;
const LINES_PER_EVENT = 10;

interface Workload {
  readonly type: string;
  readonly event: string;
  readonly line: (serial: number, isEvent: boolean) => string;
}

export interface LogsResult {
  readonly input: string;
  readonly linesPerCpuSecond: number;
  readonly peakRssBytes: number;
  readonly overflow: number;
}

/** Synthetic connection churn, in which every tenth line is a refusal. */
const WORKLOADS: Record<"file" | "syslog", Workload> = {
  file: {
    type: "lavinmq",
    event: "authentication_failed",
    line: (serial, isEvent) =>
      `${new Date(1.8e12 + serial).toISOString().replace("Z", "123Z")}  INFO ` +
      (isEvent
        ? `lmq.amqp.connection_factory[address: "10.0.0.7:${serial % 60_000}"] Authentication failure for user "app-${serial}"`
        : `lmq.amqp.client[vhost: "/", address: "10.0.0.7:${serial % 60_000}"] Connection established for user=app-${serial}`),
  },
  syslog: {
    type: "solace",
    event: "CLIENT_CLIENT_DISCONNECT",
    line: (serial, isEvent) =>
      `<158>Jan 15 08:00:00 mq event: CLIENT: CLIENT_CLIENT_${isEvent ? "DISCONNECT" : "CONNECT"}: default app/${serial} ` +
      `Client (${serial % 9000}) app/${serial} username app connected to 10.0.0.1:55555 from 10.0.0.7:${serial % 60_000}`,
  },
};

function* blocks({ line }: Workload, lines: number) {
  for (let first = 0; first < lines; first += BLOCK_LINES) {
    const block = Array.from({ length: BLOCK_LINES }, (_, index) => line(first + index, index % LINES_PER_EVENT === 0));
    yield `${block.join("\n")}\n`;
  }
}

/** Counts the log records that arrive, and decodes them only when asked, so that it takes no CPU from the run. */
async function startLogsBackend(t: Scope) {
  const bodies: Buffer[] = [];
  const url = await serve(t, async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (body && request.url!.endsWith("/logs")) bodies.push(body);
    response.end();
  });
  let records = 0;
  const count = (body: Buffer) =>
    decodeRequest(unpack(body, "gzip"), "logs").resourceLogs![0]!.scopeLogs[0]!.logRecords.length;
  return { url, records: () => (records += bodies.splice(0).reduce((sum, body) => sum + count(body), 0)) };
}

function measure(kind: keyof typeof WORKLOADS, forward: string, lines: number): Promise<LogsResult> {
  return scoped(async (t) => {
    const workload = WORKLOADS[kind];
    const backend = await startLogsBackend(t);
    const file = join(temporaryDirectory(t), "broker.log");
    writeFileSync(file, "");
    const port = await freePort();
    const url = await serve(t, (_, response) => response.writeHead(503).end());
    const gateway = await startGateway(t, {
      interval: "2s",
      brokers: [
        { type: workload.type, url, logs: { ...(kind === "file" ? { file } : { syslog: String(port) }), forward } },
      ],
      exporters: [{ type: "otlp", endpoint: backend.url }],
    });
    await gateway.settled();
    const total = async (series: string) => {
      const page = await (await fetch(`${gateway.url}/metrics`)).text();
      return [...page.matchAll(new RegExp(`^${series}.* (\\d+)$`, "gm"))].reduce(
        (sum, [, value]) => sum + Number(value),
        0,
      );
    };

    const before = cpuMs(gateway.child);
    const target = kind === "file" ? createWriteStream(file, { flags: "a" }) : connect(port, "127.0.0.1").resume();
    await Promise.all([pipeline(blocks(workload, lines), target), once(target, "close")]);
    const events = `broker_events_total.*event="${workload.event}"`;
    await eventually(async () => assert.equal(await total(events), lines / LINES_PER_EVENT), 300_000);
    await gateway.settled();
    const seconds = (cpuMs(gateway.child) - before) / 1000;
    const peakRssBytes = peakRssMib(gateway.child) * MIB;

    assert.equal(await total("broker_log_lines_total"), lines);
    if (forward === "all") await eventually(() => assert.equal(backend.records(), lines), 120_000);
    return {
      input: `${kind === "file" ? "LavinMQ, file" : "Solace, TCP syslog"}${forward === "all" ? ", all forwarded" : ""}`,
      linesPerCpuSecond: Math.round(lines / seconds),
      peakRssBytes,
      overflow: await total("broker_log_overflow_total"),
    };
  });
}

/** The CPU is the whole process's, its rounds included. Every line is checked to have been counted, and forwarded. */
export async function logsBenchmark(lines = 1_000_000): Promise<LogsResult[]> {
  const rows = [];
  for (const kind of ["file", "syslog"] as const) {
    for (const forward of ["off", "all"]) rows.push(await measure(kind, forward, lines));
  }
  return rows;
}
