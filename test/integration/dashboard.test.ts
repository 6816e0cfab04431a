import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { startFleet } from "../../tools/demo/fleet.js";
import { systemClock } from "../../src/runtime/clock.js";
import { startServer } from "../../src/server/server.js";
import { defer, eventually, fixture, ROOT, serve } from "../../tools/rig/basics.js";
import { startGateway } from "../support/gateway.js";
import { startPrometheus, startVictoriaMetrics } from "../../tools/rig/programs.js";
import { startRabbitmqSimulator } from "../../tools/simulators/rabbitmq.js";
import { ANY_PORT } from "../support/server.js";
import { link } from "../../tools/simulators/solace/state.js";

const { panels, templating } = JSON.parse(readFileSync(join(ROOT, "config/grafana/brokerscope.json")));
const queries = panels.flatMap(({ title, targets = [] }) => targets.map((target) => ({ title, ...target })));
const ALL = Object.fromEntries(templating.list.map(({ name, allValue }) => [name, allValue]));
/** The simulated brokers lose no messages, so these panels can only be shown to be valid. */
const ONLY_WITH_LOSSES = ["Lost or refused, by queue", "Unroutable, by exchange", "Soonest full"];
const TIMEOUT_MS = 60_000;

/** Fills in the variables, as Grafana does. */
function expand(text, chosen) {
  const values = { ...ALL, __rate_interval: "20s", ...chosen };
  return text.replace(/\$(\w+)/g, (_, name) => values[name] ?? assert.fail(`$${name} is no variable`));
}

/** The demo's fleet and a RabbitMQ pair, with something wrong for each of the panels that list what is wrong. */
async function startTroubledFleet(t, victoria) {
  const fleet = await startFleet(t);
  fleet.orders.declare({ vhost: "shop", name: "abandoned", ready: 7, consumers: 0, perSecond: 0, state: "closed" });
  fleet.rabbitmq.alarm = "memory";
  for (const { state } of fleet.solace) state.links = [link("bridge", "east")];
  const pair = [];
  for (const [name, peer, ready] of [
    ["left", "right", 100],
    ["right", "left", 20],
  ]) {
    const queues = [
      { name: `on.${name}`, ready },
      { name: "lost", state: "down" },
    ];
    const node = await startRabbitmqSimulator(t, { name, queues, peers: [{ name: peer, running: true }] });
    pair.push({ ...node.config, cluster: "pair" });
  }
  const dead = await startRabbitmqSimulator(t, { name: "dead", down: true });
  const ticker = setInterval(() => {
    fleet.advance(0.2);
    fleet.log(fleet.lavinmq[0], 'INFO lmq.amqp.connection_factory Authentication failure for user "app"');
  }, 200);
  defer(t, () => clearInterval(ticker));

  const etcd = await serve(t, async (request, response) => {
    if (request.url === "/health") return void response.end('{"health":"true"}');
    if (request.url !== "/v3/kv/range") return void response.writeHead(404).end();
    const { range_end } = await json(request);
    response.end(fixture(`lavinmq/etcd/${range_end ? "leader-prefix" : "isr"}-healthy.json`));
  });
  const more = { lavinmq: { etcd: { url: etcd, expected_replicas: 3 } }, solace: { intervals: { spool_stats: "1s" } } };
  const brokers = [...fleet.config.brokers, ...pair, dead.config].map((broker) => ({
    ...broker,
    ...more[broker.type],
  }));
  const { gateway, log } = await startGateway(
    t,
    { ...fleet.config, brokers, interval: "1s", server: ANY_PORT },
    { clock: systemClock, exporter: { endpoint: victoria.otlpEndpoint } },
  );
  const server = await startServer(gateway, gateway.config.server, log);
  defer(t, server.close);
  await gateway.start();
  return { fleet, address: new URL(server.url).host };
}

