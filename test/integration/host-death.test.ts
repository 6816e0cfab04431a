/** A host dies with its gateway, so nothing ends its series in a backend that is pushed to. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { ROOT } from "../../tools/rig/basics.js";
import { startVictoriaMetrics } from "../../tools/rig/programs.js";
import { assertPromtoolPasses } from "../support/checks/promtool.js";

const RULES = join(ROOT, "config/rules.yml");
const STEP_SECONDS = 15;
const [DEATH, TAKEOVER, END] = [40, 42, 80];

/** `[labels, value, from, to]`, by metric. Steps count from 0, and `to` is the first without a point. */
function node(job, cluster, name, role, from, to, queues) {
  const labels = { job, instance: name, broker_cluster: cluster, broker_node: name, broker_role: role };
  const total = Object.values(queues).reduce((sum, depth) => sum + depth, 0);
  const series = (metric, value, more) => ({ labels: { __name__: metric, ...labels, ...more }, value, from, to });
  return [
    series("broker_up", 1),
    ...(role === "follower" ? [] : [series("broker_messages_ready", total)]),
    ...Object.entries(queues).flatMap(([queue, depth]) =>
      ["broker_queue_depth", "broker_queue_messages_ready"].map((each) => series(each, depth, { vhost: "/", queue })),
    ),
  ];
}

const SERIES = [
  ...node("lavinmq", "orders", "lavin-1", "leader", 0, DEATH, { jobs: 1000 }),
  ...node("lavinmq", "orders", "lavin-2", "follower", 0, TAKEOVER, {}).map((each) => ({ ...each, ends: true })),
  ...node("lavinmq", "orders", "lavin-2", "leader", TAKEOVER, END, { jobs: 1000 }),
  ...node("rabbitmq", "mail", "rabbit-1", "peer", 0, DEATH, { jobs: 300 }),
  ...node("rabbitmq", "mail", "rabbit-2", "peer", 0, TAKEOVER, { bounces: 20 }),
  ...node("rabbitmq", "mail", "rabbit-2", "peer", TAKEOVER, END, { bounces: 20, jobs: 300 }),
  // Without a cluster's name, two queues of one name are two queues.
  ...node("rabbitmq", "", "alone-1", "standalone", 0, END, { jobs: 5 }),
  ...node("rabbitmq", "", "alone-2", "standalone", 0, END, { jobs: 2 }),
];

const textOf = ({ __name__ = "", ...labels }) =>
  `${__name__}{${Object.entries(labels).flatMap(([key, value]) => (value ? `${key}="${value}"` : []))}}`;
const steps = Array.from({ length: END }, (_, step) => step);

const { panels } = JSON.parse(readFileSync(join(ROOT, "config/grafana/brokerscope.json")));
const panel = (title) => panels.find((each) => each.title === title).targets[0].expr.replace(/\$\w+/g, ".*");
const rules = parse(readFileSync(RULES, "utf8")).groups.flatMap((group) => group.rules);
const rule = (name) => rules.find(({ record, alert }) => (record ?? alert) === name).expr;

/** By query: its one value at a step, or `undefined` where it may have either of two. */
const EXPECTED = [
  [panel("Ready messages"), () => 1327],
  [`sum(${rule("cluster:broker_messages_ready:sum")} and on (broker_cluster) broker_up{job="lavinmq"})`, () => 1000],
  [`sum(${rule("cluster:broker_messages_ready:sum")})`, () => 1327],
  [`sum(${rule("cluster_queue:broker_queue_depth:sum")})`, () => 1327],
  [`sum(${panel("Deepest queues")})`, () => 1327],
  [panel("Brokers down"), (step) => (step < DEATH + 2 ? 0 : step > DEATH + 4 && step < DEATH + 20 ? 2 : undefined)],
  [`count(${rule("NodeSilent")}) or vector(0)`, (step) => (step < DEATH + 2 ? 0 : step > DEATH + 4 ? 2 : undefined)],
];

test("in Prometheus each queue counts once through a host's death, and the silent nodes raise an alert", async (t) => {
  const byText = new Map();
  for (const { labels, value, from, to, ends } of SERIES) {
    const values = byText.get(textOf(labels)) ?? steps.map(() => "_");
    byText.set(textOf(labels), values.fill(value, from, to).fill("stale", to, ends ? to + 1 : to));
  }
  const silent = (job, broker_cluster, name) => ({
    labels: textOf({
      ...{ __name__: "ALERTS", alertname: "NodeSilent", alertstate: "firing", severity: "critical" },
      ...{ job, instance: name, broker_cluster, broker_node: name },
    }),
    value: 1,
  });
  await assertPromtoolPasses(t, RULES, {
    interval: `${STEP_SECONDS}s`,
    input_series: [...byText].map(([series, values]) => ({ series, values: values.join(" ") })),
    promql_expr_test: [
      ...EXPECTED.flatMap(([expr, valueAt]) =>
        steps
          .filter((step) => valueAt(step) !== undefined)
          .map((step) => ({
            expr,
            eval_time: `${step * STEP_SECONDS}s`,
            exp_samples: [{ labels: "{}", value: valueAt(step) }],
          })),
      ),
      {
        expr: 'ALERTS{alertstate="firing"}',
        eval_time: `${(DEATH + 12) * STEP_SECONDS}s`,
        exp_samples: [silent("lavinmq", "orders", "lavin-1"), silent("rabbitmq", "mail", "rabbit-1")],
      },
    ],
  });
});

test("and so it does in VictoriaMetrics", async (t) => {
  const database = await startVictoriaMetrics(t);
  const start = Math.floor(Date.now() / 60_000) * 60 - 3600;
  const lines = SERIES.map(({ labels, value, from, to }) => {
    const timestamps = steps.slice(from, to).map((step) => (start + step * STEP_SECONDS) * 1000);
    return JSON.stringify({ metric: labels, timestamps, values: timestamps.map(() => value) });
  });
  await fetch(`${database.url}/api/v1/import`, { method: "POST", body: lines.join("\n") });
  await database.flush();
  for (const [expr, valueAt] of EXPECTED) {
    for (const step of steps.slice(DEATH - 2).filter((each) => valueAt(each) !== undefined)) {
      const [found] = await database.query(expr, { time: String(start + step * STEP_SECONDS), step: "5m" });
      assert.equal(found?.value, valueAt(step), `at step ${step}: ${expr}`);
    }
  }
});
