import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { hostMappings } from "../../../../src/catalog/host.js";
import { readMaxMapCount } from "../../../../src/sources/host/kernel-files.js";
import { eventually, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { diskRow, fakeHost, mountRow } from "./fake-host.js";

async function watch(t) {
  const host = fakeHost(t);
  return { ...host, ...(await startGateway(t, { host: { root: host.root } })) };
}

const mode = (name) => ({ "cpu.mode": name });
const mountPoints = (points) =>
  points
    .find("system.filesystem.limit")
    .map(({ labels }) => labels["system.filesystem.mountpoint"])
    .sort();

test("CPU shares come from two readings, and guest time is not counted twice", async (t) => {
  const { round, write } = await watch(t);
  const first = await round();
  assert.equal(first.value("system.cpu.time", mode("user")), 1);
  assert.equal(first.value("system.cpu.logical.count"), 2);
  assert.deepEqual(first.find("system.cpu.utilization"), []);

  write({ "proc/stat": "cpu  150 0 60 1030 20 0 0 10 80 0\n" });
  const second = await round();
  assert.equal(second.value("system.cpu.utilization", mode("user")), 0.5);
  assert.equal(second.value("system.cpu.utilization", mode("steal")), 0.1);
});

test("a CPU counter that decreases slightly keeps its value, and a large fall of idle time counts as a reset", async (t) => {
  const { round, write } = await watch(t);
  await round();
  write({ "proc/stat": "cpu  200 0 50 1000 15 0 0 0 0 0\n" });
  const slipped = await round();
  assert.equal(slipped.value("system.cpu.time", mode("iowait")), 0.2);
  assert.equal(slipped.value("system.cpu.utilization", mode("iowait")), 0);

  write({ "proc/stat": "cpu  300 0 50 500 15 0 0 0 0 0\n" });
  const reset = await round();
  assert.equal(reset.value("system.cpu.time", mode("idle")), 5);
  assert.deepEqual(reset.find("system.cpu.utilization"), []);
});

test("memory is in bytes, and a kernel without MemAvailable reports neither it nor `used`", async (t) => {
  const { round, write } = await watch(t);
  const points = await round();
  assert.equal(points.value("system.memory.linux.available"), 600 * 1024);
  assert.equal(points.value("system.memory.usage", { "system.memory.state": "cached" }), 420 * 1024);
  assert.equal(points.value("system.memory.utilization", { "system.memory.state": "used" }), 0.4);

  write({ "proc/meminfo": "MemTotal: 1000 kB\nMemFree: 100 kB\n" });
  const old = await round();
  assert.equal(old.value("system.memory.linux.available"), undefined);
  assert.equal(old.value("system.memory.usage"), 100 * 1024);
});

test("pressure is reported where the kernel has it, and is no fault where it does not", async (t) => {
  const { round, write, endpoint } = await watch(t);
  assert.deepEqual((await round()).find("system.linux.pressure"), []);
  assert.deepEqual(endpoint("host").warnings, []);

  const text =
    "some avg10=1.00 avg60=25.00 avg300=3.00 total=2500000\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0\n";
  write({ "proc/pressure/cpu": text, "proc/pressure/io": text });
  const points = await round();
  assert.equal(points.value("system.linux.pressure", { resource: "cpu" }), 0.25);
  assert.equal(points.value("system.linux.pressure.time", { resource: "io", kind: "some" }), 2.5);
  assert.equal(points.value("system.linux.pressure.time", { resource: "io", kind: "full" }), 0);
});

test("vm.max_map_count is read under the root, and is absent where it cannot be", async (t) => {
  const { round, root } = await watch(t);
  assert.equal((await round()).value("system.linux.max_map_count"), 65530);
  assert.equal(readMaxMapCount(join(root, "elsewhere")), undefined);
});

test("disk latency is time over operations, and absent without operations", async (t) => {
  const { round, write } = await watch(t);
  assert.equal((await round()).value("system.disk.io", { "disk.io.direction": "write" }), 16 * 512);
  write({ "proc/diskstats": diskRow("8:0", "sda", { write: [11, 51], flush: [4, 80] }) });
  const points = await round();
  assert.equal(points.value("system.disk.latency", { operation: "write" }), 0.005);
  assert.equal(points.value("system.disk.latency", { operation: "flush" }), 0.02);
  assert.equal(points.value("system.disk.latency", { operation: "read" }), undefined);
});

test("a 32-bit time that wraps keeps rising, and a device that is reset has no latency", async (t) => {
  const { round, write } = await watch(t);
  const writes = async (operations, ms) => {
    write({ "proc/diskstats": diskRow("8:0", "sda", { write: [operations, ms] }) });
    const points = await round();
    return [
      points.value("system.disk.operation_time", { "disk.io.direction": "write" }),
      points.value("system.disk.latency", { operation: "write" }),
    ];
  };
  await writes(100, 2 ** 32 - 10);
  assert.deepEqual(await writes(110, 10), [(2 ** 32 + 10) / 1000, 0.002]);
  assert.deepEqual(await writes(120, 40), [(2 ** 32 + 40) / 1000, 0.003]);
  assert.deepEqual(await writes(2, 4), [0.004, undefined]);
});

test("old and new diskstats rows are read; partitions, loop and unused devices are left out", async (t) => {
  const { round, write } = await watch(t);
  write({
    "proc/diskstats": [
      diskRow("8:0", "sda", { flush: null }),
      diskRow("259:0", "nvme0n1", { flush: [7, 7, 1, 2, 3] }),
      diskRow("253:0", "dm-0"),
      ...["sda1", "nvme0n1p2", "loop3", "zram0"].map((name) => diskRow("9:9", name)),
      "   8   16 sdb 0 0 0 0 0 0 0 0 0 0 0\nnot a row\n",
    ].join(""),
  });
  const points = await round();
  const devices = (name) => points.find(name).map(({ labels }) => labels["system.device"]);
  assert.deepEqual(devices("system.disk.io_time"), ["sda", "nvme0n1", "dm-0"]);
  assert.deepEqual(devices("system.disk.flushes"), ["nvme0n1", "dm-0"]);
});

test("each local file system is reported once, under the host's path, with states that add up", async (t) => {
  const { round, write, mount } = await watch(t);
  mount("/my data", "259:300");
  mount("/unpropagated", "8:1");
  write({
    "proc/1/mountinfo": [
      mountRow("8:1", "/", "ext4", "/dev/sda1"),
      mountRow("259:300", "/b", "xfs", "/dev/nvme0n1", { part: "/sub" }),
      mountRow("8:32", "/my\\040data", "ext4", "/dev/sdc"),
      mountRow("259:300", "/my\\040data", "xfs", "/dev/nvme0n1", { options: "ro,x", optional: "" }),
      mountRow("8:48", "/unpropagated", "ext4", "/dev/sdd", { optional: "shared:1 master:2 " }),
      mountRow("8:64", "/gone", "ext4", "/dev/sde"),
      mountRow("7:0", "/snap", "squashfs", "/dev/loop0"),
      mountRow("0:40", "/nfs", "nfs4", "server:/export"),
    ].join(""),
  });
  const points = await round();
  assert.deepEqual(mountPoints(points), ["/", "/my data"]);
  const usage = points.find("system.filesystem.usage", { "system.filesystem.mode": "ro" });
  assert.deepEqual(
    usage.map(({ labels, value }) => `${labels["system.filesystem.state"]} ${value / 4096}`),
    ["used 600", "free 300", "reserved 100"],
  );
});

test("a mount table that is the container's own is not prefixed twice", async (t) => {
  const { round, write, mount, root } = await watch(t);
  mount("/data", "8:16");
  rmSync(join(root, "proc/1"), { recursive: true });
  write({
    "proc/self/mountinfo":
      mountRow("0:50", "/", "overlay", "overlay") +
      mountRow("8:1", root, "ext4", "/dev/sda1") +
      mountRow("8:16", `${root}/data`, "ext4", "/dev/sdb"),
  });
  assert.deepEqual(mountPoints(await round()), ["/", "/data"]);
});

test("a single file that is bound into a container is not a mount point", async (t) => {
  const { round, write, mount } = await watch(t);
  mount("/var/lib/brokerscope", "8:16");
  write({
    "etc/hosts": "",
    "etc/app.yaml": "",
    "proc/1/mountinfo":
      mountRow("8:1", "/", "overlay", "overlay") +
      mountRow("8:16", "/etc/hosts", "ext4", "/dev/sdb", { part: "/containers/1/hosts" }) +
      mountRow("8:16", "/var/lib/brokerscope", "ext4", "/dev/sdb", { part: "/volumes/state" }) +
      mountRow("8:32", "/etc/app.yaml", "ext4", "/dev/sdc", { part: "/app.yaml" }),
  });
  assert.deepEqual(mountPoints(await round()), ["/", "/var/lib/brokerscope"]);
});

test("a hung mount costs only its own series, is asked once, and comes back", async (t) => {
  const { round, write, mount, endpoint } = await watch(t);
  const calls = [];
  mount("/stuck", "8:16", () => new Promise((resolve) => calls.push(resolve)));
  write({
    "proc/1/mountinfo": mountRow("8:16", "/stuck", "ext4", "/dev/sdb") + mountRow("8:1", "/", "ext4", "/dev/a"),
  });
  await round();
  assert.deepEqual(mountPoints(await round()), ["/"]);
  assert.match(endpoint("host").warnings[0].message, /stuck has not answered/);
  assert.equal(calls.length, 1);

  mount("/stuck", "8:16");
  calls[0]({});
  await eventually(async () => assert.deepEqual(mountPoints(await round()), ["/", "/stuck"]));
});

test("a mount is not blamed for a time in which the gateway itself did not run", async (t) => {
  const { round, write, mount, endpoint } = await watch(t);
  mount("/data", "8:16", async () => {
    await sleep(1);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
    await sleep(1);
    return { bsize: 4096, blocks: 100, bfree: 50, bavail: 50 };
  });
  write({ "proc/1/mountinfo": mountRow("8:16", "/data", "ext4", "/dev/sdb") });
  assert.deepEqual(mountPoints(await round()), ["/data"]);
  assert.deepEqual(endpoint("host").warnings, []);
});

test("one unreadable file costs only its own series, and is named", async (t) => {
  const { round, write, endpoint } = await watch(t);
  write({ "proc/stat": "nonsense" });
  const points = await round();
  assert.deepEqual(points.find("system.cpu.time"), []);
  assert.equal(points.value("system.memory.limit"), 1000 * 1024);
  assert.match(endpoint("host").warnings[0].message, /proc\/stat has no cpu line/);
});

test("a root without /proc fails with what to change", async (t) => {
  const { round, endpoint } = await startGateway(t, { host: { root: temporaryDirectory(t) } });
  await round();
  assert.equal(endpoint("host").error.code, "HOST_UNREADABLE");
  assert.match(endpoint("host").error.hint, /host\.root/);
});

test("a single passive collection of this machine has CPU shares", { skip: !existsSync("/proc/stat") }, async (t) => {
  const { gateway, page } = await startGateway(t, { host: {} }, { passive: true });
  await gateway.collect();
  const shares = [...(await page()).matchAll(/^system_cpu_utilization_ratio\S+ (\S+)/gm)];
  assert.ok(Math.abs(shares.reduce((sum, [, share]) => sum + Number(share), 0) - 1) < 1e-9);
});

test("every host metric that is sent has a row in the mapping table", async (t) => {
  const { round } = await watch(t);
  const sent = (await round()).all.filter(({ name }) => name.startsWith("system."));
  const listed = new Set(hostMappings.map(({ metric }) => metric.name));
  assert.ok(sent.length > 0);
  assert.deepEqual(
    sent.filter(({ name }) => !listed.has(name)),
    [],
  );
});

test("the network is counted by interface and direction, without unused interfaces or links to containers", async (t) => {
  const { round, write } = await watch(t);
  const row = (name, first) => `${name.padStart(6)}:${first} 2 3 4 0 0 0 0  5 6 7 8 0 0 0 0\n`;
  const head = "Inter-|   Receive |  Transmit\n face |bytes packets|bytes packets\n";
  write({ "proc/net/dev": head + row("own0", 1) });
  assert.equal((await round()).find("system.network.io", { "network.interface.name": "own0" }).length, 2);

  write({ "proc/1/net/dev": `${head}${row("eth0.5", 12345678901)}${row("veth1a", 1)}  ifb0:${" 0".repeat(16)}\n` });
  const points = await round();
  const values = (direction) =>
    ["io", "packet.count", "errors", "packet.dropped"].map((name) =>
      points.value(`system.network.${name}`, { "network.io.direction": direction }),
    );
  assert.deepEqual([...values("receive"), ...values("transmit")], [12345678901, 2, 3, 4, 5, 6, 7, 8]);
  assert.equal(points.find("system.network.io")[0].labels["network.interface.name"], "eth0.5");
});

test("labels stay right while interfaces come and go, and the table is compacted", async (t) => {
  const { round, write, gateway } = await watch(t);
  for (let serial = 1; serial <= 8; serial++) {
    const rows = Array.from({ length: 150 }, (_, index) => serial * 1000 + index);
    write({ "proc/net/dev": rows.map((id) => `tap${id}: ${id}${" 1".repeat(15)}\n`).join("") });
    const points = await round();
    const received = points.find("system.network.io", { "network.io.direction": "receive" });
    assert.deepEqual(
      received.map(({ labels }) => labels["network.interface.name"]),
      rows.map((id) => `tap${id}`),
    );
    assert.equal(points.value("system.cpu.time", mode("idle")), 10);
  }
  assert.ok(gateway.targets[0].runner.resource.tables.some(({ generation }) => generation > 0));
});

test("the load averages are reported, an idle machine's zeros too", async (t) => {
  const { round, write } = await watch(t);
  write({ "proc/loadavg": "0.00 1.50 12.25 1/200 4242\n" });
  const points = await round();
  assert.deepEqual(
    ["1m", "5m", "15m"].map((span) => points.value(`system.cpu.load_average.${span}`)),
    [0, 1.5, 12.25],
  );
});