test("the Grafana dashboard", async (t) => {
  const victoria = await startVictoriaMetrics(t);
  const { fleet, address } = await startTroubledFleet(t, victoria);
  const prometheus = await startPrometheus(t, {
    global: { scrape_interval: "1s" },
    scrape_configs: [{ job_name: "sidecars", honor_labels: true, static_configs: [{ targets: [address] }] }],
  });

  for (const [name, database] of Object.entries({
    "Prometheus by scrape": prometheus,
    "VictoriaMetrics by OTLP": victoria,
  })) {
    const settled = (check) =>
      eventually(async () => {
        await database.flush?.();
        await check();
      }, TIMEOUT_MS);
    const panel = (title, chosen) =>
      database.query(expand(queries.find((query) => query.title === title).expr, chosen));
    const labelsOf = async (label, ...asked) =>
      [...new Set((await panel(...asked)).map(({ labels }) => labels[label]))].sort();

    await t.test(`every query has data in ${name}, and a legend that tells its lines apart`, () =>
      settled(async () => {
        const faulty = [];
        for (const { title, expr, legendFormat = "" } of queries) {
          const found = await database.query(expand(expr));
          const legends = found.map(({ labels }) => legendFormat.replace(/{{(\w+)}}/g, (_, key) => labels[key] ?? ""));
          if (
            (found.length === 0 && !ONLY_WITH_LOSSES.includes(title)) ||
            found.some(({ value }) => !Number.isFinite(value))
          )
            faulty.push(`${title}: ${expr}`);
          if (legendFormat && new Set(legends).size < legends.length) faulty.push(`${title}: ${legendFormat}`);
        }
        assert.deepEqual(faulty, []);
      }),
    );

    await t.test(`the variables offer and select clusters, nodes and roles in ${name}`, () =>
      settled(async () => {
        const offered = async (variable, chosen) => {
          const { query } = templating.list.find((one) => one.name === variable);
          const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(expand(query, chosen));
          const reply = await fetch(
            `${database.url}/api/v1/label/${label}/values?match[]=${encodeURIComponent(selector)}`,
          );
          return (await reply.json()).data.sort();
        };
        assert.deepEqual(await offered("cluster"), ["orders", "pair", "trading"]);
        assert.deepEqual(await offered("node", { cluster: "trading" }), ["solace-a", "solace-b"]);
        assert.deepEqual(await offered("role", { cluster: "orders" }), ["follower", "leader"]);
        // rabbit-1 has no cluster.
        assert.deepEqual(await labelsOf("broker_node", "Depth"), [
          "lavinmq-1",
          "left",
          "rabbit-1",
          "right",
          "solace-a",
        ]);
        assert.deepEqual(await labelsOf("broker_node", "Depth", { node: "rabbit-1" }), ["rabbit-1"]);
        assert.deepEqual(await labelsOf("broker_node", "Nodes", { role: "(follower|standby)" }), [
          "lavinmq-2",
          "solace-b",
        ]);
      }),
    );

    await t.test(`nothing is counted twice in ${name}`, () =>
      settled(async () => {
        const values = async (...asked) => (await panel(...asked)).map(({ value }) => value);
        assert.deepEqual(await values("Ready messages", { cluster: "pair" }), [120]);
        assert.deepEqual(await values("Unhealthy queues", { cluster: "pair" }), [1]);
        assert.deepEqual(await values("Brokers down"), [1]);
        assert.deepEqual(await values("Replicas in sync"), [2]);
      }),
    );
  }

  await t.test("after a failover the queues are counted on the new leader alone", async () => {
    fleet.orders.queues = fleet.orders.queues.filter(({ name }) => name === "abandoned");
    for (const node of fleet.lavinmq) node.leading = !node.leading;
    const ready = queries.find(({ title }) => title === "Ready messages").expr;
    await eventually(async () => {
      await victoria.flush();
      for (const { query } of [prometheus, victoria]) {
        assert.equal((await query(expand(ready, { cluster: "orders" })))[0]?.value, 7);
        assert.equal((await query(expand(ready, { node: "lavinmq-2", role: "leader" })))[0]?.value, 7);
      }
    }, TIMEOUT_MS);
  });
});
