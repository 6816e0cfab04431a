import assert from "node:assert/strict";
import { test } from "node:test";
import { checkNamed } from "../../../../src/checks/table.js";
import { eventually, fakeClock, serve } from "../../../../tools/rig/basics.js";
import { startRabbitmqSimulator } from "../../../../tools/simulators/rabbitmq.js";
import { ANY_PORT, ask } from "../../../support/server.js";
import { startService } from "../../../support/services.js";
import { MINUTE, startOnCall, watchQueues } from "../harness.js";

const NAMES = ["mq-1", "mq-2", "mq-3"];
const statuses = ({ taken }) => taken.map(({ status }) => status);

/** Three nodes, each with one queue of its own name. */
async function startNodes(t) {
  const nodes = [];
  for (const name of NAMES) {
    const peers = NAMES.filter((other) => other !== name).map((other) => ({ name: other, running: true }));
    nodes.push(await startRabbitmqSimulator(t, { name, peers, queues: [{ name, ready: 7, unacked: 2 }] }));
  }
  const setAlarm = (alarm) => {
    for (const node of nodes) node.alarm = alarm;
  };
  return { nodes, setAlarm };
}

/** A gateway beside each node. All have the same list of peers, which holds each of them too. */
async function startSidecars(t, settings = {}) {
  const { nodes, setAlarm } = await startNodes(t);
  const clock = fakeClock();
  const sidecars = [];
  for (const { config } of nodes)
    sidecars.push(await startOnCall(t, { brokers: [{ ...config, cluster: "orders" }], ...settings }, clock));
  for (const sidecar of sidecars) await sidecar.change({ peers: sidecars.map(({ url }) => url) });
  const running = new Set(sidecars);
  const step = async (rounds = 1) => {
    for (let round = 0; round < rounds; round++) {
      clock.advance(15_000);
      for (const sidecar of running) await sidecar.round(0);
      for (const { gateway, settled } of running) await gateway.alerting.look().then(settled);
    }
  };
  const kill = async (sidecar) => {
    running.delete(sidecar);
    await sidecar.server.close();
    await sidecar.stop();
  };
  await step(2);
  return { nodes, sidecars, setAlarm, step, kill };
}

test("a fault of the whole cluster is notified once by three gateways, and its end too, even if the sender has died", async (t) => {
  const hook = await startService(t, "webhook", { match: { alertname: "PublishersBlocked" } });
  const { sidecars, setAlarm, step, kill } = await startSidecars(t, { notify: [hook.config] });
  setAlarm("memory");
  await step(10);
  assert.deepEqual(statuses(hook), ["firing"]);
  assert.equal(hook.taken[0].commonLabels.broker_cluster, "orders");
  assert.equal(hook.taken[0].commonLabels.broker_node, undefined);

  await kill(sidecars.find(({ gateway }) => gateway.status().notifiers[0].sent === 1));
  await step(2);
  setAlarm(undefined);
  await step(15);
  assert.deepEqual(statuses(hook), ["firing", "resolved"]);
});

// The restarted node's gateway sees the end a minute after the others, which is when one of their waits runs out.
for (const place of [0, 1, 2]) {
  test(`the end of a maintenance is notified once if the drained node's gateway is number ${place + 1} in turn`, async (t) => {
    const hook = await startService(t, "webhook", { match: { severity: "*" } });
    const { nodes, sidecars, step } = await startSidecars(t, { notify: [hook.config] });
    const ids = sidecars.map(({ gateway }) => gateway.alerting.id);
    const node = nodes[ids.indexOf(ids.toSorted()[place])];
    const views = [node, ...nodes.flatMap(({ peers }) => peers.filter(({ name }) => name === node.name))];
    for (const view of views) view.drained = true;
    await step(4);
    node.down = true;
    await step(22);
    node.down = false;
    for (const view of views) view.drained = false;
    await step(8);
    assert.deepEqual(
      hook.taken.map(({ status, commonLabels }) => `${commonLabels.alertname} ${status}`),
      ["NodeInMaintenance firing", "NodeInMaintenance resolved"],
    );
  });
}

