import assert from "node:assert/strict";
import { test } from "node:test";
import { solaceThresholds } from "../../../../src/catalog/solace-events.js";
import { eventually, fakeClock } from "../../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { pointsOf } from "../../../../tools/rig/otlp.js";
import { queue, startSolace } from "../../../../tools/simulators/solace/simulator.js";
import { lavinmqLine, statesOf, watchLog } from "./watch.js";

const MB = 2 ** 20;
const SPOOL = "VPN_AD_MSG_SPOOL_HIGH";
/** Synthetic. */
const vpnLine = (event, endpoint = "", vpn = "default") =>
  `event: VPN: ${event}: ${vpn} - Message VPN (4) ${endpoint}message spool threshold 18432 kB (18%) reached: 18500 kB\n`;
const systemLine = (event) => `event: SYSTEM: ${event}: - - text\n`;

async function watchSolace(t, state, broker) {
  const solace = await startSolace(t, state);
  const log = await watchLog(t, "solace", { broker: { ...solace.config, ...broker } });
  /** A poll overrules only lines that were read well before it, and the slowest is asked every few rounds. */
  const settled = async () => {
    for (let round = 0; round < 3; round++) await log.round();
    return statesOf(await log.round());
  };
  return { log, state: solace.state, settled };
}

test("a state is per VPN, queue or topic endpoint, and outlives a restart", async (t) => {
  const log = await watchLog(t, "solace");
  log.append(
    vpnLine(SPOOL),
    vpnLine(SPOOL, "Queue a b "),
    vpnLine(SPOOL, "Queue q "),
    vpnLine(SPOOL, "Topic Endpoint q "),
    vpnLine(`${SPOOL}_CLEAR`, "Queue q "),
    vpnLine(SPOOL, "Queue ", "Queue"),
    systemLine("SYSTEM_LINK_ADB_LINK_DOWN"),
    systemLine("SYSTEM_LINK_ADB_LINK_UP"),
  );
  const points = await log.expect({
    [SPOOL]: 5,
    [`${SPOOL}_CLEAR`]: 1,
    SYSTEM_LINK_ADB_LINK_DOWN: 1,
    SYSTEM_LINK_ADB_LINK_UP: 1,
  });
  const expected = {
    [`${SPOOL} default`]: 1,
    [`${SPOOL} default a b`]: 1,
    [`${SPOOL} default q`]: 0,
    [`${SPOOL} default q topic_endpoint`]: 1,
    [`${SPOOL} Queue`]: 1,
    SYSTEM_LINK_ADB_LINK_DOWN: 0,
  };
  assert.deepEqual(statesOf(points), expected);
  await log.stop();
  assert.deepEqual(statesOf(await log.restart()), expected);

  delete expected[`${SPOOL} default q`];
  assert.deepEqual(statesOf(await log.round(2 * 3_600_000)), expected);
});

test("states are bounded: an ended one makes room, and one that finds none is counted", async (t) => {
  const log = await watchLog(t, "solace", { logs: { max_states: 2 } });
  log.append(
    vpnLine(`${SPOOL}_CLEAR`, "Queue old "),
    ...["a", "b", "c"].map((name) => vpnLine(SPOOL, `Queue ${name} `)),
  );
  const points = await log.expect({ [SPOOL]: 3, [`${SPOOL}_CLEAR`]: 1 });
  assert.deepEqual(statesOf(points), { [`${SPOOL} default a`]: 1, [`${SPOOL} default b`]: 1 });
  assert.deepEqual(log.overflow(), { states: 1 });
});

test("queues and VPNs that are filtered out count, but get no state", async (t) => {
  const log = await watchLog(t, "solace", { broker: { vhosts: ["default"], queues: { exclude: ["tmp*"] } } });
  log.append(vpnLine(SPOOL, "Queue tmp1 "), vpnLine(SPOOL, "", "other"));
  assert.deepEqual(statesOf(await log.expect({ [SPOOL]: 2 })), {});
});

test("a queue's polled usage overrules a stale state, except between the broker's two thresholds", async (t) => {
  const orders = queue("orders", { quotaMb: 100, bytes: 70 * MB });
  const { log, state, settled } = await watchSolace(t, { queues: [orders, queue("other")] });
  const key = `${SPOOL} default orders`;
  log.append(vpnLine(SPOOL, "Queue orders "));
  assert.deepEqual(await settled(), { [key]: 1 });
  orders.bytes = 10 * MB;
  assert.deepEqual(await settled(), { [key]: 0 });
  orders.bytes = 70 * MB;
  assert.deepEqual(await settled(), { [key]: 0 });
  orders.bytes = 90 * MB;
  assert.deepEqual(await settled(), { [key]: 1 });
  state.queues.shift();
  assert.deepEqual(await settled(), {});
});

test("a value that was polled before the line does not overrule it", async (t) => {
  const { log } = await watchSolace(t, {});
  log.append(systemLine("SYSTEM_AD_SPOOL_FILES_HIGH"));
  assert.deepEqual(statesOf(await log.round()), { SYSTEM_AD_SPOOL_FILES_HIGH: 1 });
});

