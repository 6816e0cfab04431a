/** Alerts in a whole gateway: custom checks, the gateway's checks on itself, discovery and the queue budget. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { ruleFile } from "../../../src/checks/rule-file.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { fakeClock, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startRabbitmqSimulator } from "../../../tools/simulators/rabbitmq.js";
import { startService } from "../../support/services.js";
import { MINUTE, startOnCall, watchQueues } from "./harness.js";

const TOO_MANY = { alert: "TooManyConsumers", metric: "broker_queue_consumers", match: { queue: "pay.*" }, above: 20 };

const resultsOf = ({ gateway }, name) =>
  gateway.status().resources.flatMap(({ checks }) => checks.filter(({ alert }) => alert === name));
const messagesOf = ({ taken }) => taken.map(({ status, groupLabels }) => `${status} ${groupLabels.alertname}`);

test("a custom check is notified with its owner, exported, recorded and resolved like any other", async (t) => {
  const hook = await startService(t, "webhook");
  const running = await watchQueues(t, ["pay.in", "pay.out", "mail"], {
    custom_checks: [{ ...TOO_MANY, for: "30s", summary: "More workers than the database allows" }],
    owners: [{ team: "payments", queues: ["pay.*"] }],
    notify: [hook.config],
  });
  const { node, step, page, get } = running;
  for (const name of ["pay.in", "mail"]) node.traffic.queue(name).consumers = 25;
  await step();
  assert.deepEqual(
    resultsOf(running, "TooManyConsumers").map(({ state, labels }) => [state, labels]),
    [["pending", { queue: "pay.in", vhost: "/", team: "payments" }]],
  );
  await step(30_000);
  assert.equal(
    hook.taken[0].alerts[0].annotations.summary,
    "More workers than the database allows: broker_queue_consumers is 25, which is above 20 (queue pay.in in vhost /)",
  );
  assert.match(await page(), /^broker_alert\{alert="TooManyConsumers".* 1$/m);

  await running.change({ owners: [] });
  await step();
  node.traffic.queue("pay.in").consumers = 20;
  await step();
  assert.deepEqual(messagesOf(hook), ["firing TooManyConsumers", "resolved TooManyConsumers"]);
  assert.deepEqual(
    (await get("/api/incidents")).json().map(({ alert, end }) => [alert, end.reason]),
    [["TooManyConsumers", "resolved"]],
  );
});

test("custom checks read a scrape's counters and histograms, also when a reload adds them", async (t) => {
  let [errors, isDown] = [0, false];
  const url = await serve(t, (_, response) => {
    const lines = [
      ...["# TYPE errors_total counter", `errors_total{code="500"} ${errors}`, 'errors_total{code="404"} 7'],
      ...["# TYPE wait_seconds histogram", 'wait_seconds_bucket{le="1"} 2', 'wait_seconds_bucket{le="+Inf"} 9'],
      ...["wait_seconds_sum 40", "wait_seconds_count 9"],
    ];
    response.writeHead(isDown ? 500 : 200).end(`${lines.join("\n")}\n`);
  });
  const running = await startOnCall(t, { scrapes: [{ name: "proxy", url }] });
  const custom_checks = [
    {
      alert: "Errors",
      metric: "errors_total",
      rate: true,
      above: 0.5,
      summary: "{{ $value }} errors of {code} in {job}",
    },
    { alert: "Idle", metric: "errors_total", match: { code: "404", job: "proxy" }, rate: true, below: 0.1 },
    { alert: "Count", metric: "wait_seconds_count", above: 8 },
    { alert: "Bucket", metric: "wait_seconds_bucket", match: { le: "+Inf" }, above: 8 },
    { alert: "Sum", metric: "wait_seconds_sum", above: 40 },
  ];
  await running.change({ custom_checks });
  const states = () =>
    custom_checks.map(({ alert }) =>
      resultsOf(running, alert)
        .map(({ state }) => state)
        .join(),
    );
  const play = async (minutes, errorsEach) => {
    for (let minute = 0; minute < minutes; minute++) await running.step(MINUTE, (errors += errorsEach));
  };
  await play(3, 90);
  assert.deepEqual(states(), ["firing", "unjudged", "firing", "firing", "passing"]);
  assert.equal(resultsOf(running, "Errors")[0].summary, "1.5 errors of 500 in proxy");
  isDown = true;
  await play(4, 0);
  assert.equal(resultsOf(running, "Errors")[0].interrupted, true);
  isDown = false;
  await play(6, 0);
  assert.deepEqual(states(), ["passing", "firing", "firing", "firing", "passing"]);
});

test("a custom check whose series never appear is unjudged once, with the nearest name", async (t) => {
  const custom_checks = [
    { ...TOO_MANY, alert: "Typo", metric: "broker_queue_consumer" },
    { ...TOO_MANY, alert: "NoMatch" },
  ];
  const running = await watchQueues(t, ["mail"], { custom_checks });
  for (let round = 0; round < 3; round++) await running.step();
  const summaries = (name) => resultsOf(running, name).map(({ state, summary }) => `${state}: ${summary}`);
  assert.match(summaries("Typo").join("|"), /^unjudged: [^|]* The nearest name is broker_queue_consumers$/);
  assert.match(summaries("NoMatch").join("|"), /^unjudged: [^|]* with the labels in `match`, and none has them$/);
});

test("a bad custom check is refused with its line and cause", (t) => {
  const file = join(temporaryDirectory(t), "brokerscope.yaml");
  for (const [lines, message] of [
    ["alert: QueueStuck|metric: up|above: 1", /:2: .*alert: a built-in check has this name/],
    ["alert: Too many|metric: up|above: 1", /:2: .*alert: expected a name of letters/],
    ["alert: A|metric: broker.queue.depth|above: 1", /:3: .*metric: expected a name as \/metrics shows it/],
    ['alert: A|metric: up{job="a"}|above: 1', /:3: .*put labels under `match`/],
    ["alert: A|metric: up", /:2: custom_checks\[0\]: needs a threshold/],
    ["alert: A|metric: up|above: 1|below: 0", /:5: .*not both/],
    ["alert: A|metric: up|above: many", /:4: .*above: expected a number/],
    ["alert: A|metric: up|abov: 1", /:4: .*did you mean "above"/],
    ["alert: A|metric: up|above: 1|summary: '{{ .Value }}'", /:5: .*write \{value\}/],
    [
      "alert: A|metric: up|above: 1\n  - { alert: A, metric: up, below: 1 }",
      /:5: .*custom_checks\[0\] has this name too/,
    ],
  ]) {
    writeFileSync(file, `custom_checks:\n  - ${lines.replaceAll("|", "\n    ")}\n`);
    assert.throws(() => loadConfig(file), { code: "CONFIG_INVALID", message });
  }
});

test("`rules` prints custom checks, with thresholds in the unit of their metric", () => {
  const { custom_checks: custom } = parseConfig({
    custom_checks: [
      { ...TOO_MANY, for: "5m" },
      { alert: "Disk", metric: "broker_disk_available_bytes", below: "2GiB", severity: "critical" },
      { alert: "Events", metric: "broker_events_total", match: { event: ["a", "b?"] }, rate: true, above: -1e-3 },
    ],
  });
  const { rules } = parse(ruleFile({}, { custom })).groups.find(({ name }) => name === "brokerscope-custom");
  assert.deepEqual(
    rules.map((rule) => `${rule.expr} for ${rule.for}, ${rule.labels.severity}`),
    [
      'max without (broker_role) (broker_queue_consumers{queue=~"pay\\\\..*"}) > 20 for 5m, warning',
      "max without (broker_role) (broker_disk_available_bytes) < 2147483648 for 0s, critical",
      'sum without (broker_role) (rate(broker_events_total{event=~"a|b."}[5m])) > -0.001 for 0s, warning',
    ],
  );
});

test("a wrong password makes one notification and its end, through a restart too", async (t) => {
  const [hook, clock] = [await startService(t, "webhook"), fakeClock()];
  const node = await startRabbitmqSimulator(t, {
    queues: [{ name: "jobs" }],
    now: clock.now,
    startedMs: clock.now() - 1e7,
  });
  const refusing = await serve(t, (_, response) => response.writeHead(401).end('{"error":"not_authorised"}'));
  const wrong = { ...node.config, management: { ...node.config.management, url: refusing } };
  const first = await startOnCall(t, { brokers: [wrong], notify: [hook.config] }, clock);
  for (let minute = 0; minute < 7; minute++) await first.step(MINUTE);
  assert.match(hook.taken[0].commonAnnotations.summary, /Login refused: rabbitmq\/\S+ .*401/);
  await first.stop();
  const second = await startOnCall(t, first.settings, clock);
  await second.step();
  await second.change({ brokers: [node.config] });
  for (let minute = 0; minute < 7; minute++) await second.step(MINUTE);
  assert.deepEqual(messagesOf(hook), ["firing LoginRefused", "resolved LoginRefused"]);
});

test("when discovery lists nothing, open alerts wait for their target and NoTargets fires", async (t) => {
  const [hook, file] = [await startService(t, "webhook"), join(temporaryDirectory(t), "targets.json")];
  const running = await watchQueues(t, ["jobs"], { notify: [hook.config] });
  const list = async (...targets) => {
    writeFileSync(file, JSON.stringify([{ targets }]));
    await running.gateway.discovery?.refresh();
  };
  await list(new URL(running.node.config.url).host);
  await running.change({ brokers: [], discovery: [{ type: "file", files: [file], broker: { type: "lavinmq" } }] });
  running.abandon();
  await running.step();
  await list();
  for (let minute = 0; minute < 4; minute++) await running.step(MINUTE);
  assert.deepEqual(messagesOf(hook), ["firing QueueWithoutConsumers", "firing NoTargets"]);
  assert.match(resultsOf(running, "QueueWithoutConsumers")[0].summary, /discovery no longer lists/);
  await running.step(MINUTE);
  assert.match(hook.taken[2].commonAnnotations.summary, /no longer watched/i);
});

test("a queue with an alert keeps its place in `queues.max` until it is seen to recover", async (t) => {
  const running = await watchQueues(t, ["jobs", "mail", "logs"]);
  const { node, step, abandon, serveAgain, get } = running;
  await running.change({ brokers: [{ ...running.settings.brokers[0], queues: { max: 1 } }] });
  node.traffic.queue("jobs").ready = 100;
  abandon(["jobs"]);
  await step();
  node.traffic.queue("mail").ready = 5000;
  await step();
  serveAgain();
  await step();
  assert.equal((await get("/api/incidents")).json()[0].end.reason, "resolved");
});

test("connection failures that each last one round never add up to CollectionFailing", async (t) => {
  const node = await startRabbitmqSimulator(t, { queues: [{ name: "q" }], peers: [{ name: "b", running: true }] });
  const { gateway, step } = await startOnCall(t, { brokers: [node.config] });
  const states = () => {
    const { checks } = gateway.status().resources.find(({ kind }) => kind === "gateway");
    return [...new Set(checks.filter(({ alert }) => alert === "CollectionFailing").map(({ state }) => state))];
  };
  await step();
  for (let failures = 0; failures < 4; failures++) {
    node.down = true;
    await step(MINUTE);
    assert.deepEqual(states(), ["pending"]);
    node.down = false;
    await step(MINUTE);
    assert.deepEqual(states(), ["passing"]);
  }
});