test("two gateways that watch the same broker and find a fault at the same moment notify it once", async (t) => {
  const hook = await startService(t, "webhook");
  const first = await watchQueues(t, ["jobs"], { notify: [hook.config] });
  const both = [first, await startOnCall(t, { brokers: first.settings.brokers, notify: [hook.config] }, first.clock)];
  for (const one of both) await one.change({ peers: both.map(({ url }) => url) });
  for (let round = 0; round < 16; round++) {
    if (round === 2) first.abandon();
    if (round === 8) first.serveAgain();
    first.clock.advance(15_000);
    await Promise.all(both.map((one) => one.round(0)));
    await Promise.all(both.map(({ gateway, settled }) => gateway.alerting.look().then(settled)));
  }
  assert.deepEqual(statuses(hook), ["firing", "resolved"]);
});

test("an alarm on one node makes one notification", async (t) => {
  const hook = await startService(t, "webhook", { match: { alertname: ["PublishersBlocked", "ResourceAlarm"] } });
  const { nodes, step } = await startSidecars(t, { notify: [hook.config] });
  nodes[1].alarm = "disk";
  await step(4);
  nodes[1].alarm = undefined;
  await step(10);
  assert.deepEqual(
    hook.taken.map(({ status, commonLabels }) => `${commonLabels.alertname} ${status}`),
    ["PublishersBlocked firing", "PublishersBlocked resolved"],
  );
});

test("an alert about what arrives in a queue names the publishers on every node, the fastest first", async (t) => {
  const { sidecars } = await startSidecars(t);
  const client = (name) => ({ name, user: "app", address: `${name}:5` });
  const sourceOf = ({ gateway }) => gateway.targets[0].runner.sources.find(({ culprits }) => culprits);
  [{ near: 2, idle: 0 }, { far: 4 }, { trickle: 0.1 }].forEach((rates, at) => {
    const publishers = Object.entries(rates).map(([name, publish_rate]) => ({ ...client(name), publish_rate }));
    const clients = { publishers, consumers: [], exchanges: [], timeMs: 0, notes: [] };
    t.mock.method(sourceOf(sidecars[at]), "queueClients", async () => clients);
  });
  const near = { ...client("near"), publishRate: 2, published: 900 };
  t.mock.method(sourceOf(sidecars[0]), "culprits", async (inquiries) => inquiries.map(() => [near]));
  const [watched] = sidecars[0].gateway.alerting.brokers;
  const subject = { vhost: "/", queue: "mq-1", reason: "maxlen" };
  const alert = { row: checkNamed("MessagesDiscarded"), state: "firing", subject, setCulprits: t.mock.fn() };
  t.mock.method(watched.alerts, "listed", () => [alert]);
  watched.alerts.revision++;
  await watched.inquire();
  assert.deepEqual(alert.setCulprits.mock.calls[0].arguments[0], [{ ...client("far"), publishRate: 4 }, near]);
});

test("a node that dies holds no fault of the cluster open, in its own gateway or in one for all", async (t) => {
  const match = { alertname: "PublishersBlocked" };
  const [ofSidecars, ofCentral] = [
    await startService(t, "webhook", { match }),
    await startService(t, "webhook", { match }),
  ];
  const { nodes, sidecars, setAlarm, step } = await startSidecars(t, { notify: [ofSidecars.config] });
  const central = await startOnCall(
    t,
    { brokers: nodes.map(({ config }) => config), notify: [ofCentral.config] },
    sidecars[0].clock,
  );
  const play = async (rounds) => {
    for (let round = 0; round < rounds; round++) await step().then(() => central.step(0));
  };
  setAlarm("memory");
  await play(4);
  nodes[2].down = true;
  setAlarm(undefined);
  await play(16);
  nodes[2].down = false;
  await play(8);
  for (const hook of [ofSidecars, ofCentral]) assert.deepEqual(statuses(hook), ["firing", "resolved"]);
});

test("one gateway for three nodes notifies it once too, even without `cluster` and while a peer hangs", async (t) => {
  const hook = await startService(t, "webhook", { match: { alertname: "PublishersBlocked" } });
  const { nodes, setAlarm } = await startNodes(t);
  const peers = [{ url: await serve(t, () => {}), timeout: "1h" }];
  const { step } = await startOnCall(t, { brokers: nodes.map(({ config }) => config), notify: [hook.config], peers });
  await step();
  setAlarm("disk");
  for (let rounds = 0; rounds < 5; rounds++) await step(MINUTE);
  assert.deepEqual(
    hook.taken.map(({ alerts }) => alerts.length),
    [1],
  );
});

