import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, fixture, temporaryDirectory } from "../../../../../tools/rig/basics.js";
import { replayLavinmq, watch } from "./brokers.js";

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const CAPTURE = String(fixture("lavinmq/standalone/metrics.prom"));

/** A LavinMQ whose free space and log the test sets. */
async function lowDisk(t, settings = {}) {
  const broker = await replayLavinmq(t);
  const file = join(temporaryDirectory(t), "lavinmq.log");
  writeFileSync(file, "");
  const { round, clock, endpoint } = await watch(t, "lavinmq", broker, {
    management: false,
    logs: { file },
    ...settings,
  });
  let startedMs = clock.now() - 3_600_000;
  let events = 0;
  const collect = async (freeBytes) => {
    clock.advance(15_000);
    broker.metrics = CAPTURE.replace(/^(lavinmq_disk_space_available_bytes) .*/m, `$1 ${freeBytes}`).replace(
      /^(lavinmq_uptime) .*/m,
      `$1 ${(clock.now() - startedMs) / 1000}`,
    );
    return round(0);
  };
  return {
    collect,
    endpoint,
    restart: (inMs = 10_000) => (startedMs = clock.now() + inMs),
    async blockedAt(freeBytes) {
      const points = await collect(freeBytes);
      assert.equal(points.value("broker.alarm", { kind: "disk" }), points.value("broker.publishing.blocked"));
      return points.value("broker.publishing.blocked");
    },
    /** Writes a line, and collects until it has been read. */
    async log(message, freeBytes) {
      appendFileSync(file, `${new Date(clock.now()).toISOString()}  INFO lmq.server ${message}\n`);
      events++;
      await eventually(async () => {
        const counted = (await collect(freeBytes)).find("broker.events").reduce((sum, { value }) => sum + value, 0);
        assert.equal(counted, events);
      });
    },
  };
}

const STOP = "Low disk space: 4.0GB, stopping flow";
const RESUME = "Not low on disk space, starting flow";

test("publishing stops under three segments or free_disk_min, whichever is higher", async (t) => {
  const floors = [
    [{}, 24 * MIB],
    [{ segment_size: "64MiB", free_disk_min: "100MiB" }, 192 * MIB],
    [{ free_disk_min: "5GiB" }, 5 * GIB],
  ];
  for (const [settings, floor] of floors) {
    const { collect, blockedAt } = await lowDisk(t, settings);
    assert.equal((await collect(floor)).value("broker.disk.floor"), floor);
    assert.deepEqual([await blockedAt(floor), await blockedAt(floor - 1), await blockedAt(floor)], [0, 1, 0]);
  }
});

test("the log reveals a stop at a floor that the gateway was not told", async (t) => {
  const { blockedAt, log, endpoint } = await lowDisk(t);
  assert.equal(await blockedAt(4 * GIB), 0);
  await log(STOP, 4 * GIB);
  assert.equal(await blockedAt(4 * GIB), 1);
  assert.equal(endpoint("publishing").warnings[0].code, "DISK_FLOOR_UNKNOWN");
  await log(RESUME, 5 * GIB);
  assert.equal(await blockedAt(5 * GIB), 0);
});

test("a stop whose end was never logged gives way to free space", async (t) => {
  const cases = [
    [{ free_disk_min: "5GiB" }, 4 * GIB, 5 * GIB],
    [{}, 20 * MIB, 25 * MIB],
    [{}, 4 * GIB, 9 * GIB],
  ];
  for (const [settings, low, recovered] of cases) {
    const { blockedAt, log } = await lowDisk(t, settings);
    await blockedAt(recovered);
    await log(STOP, low);
    assert.deepEqual([await blockedAt(low), await blockedAt(recovered)], [1, 0]);
  }
});

test("a stop that is logged as the broker starts counts", async (t) => {
  const { blockedAt, log, restart } = await lowDisk(t);
  await blockedAt(4 * GIB);
  restart(1000);
  await log(STOP, 4 * GIB);
  assert.equal(await blockedAt(4 * GIB), 1);
});

test("a logged stop does not outlive the broker's process", async (t) => {
  const { blockedAt, log, restart } = await lowDisk(t);
  await blockedAt(4 * GIB);
  await log(STOP, 4 * GIB);
  assert.equal(await blockedAt(4 * GIB), 1);
  restart();
  assert.equal(await blockedAt(4 * GIB), 0);
});
