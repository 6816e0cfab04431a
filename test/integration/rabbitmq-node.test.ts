import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { systemClock } from "../../src/runtime/clock.js";
import { eventually } from "../../tools/rig/basics.js";
import { startGateway } from "../support/gateway.js";
import { configFile, freePort, launchBrokerscope, startVictoriaMetrics } from "../../tools/rig/programs.js";
import { addMonitor, connectTo } from "../support/rabbitmq-clients.js";
import { startRabbitmq } from "../support/rabbitmq.js";

const TIMEOUT_MS = 90_000;
const QUOTED = 'say "hi", {twice} \\';

const ALARMS = {
  memory: {
    raise: ["set_vm_memory_high_watermark", "absolute", "10MB"],
    clear: ["set_vm_memory_high_watermark", "0.9"],
    passive: { command: "once", status: 0, prints: /^broker_publishing_blocked\{.*\} 1$/m },
  },
  disk: {
    raise: ["set_disk_free_limit", "1000000GB"],
    clear: ["set_disk_free_limit", "1MB"],
    passive: { command: "doctor", status: 2, prints: /PublishersBlocked/ },
  },
};

for (const version of [3, 4]) {
  test(`one RabbitMQ ${version} node`, async (t) => {
    const node = await startRabbitmq(t, { version });
    const management = await addMonitor(node);
    const broker = { type: "rabbitmq", url: node.metricsUrl, management, tcp_check: `127.0.0.1:${node.amqpPort}` };
    const watch = (inner, settings) =>
      startGateway(inner, { brokers: [{ ...broker, ...settings }] }, { clock: systemClock });
    const client = await connectTo(t, node);
    await client.fill("orders", 137);
    await client.fill(QUOTED, 11, "quorum");
    await client.fill("audit", 3, "stream");

    await t.test("a depth is read back from VictoriaMetrics by name, queue and role", async (t) => {
      const database = await startVictoriaMetrics(t);
      const config = configFile(t, {
        interval: "1s",
        host: false,
        server: { listen: `127.0.0.1:${await freePort()}` },
        brokers: [{ type: "rabbitmq", url: node.metricsUrl }],
        exporters: [{ type: "otlp", endpoint: database.otlpEndpoint }],
      });
      const { output } = launchBrokerscope(t, ["run", "--config", config]);
      for (const [queue, depth] of Object.entries({ orders: 137, [QUOTED]: 11 })) {
        await eventually(async () => {
          await database.flush();
          const found = await database.query(
            `broker_queue_depth{queue=${JSON.stringify(queue)},broker_role="standalone"}`,
          );
          assert.deepEqual(
            found.map(({ value }) => value),
            [depth],
            output.stderr,
          );
        }, TIMEOUT_MS);
      }
    });

    await t.test("the least privileges are enough for every endpoint", async (t) => {
      const { round, gateway } = await watch(t);
      await eventually(async () => {
        const points = await round();
        assert.equal(points.value("broker.queue.depth", { queue: QUOTED }), 11);
        assert.equal(points.value("broker.queue.info", { queue: "audit", queue_type: "stream" }), 1);
        assert.equal(points.value("broker.queues.unhealthy"), 0);
        assert.equal(points.value("broker.publishing.blocked"), 0);
        assert.equal(points.value("broker.port.open"), 1);
        assert.deepEqual(
          gateway.status().resources[0].endpoints.filter(({ error }) => error),
          [],
        );
      }, TIMEOUT_MS);
    });

    await t.test("a vhost without a permission entry is reported, not taken as healthy", async (t) => {
      await node.api("PUT", "/api/vhosts/billing", {});
      const some = await watch(t);
      assert.equal((await some.round()).value("broker.queues.unhealthy"), undefined);
      assert.match(some.endpoint("queues").warnings[0].message, /"billing"/);
      const none = await watch(t, { vhosts: ["billing"] });
      await none.round();
      assert.equal(none.endpoint("queues").error.code, "NO_VHOST_ACCESS");

      await addMonitor(node, ["billing"]);
      assert.equal((await (await watch(t)).round()).value("broker.queues.unhealthy"), 0);
    });

    for (const [kind, { raise, clear, passive }] of Object.entries(ALARMS)) {
      await t.test(`a ${kind} alarm shows with its blocked publisher, and clears`, async (t) => {
        const { round } = await watch(t);
        const shows = (expected) =>
          eventually(async () => {
            const points = await round();
            const throttled = (state) => points.value("broker.connections.throttled", { state });
            const alarm = points.value("broker.alarm", { kind });
            const publishing = points.value("broker.publishing.blocked");
            assert.deepEqual(
              { alarm, publishing, blocked: throttled("blocked"), blocking: throttled("blocking") },
              expected,
            );
          }, TIMEOUT_MS);

        const publisher = await connectTo(t, node);
        await node.ctl(...raise);
        await shows({ alarm: 1, publishing: 1, blocked: 0, blocking: 2 });
        const told = once(publisher.connection, "blocked");
        publisher.channel.sendToQueue("nowhere", Buffer.from("held"));
        await told;
        await shows({ alarm: 1, publishing: 1, blocked: 1, blocking: 1 });

        const server = { listen: `127.0.0.1:${await freePort()}` };
        const config = configFile(t, { host: false, server, brokers: [broker] });
        const { exited, output } = launchBrokerscope(t, [passive.command, "--config", config]);
        assert.equal(await exited, passive.status, output.stderr);
        assert.match(output.stdout, passive.prints);

        await node.ctl(...clear);
        await shows({ alarm: 0, publishing: 0, blocked: 0, blocking: 0 });
      });
    }
  });
}

test("a RabbitMQ that keeps no statistics gives no count of blocked connections", async (t) => {
  const node = await startRabbitmq(t, { settings: { "management_agent.disable_metrics_collector": true } });
  await connectTo(t, node);
  const brokers = [{ type: "rabbitmq", url: node.metricsUrl, management: await addMonitor(node) }];
  const { round, endpoint } = await startGateway(t, { brokers }, { clock: systemClock });
  const points = await round();
  assert.deepEqual(points.find("broker.connections.throttled"), []);
  assert.equal(endpoint("connections").error.code, "STATISTICS_DISABLED");
  assert.equal(points.value("broker.queues.unhealthy"), 0);
});
