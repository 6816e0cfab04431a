import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer } from "../../../../src/server/server.js";
import { defer, seeded } from "../../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { startRabbitmqSimulator } from "../../../../tools/simulators/rabbitmq.js";
import { queue as solaceQueue, startSolace } from "../../../../tools/simulators/solace/simulator.js";
import { startGateway } from "../../../support/gateway.js";
import { ANY_PORT, ask } from "../../../support/server.js";

/** A gateway with its server, after one round. `list` and `detail` ask the page's routes. */
async function serve(t, settings) {
  const running = await startGateway(t, { interval: "10s", server: ANY_PORT, ...settings }, { exporter: false });
  const server = await startServer(running.gateway, running.gateway.config.server, running.log);
  defer(t, server.close);
  await running.round();
  const get = (path) => async (query) => (await ask(`${server.url}${path}?${new URLSearchParams(query)}`)).json();
  return {
    ...running,
    server,
    list: get("/api/page/queues"),
    detail: get("/api/page/queue"),
    clients: get("/api/queue/clients"),
  };
}

/** Starts one LavinMQ for each list of queues, and a gateway that watches them all. */
async function watch(t, lists, brokerSettings = {}, settings = {}) {
  const nodes = [];
  for (const queues of lists) nodes.push(await startLavinmqSimulator(t, { name: `mq-${nodes.length}`, queues }));
  const brokers = nodes.map(({ config }) => ({ ...config, management: undefined, ...brokerSettings }));
  return { nodes, ...(await serve(t, { brokers, ...settings })) };
}

const names = ({ queues }) => queues.map(({ name }) => name);

async function everyPage(list, query) {
  const all = [];
  for (let after; ;) {
    const page = await list({ ...query, ...(after && { after }) });
    all.push(...page.queues);
    if (!(after = page.next)) return { all, matching: page.matching };
  }
}

test("the pages of any search, order and filter hold every matching queue of every gateway once, in order", async (t) => {
  const random = seeded(7);
  const queues = Array.from({ length: 400 }, (_, index) => ({
    name: `${random.text(["a", "B", "é"], 4)}.${index}`,
    vhost: index % 3 ? "/" : "shop",
    ready: index % 2 ? 0 : index % 50,
    consumers: index % 7,
  }));
  const distant = await startLavinmqSimulator(t, { name: "distant", queues: queues.slice(300) });
  const peer = await serve(t, { brokers: [{ ...distant.config, management: undefined }] });
  const settings = { peers: [peer.server.url], owners: [{ team: "a", queues: ["a*"] }] };
  const { list } = await watch(t, [queues.slice(0, 200), queues.slice(200, 300)], {}, settings);
  await peer.reconfigure({
    brokers: [{ ...distant.config, management: undefined }],
    server: ANY_PORT,
    owners: settings.owners,
  });
  await peer.round();

  const cases = [
    [{}, () => true],
    [{ search: "BÉ" }, ({ name }) => name.toLowerCase().includes("bé")],
    [{ search: ".29", sort: "name" }, ({ name }) => name.includes(".29")],
    [{ search: "none" }, () => false],
    [{ vhost: "shop", state: "backlog" }, ({ vhost, ready }) => vhost === "shop" && ready > 0],
    [{ team: "a", state: "unconsumed" }, ({ name, consumers }) => name.startsWith("a") && consumers === 0],
    [{ state: "empty", sort: "wait" }, ({ ready }) => ready === 0],
  ];
  for (const [query, matches] of cases) {
    const { all, matching } = await everyPage(list, { ...query, limit: 70 });
    const score = ({ ready }) => (query.sort ? 0 : ready);
    const expected = queues
      .filter(matches)
      .sort((a, b) => score(b) - score(a) || (a.name.toUpperCase() < b.name.toUpperCase() ? -1 : 1));
    assert.deepEqual(names({ queues: all }), names({ queues: expected }), JSON.stringify(query));
    assert.equal(matching, expected.length);
  }
  const { total, vhosts, teams } = await list();
  assert.deepEqual([total, vhosts, teams], [400, ["/", "shop"], ["a"]]);
});

test("an exact name comes first, and a search can combine a vhost and a name", async (t) => {
  const many = Array.from({ length: 5000 }, (_, index) => ({
    name: `orders.${index}`,
    vhost: "shop",
    ready: 1 + index,
  }));
  const others = [{ name: "orders", vhost: "shop" }, { name: "orders", ready: 9 }, { name: "my queue/a" }];
  const { list } = await watch(t, [[...many, ...others]], { families: ["queue_coarse_metrics"] });
  const first = async (search) =>
    (await list({ search, limit: 3 })).queues.map(({ vhost, name }) => `${vhost} ${name}`);

  assert.deepEqual(await first("orders"), ["/ orders", "shop orders", "shop orders.4999"]);
  for (const search of ["shop/orders", " SHOP orders "])
    assert.deepEqual(await first(search), ["shop orders", "shop orders.4999", "shop orders.4998"]);
  for (const search of ["/orders", "//orders"]) assert.deepEqual(await first(search), ["/ orders"]);
  assert.deepEqual(await first("orders.49"), ["shop orders.49", "shop orders.4999", "shop orders.4998"]);
  for (const search of ["queue", "my queue/a"]) assert.deepEqual(await first(search), ["/ my queue/a"]);
  for (const search of [".*", "vhost"]) assert.deepEqual(await first(search), []);
});

