import assert from "node:assert/strict";
import { test } from "node:test";
import { startRig } from "../../../support/solace-rig.js";
import { queue } from "../../../../tools/simulators/solace/simulator.js";

const queues = () => [queue("orders", { depth: 12, unacked: 2, bytes: 2 ** 20 })];
const roleIn = (points) => points.find("broker.up")[0].labels["broker.role"];

test("a failover moves the backlog from one role to the other and never doubles it", async (t) => {
  const rig = await startRig(t, { role: "active", part: "Backup", queues: queues() });
  let points = await rig.round();
  assert.equal(points.value("broker.spool.messages", { "broker.role": "active" }), 12);
  assert.equal(points.value("broker.spool.usage"), 2 ** 20);

  rig.state.role = "standby";
  rig.solace.requests.length = 0;
  points = await rig.round();
  assert.equal(points.value("broker.up", { "broker.role": "standby" }), 1);
  assert.equal(points.ended("broker.queue.depth", { "broker.role": "active" }).length, 1);
  const backlog =
    /^broker\.(spool|queue|messages\.(ready|unacked))|^solace\.(vpn\.)?(spool\.(usage|messages)|endpoints)/;
  assert.deepEqual(
    points.all.filter(({ name, ended }) => !ended && backlog.test(name)),
    [],
  );
  assert.equal(points.value("solace.spool.up"), 1);
  assert.deepEqual([...rig.asked("queue"), ...rig.asked("topic-endpoint")], []);
  assert.deepEqual(rig.problems(), []);

  rig.state.role = "active";
  assert.equal((await rig.round()).value("broker.queue.depth", { "broker.role": "active" }), 12);
});

test("redundancy, the mate link and config-sync fail apart from the role", async (t) => {
  const rig = await startRig(t, { role: "active" });
  const health = (points) =>
    ["solace.redundancy.up", "solace.mate_link.up", "solace.config_sync.up"].map((name) => points.find(name)[0]?.value);
  assert.deepEqual(health(await rig.round()), [1, 1, 1]);
  Object.assign(rig.state, { redundancyUp: false, mateLinkUp: false, configSyncUp: false });
  const points = await rig.round();
  assert.deepEqual([roleIn(points), ...health(points)], ["active", 0, 0, 0]);
  rig.state.role = "standalone";
  assert.deepEqual(health(await rig.round()), [undefined, undefined, undefined]);
});

test("a monitor node is asked only who it is", async (t) => {
  const rig = await startRig(t, { role: "monitor" });
  assert.equal(roleIn(await rig.round()), "monitor");
  assert.deepEqual(
    rig.solace.requests.map(({ command }) => command),
    ["redundancy", "version"],
  );
  assert.deepEqual(rig.problems(), []);
});

test("in Active/Active only the owner of the spool is asked for endpoints", async (t) => {
  const spool = { "operational-status": "AD-Standby" };
  const rig = await startRig(t, {
    role: "active",
    mode: "Active/Active",
    platform: "appliance",
    spool,
    queues: queues(),
  });
  const points = await rig.round();
  assert.equal(roleIn(points), "active");
  assert.equal(points.value("broker.spool.messages"), undefined);
  assert.deepEqual(rig.asked("queue"), []);
  rig.state.role = "standby";
  assert.equal(roleIn(await rig.round()), "standby");
});

test("the spool decides where redundancy does not", async (t) => {
  const rig = await startRig(t, { role: "standby", part: "None" });
  assert.equal(roleIn(await rig.round()), "standby");
  rig.state.spool["operational-status"] = "AD-NotReady";
  const points = await rig.round();
  assert.deepEqual([roleIn(points), points.value("solace.spool.up")], ["unknown", 0]);
  assert.equal(points.value("solace.spool.state", { state: "AD-NotReady" }), 1);
});

test("a failover between the role and the listing is no outage", async (t) => {
  const rig = await startRig(t, { role: "active", queues: queues() });
  rig.state.intercept = ({ command }) => void (command === "stats" && (rig.state.role = "standby"));
  await rig.round();
  assert.equal(rig.endpoint("queues").ok, true);
  assert.match(rig.endpoint("queues").warnings[0].message, /not AD-ACTIVE/);
});

test("counters keep their start time until the broker restarts", async (t) => {
  const rig = await startRig(t, { uptimeSeconds: 1000 });
  const start = async () => (await rig.round()).find("broker.messages.published")[0].startMs;
  const first = await start();
  assert.equal(first, rig.clock.now() - 1_000_000);
  rig.state.uptimeSeconds += 16;
  assert.equal(await start(), first);
  rig.state.uptimeSeconds = 5;
  assert.equal(await start(), rig.clock.now() - 5000);
});
