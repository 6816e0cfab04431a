import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { pino } from "pino";
import { broker } from "../../src/catalog/broker.js";
import { adviceForAll, tune } from "../../src/checks/check.js";
import { allChecks, checkNamed } from "../../src/checks/table.js";
import { systemClock } from "../../src/runtime/clock.js";
import { parseConfig } from "../../src/config/load.js";
import { Delivery } from "../../src/exporters/delivery.js";
import { Publisher } from "../../src/exporters/publisher.js";
import { Pool } from "../../src/runtime/pool.js";
import { assertPromtoolPasses, inputSeries, rulesOf } from "../support/checks/promtool.js";
import { defer, eventually, fakeClock, ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { judged, MINUTE } from "../support/checks/judged.js";
import { EVERY_CHECK, isSettled, minutesOf, play, timelines } from "../support/checks/timelines.js";
import { configFile, launchBrokerscope, startVictoriaMetrics } from "../../tools/rig/programs.js";

/** The labels that the rules must keep, beside those of the subject. */
function commonLabels(kind) {
  return { job: kind, instance: "mq-1", env: "test", ...(kind !== "gateway" && { broker_node: "mq-1" }) };
}

function labelText(labels) {
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  return `{${pairs.sort().join(",")}}`;
}

function assertStoryHolds(t, rules, played, expectations) {
  const input_series = inputSeries(played.map(({ seen }) => seen));
  return assertPromtoolPasses(t, rules, { interval: "1m", input_series, ...expectations });
}

/** Has promtool compare every alert that fires with those that the gateway fired, minute by minute. */
async function assertPromtoolAgrees(t, rules, timeline, checks, owners) {
  const subject = judged(timeline.kind, { checks, owners });
  const played = await play(timeline, subject, subject.page);
  const alerts = played.map(({ firing }) =>
    firing.map(({ alert, severity, labels }) => {
      const all = { ...commonLabels(timeline.kind), ...labels, alertname: alert, severity, alertstate: "firing" };
      return { labels: `ALERTS${labelText(all)}`, value: 1 };
    }),
  );
  const texts = alerts.map((each) => JSON.stringify(each));
  const compared = [...played.keys()].filter((minute) => isSettled(texts, minute));
  const expectations = compared.map((minute) => ({
    expr: 'ALERTS{alertstate="firing"}',
    eval_time: `${minute}m`,
    exp_samples: alerts[minute],
  }));
  await assertStoryHolds(t, rules, played, { promql_expr_test: expectations });

  const fires = (minute) => played[minute].firing.some(({ alert }) => alert === timeline.alert);
  return new Set(compared.filter(fires).map((minute) => played[minute].phase));
}

describe("promtool and the gateway agree", { concurrency: 2 }, () => {
  for (const timeline of timelines) {
    test(`on when ${timeline.alert} fires`, async (t) => {
      const phases = await assertPromtoolAgrees(t, rulesOf(t, { checks: EVERY_CHECK }), timeline, EVERY_CHECK);
      assert.equal([...phases][0], "fault");
    });
  }
});

test("they agree on thresholds, durations, exclusions and checks that are turned off", async (t) => {
  const checks = {
    DiskLow: { threshold: "17GiB", for: "2m", severity: "warning" },
    DiskWillFill: false,
    QueueWithoutConsumers: { exclude: ["ord?rs", "a.b(c)*"] },
  };
  const command = launchBrokerscope(t, ["rules", "--config", configFile(t, { checks })]);
  assert.equal(await command.exited, 0);
  const rules = join(temporaryDirectory(t), "rules.yml");
  writeFileSync(rules, command.output.stdout);

  const phasesOf = (name) =>
    assertPromtoolAgrees(
      t,
      rules,
      timelines.find(({ alert }) => alert === name),
      checks,
    );
  assert.deepEqual([...(await phasesOf("DiskLow"))], ["near", "fault"]);
  assert.deepEqual([...(await phasesOf("DiskWillFill"))], []);
  assert.deepEqual([...(await phasesOf("QueueWithoutConsumers"))], []);
});

test("they agree on whose settings hold for a queue, and on its team", async (t) => {
  const owners = [
    { team: "audit", queues: ["pay.audit"] },
    { team: "payments", queues: ["pay.*"], checks: { QueueDeep: { threshold: 10, for: "3m", severity: "critical" } } },
    { team: "mail", vhosts: ["mail"], checks: { QueueDeep: false } },
  ];
  const checks = { QueueDeep: { threshold: 100 } };
  const depths = { "/ pay.audit": 50, "/ pay.in": 50, "mail pay.out": 500, "mail out": 500, "/ a": 50, "/ b": 500 };
  const series = Object.entries(depths).map(([name, depth]) => {
    const [vhost, queue] = name.split(" ");
    return [broker.queueDepth, depth, { vhost, queue }];
  });
  const minutes = Array.from({ length: 8 }, () => ({ phase: "fault", series }));
  const timeline = { alert: "QueueDeep", kind: "lavinmq", minutes };
  await assertPromtoolAgrees(t, rulesOf(t, { checks, owners }), timeline, checks, owners);
  const { firing } = (await play(timeline, judged("lavinmq", { checks, owners }))).at(-1);
  assert.deepEqual(
    firing.map(({ labels, severity }) => [labels.queue, labels.team, severity]),
    [
      ["b", undefined, "warning"],
      ["pay.out", "payments", "critical"],
      ["pay.in", "payments", "critical"],
    ],
  );
});

test("one burst of losses in a queue fires the queue's rule, and not also the node's", async (t) => {
  for (const [alert, burst] of [
    ["MessagesDiscarded", { overflowed: 60, workOverflowed: 60 }],
    ["RetriesExhausted", { exhausted: 5, workExhausted: 5 }],
  ]) {
    const phases = [
      ["healthy", {}, 10],
      ["fault", burst, 1],
      ["healthy", {}, 15],
    ];
    const subject = judged("lavinmq");
    const played = await play({ minutes: minutesOf("lavinmq", phases) }, subject, subject.page);
    const firings = (matcher) => `count_over_time(ALERTS{alertname="${alert}",alertstate="firing",${matcher}}[25m])`;
    await assertStoryHolds(t, rulesOf(t, {}), played, {
      promql_expr_test: [
        { expr: `count(${firings('queue="work"')})`, eval_time: "25m", exp_samples: [{ labels: "{}", value: 1 }] },
        { expr: firings('queue=""'), eval_time: "25m", exp_samples: [] },
      ],
    });
  }
});

test("a rule's summary reads as the gateway's does", async (t) => {
  const subject = judged("solace");
  const played = await play(
    timelines.find(({ alert }) => alert === "LimitHigh"),
    subject,
    subject.page,
  );
  const minute = played.findIndex(({ firing }) => firing.length > 0);
  const [{ alert, severity, labels, summary }] = played[minute].firing;
  const expected = {
    exp_labels: { ...commonLabels("solace"), ...labels, severity },
    exp_annotations: { summary, description: adviceForAll(checkNamed(alert)) },
  };
  await assertStoryHolds(t, join(ROOT, "config/rules.yml"), played, {
    alert_rule_test: [{ eval_time: `${minute}m`, alertname: alert, exp_alerts: [expected] }],
  });
});

test("each rule's condition holds in VictoriaMetrics, fed by OTLP, when it does in the gateway", async (t) => {
  const database = await startVictoriaMetrics(t);
  const log = pino({ level: "silent" });
  const exporters = [{ type: "otlp", endpoint: database.otlpEndpoint }];
  const config = parseConfig({ state_dir: temporaryDirectory(t), exporters });
  const delivery = await Delivery.open(config, { log, clock: systemClock });
  const pool = new Pool(config.workers, config.limits.max_line_size, log);
  defer(t, () => Promise.all([delivery.close(), pool.close()]));
  const publisher = new Publisher(pool, () => delivery.exporters);
  const startMs = (Math.floor(Date.now() / MINUTE) - 24 * 60) * MINUTE;

  const stories = [];
  for (const timeline of timelines) {
    const publish = (change) => publisher.publish([change]);
    // A little before each minute, so that the checks' own commit is inside it too.
    const clock = fakeClock(startMs - 10);
    // Without a duration, a check shows as soon as its condition holds.
    const checks = { [timeline.alert]: { ...EVERY_CHECK[timeline.alert], for: "0s" } };
    const subject = judged(timeline.kind, { node: timeline.alert, clock, publish, checks });
    stories.push({ name: timeline.alert, played: await play(timeline, subject) });
  }
  await eventually(() => assert.equal(delivery.exporters[0].status().backlog.points, 0), 120_000);
  await database.flush();

  const tuned = tune(allChecks, parseConfig({ checks: EVERY_CHECK }).checks);
  const conditions = new Map(tuned.map(({ name, condition }) => [name, condition.promql(name)]));
  for (const { name, played } of stories) {
    await t.test(name, async () => {
      const holds = played.map(({ holding }) => holding.some(({ alert }) => alert === name));
      const range = { start: startMs / 1000, end: startMs / 1000 + (played.length - 1) * 60, step: 60, nocache: 1 };
      const body = new URLSearchParams({ query: conditions.get(name), ...range });
      const reply = await (await fetch(`${database.url}/api/v1/query_range`, { method: "POST", body })).json();
      assert.equal(reply.status, "success", reply.error);
      const own = reply.data.result.filter(({ metric }) => metric.service_instance_id === name);
      assert.equal(own.length, 1, "one alert, whatever the role");
      const minutes = new Set(own[0].values.map(([time]) => (time - range.start) / 60));
      // Between its two thresholds LimitHigh reads ALERTS, which only a running vmalert writes.
      const isHeldOver = (minute) => name === "LimitHigh" && /20%/.test(played[minute].holding[0]?.summary);
      const differing = [...holds.keys()].filter(
        (minute) => isSettled(holds, minute, 2) && holds[minute] !== minutes.has(minute) && !isHeldOver(minute),
      );
      assert.deepEqual(differing, []);
    });
  }
});
