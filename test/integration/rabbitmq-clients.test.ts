import assert from "node:assert/strict";
import { test } from "node:test";
import amqp from "amqplib";
import mqtt from "mqtt";
import rhea from "rhea";
import { broker } from "../../src/catalog/broker.js";
import { queueCounters, queueReading } from "../../src/catalog/ledger-inputs.js";
import { reasonFor } from "../../src/catalog/reasons.js";
import { defer, eventually } from "../../tools/rig/basics.js";
import { freePort } from "../../tools/rig/programs.js";
import { startCluster } from "../../tools/rig/rabbitmq.js";
import { startGateway } from "../support/gateway.js";
import { addMonitor, connectTo } from "../support/rabbitmq-clients.js";

const PLUGINS = ["rabbitmq_mqtt", "rabbitmq_shovel_management", "rabbitmq_federation_management"];
const TIMEOUT_MS = 45_000;
const inRoot = (queue) => ({ vhost: "/", queue });

async function client(t, node, name) {
  const connection = await amqp.connect(node.amqpUrl, { clientProperties: { connection_name: name } });
  connection.on("error", () => {});
  defer(t, () => void connection.close().catch(() => {}));
  return connection.createChannel();
}

/** A gateway whose rounds are repeated until `expect` holds. */
async function watch(t, entry) {
  const sidecar = await startGateway(t, { brokers: [{ type: "rabbitmq", ...entry }] });
  const { resource, sources } = sidecar.gateway.targets[0].runner;
  const until = (expect) => eventually(async () => expect(await sidecar.round()), TIMEOUT_MS);
  const culprits = async (suspicion, labels = {}) => {
    const source = sources.find((one) => one.culprits);
    return (await source.culprits([{ suspicion, labels }], new AbortController().signal))[0];
  };
  return { ...sidecar, resource, until, culprits };
}

