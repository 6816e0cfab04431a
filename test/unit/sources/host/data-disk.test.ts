import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { systemClock } from "../../../../src/runtime/clock.js";
import { dataDiskSource } from "../../../../src/sources/host/data-disk.js";
import { serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { diskRow, fakeHost, mountRow } from "./fake-host.js";

const DATA = "/srv/broker-data";
const withLavinmq = existsSync("/var/lib/lavinmq") && "this machine has a LavinMQ of its own";

/** The broker itself is down, which must not matter to its disk. */
async function watch(t, broker, { host = fakeHost(t), settings = { host: { root: host.root } }, options } = {}) {
  const url = await serve(t, (_, response) => response.writeHead(503).end());
  return {
    ...host,
    ...(await startGateway(t, { ...settings, brokers: [{ type: "lavinmq", url, ...broker }] }, options)),
  };
}

const latencies = (points) =>
  points
    .find("broker.data_disk.latency")
    .map(({ labels, value }) => `${labels.operation} ${labels["system.device"]} ${value}`);

test("the usual directory is found when it appears, with a warning until then", { skip: withLavinmq }, async (t) => {
  const { round, mount, endpoint } = await watch(t, {});
  assert.equal((await round()).value("broker.data_disk.size"), undefined);
  assert.equal(endpoint("data_disk").warnings[0].code, "NO_DATA_DIR");

  mount("/var/lib/lavinmq", "8:0");
  const points = await round();
  assert.equal(points.value("broker.data_disk.size"), 1000 * 4096);
  assert.equal(points.value("broker.data_disk.available"), 300 * 4096);
  assert.deepEqual(endpoint("data_disk").warnings, []);
});

test("a configured directory that is missing is a failure with a hint", async (t) => {
  const { round, endpoint } = await watch(t, { data_dir: DATA });
  await round();
  const { code, message, hint } = endpoint("data_disk").error;
  assert.equal(code, "DATA_DIR_UNREADABLE");
  assert.match(message, /broker-data does not exist/);
  assert.match(hint, /data_dir/);
});

test("a volume on a partition has its own reads and writes, and its disk's flushes", async (t) => {
  const { round, mount, write, link } = await watch(t, { data_dir: DATA });
  mount(DATA, "253:300");
  write({ "sys/devices/sda/sda2/partition": "2\n", "sys/class/block/dm-300/slaves/sda2": "" });
  link("sys/class/block/sda2", "../../devices/sda/sda2");
  write({ "proc/diskstats": diskRow("8:0", "sda") + diskRow("253:300", "dm-300") });
  assert.deepEqual(latencies(await round()), []);

  write({
    "proc/diskstats":
      diskRow("8:0", "sda", { write: [2, 900], flush: [2, 60] }) +
      diskRow("253:300", "dm-300", { read: [2, 2], write: [3, 9], busy: 3000 }),
  });
  const points = await round(15_000);
  assert.deepEqual(latencies(points), ["read dm-300 0.001", "write dm-300 0.004", "flush sda 0.03"]);
  assert.equal(points.value("broker.data_disk.busy"), 0.2);
});

test("btrfs is traced through its mount, on a path-segment boundary", async (t) => {
  const { round, mount, write } = await watch(t, { data_dir: DATA });
  mount(DATA, "0:77");
  write({
    "proc/1/mountinfo":
      mountRow("0:30", "/srv", "btrfs", "/dev/mapper/pool") + mountRow("0:31", "/srv/broker", "btrfs", "/dev/sda"),
    "sys/class/block/dm-1/dm/name": "pool\n",
    "proc/diskstats": diskRow("8:0", "sda") + diskRow("253:1", "dm-1"),
  });
  await round();
  assert.equal((await round()).value("broker.data_disk.busy", { "system.device": "dm-1" }), 0);
});

test("a directory on no block device has space, and no zeros for a device", async (t) => {
  const { round, mount, logs } = await watch(t, { data_dir: DATA });
  mount(DATA, "0:44");
  await round();
  const points = await round();
  assert.equal(points.value("broker.data_disk.size"), 1000 * 4096);
  assert.deepEqual(points.find("broker.data_disk.busy"), []);
  assert.equal(logs.filter(({ msg }) => /no block device/.test(msg)).length, 1);
});

test("a link to an absolute path is followed inside the host's root, and a loop is refused", async (t) => {
  const { round, mount, link } = await watch(t, { data_dir: DATA });
  mount("/mnt/big/mq", "8:0");
  link(DATA, "/mnt/alias/mq");
  link("/mnt/alias", "../mnt/big");
  assert.equal((await round()).value("broker.data_disk.size"), 1000 * 4096);

  const host = fakeHost(t);
  host.link(DATA, DATA);
  const looped = await watch(t, { data_dir: DATA }, { host });
  await looped.round();
  assert.match(looped.endpoint("data_disk").error.message, /ELOOP/);
});

test("data_dir may be given as the container sees it", async (t) => {
  const host = fakeHost(t);
  host.mount(DATA, "8:0");
  const { round } = await watch(t, { data_dir: join(host.root, DATA) }, { host });
  assert.equal((await round()).value("broker.data_disk.size"), 1000 * 4096);
});

test("with the host off, only an explicit data_dir is watched", async (t) => {
  const settings = { host: false };
  assert.equal((await watch(t, {}, { host: {}, settings })).endpoint("data_disk"), undefined);
  const { round } = await watch(t, { data_dir: temporaryDirectory(t) }, { host: {}, settings });
  assert.ok((await round()).value("broker.data_disk.size") > 0);
});

test("a remote broker's disk is not looked for on this host", () => {
  const source = dataDiskSource({ type: "lavinmq", url: "http://mq.invalid" }, { settings: { host: { root: "/" } } });
  assert.deepEqual(source.endpoints, []);
});

test("a single passive collection shows how busy the device is", async (t) => {
  const clock = systemClock;
  const { gateway, page, mount } = await watch(t, { data_dir: DATA }, { options: { passive: true, clock } });
  mount(DATA, "8:0");
  await gateway.collect();
  assert.match(await page(), /^broker_data_disk_busy_ratio\{.*"sda".*\} 0$/m);
});

test(
  "a volume that is mounted over the directory is noticed at once, and a late install within a minute",
  { skip: withLavinmq },
  async (t) => {
    const { round, mount, logs } = await watch(t, {});
    for (let rounds = 0; rounds < 3; rounds++) await round();
    mount("/var/lib/lavinmq", "0:44");
    assert.equal((await round(60_000)).value("broker.data_disk.size"), 1000 * 4096);
    await round();
    mount("/var/lib/lavinmq", "8:0", async () => ({ bsize: 4096, blocks: 7, bfree: 1, bavail: 1 }));
    assert.equal((await round()).value("broker.data_disk.size"), 7 * 4096);
    assert.ok(logs.some(({ device }) => device === "sda"));
  },
);
