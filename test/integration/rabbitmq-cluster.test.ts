import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../src/runtime/clock.js";
import { eventually } from "../../tools/rig/basics.js";
import { Points, startGateway } from "../support/gateway.js";
import { pointsOf } from "../../tools/rig/otlp.js";
import { addMonitor, connectTo } from "../support/rabbitmq-clients.js";
import { startCluster } from "../support/rabbitmq.js";

const TIMEOUT_MS = 90_000;

const states = (points, name, key) =>
  Object.fromEntries(points.find(name).map(({ labels }) => [labels[key], labels.state]));

for (const version of [3, 4]) {
  test(`a cluster of three RabbitMQ ${version} nodes`, async (t) => {
    const nodes = await startCluster(t, { version });
    const [first, second, third] = nodes;
    const login = await addMonitor(first);
    const beside = (node, management) => ({
      type: "rabbitmq",
      node: node.name,
      url: node.metricsUrl,
      management: { ...login, url: node.managementUrl, ...management },
    });
    const watch = (inner, brokers) => startGateway(inner, { interval: "1s", brokers }, { clock: systemClock });
    const until = ({ round }, check) => eventually(async () => check(await round()), TIMEOUT_MS);

    // A drain restarts the node's quorum queue members, which may move a leader, so it comes before the queues exist.
    if (version === 4) {
      await t.test("a drained peer is in maintenance", async (t) => {
        const sidecar = await watch(t, [beside(first)]);
        const peers = (expected) =>
          until(sidecar, (points) => assert.deepEqual(states(points, "broker.peer.unavailable", "peer"), expected));
        await second.tool("rabbitmq-upgrade", "drain");
        await peers({ [second.name]: "maintenance" });
        await second.tool("rabbitmq-upgrade", "revive");
        await peers({});
      });
    }

    const client = await connectTo(t, first);
    await client.fill("classic.1", 10);
    await client.fill("replicated", 100, "quorum");
    await (await connectTo(t, third)).fill("classic.3", 30);

    await t.test("a sum over the nodes counts each message and each blocked connection once", async (t) => {
      const sidecars = await watch(
        t,
        nodes.map((node) => beside(node)),
      );
      const sum = (points, name, labels) => points.find(name, labels).reduce((total, { value }) => total + value, 0);
      await until(sidecars, (points) =>
        assert.equal(sum(points, "broker.messages.ready", { "broker.role": "peer" }), 140),
      );

      await third.ctl("set_vm_memory_high_watermark", "absolute", "10MB");
      await until(sidecars, (points) => assert.equal(sum(points, "broker.publishing.blocked"), 3));
      client.channel.sendToQueue("nowhere", Buffer.from("held"));
      await until(sidecars, (points) => {
        const here = { "broker.node": first.name };
        assert.equal(points.value("broker.alarm", { ...here, kind: "memory" }), 0);
        assert.equal(points.value("broker.peer.alarm", { ...here, peer: third.name, kind: "memory" }), 1);
        assert.equal(points.value("broker.connections.throttled", { ...here, state: "blocked" }), 1);
        assert.equal(sum(points, "broker.connections.throttled", { state: "blocked" }), 1);
      });
      await third.ctl("set_vm_memory_high_watermark", "0.9");
      await until(sidecars, (points) =>
        assert.equal(points.find("broker.publishing.blocked").filter(({ value }) => value === 0).length, 3),
      );
    });

    await t.test("totals keep arriving while a frozen peer hangs the API", async (t) => {
      third.kill("SIGSTOP");
      const { gateway, receiver, endpoint } = await watch(t, [beside(first, { timeout: "10m" })]);
      await gateway.start();
      const answers = () => endpoint("peers").successes + endpoint("peers").failures;
      const arrived = (name) => new Points(receiver.requests.flatMap(({ decoded }) => pointsOf(decoded))).find(name);
      // The API may answer once more from its cache. After that, six rounds must pass within one hung call.
      await eventually(async () => {
        const [answersBefore, roundsBefore] = [answers(), arrived("broker.messages.ready").length];
        await eventually(() => assert.ok(arrived("broker.messages.ready").length >= roundsBefore + 6));
        assert.equal(answers(), answersBefore);
      }, 40_000);
      assert.equal(endpoint("metrics").failures, 0);
      assert.equal(arrived("broker.messages.ready").at(-1).value, 110);
      assert.ok(arrived("broker.publishing.blocked").length >= 5);
    });

    await t.test("a killed peer is named with its queue, and a second one leaves a minority", async (t) => {
      const sidecar = await watch(t, [beside(first)]);
      const shows = (peers, queues) =>
        until(sidecar, (points) => {
          const unreachable = Object.fromEntries(peers.map(({ name }) => [name, "unreachable"]));
          assert.deepEqual(states(points, "broker.peer.unavailable", "peer"), unreachable);
          assert.equal(points.value("broker.peers.unreachable", { "broker.role": "peer" }), peers.length);
          assert.deepEqual(states(points, "broker.queue.unhealthy", "queue"), queues);
        });
      third.kill("SIGKILL");
      await shows([third], { "classic.3": "down" });
      second.kill("SIGKILL");
      await shows([second, third], { "classic.3": "down", replicated: "minority" });
    });
  });
}
