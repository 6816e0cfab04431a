import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { examine } from "../../../src/cli/doctor/examine.js";
import { renderScreen } from "../../../src/cli/doctor/screen.js";
import { parseConfig } from "../../../src/config/load.js";
import { capture, replayBroker, withValue } from "../../support/captures.js";
import { eventually, ROOT, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../tools/simulators/lavinmq.js";
import { configFile, launchBrokerscope } from "../../../tools/rig/programs.js";
import { startRabbitmqSimulator } from "../../../tools/simulators/rabbitmq.js";
import { startServing } from "../../support/server.js";
import { queue, startSolace } from "../../../tools/simulators/solace/simulator.js";

const TIMING = { intervalMs: 400, deadlineMs: 120_000 };
const CLOSED = { event: "queue_closed" };
const ORDERS = { name: "orders", ready: 5 };

/** A server that holds its port and is no gateway. */
async function noGateway(t) {
  return { listen: new URL(await serve(t, (_, response) => response.end("{}"))).host };
}

async function look(t, settings, options = {}) {
  const server = settings.server ?? (await noGateway(t));
  const config = parseConfig({ host: false, state_dir: temporaryDirectory(t), ...settings, server });
  const report = await examine(config, { timing: TIMING, ...options });
  const screen = renderScreen(report, 100);
  const names = report.findings.filter(({ level }) => level !== "notice").map(({ name }) => name);
  return { ...report, screen, names };
}

// With more tests at once, a loaded machine makes the simulated brokers miss the default request timeout.
describe("doctor", { concurrency: 3 }, () => {
  test("calls a healthy broker healthy, and lists the checks that it could not evaluate", async (t) => {
    const { config } = await startLavinmqSimulator(t, { queues: [ORDERS] });
    const report = await look(t, { brokers: [{ ...config, management: undefined }] });
    assert.equal(report.status, "healthy");
    assert.match(report.screen, /lavinmq\/lavinmq-1, role standalone: ready 5/);
    assert.match(report.screen, /QueueClosed, QueuePaused: needs `management`/);
    assert.match(report.screen, /QueueGrowing[^]*more of history/);
    assert.match(report.screen, /no trend/);
    assert.match(report.screen, new RegExp(`\`management\` would add ${report.managementWouldAdd} checks`));
    assert.ok(report.managementWouldAdd >= 3);
  });

  test("puts a closed queue before a queue without consumers, at once", async (t) => {
    const queues = [
      { name: "mail", ready: 1200, consumers: 0 },
      { ...ORDERS, state: "closed" },
    ];
    const report = await look(t, { brokers: [(await startLavinmqSimulator(t, { queues })).config] });
    assert.equal(report.status, "critical");
    assert.deepEqual(report.names, ["QueueClosed", "QueueWithoutConsumers"]);
    assert.match(report.screen, /Queue orders in vhost \/ is closed[^]*restart_queue[^]*mail .* 1,200 ready/);
  });

  test("reports a dead broker once, with the cause", async (t) => {
    const { config } = await startRabbitmqSimulator(t, { down: true });
    const report = await look(t, { brokers: [config] });
    assert.equal(report.status, "critical");
    assert.deepEqual(report.names, ["BrokerDown"]);
    assert.ok(report.screen.includes(config.url));
    assert.equal(report.passing, 0);
  });

  test("does not wait for a broker that never answers", async (t) => {
    const brokers = [{ type: "rabbitmq", url: await serve(t, () => {}), timeout: "1h" }];
    const report = await look(t, { brokers }, { timing: { ...TIMING, deadlineMs: 600 } });
    assert.equal(report.status, "critical");
    assert.match(report.screen, /The broker cannot be read: no answer in/);
  });

  test("lists an endpoint that it has not waited for, and what that leaves unjudged", async (t) => {
    const { config } = await startLavinmqSimulator(t, { queues: [ORDERS] });
    const management = { url: await serve(t, () => {}), timeout: "1h" };
    await eventually(async () => {
      const report = await look(
        t,
        { brokers: [{ ...config, management }] },
        { timing: { ...TIMING, deadlineMs: 2000 } },
      );
      assert.equal(report.status, "healthy");
      assert.match(report.screen, /NOTICE +NOT_FINISHED[^]*QueueClosed[^:]*:\s+needs\s+an\s+answer\s+from/);
    }, 60_000);
  });

  test("explains a refused login and a missing data directory", async (t) => {
    const { config } = await startRabbitmqSimulator(t, { queues: [ORDERS] });
    const url = await serve(t, (_, response) => response.writeHead(401).end());
    const management = { url, username: "monitor", password: "not-for-screens" };
    const report = await look(t, { brokers: [{ ...config, management, data_dir: "/no/such/directory" }] });
    assert.equal(report.status, "warning");
    assert.equal(report.names.filter((name) => name === "LOGIN_REFUSED").length, 1);
    assert.match(report.screen, /\/no\/such\/directory/);
    assert.doesNotMatch(JSON.stringify(report), /not-for-screens/);
  });

  test("with no file and no broker, names the plugin", async (t) => {
    const discoverAt = await serve(t, (_, response) => response.writeHead(404).end());
    const report = await look(t, {}, { discoverAt });
    assert.deepEqual([report.status, report.names], ["critical", ["NO_BROKER"]]);
    assert.match(report.screen, /rabbitmq_prometheus/);
  });

  test("with no file, examines the broker that it finds", async (t) => {
    const { url } = await startRabbitmqSimulator(t, { alarm: "disk", queues: [ORDERS] });
    assert.match((await look(t, {}, { discoverAt: url })).screen, /disk alarm is on/);
  });

  test("lists Solace's limits, redundancy and unmatched topics", async (t) => {
    const { config } = await startSolace(t, {
      role: "active",
      mateLinkUp: false,
      queues: [queue("orders", { depth: 10, bytes: 9 * 2 ** 20, quotaMb: 10 })],
      unmatchedTopics: [
        { time: "2027-01-01T10:00:00", client: "app-1", username: "app", vpn: "default", topic: "a/b" },
      ],
    });
    const report = await look(t, { brokers: [config] });
    assert.deepEqual(report.names, ["LimitHigh", "RedundancyDown"]);
    assert.match(report.screen, /Limit queue_spool of queue orders in vhost default is at 90%/);
    assert.match(report.screen, /a\/b from app-1/);
  });

  test("takes trends from a running gateway, and present states from its own collection", async (t) => {
    const node = await startRabbitmqSimulator(t, { queues: [ORDERS] });
    const settings = { brokers: [node.config], checks: { QueueGrowing: { for: "5m" } } };
    const running = await startServing(t, { ...settings, server: { token: "open-sesame" } });
    for (let round = 0; round < 7; round++) {
      node.traffic.flow("orders", 4000, 1000);
      await running.round(240_000);
    }
    node.alarm = "memory";
    const server = { listen: new URL(running.url).host, token: "open-sesame" };
    const report = await look(t, { ...settings, server });
    assert.equal(report.names[0], "PublishersBlocked");
    assert.equal(report.findings.find(({ name }) => name === "ResourceAlarm").level, "notice");
    assert.match(report.screen, /CRITICAL +PublishersBlocked[^]*memory\s+alarm\s+on[^]*of the watermark/);
    assert.match(report.findings.find(({ name }) => name === "QueueGrowing").summaries[0], /orders .* gains 750 a min/);
    assert.equal(report.history.url, running.url);

    const withoutFile = await look(t, { server }, { discoverAt: node.url });
    assert.deepEqual([withoutFile.watchedMs, withoutFile.names], [0, ["QueueGrowing"]]);
    assert.match((await look(t, { ...settings, server: { ...server, token: "stale" } })).history.reason, /401/);
  });

  test("is never calmer than the running gateway, and says so when it cannot ask", async (t) => {
    const node = await startRabbitmqSimulator(t, { queues: [ORDERS], alarm: "memory" });
    const running = await startServing(t, { brokers: [node.config], server: { token: "open-sesame" } });
    await running.round();
    node.alarm = undefined;
    const listen = new URL(running.url).host;
    const report = await look(t, { brokers: [node.config], server: { listen, token: "open-sesame" } });
    assert.deepEqual([report.status, report.names[0]], ["critical", "PublishersBlocked"]);
    const refused = await look(t, { brokers: [node.config], server: { listen, token: "stale" } });
    assert.equal(refused.status, "warning");
    assert.match(refused.screen, /The running gateway cannot be asked/);
  });

  test("leaves out a figure that is no number", async (t) => {
    const metrics = withValue(
      capture("rabbitmq/4.3.6-small-metrics.prom.gz"),
      "rabbitmq_disk_space_available_bytes",
      "NaN",
    );
    const { url } = await replayBroker(t, { metrics });
    const { screen } = await look(t, { brokers: [{ type: "rabbitmq", url }] });
    assert.match(screen, /ready 382/);
    assert.doesNotMatch(screen, /NaN|undefined|disk free/);
  });

  test("shows each node of a cluster, a fault of all of them once, a silent peer and a culprit", async (t) => {
    const queues = [
      {
        ...ORDERS,
        unacked: 685,
        holders: [{ name: "billing-7", user: "app", address: "10.0.0.7:5123", unacked: 685 }],
      },
    ];
    const start = async (name, more) => ({
      ...(await startRabbitmqSimulator(t, { name, alarm: "memory", queues: [ORDERS], ...more })).config,
      cluster: "c",
    });
    const [here, there] = [await start("here", { queues }), await start("there")];
    const peer = await startServing(t, { brokers: [there], checks: { MemoryNearWatermark: false } });
    await peer.round();
    const dead = await serve(t, (request) => request.socket.destroy());
    const checks = { QueueDeep: { threshold: 100 }, MemoryNearWatermark: false };
    const report = await look(t, { brokers: [here], peers: [peer.url, dead], checks });
    assert.deepEqual(report.names.toSorted(), ["PeerSilent", "PublishersBlocked", "QueueDeep"]);
    const alarms = report.findings.filter(({ name }) => name === "ResourceAlarm");
    assert.deepEqual(
      alarms.map(({ level }) => level),
      ["notice", "notice"],
    );
    assert.match(report.screen, /c\/here, role \w+, critical[^]*c\/there, role \w+, critical/);
    assert.equal(report.checks.find(({ alert }) => alert === "QueueDeep").culprits[0].name, "billing-7");
    const alone = await look(t, {
      brokers: [here],
      checks: { ...checks, ResourceAlarm: false, PublishersBlocked: false },
    });
    assert.match(alone.screen, /Client billing-7 \(user app, 10.0.0.7:5123\) holds 685 unacknowledged/);
  });

  test("reaches a gateway that serves TLS", async (t) => {
    const [cert_file, key_file] = ["elsewhere", "elsewhere-key"].map((name) => `${ROOT}test/fixtures/tls/${name}.pem`);
    const tls = { cert_file, key_file };
    const { url } = await startServing(t, { server: { tls } });
    assert.equal((await look(t, { server: { listen: new URL(url).host, tls } })).history.url, url);
  });

  test("still asks the other endpoints when the first is slow", async (t) => {
    const node = await startLavinmqSimulator(t, { queues: [{ ...ORDERS, state: "closed" }] });
    const url = await serve(t, async (request, response) => {
      await sleep(TIMING.intervalMs * 2);
      response.end(await (await fetch(node.url + request.url)).text());
    });
    assert.deepEqual((await look(t, { brokers: [{ ...node.config, url }] })).names, ["QueueClosed"]);
  });

  for (const [polled, names] of [
    [false, ["QueueClosedInLog"]],
    [true, []],
  ]) {
    test(`shows recent events of the log, and ${polled ? "trusts polled states over them" : "judges by them"}`, async (t) => {
      const node = await startLavinmqSimulator(t, { queues: [ORDERS] });
      const file = join(temporaryDirectory(t), "lavinmq.log");
      writeFileSync(file, "");
      const brokers = [{ ...node.config, logs: { file }, ...(!polled && { management: undefined }) }];
      const running = await startServing(t, { brokers });
      await running.round();
      appendFileSync(file, `${new Date().toISOString()}  ERROR lmq.queue[queue: "orders"] Queue closed due to error\n`);
      await eventually(async () => assert.ok((await running.round(1000)).value("broker.events", CLOSED)));
      const report = await look(t, { brokers, server: { listen: new URL(running.url).host } });
      assert.deepEqual(report.names, names);
      assert.match(report.screen, /Recent events\n.*queue_closed/);
    });
  }

  test("stays on one screen, and prints no control character of a name", async (t) => {
    const queues = Array.from({ length: 300 }, (_, index) => ({
      name: `\u001b[2J\u009b\u202e${"x".repeat(200)}${index}`,
      ready: 1 + index,
      consumers: 0,
    }));
    const brokers = [];
    for (const name of "abcdefghijkl") brokers.push((await startRabbitmqSimulator(t, { name, queues })).config);
    const { screen } = await look(t, { brokers });
    assert.match(screen, /Queue \?\[2J\?\?x/);
    assert.match(screen, /and 297 more/);
    assert.doesNotMatch(screen.replaceAll("\n", ""), /[\p{Cc}\u202e]/u);
    assert.ok(screen.split("\n").every((line) => line.length <= 100));
    assert.ok(screen.split("\n").length <= 40, screen);
  });

  test("the command prints JSON and exits with 1 on a warning", async (t) => {
    const { config } = await startLavinmqSimulator(t, { queues: [{ ...ORDERS, consumers: 0 }] });
    const file = configFile(t, { host: false, brokers: [config], server: await noGateway(t) });
    const command = launchBrokerscope(t, ["doctor", "--json", "--config", file]);
    assert.equal(await command.exited, 1, command.output.stderr);
    const { status, findings } = JSON.parse(command.output.stdout);
    assert.deepEqual([status, findings[0].name], ["warning", "QueueWithoutConsumers"]);
  });
});