for (const version of [3, 4]) {
  test(`RabbitMQ ${version}: clients and links of a cluster`, async (t) => {
    const [first, second] = await startCluster(t, { version, size: 2 });
    const mqttPort = await freePort();
    // Only one node may listen on a port, so these settings are not for the whole cluster.
    await first.ctl(
      "eval",
      `application:set_env(rabbitmq_mqtt, tcp_listeners, [{"127.0.0.1", ${mqttPort}}], [{persistent, true}]).`,
    );
    await first.tool("rabbitmq-plugins", "enable", ...PLUGINS);
    // 3.10 takes MQTT clients only while most nodes have the plugin.
    await second.ctl("eval", "application:set_env(rabbitmq_mqtt, tcp_listeners, [], [{persistent, true}]).");
    await second.tool("rabbitmq-plugins", "enable", "rabbitmq_mqtt");
    const management = await addMonitor(first);
    const { until, resource, culprits, gateway } = await watch(t, { url: first.metricsUrl, management });
    const { channel, fill } = await connectTo(t, first);
    const consumed = (queue) => resource.value(queueCounters.consumed, inRoot(queue));

    await t.test("a consumer on another node that acknowledges nothing stands still, and is named", async (t) => {
      await fill("invoices", 80, "quorum");
      await fill("steady", 20);
      const stuck = await client(t, second, "invoice-worker");
      await stuck.prefetch(50);
      await stuck.consume("invoices", () => {});
      const busy = await client(t, second, "busy-worker");
      await busy.prefetch(1);
      await busy.consume("steady", (message) => {
        channel.sendToQueue("steady", message.content);
        const timer = setTimeout(() => busy.ack(message), 100);
        defer(t, () => clearTimeout(timer));
      });

      await until(() => {
        assert.ok(consumed("steady") > 0);
        const inputs = [queueCounters.published, queueCounters.delivered, queueReading.unacked];
        assert.deepEqual(
          inputs.map((metric) => resource.value(metric, inRoot("invoices"))),
          [80, 50, 50],
        );
        assert.equal(consumed("invoices"), undefined);
      });
      await until(async () => {
        const [{ address, connection, ...holder }, ...others] = await culprits("unacked", inRoot("invoices"));
        assert.deepEqual([holder, others], [{ name: "invoice-worker", user: "guest", unacked: 50 }, []]);
        assert.match(address, /^127\.0\.0\.1:\d+$/);
        assert.ok(connection.startsWith(address));
      });
      assert.equal((await culprits("unacked"))[0].name, "invoice-worker");
    });

    await t.test("a client that leaks connections and one that floods are named", async (t) => {
      for (let number = 0; number < 20; number++) await client(t, first, `leaky#${number}`);
      const flood = await client(t, first, "flood");
      await channel.assertQueue("capped", { arguments: { "x-max-length": 10 } });
      for (let sent = 0; sent < 5000; sent++) flood.sendToQueue("capped", Buffer.from("message"));
      await until(async () => {
        const [{ name, connections, address }] = await culprits("connections");
        assert.deepEqual([name, connections, address], ["leaky#*", 20, "127.0.0.1"]);
        const publishers = await culprits("publishing", inRoot("capped"));
        assert.deepEqual(
          publishers.map(({ name, published }) => [name, published]),
          [["flood", 5000]],
        );
        assert.equal((await culprits("bytes"))[0].name, "flood");
      });
      await until((points) => assert.equal(points.value("broker.queue.full", inRoot("capped")), 1));
    });

    await t.test("a client that leaks exclusive queues, and the limit of its vhost, are seen", async (t) => {
      await first.api("PUT", "/api/vhost-limits/%2F/max-queues", { value: 1000 });
      // The owners of the queues in the first listing are never looked up.
      await until(() => {});
      const leak = await client(t, first, "queue-leak");
      // Rounds follow each other at once here, so the broker's statistics must be given time to know the connection.
      await eventually(async () =>
        assert.ok(
          (await first.api("GET", "/api/connections")).some(
            (one) => one.user_provided_name === "queue-leak" && one.recv_oct,
          ),
        ),
      );
      let last;
      for (let count = 0; count < 12; count++) last = await leak.assertQueue("", { exclusive: true });
      await eventually(async () => assert.equal((await first.api("GET", `/api/queues/%2F/${last.queue}`)).messages, 0));
      await until(async (points) => {
        assert.ok(points.value("broker.limit.utilization", { limit: "vhost_queues" }) >= 0.012);
        const [{ name, queues }] = await culprits("publishing", { limit: "vhost_queues", vhost: "/" });
        assert.deepEqual([name, queues], ["queue-leak", 12]);
      });
    });

    await t.test("a shovel and a federation link that cannot connect are down, with the reason", async () => {
      const closed = `amqp://user:link-password@127.0.0.1:${await freePort()}`;
      const shovel = (to) => ({
        value: { "src-uri": "amqp://", "src-queue": "outbox", "dest-uri": to, "dest-queue": "inbox" },
      });
      await first.api("PUT", "/api/parameters/shovel/%2F/works", shovel("amqp://"));
      await first.api("PUT", "/api/parameters/shovel/%2F/refused", shovel(closed));
      await first.api("PUT", "/api/parameters/federation-upstream/%2F/far", { value: { uri: closed } });
      await channel.assertExchange("events", "fanout");
      await first.api("PUT", "/api/policies/%2F/federate", {
        pattern: "^events$",
        definition: { "federation-upstream-set": "all" },
      });
      await until((points) => {
        const links = points
          .find("broker.link.up")
          .map(({ labels, value }) => [`${labels.kind} ${labels.link}`, value]);
        assert.deepEqual(Object.fromEntries(links), {
          "shovel works": 1,
          "shovel refused": 0,
          "federation far/events": 0,
        });
        assert.match(reasonFor(resource, broker.linkUp, { link: "far/events" }), /econnrefused/);
      });
      assert.doesNotMatch(reasonFor(resource, broker.linkUp, { link: "refused" }), /link-password/);
    });

    const connectMqtt = async (t, options) => {
      const url = `mqtt://guest:guest@127.0.0.1:${mqttPort}`;
      const connected = await mqtt.connectAsync(url, { reconnectPeriod: 0, ...options });
      defer(t, () => connected.endAsync(true));
      return connected;
    };

    await t.test("an MQTT publish without subscribers is not counted as dropped, and one of AMQP's is", async (t) => {
      const meter = await connectMqtt(t);
      // From 3.12 the management API counts none of MQTT's messages.
      const watchers = [{ until }, ...(version === 3 ? [await watch(t, { url: false, management })] : [])];
      const expectAll = async (expected) => {
        for (const watcher of watchers) {
          await watcher.until((points) => {
            const count = (outcome) => points.value("broker.messages.unroutable", { outcome });
            assert.deepEqual([count("unsubscribed"), count("dropped")], expected);
          });
        }
      };
      await expectAll([0, 0]);
      for (let sent = 0; sent < 3; sent++) await meter.publishAsync("nobody/listens", "message");
      await expectAll([3, 0]);
      channel.publish("amq.direct", "nowhere", Buffer.from("message"));
      await expectAll([3, 1]);
      await until(async (points) => {
        assert.equal(points.value("broker.exchange.messages.unroutable", { exchange: "amq.direct" }), 1);
        assert.equal((await culprits("unroutable", { vhost: "/", exchange: "amq.direct" }))[0].unroutable, 1);
      });
    });

    // 3.10 passes both through AMQP channels, whose statistics tell all.
    if (version === 4) {
      await t.test("MQTT and AMQP 1.0 consumers that acknowledge nothing stand still through heartbeats", async (t) => {
        const subscriber = await connectMqtt(t, { clientId: "stuck", clean: false, keepalive: 0 });
        await subscriber.subscribeAsync("heat", { qos: 1 });
        subscriber.handleMessage = () => {};
        // The client reads no more, so it would miss the answers to pings of its own and hang up.
        let pings = 0;
        const pinger = setInterval(() => (pings++, subscriber.stream.write(Buffer.from([0xc0, 0]))), 300);
        defer(t, () => clearInterval(pinger));
        for (let sent = 0; sent < 30; sent++)
          channel.publish("amq.topic", "heat", Buffer.from("21"), { persistent: true });

        await fill("modern", 30, "quorum");
        const login = { username: "guest", password: "guest", reconnect: false };
        const connection = rhea.connect({
          host: "127.0.0.1",
          port: second.amqpPort,
          container_id: "ledger-2",
          ...login,
        });
        connection.on("disconnected", () => {});
        defer(t, () => connection.close());
        connection.open_receiver({ source: "/queues/modern", credit_window: 0, autoaccept: false }).add_credit(5);

        const queues = ["mqtt-subscription-stuckqos1", "modern"];
        let since;
        await until(() => {
          const figures = queues.map((queue) => resource.value(queueReading.uncountedProgress, inRoot(queue)));
          if (figures.includes(undefined) || String(figures) !== since?.figures)
            since = { figures: String(figures), pings };
          assert.ok(pings - since.pings > 40, since.figures);
        });
        const holders = await Promise.all(queues.map((queue) => culprits("unacked", inRoot(queue))));
        assert.deepEqual(
          holders.map(([{ name }]) => name),
          ["stuck", "ledger-2"],
        );
      });
    }

    await t.test("the management port alone gives the whole cluster", async (t) => {
      const hosted = await watch(t, { url: false, management });
      await hosted.until((points) => {
        assert.equal(points.value("broker.up", { "broker.role": "peer" }), 1);
        assert.equal(points.value("broker.queue.depth", inRoot("invoices")), 80);
        assert.ok(points.value("broker.messages.published") > 5000);
        assert.deepEqual([points.value("broker.cluster.size"), points.value("broker.publishing.blocked")], [2, 0]);
      });
      assert.deepEqual(
        hosted.gateway.status().resources[0].endpoints.filter(({ ok }) => !ok),
        [],
      );
    });

    await t.test("a user without the tag monitoring causes no failure, and a wrong password says so", async (t) => {
      await first.api("PUT", "/api/users/tenant", { password: "right", tags: "management" });
      await first.api("PUT", "/api/permissions/%2F/tenant", { configure: "^$", write: "^$", read: "^$" });
      const tenant = await watch(t, {
        url: false,
        management: { ...management, username: "tenant", password: "right" },
      });
      const errors = async () => {
        await tenant.round();
        const { endpoints } = tenant.gateway.status().resources[0];
        return [...new Set(endpoints.flatMap(({ error }) => error?.message ?? []))];
      };
      assert.deepEqual(await errors(), []);
      await first.api("PUT", "/api/users/tenant", { password: "changed", tags: "management" });
      await errors();
      assert.deepEqual(await errors(), [
        "the management API refused the login of the user tenant with 401 Unauthorized",
      ]);
      await first.api("PUT", "/api/users/tenant", { password: "right", tags: "management" });
      assert.deepEqual(await errors(), []);
    });

    await t.test("the management API of the other node is refused by name", async (t) => {
      const { round, endpoint } = await watch(t, {
        url: first.metricsUrl,
        management: { ...management, url: second.managementUrl },
      });
      assert.equal((await round()).value("broker.publishing.blocked"), undefined);
      assert.match(
        endpoint("alarms").error.message,
        /management\.url is rabbit2@localhost .* url is rabbit1@localhost/,
      );
    });

    await t.test("a peer that is stopped, though its Erlang node runs, is unreachable", async () => {
      const troubled = gateway.status().resources[0].endpoints.filter(({ ok, warnings }) => !ok || warnings.length > 0);
      assert.deepEqual(troubled, []);
      await second.ctl("stop_app");
      await until((points) => assert.equal(points.value("broker.cluster.majority"), 0));
      assert.equal(resource.value(broker.peersUnreachable), 1);
      assert.equal(reasonFor(resource, broker.peersUnreachable), second.name);
    });
  });
}
