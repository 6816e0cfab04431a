/**
 * Measures how fast the backlog drains into a backend that answers after 40 ms. The real Delivery runs in this process,
 * with bodies of the sizes that the gateway makes. The backend only counts the bodies, and its CPU time is included in
 * the figures.
 */
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { systemClock } from "../src/runtime/clock.js";
import { parseConfig } from "../src/config/load.js";
import { Delivery } from "../src/exporters/delivery.js";
import type { Payload } from "../src/formats/payload.js";
import { defer, serve, temporaryDirectory } from "../tools/rig/basics.js";
import { MIB, scoped } from "./rig.js";

const ROUND_TRIP_MS = 40;
const ROUNDS_IN_AN_HOUR = 240;

interface Drained {
  mib: number;
  seconds: number;
  cpuMs: number;
}

const request = (bytes: number, points: number): Payload => ({ body: randomBytes(bytes), points });

/**
 * The requests of one round of collection, which hold a broker's series together with those of its host and of the
 * gateway.
 */
function roundOf(series: number): Payload[] {
  return series < 15_000 ? [request(9000, series)] : Array<Payload>(series / 15_000).fill(request(140_000, 15_000));
}

/**
 * Enqueues `rounds` rounds and times their delivery. With `outage`, the backend is down meanwhile and the gateway
 * restarts before delivery.
 */
function drain(series: number, rounds: number, outage: boolean): Promise<Drained> {
  return scoped(async (t) => {
    let up = !outage;
    let receivedBytes = 0;
    const endpoint = await serve(t, (incoming, response) => {
      if (!up) return void response.writeHead(503).end();
      incoming.on("data", (chunk: Buffer) => (receivedBytes += chunk.length));
      incoming.on("end", () => setTimeout(() => response.end(), ROUND_TRIP_MS));
    });
    const config = parseConfig({ state_dir: temporaryDirectory(t), exporters: [{ type: "otlp", endpoint }] });
    const open = () => Delivery.open(config, { log: pino({ level: "silent" }), clock: systemClock });
    let delivery = await open();
    defer(t, () => delivery.close());
    const status = () => delivery.exporters[0]!.status();
    const meter = () => ({ ms: performance.now(), cpu: process.cpuUsage() });

    const exporter = delivery.exporters[0]!;
    const { format } = exporter.connection.codec;
    const batch = {
      signal: "metrics",
      streams: ["broker", "host", "gateway"],
      format,
      payloads: roundOf(series),
    } as const;
    let start = meter();
    for (let round = 0; round < rounds; round++) exporter.enqueue(batch);
    const { bytes, points } = status().backlog;
    if (outage) {
      await delivery.close();
      up = true;
      start = meter();
      delivery = await open();
    }
    while (status().backlog.points > 0) await sleep(outage ? 200 : 10);
    const { user, system } = process.cpuUsage(start.cpu);
    assert.deepEqual([status().sent, receivedBytes], [points, bytes]);
    return { mib: bytes / MIB, seconds: (performance.now() - start.ms) / 1000, cpuMs: (user + system) / 1000 };
  });
}

/** Takes under half a minute, nearly all of it waiting. */
export async function backlogBenchmark() {
  return {
    roundTripMs: ROUND_TRIP_MS,
    oneRoundOf1200000Series: await drain(1_200_000, 1, false),
    hourOfASmallBroker: await drain(600, ROUNDS_IN_AN_HOUR, true),
    hourOf120000Series: await drain(120_000, ROUNDS_IN_AN_HOUR, true),
  };
}