test("on an idle broker, polling ends the state of every limit and part that it covers", async (t) => {
  const queues = [queue("q", { info: { "reject-low-priority-msg": "Yes", "reject-low-priority-msg-limit": 100 } })];
  const { log, settled } = await watchSolace(t, {
    platform: "appliance",
    role: "active",
    queues,
    spool: { "current-cache-usage": 0 },
  });
  for (const { stem, limit, queueLimit } of solaceThresholds) {
    if (limit) log.append((stem.startsWith("VPN") ? vpnLine : systemLine)(`${stem}_HIGH`));
    if (queueLimit) log.append(vpnLine(`${stem}_HIGH`, "Queue q "));
  }
  log.append(
    ...["CHASSIS_BLADE", "LINK_ADB_LINK", "LINK_PATH_TO_DISK_ARRAY"].map((part) => systemLine(`SYSTEM_${part}_DOWN`)),
  );
  const states = Object.entries(await settled());
  assert.equal(states.length, 22);
  assert.deepEqual(
    states.filter(([, value]) => value !== 0),
    [],
  );
});

test("a node that turns standby drops the spool's states, and an event in that round still counts", async (t) => {
  const { log, state, settled } = await watchSolace(t, {
    role: "active",
    spool: { "spool-files-utilization-percentage": "91" },
  });
  log.append(systemLine("SYSTEM_AD_SPOOL_FILES_HIGH"));
  assert.deepEqual(await settled(), { SYSTEM_AD_SPOOL_FILES_HIGH: 1 });
  state.role = "standby";
  log.append(systemLine("SYSTEM_AD_MSG_SPOOL_QUOTA_EXCEED"));
  assert.deepEqual(await settled(), {});
  assert.deepEqual(log.counts(), { SYSTEM_AD_SPOOL_FILES_HIGH: 1, SYSTEM_AD_MSG_SPOOL_QUOTA_EXCEED: 1 });
});

async function watchLavinmq(t, options = {}) {
  const clock = fakeClock();
  const node = await startLavinmqSimulator(t, { now: clock.now, startedMs: clock.now() - 3_600_000 });
  return {
    node,
    log: await watchLog(t, "lavinmq", { broker: { ...node.config, cluster: "c" }, options: { clock, ...options } }),
  };
}

test("LavinMQ's flow lines feed broker.publishing.blocked", async (t) => {
  const { log } = await watchLavinmq(t);
  const blocked = (value) =>
    eventually(async () => {
      const points = await log.round();
      assert.deepEqual([points.value("broker.publishing.blocked"), statesOf(points).flow_stopped], [value, value]);
    });
  log.append(lavinmqLine("Low disk space: 200GB, stopping flow"));
  await blocked(1);
  log.append(lavinmqLine("Not low on disk space, starting flow"));
  await blocked(0);
});

test("a new role's series start at 0, so that increase() sees the event which came with the change", async (t) => {
  const { log, node } = await watchLavinmq(t, { exporter: {} });
  node.leading = false;
  log.append(lavinmqLine("Lease expired, lost leadership", "FATAL"));
  for (let round = 0; round < 4; round++) await log.round();
  const values = log.receiver.requests
    .flatMap(({ decoded }) => pointsOf(decoded))
    .filter(({ labels }) => labels.event === "leadership_lost" && labels["broker.role"] === "follower")
    .map(({ value }) => value);
  assert.deepEqual([values[0], values.at(-1)], [0, 1]);
});

test("a broker's start ends its states", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(lavinmqLine("Low disk space: 1MB, stopping flow"), lavinmqLine("LavinMQ 2.11.0"));
  assert.deepEqual(statesOf(await log.expect({ flow_stopped: 1, broker_started: 1 })), { flow_stopped: 0 });
});

test("a state stands when a clock that was ahead at the first reply has been put right", async (t) => {
  const { log, node } = await watchLavinmq(t);
  log.clock.step(-86_400_000);
  node.startedMs -= 86_400_000;
  await log.round();
  log.append(lavinmqLine("Low disk space: 200GB, stopping flow"));
  const points = await log.expect({ flow_stopped: 1 });
  assert.deepEqual(statesOf(points), { flow_stopped: 1 });
});

test("the totals of events and of refused logins go on through a reload", async (t) => {
  const watch = await watchLog(t, "lavinmq");
  watch.append(
    ...["app", "app", "cron"].map((user) => lavinmqLine(`Authentication failure for user "${user}"`, "WARN")),
  );
  await watch.expect({ authentication_failed: 3 });
  await watch.reconfigure({ ...watch.config, owners: [{ team: "payments", queues: ["pay.*"] }] });
  await watch.expect({ authentication_failed: 3 });
  const page = await watch.page();
  assert.match(page, /^broker_events_total\{.*authentication_failed.*\} 3$/m);
  assert.match(page, /^broker_logins_refused_total\{.*user="app".*\} 2$/m);
});
