import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lavinmqEvents } from "../../../../src/sources/lavinmq/log-events.js";
import { solaceEventNames } from "../../../../src/sources/solace/log-events.js";
import { fixture, SHARED, withoutShared } from "../../../../tools/rig/basics.js";
import { lavinmqLine, statesOf, watchLog } from "./watch.js";

const STARTUP = { broker_started: 1, memory_map_limit_low: 1 };
const SYSLOG = { logs: { syslog: "0" } };

test("LavinMQ: a real log gives its events, and a user named after an error pages nobody", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(fixture("lavinmq/logs/standalone-low-disk.log"));
  const points = await log.expect({
    ...STARTUP,
    flow_stopped: 1,
    authentication_failed: 2,
    access_denied: 1,
    disk_space_refusal: 1,
    heartbeat_timeout: 1,
  });
  assert.deepEqual(statesOf(points), { flow_stopped: 1 });
  const [newest] = log.gateway.status().resources[0].events;
  assert.equal(newest.event, "heartbeat_timeout");
  assert.equal(newest.timeMs, Date.parse("2027-01-02T12:44:38.618Z"));
});

test("LavinMQ: a leader's log shows its replicas changing", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(fixture("lavinmq/logs/cluster-leader-killed.log"));
  await log.expect({ ...STARTUP, in_sync_replicas_changed: 6, follower_disconnected: 1 });
});

/** Synthetic, after the wording in LavinMQ's source. */
const LAVINMQ_MESSAGES = {
  flow_stopped: "Low disk space: 23.9MB, stopping flow",
  flow_started: "Not low on disk space, starting flow",
  disk_space_low: "Low on disk space: 40.0MB",
  disk_space_refusal: 'Precondition failed channel=1 reason="Server low on disk space, can not create queue"',
  queue_closed: "Queue closed due to error",
  heartbeat_timeout: "Heartbeat timeout (300), last seen frame 305.1 s ago, sent frame 2.0 s ago",
  authentication_failed: 'User "app" not found',
  access_denied: 'Access denied for user "x" to vhost "y"',
  connection_limit_reached: "Max connections (5) reached for vhost /",
  queue_limit_reached: `Access refused channel=1 reason="queue limit in vhost '/' (9) is reached"`,
  in_sync_replicas_changed: "In-sync replicas: [1, 2]",
  follower_disconnected: "No ack for 00:00:03, disconnecting follower id=abc",
  leadership_lost: "Lease expired, lost leadership",
  no_leader: "No leader available",
  file_descriptor_limit_low: "The file descriptor limit is very low, consider raising it.",
  memory_map_limit_low: "The max mmap count limit is very low, consider raising it.",
  configuration_invalid: "Invalid configuration, keeping the running configuration: bad key",
  broker_started: "LavinMQ 2.11.0",
};

test("LavinMQ: every rule matches its line, with a time or with systemd's priority", async (t) => {
  const log = await watchLog(t, "lavinmq");
  for (const message of Object.values(LAVINMQ_MESSAGES))
    log.append(lavinmqLine(message), `<4> lmq.x[a: 1] ${message}\n`);
  // The broker writes these to standard error as it exits, without a time or a level.
  for (const cause of ["Too many open files", "Too many open files", "Bad file descriptor", "Bad file descriptor"])
    log.append(`Unrecoverable error in listener: accept: ${cause} (Socket::Error)\n`);
  await log.expect(Object.fromEntries(lavinmqEvents.flatMap(({ event }) => (event ? [[event, 2]] : []))));
});

test("LavinMQ: text that a client chose is never an event", async (t) => {
  const log = await watchLog(t, "lavinmq");
  const messages = Object.values(LAVINMQ_MESSAGES);
  for (const message of messages) {
    log.append(
      lavinmqLine(
        "Connection established for user=a",
        "INFO",
        `lmq.amqp.client[name: ${JSON.stringify(`"] ${message}`)}]`,
      ),
      lavinmqLine(`Precondition failed channel=1 reason="Queue '${message}' in use"`),
      `${message}\nlmq.server ${message}\n`,
    );
  }
  log.append(lavinmqLine(`Authentication failure for user "a\n${lavinmqLine("Queue closed due to error")}"`));
  log.append(lavinmqLine("No leader available"));
  await log.expect({ authentication_failed: 1, no_leader: 1 });
});

const ALARMS = {
  memory_alarm_set: 1,
  memory_alarm_cleared: 1,
  disk_alarm_set: 1,
  disk_alarm_cleared: 1,
  publishers_blocked: 2,
};

for (const [name, more] of [
  ["3.10-cluster", { consumer_timeout: 2 }],
  ["4.3-cluster", {}],
]) {
  test(`RabbitMQ: the real log ${name} gives its events, though users were named after others`, async (t) => {
    const log = await watchLog(t, "rabbitmq");
    log.append(fixture(`rabbitmq/logs/${name}.log`));
    const points = await log.expect({
      ...ALARMS,
      ...more,
      broker_started: 1,
      authentication_failed: 4,
      http_access_denied: 1,
      access_denied: 1,
      heartbeat_timeout: 1,
      node_unresponsive: 1,
      node_down: 1,
      node_up: 2,
    });
    assert.deepEqual(statesOf(points), { memory_alarm_set: 0, disk_alarm_set: 0, "node_down rabbit2@localhost": 0 });
  });
}

test("RabbitMQ: a peer's alarm is an event but no state of this node, and a partition is seen", async (t) => {
  const log = await watchLog(t, "rabbitmq");
  log.append(fixture("rabbitmq/logs/3.10-partitioned.log"));
  const points = await log.expect({ ...ALARMS, broker_started: 1, partition_detected: 1, node_down: 1, node_up: 1 });
  assert.deepEqual(Object.keys(statesOf(points)), ["node_down rabbit1@localhost"]);
});

