/** What the person on call is sent when a node of a real RabbitMQ cluster is drained, restarted or killed. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { eventually, fakeClock } from "../../tools/rig/basics.js";
import { startCluster } from "../../tools/rig/rabbitmq.js";
import { startService } from "../support/services.js";
import { startOnCall } from "../unit/alerting/harness.js";

/** Rounds of 15 seconds. Six minutes are longer than the `for` of every check that a stopped node could fire. */
const SIX_MINUTES = 24;

test("a RabbitMQ cluster, watched both by one gateway and by a gateway beside each node", async (t) => {
  const nodes = await startCluster(t);
  const clock = fakeClock();
  const brokers = nodes.map(({ metricsUrl: url, management, amqpPort }, index) => ({
    ...{ type: "rabbitmq", url, management, node: `mq-${index + 1}` },
    tcp_check: `127.0.0.1:${amqpPort}`,
  }));
  for (const [index, node] of nodes.entries())
    await node.api("PUT", `/api/queues/%2F/classic-${index + 1}`, { durable: true, node: node.name });
  await nodes[0].api("PUT", "/api/queues/%2F/orders", { durable: true, arguments: { "x-queue-type": "quorum" } });

  const setups = [];
  for (const layout of [[brokers], brokers.map((broker) => [broker])]) {
    const [pager, chat] = [
      await startService(t, "pagerduty"),
      await startService(t, "webhook", { match: { severity: "*" } }),
    ];
    // The machine's disk is not under test, and the fake clock makes a node's start time seem to move.
    const settings = {
      checks: { DiskLow: false, DiskWillFill: false, BrokerRestarting: false },
      notify: [pager.config, chat.config],
    };
    const gateways = [];
    for (const own of layout) gateways.push(await startOnCall(t, { ...settings, brokers: own }, clock));
    if (gateways.length > 1) for (const one of gateways) await one.change({ peers: gateways.map(({ url }) => url) });
    setups.push({ pager, chat, gateways });
  }
  const gateways = setups.flatMap((setup) => setup.gateways);
  const play = async (rounds) => {
    for (let round = 0; round < rounds; round++) {
      clock.advance(15_000);
      await Promise.all(gateways.map((one) => one.round(0)));
      await Promise.all(gateways.map(({ gateway, settled }) => gateway.alerting.look().then(settled)));
    }
  };
  const playUntilCalm = () =>
    eventually(async () => {
      await play(1);
      assert.deepEqual(
        gateways.flatMap(({ gateway }) => gateway.alerting.alerts.firing().map(({ id }) => id)),
        [],
      );
    }, 120_000).then(() => play(6));
  /** Takes the messages since the last call, each as "firing CHECK" or "resolved CHECK". */
  const messagesOf = ({ chat }) => chat.taken.splice(0).map((one) => `${one.status} ${one.groupLabels.alertname}`);
  await play(4);

  await t.test("draining a node sends one notice, and pages nobody", async () => {
    await nodes[1].tool("rabbitmq-upgrade", "drain");
    await play(SIX_MINUTES);
    for (const setup of setups) {
      assert.match(setup.chat.taken[0].commonAnnotations.summary, /Node rabbit2@localhost is in maintenance/);
      assert.deepEqual([messagesOf(setup), setup.pager.taken], [["firing NodeInMaintenance"], []]);
    }
  });

  await t.test("restarting the drained node, and then draining and restarting the next, pages nobody", async () => {
    for (const node of [nodes[1], nodes[0]]) {
      if (node !== nodes[1]) await node.tool("rabbitmq-upgrade", "drain");
      await play(2);
      node.kill("SIGTERM");
      await eventually(() => assert.ok(!existsSync(`/proc/${node.pid}`)), 120_000);
      await play(SIX_MINUTES);
      await node.restart();
      await playUntilCalm();
    }
    await play(SIX_MINUTES);
    for (const setup of setups) {
      assert.deepEqual(setup.pager.taken, []);
      assert.deepEqual(
        messagesOf(setup),
        ["resolved", "firing", "resolved"].map((status) => `${status} NodeInMaintenance`),
      );
    }
  });

  await t.test("killing a node sends one notification for the node, and one for its queue", async () => {
    nodes[2].kill("SIGKILL");
    await eventually(async () => {
      const members = await nodes[0].api("GET", "/api/nodes?columns=name,running");
      assert.equal(members.find(({ name }) => name === nodes[2].name).running, false);
      // The quorum queue is `down` for part of a second while it elects a leader, which is minutes on the fake clock.
      const queues = await nodes[0].api("GET", "/api/queues?columns=name,state,leader");
      const { state, leader } = queues.find(({ name }) => name === "orders");
      assert.ok(state === "running" && leader !== nodes[2].name);
    }, 120_000);
    await play(SIX_MINUTES);
    for (const setup of setups) {
      assert.deepEqual(messagesOf(setup).sort(), ["firing BrokerDown", "firing QueueUnavailable"]);
      assert.equal(new Set(setup.pager.taken.map(({ dedup_key }) => dedup_key)).size, 2);
      const results = setup.gateways
        .at(-1)
        .gateway.status()
        .resources.flatMap(({ checks }) => checks);
      const { related } = results.find(({ alert, state }) => alert === "BrokerDown" && state === "firing");
      assert.match(related.join(" "), /ClientPortClosed.*CollectionFailing/);
    }
  });
});