test("a gateway that stops answering is marked, keeps its node's name, and fires PeerSilent once", async (t) => {
  const hook = await startService(t, "webhook", { match: { alertname: "PeerSilent" } });
  const { sidecars, step, kill } = await startSidecars(t, { notify: [hook.config] });
  const peers = () => sidecars[0].gateway.status().peers.map(({ ok, resources }) => [resources[0].node, ok]);
  assert.deepEqual(peers(), [
    ["mq-2", true],
    ["mq-3", true],
  ]);
  await kill(sidecars[2]);
  await step(12);
  assert.deepEqual(peers()[1], ["mq-3", false]);
  assert.deepEqual(
    hook.taken.map(({ commonLabels }) => [commonLabels.peer, commonLabels.severity]),
    [[sidecars[2].url, "critical"]],
  );
});

test("any gateway answers for every queue of the cluster, and never with 0 for one that it cannot see", async (t) => {
  const { nodes, sidecars, step, kill } = await startSidecars(t);
  const { get } = sidecars[0];
  const queue = (name) => get(`/api/queue?vhost=%2F&name=${name}`);
  const { depth, ready, unacked, consumers, drain_time, node } = (await queue("mq-3")).json();
  assert.deepEqual([depth, ready, unacked, consumers, drain_time, node], [9, 7, 2, 1, null, "mq-3"]);
  assert.equal((await queue("none")).status, 404);
  const { total, queues } = (await get("/api/page/queues")).json();
  assert.deepEqual([total, queues.map(({ name }) => name)], [3, NAMES]);
  assert.equal((await get("/api/page/chart?source=rabbitmq/orders/mq-2")).json().lines.ready.at(-1), 7);

  nodes[1].down = true;
  for (const rounds of [1, 4]) {
    await step(rounds);
    assert.deepEqual([(await queue("mq-2")).status, (await queue("mq-3")).status], [503, 200]);
  }
  nodes[1].down = false;
  await step();
  await kill(sidecars[2]);
  assert.equal((await queue("mq-3")).json().code, "QUEUE_STALE");
  assert.match(JSON.stringify((await get("/api/page/queues")).json().unseen), /mq-3/);
});

for (const how of ["moves", "moves as its node dies", "moves and comes back"]) {
  test(`the alert of a queue that ${how} stays open until its fault ends, with sidecars or one gateway`, async (t) => {
    const match = { alertname: "QueueWithoutConsumers" };
    const hooks = [await startService(t, "webhook", { match }), await startService(t, "webhook", { match })];
    const checks = { QueueWithoutConsumers: { for: "1m" } };
    const { nodes, sidecars, step } = await startSidecars(t, { checks, notify: [hooks[0].config] });
    const brokers = nodes.map(({ config }) => config);
    const central = await startOnCall(t, { brokers, checks, notify: [hooks[1].config] }, sidecars[0].clock);
    const play = async (rounds) => {
      for (let round = 0; round < rounds; round++) await step().then(() => central.step(0));
    };
    const queue = nodes[0].traffic.queue("mq-1");
    const move = (from, to) =>
      to.traffic.queues.push(...from.traffic.queues.splice(from.traffic.queues.indexOf(queue), 1));
    queue.consumers = 0;
    await play(6);
    move(nodes[0], nodes[1]);
    nodes[0].down = how === "moves as its node dies";
    queue.ready = 42;
    await play(10);
    for (const { gateway } of [sidecars[0], central]) {
      const { state, summary } = gateway.status().resources[0].checks.find(({ alert }) => alert === match.alertname);
      assert.deepEqual(
        [state, summary],
        ["firing", "Queue mq-1 in vhost / has 42 ready and no consumer; the queue is now on mq-2"],
      );
    }
    if (how === "moves and comes back") {
      move(nodes[1], nodes[0]);
      await play(10);
    }
    for (const hook of hooks) assert.deepEqual(statuses(hook), ["firing"]);
    queue.consumers = 1;
    await play(6);
    for (const hook of hooks) {
      assert.deepEqual(statuses(hook), ["firing", "resolved"]);
      assert.equal(hook.taken[1].alerts[0].annotations.end_reason, "resolved");
    }
  });
}

test("a stuck queue that moves is not resolved because its new node has only just begun to watch it", async (t) => {
  const hook = await startService(t, "webhook", { match: { alertname: "QueueStuck", queue: "mq-1" } });
  const checks = { QueueStuck: { threshold: "7m" } };
  const { nodes, step } = await startSidecars(t, { checks, notify: [hook.config] });
  await step(34);
  nodes[1].traffic.queues.push(nodes[0].traffic.queues.pop());
  await step(38);
  assert.deepEqual(statuses(hook), ["firing"]);
  nodes[1].traffic.flow("mq-1", 0, 5);
  await step(4);
  assert.deepEqual(statuses(hook), ["firing", "resolved"]);
  assert.equal(hook.taken[1].alerts[0].annotations.end_reason, "resolved");
});

