import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../../../../tools/rig/basics.js";
import { capture, replayBroker, watchReplay } from "../../../support/captures.js";
import { startGateway } from "../../../support/gateway.js";
import { freePort } from "../../../../tools/rig/programs.js";

const RELAYED = capture("lavinmq/cluster/1-follower-mgmt-port-metrics.prom");
const HSTS = { "strict-transport-security": "max-age=31536000" };
const LOGIN = { username: "monitor", password: "secret" };

/** Collects once from a broker that must be refused, and returns why it was. */
async function refusal(t, broker) {
  const { round, endpoint } = await startGateway(t, { brokers: [broker] });
  const points = await round();
  assert.equal(points.value("broker.up", { "broker.role": "unknown" }), 0);
  assert.deepEqual(
    points.all.filter(({ name }) => /^(?:broker\.(?:queue|messages)|lavinmq|rabbitmq)/.test(name)),
    [],
  );
  return endpoint("metrics").error;
}

test("LavinMQ's management port is refused with the fix, with a login or without", async (t) => {
  const url = await serve(t, (request, response) => {
    if (!request.headers.authorization) return void response.writeHead(401, HSTS).end();
    const isApi = request.url.startsWith("/api/");
    response.writeHead(200, { ...HSTS, "content-type": isApi ? "application/json" : "text/plain" });
    response.end(
      isApi ? "{}" : request.url === "/metrics" ? RELAYED : capture("lavinmq/cluster/1-leader-detailed.prom"),
    );
  });
  for (const login of [LOGIN, {}]) {
    const { code, hint } = await refusal(t, { type: "lavinmq", url, ...login });
    assert.equal(code, "MANAGEMENT_PORT");
    assert.match(hint, /15692/);
  }
});

test("the metrics port behind a proxy with a login is not mistaken for it, and is probed once", async (t) => {
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: RELAYED, headers: HSTS }, { config: LOGIN });
  for (let count = 0; count < 2; count++) assert.equal((await round()).value("broker.up"), 1);
  assert.equal(broker.requests.filter((url) => url === "/api/overview").length, 1);
});

test("a proxy that refuses the login is reported as that", async (t) => {
  const url = await serve(t, (_, response) => response.writeHead(401, { ...HSTS, "www-authenticate": "Basic" }).end());
  assert.equal((await refusal(t, { type: "lavinmq", url })).code, "LOGIN_REFUSED");
});

test("RabbitMQ's management port is told from any other 404", async (t) => {
  for (const status of [404, 406]) {
    const url = await serve(t, (request, response) =>
      response.writeHead(request.url === "/metrics" ? status : 401).end(),
    );
    assert.equal((await refusal(t, { type: "rabbitmq", url })).code, "MANAGEMENT_PORT");
  }
  const { code, hint } = await refusal(t, { type: "rabbitmq", url: (await replayBroker(t, {})).url });
  assert.equal(code, "NOT_FOUND");
  assert.match(hint, /15692/);
});

test("a closed port of RabbitMQ points to the plugin", async (t) => {
  const { hint } = await refusal(t, { type: "rabbitmq", url: `http://127.0.0.1:${await freePort()}` });
  assert.match(hint, /rabbitmq-plugins enable rabbitmq_prometheus/);
});

test("the wrong type is refused with the right one", async (t) => {
  for (const [type, metrics, hint] of [
    ["rabbitmq", RELAYED, /type: lavinmq/],
    ["lavinmq", capture("rabbitmq/4.3.6-small-metrics.prom.gz"), /type: rabbitmq/],
    ["lavinmq", "# TYPE node_load1 gauge\nnode_load1 1\n", /scrapes/],
  ]) {
    const error = await refusal(t, { type, url: (await replayBroker(t, { metrics })).url });
    assert.equal(error.code, "WRONG_BROKER");
    assert.match(error.hint, hint);
  }
});

test("a url may end in /metrics", async (t) => {
  const { round } = await watchReplay(
    t,
    "lavinmq",
    { metrics: RELAYED },
    { config: ({ url }) => ({ url: `${url}/metrics` }) },
  );
  assert.equal((await round()).value("broker.up"), 1);
});