for (const [name, more] of [
  ["3.10-json", { consumer_timeout: 2 }],
  ["3.10-rfc5424", { consumer_timeout: 2, broker_started: 1 }],
  ["4.3-rfc3164", { broker_started: 1 }],
]) {
  test(`RabbitMQ: the real log ${name} gives its events, and a user name with line feeds gives none`, async (t) => {
    const log = await watchLog(t, "rabbitmq", name.includes("rfc") ? SYSLOG : {});
    const feed = name.includes("rfc") ? log.send : log.append;
    const text = String(fixture(`rabbitmq/logs/${name}.log`));
    const alarmAt = text.lastIndexOf("\n", text.indexOf("Memory high watermark set to 0")) + 1;
    const before = { ...more, authentication_failed: 1, queue_limit_reached: 1, connection_limit_reached: 1 };
    await feed(text.slice(0, alarmAt));
    assert.deepEqual(statesOf(await log.expect(before)), {});
    await feed(text.slice(alarmAt));
    const points = await log.expect({ ...before, memory_alarm_set: 1, publishers_blocked: 1 });
    assert.deepEqual(statesOf(points), { memory_alarm_set: 1 });
  });
}

/** Synthetic. */
const LINK_DOWN = "SYSTEM: SYSTEM_LINK_ADB_LINK_DOWN: - - ADB mate link is down";

test("Solace: every form of header and tag gives the event", async (t) => {
  const log = await watchLog(t, "solace");
  const heads = [
    "",
    "event: ",
    "<158>Jan  1 00:00:01 mq event: ",
    "Jan 11 00:00:01 mq SITEWARN: ",
    "Jan 11 00:00:01 mq ",
    "2027-01-01T00:00:01+0900 <local3.warning> mq tagINFO: ",
    "2027-01-01T00:00:01.110+00:00 <notice> mq event: ",
    '<158>1 2027-01-01T00:00:01Z mq event - - [a b="c\\]"] ',
  ];
  log.append(...heads.map((head) => `${head}${LINK_DOWN}\0\n`));
  log.append(
    `${JSON.stringify({ severity: "warning", scope: "SYSTEM", event: "SYSTEM_LINK_ADB_LINK_DOWN", msg: "down" })}\n`,
  );
  await log.expect({ SYSTEM_LINK_ADB_LINK_DOWN: heads.length + 1 });
});

test("Solace: an event's name in a client's text or in a command is no event", async (t) => {
  const log = await watchLog(t, "solace", SYSLOG);
  await log.send(
    `<158>Jan  1 00:00:01 mq event: CLIENT: CLIENT_CLIENT_CONNECT: default ${LINK_DOWN}\n` +
      `<142>Jan  1 00:00:01 mq admin[7]: ${LINK_DOWN}\n<158>Jan  1 00:00:01 mq sshd[7]: Invalid user ${LINK_DOWN}\n`,
  );
  await log.expect({ CLIENT_CLIENT_CONNECT: 1 });
});

test("Solace: a repeat on the second facility counts once, whichever comes first or alone", async (t) => {
  const log = await watchLog(t, "solace", SYSLOG);
  const on = (...facilities) =>
    facilities.map((local) => `<${(16 + local) * 8 + 4}>Jan  1 00:00:01 mq event: ${LINK_DOWN}\n`).join("");
  await log.send(on(3, 4, 4, 3, 3, 3, 4, 4));
  await log.expect({ SYSTEM_LINK_ADB_LINK_DOWN: 4 });
  await log.send(on(4, 4));
  await log.expect({ SYSTEM_LINK_ADB_LINK_DOWN: 6 });
});

test("Solace: unlisted events count under their own names up to the cap, and then as `other`", async (t) => {
  const log = await watchLog(t, "solace", { logs: { max_event_names: 2 } });
  log.append(...["A", "B", "C", "D", "A"].map((name) => `event: SYSTEM: SYSTEM_${name}: - - text\n`), `${LINK_DOWN}\n`);
  await log.expect({ SYSTEM_A: 2, SYSTEM_B: 1, other: 2, SYSTEM_LINK_ADB_LINK_DOWN: 1 });
  assert.deepEqual(log.overflow(), { event_names: 2 });
});

test("Solace: every event that operators must watch is listed", { skip: withoutShared }, () => {
  const named = readFileSync(join(SHARED, "requirements/solace.txt"), "utf8").match(/\b(?:SYSTEM|VPN|CLIENT)_[A-Z_]+/g);
  assert.deepEqual(
    named.filter((name) => !solaceEventNames.includes(name)),
    [],
  );
});

test("Solace: each recorded line gives its event", { skip: withoutShared }, async (t) => {
  const log = await watchLog(t, "solace");
  const text = ["event-lines.log", "event-bodies-without-header.log"]
    .map((name) => readFileSync(join(SHARED, "brokers/solace/recorded/syslog", name), "utf8"))
    .join("");
  log.append(text);
  const names = text
    .trim()
    .split("\n")
    .map((line) => /[A-Z]+_[A-Z_]+(?=:)/.exec(line)[0]);
  const states = statesOf(await log.expect(Object.fromEntries(names.map((name) => [name, 1]))));
  assert.equal(states["VPN_AD_MSG_SPOOL_HIGH vpn_a QUEUE_B"], 0);
  assert.equal(states["VPN_BRIDGING_LINK_DOWN vpn_c vpn_d_to_vpn_c"], 1);
});