test("a queue that moves to another node is listed once", async (t) => {
  const { nodes, sidecars, step } = await startSidecars(t);
  nodes[0].down = true;
  nodes[1].traffic.declare({ name: "mq-1", ready: 3 });
  await step();
  const listed = (await sidecars[0].get("/api/page/queues?search=mq-1")).json().queues;
  assert.deepEqual(
    listed.map(({ broker, depth }) => [broker, depth]),
    [["rabbitmq/orders/mq-2", 3]],
  );
});

test("/api/queue gives the time to drain, and refuses what is old, ambiguous or badly asked", async (t) => {
  const { node, get, step, clock, change, settings } = await watchQueues(t, ["jobs"]);
  assert.equal((await get("/api/queue?name=jobs")).status, 503, "before the first collection");
  node.traffic.queue("jobs").ready = 300;
  await step();
  node.traffic.flow("jobs", 0, 150);
  await step();
  assert.equal((await get("/api/queue?name=jobs")).json().drain_time, 15);
  clock.advance(MINUTE);
  assert.equal((await get("/api/queue?name=jobs")).status, 503);
  for (const query of ["", "name=a&name=b"]) assert.equal((await get(`/api/queue?${query}`)).status, 400);

  await change({ brokers: [settings.brokers[0], { ...settings.brokers[0], node: "other" }] });
  await step();
  assert.equal((await get("/api/queue?name=jobs")).json().code, "QUEUE_AMBIGUOUS");
  assert.equal((await get("/api/queue?name=jobs&node=other")).json().depth, 150);

  node.leading = false;
  await step();
  assert.match((await get("/api/queue?name=jobs")).json().message, /no node that is watched has queues/);
});

test("peers get the gateway's own token, and one that hangs or is no gateway delays nothing", async (t) => {
  const server = { ...ANY_PORT, token: "one-token-for-all" };
  const holder = await watchQueues(t, ["jobs"], { server });
  await holder.step();
  const [hanging, stranger] = [await serve(t, () => {}), await serve(t, (_, response) => response.end("{}"))];
  const { gateway, step, url } = await startOnCall(t, {
    server,
    peers: [{ url: hanging, timeout: "1h" }, stranger, holder.url],
  });
  await step();
  await eventually(() =>
    assert.deepEqual(
      gateway.status().peers.map(({ ok, error }) => error?.code ?? ok),
      [undefined, "NOT_A_GATEWAY", true],
    ),
  );
  const headers = { authorization: `Bearer ${server.token}` };
  assert.equal((await ask(`${url}/api/queue?name=jobs`, { headers })).json().depth, 5);
});

test("any node serves the cluster's incidents, and a silent peer keeps its name through a restart", async (t) => {
  const { nodes, sidecars, step, kill } = await startSidecars(t);
  nodes[1].traffic.queue("mq-2").consumers = 0;
  await step(2);
  const [{ id, labels }] = (await sidecars[0].get("/api/incidents")).json();
  assert.equal(labels.broker_node, "mq-2");
  assert.equal((await sidecars[0].get(`/api/incidents/${id}`)).json().alert, "QueueWithoutConsumers");
  assert.match((await sidecars[2].get(`/api/incidents/${id}?format=text`)).text, /^Incident .* on mq-2/);
  assert.equal((await sidecars[0].get("/api/incidents/none")).json().message, "no incident has this id");

  await kill(sidecars[1]);
  const lastAnswerMs = sidecars[0].clock.now();
  await step();
  await kill(sidecars[0]);
  const restarted = await startOnCall(t, { ...sidecars[0].settings, peers: [sidecars[1].url] }, sidecars[0].clock);
  await restarted.step();
  await restarted.gateway.alerting.look();
  const missingPeers = [{ url: sidecars[1].url, nodes: ["mq-2"], silentSinceMs: lastAnswerMs }];
  for (const list of ["incidents", "changes", "audit"])
    assert.deepEqual((await restarted.get(`/api/${list}?details`)).json().missingPeers, missingPeers, list);
  assert.match((await restarted.get(`/api/incidents/${id}`)).json().hint, /incidents of mq-2 are missing.* since 2027/);
});
