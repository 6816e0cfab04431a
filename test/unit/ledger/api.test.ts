import assert from "node:assert/strict";
import { test } from "node:test";
import { startLavinmqSimulator } from "../../../tools/simulators/lavinmq.js";
import { startRabbitmqSimulator } from "../../../tools/simulators/rabbitmq.js";
import { queue, startSolace, vpn } from "../../../tools/simulators/solace/simulator.js";
import { startGateway } from "../../support/gateway.js";
import { ask, startServing } from "../../support/server.js";

async function watch(t, brokers) {
  const { url, gateway, clock } = await startServing(t, { brokers });
  return {
    async round() {
      clock.advance(15_000);
      await gateway.collect();
    },
    async get(query) {
      const reply = await ask(`${url}/api/queue?${query}`);
      return reply.status === 200 ? reply.json() : `${reply.status} ${reply.json().code}`;
    },
  };
}

test("a pattern adds up the queues that match it, and gives their longest wait", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: ["pay.in", "pay.out", "payroll"].map((name) => ({ name })) });
  const { round, get } = await watch(t, [node.config]);
  await round();
  for (let rounds = 0; rounds < 9; rounds++) {
    node.traffic.flow("pay.in", 30, 15);
    node.traffic.flow("pay.out", 45, 45);
    node.traffic.flow("payroll", 100, 0);
    await round();
  }
  const one = await get("name=pay.in");
  assert.deepEqual([one.depth, one.publish_rate, one.consume_rate], [135, 2, 1]);
  // At two arrivals a second, the oldest of 135 messages is 67 seconds old.
  assert.ok(one.wait_time >= 67 - 15 && one.wait_time <= 67);
  const both = { ...one, consumers: 2, publish_rate: 5, consume_rate: 4, queues: 2 };
  assert.deepEqual(await get("pattern=pay.*"), both);
  assert.equal((await get("pattern=*")).queues, 3);
  assert.equal(await get("pattern=pay.*&vhost=other"), "404 UNKNOWN_QUEUE");
  assert.equal(await get("pattern=pay.*&name=pay.in"), "400 BAD_REQUEST");
});

test("ready messages whose age is not known have no wait_time, and do not hide another queue's", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "old", ready: 5 }, { name: "new" }] });
  const { round, get } = await watch(t, [node.config]);
  await round();
  const waits = async () =>
    (await Promise.all(["name=old", "name=new", "pattern=*"].map(get))).map(({ wait_time }) => wait_time);
  assert.deepEqual(await waits(), [null, 0, null]);
  await round();
  node.traffic.flow("new", 34, 0);
  await round();
  assert.deepEqual(await waits(), [30, null, 30]);
});

test("a pattern covers every node of a cluster, and has no answer while one of them cannot be seen", async (t) => {
  const nodes = [];
  for (const [name, peer] of [
    ["a", "b"],
    ["b", "a"],
  ]) {
    const queues = [{ name: `pay.${name}`, ready: 10 }];
    nodes.push(await startRabbitmqSimulator(t, { name, queues, peers: [{ name: peer, running: true }] }));
  }
  const { round, get } = await watch(
    t,
    nodes.map(({ config }) => ({ ...config, cluster: "pair" })),
  );
  await round();
  const { depth, queues, node } = await get("pattern=pay.?");
  assert.deepEqual([depth, queues, node], [20, 2, "a,b"]);
  nodes[1].down = true;
  await round();
  assert.equal(await get("pattern=pay.?"), "503 QUEUE_STALE");
});

for (const cluster of [undefined, "trading"]) {
  test(`of two replicated Solace sites the active one answers, also after a switch (cluster: ${cluster})`, async (t) => {
    const replicated = (role) => [vpn("default", { replication: { role, up: true } })];
    const east = await startSolace(t, {
      vpns: replicated("standby"),
      queues: [queue("orders", { depth: 12, consumers: 0 })],
    });
    const west = await startSolace(t, {
      vpns: replicated("active"),
      queues: [queue("orders", { depth: 900, consumers: 2 })],
    });
    const brokers = Object.entries({ east, west }).map(([node, { config }]) => ({ ...config, node, cluster }));
    const { round, get } = await watch(t, brokers);
    const depthAfter = async (eastRole, westRole) => {
      [east.state.vpns, west.state.vpns] = [replicated(eastRole), replicated(westRole)];
      for (let rounds = 0; rounds < 2; rounds++) await round();
      const answer = await get("vhost=default&name=orders");
      return answer.depth ?? answer;
    };
    assert.equal(await depthAfter("standby", "active"), 900);
    assert.equal(await depthAfter("standby", "standby"), "503 QUEUE_STALE");
    assert.equal(await depthAfter("active", "standby"), 12);
  });
}

test("brokers with thousands of queues, whose passes take turns, keep their own depths and consumer changes", async (t) => {
  const nodes = [];
  for (const ready of [3, 7]) {
    const queues = Array.from({ length: 13_000 }, (_, index) => ({ name: `q${index}`, ready }));
    nodes.push(await startLavinmqSimulator(t, { name: `mq-${ready}`, queues }));
  }
  const { gateway, clock } = await startServing(t, {
    brokers: nodes.map(({ config }) => ({ ...config, management: undefined })),
  });
  await gateway.collect();
  nodes[1].traffic.queue("q12345").consumers = 4;
  clock.advance(15_000);
  await gateway.collect();
  const depths = gateway.alerting.brokerViews.map(({ ledger }) => {
    const seen = new Set();
    ledger.forEach(({ depth }) => seen.add(depth));
    return [...seen];
  });
  assert.deepEqual(depths, [[3], [7]]);
  const changes = gateway.alerting.changes.timeline.all().filter(({ kind }) => kind === "consumers");
  assert.deepEqual(
    changes.map(({ text, labels }) => [labels.broker_node, text]),
    [["mq-7", "The consumers of queue q12345 went from 1 to 4"]],
  );
});

test("the deepest queues keep their series when the store renumbers its label sets", async (t) => {
  const queues = Array.from({ length: 200 }, (_, at) => ({ name: `q${999 - at}`, ready: 1000 - at }));
  const node = await startLavinmqSimulator(t, { queues });
  const { round, gateway } = await startGateway(t, { brokers: [node.config] });
  await round();
  const deepest = queues.slice(0, 50).map(({ name }) => name);
  for (let rounds = 0; rounds < 6; rounds++) {
    for (const name of deepest) node.traffic.flow(name, 0, 20);
    const draining = (await round()).find("broker.queue.drain_time").map(({ labels }) => labels.queue);
    assert.deepEqual(draining.sort(), deepest.toSorted());
  }
  assert.ok(gateway.targets[0].runner.resource.tables.some(({ generation }) => generation > 0));
});