test("a search ignores case in every script, and finds queues that were declared since the last search", async (t) => {
  const searches = { Straße: "STRASSE", ΟΔΟΣ_1: "οδος", İzmir: "izmir", "cafe\u0301": "CAFÉ", Очередь: "оЧЕРЕДЬ" };
  const { list, nodes, round } = await watch(t, [[{ name: "é".repeat(120) }]]);
  for (const [name, search] of Object.entries(searches)) {
    nodes[0].traffic.declare({ name });
    await round();
    assert.deepEqual(names(await list({ search })), [name]);
  }
});

test("a Solace topic endpoint is told apart from the queue of the same name", async (t) => {
  const [queues, topicEndpoints] = [1, 2].map((consumers) => [solaceQueue("orders", { depth: consumers, consumers })]);
  const { config } = await startSolace(t, { queues, topicEndpoints });
  const { list, detail } = await serve(t, { brokers: [config] });
  assert.deepEqual(
    (await list()).queues.map(({ name, type, depth }) => [name, type, depth]),
    [
      ["orders", "topic_endpoint", 2],
      ["orders", undefined, 1],
    ],
  );
  assert.equal((await detail({ vhost: "default", name: "orders", type: "topic_endpoint" })).found[0].depth, 2);
});

test("the list says which queues the configuration leaves out", async (t) => {
  const queues = [90, 2, 3].map((ready) => ({ name: `q${ready}`, ready }));
  const { list } = await watch(t, [queues], { queues: { max: 1, exclude: ["tmp.*"] } });
  const reply = await list();
  assert.deepEqual([names(reply), reply.total], [["q90"], 1]);
  assert.deepEqual(
    reply.unseen.map(({ where, isFailure, reason }) => [where, isFailure, reason.split(" ")[0]]),
    [
      [["mq-0"], false, "`queues.max`"],
      [["mq-0"], false, "`queues.exclude`"],
    ],
  );
  const roomy = await watch(t, [queues], { queues: { max: 3 } });
  assert.deepEqual((await roomy.list()).unseen, []);
});

test("a broker that stops answering has stale rows and a stated cause, also after its series have ended", async (t) => {
  const { nodes, round, list, detail } = await watch(t, [[{ name: "jobs", ready: 5 }]]);
  assert.equal((await list()).queues[0].staleSinceMs, undefined);
  nodes[0].down = true;
  await round();
  assert.ok((await list()).queues[0].staleSinceMs > 0);
  for (let count = 0; count < 4; count++) await round();
  const { found, unseen } = await detail({ name: "jobs" });
  assert.deepEqual([found, unseen[0].where, unseen[0].isFailure], [[], ["mq-0"], true]);
  assert.match(unseen[0].reason, /^The broker is not answering: .*ECONNRESET/);
});

test("a peer's queue is found from any gateway, and is called unseen once the peer is silent", async (t) => {
  const distant = await startRabbitmqSimulator(t, { name: "distant", queues: [{ name: "far", ready: 7 }] });
  const peer = await serve(t, { brokers: [{ ...distant.config, management: undefined }] });
  const { detail, clients, round } = await watch(t, [[{ name: "near" }]], {}, { peers: [peer.server.url] });
  await round();
  const [queue] = (await detail({ name: "far" })).found;
  assert.deepEqual([queue.node, queue.depth, queue.history.lines.depth], ["distant", 7, [7]]);
  assert.deepEqual(await detail({ name: "nowhere" }), { found: [], unseen: [] });
  assert.equal((await clients({ name: "nowhere" })).code, "UNKNOWN_QUEUE");
  assert.match((await clients({ name: "far" })).hint, /`management`/);

  await peer.server.close();
  const { found, unseen } = await detail({ name: "far" });
  assert.deepEqual([found, unseen[0].where, unseen[0].isFailure], [[], ["distant"], true]);
  assert.equal((await clients({ name: "far" })).code, "CLIENTS_UNAVAILABLE");
});

test("a malformed query is refused with the parameter's name", async (t) => {
  const { list } = await serve(t, {});
  assert.deepEqual((await list()).queues, []);
  for (const query of ["search=a&search=b", "sort=size", "after=%5B1%5D", "after=%7B", "limit=0"]) {
    const { code, message } = await list(query);
    assert.deepEqual([code, message.includes(query.split("=")[0])], ["BAD_REQUEST", true]);
  }
});
