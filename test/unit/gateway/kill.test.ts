import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fixture, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../../tools/rig/otlp.js";
import { configFile } from "../../../tools/rig/programs.js";
import { ANY_PORT, runBrokerscope } from "../../support/server.js";

test("after kill -9, the next start ends every series of the role that is gone", async (t) => {
  let role = "leader";
  const url = await serve(t, (request, response) =>
    response.end(fixture(`lavinmq/cluster/1-${role}-${request.url === "/metrics" ? "metrics" : "detailed"}.prom`)),
  );
  const receiver = await startReceiver(t);
  const file = configFile(t, {
    interval: "1s",
    host: false,
    server: ANY_PORT,
    state_dir: temporaryDirectory(t),
    brokers: [{ type: "lavinmq", url, cluster: "orders" }],
    exporters: [{ type: "otlp", endpoint: receiver.url }],
  });
  const points = () => receiver.requests.flatMap(({ decoded }) => pointsOf(decoded));
  /** The series of a role whose latest point has a value. */
  const current = (wanted) => {
    const ofRole = points().filter(({ labels }) => labels["broker.role"] === wanted);
    const latest = new Map(ofRole.map((point) => [point.name + JSON.stringify(point.labels), point]));
    return [...latest.values()].flatMap(({ name, ended }) => (ended ? [] : name));
  };

  const { child } = await runBrokerscope(t, ["--config", file]);
  await eventually(() => assert.ok(points().filter(({ name }) => name === "broker.up").length >= 3));
  child.kill("SIGKILL");
  await child.exited;
  assert.ok(current("leader").includes("broker.queue.depth"));

  role = "follower";
  await runBrokerscope(t, ["--config", file]);
  await eventually(() => assert.deepEqual([current("leader"), current("follower").includes("broker.up")], [[], true]));
});

test("after kill -9, the next start ends every series of a broker that is no longer configured", async (t) => {
  const url = await serve(t, (request, response) =>
    response.end(fixture(`lavinmq/cluster/1-leader-${request.url === "/metrics" ? "metrics" : "detailed"}.prom`)),
  );
  const receiver = await startReceiver(t);
  const settings = {
    interval: "1s",
    host: false,
    server: ANY_PORT,
    state_dir: temporaryDirectory(t),
    exporters: [{ type: "otlp", endpoint: receiver.url }],
  };
  const current = () => {
    const points = receiver.requests.flatMap(({ decoded }) => pointsOf(decoded));
    const ofBroker = points.filter(({ resource }) => resource["service.name"] === "lavinmq");
    const latest = new Map(ofBroker.map((point) => [point.name + JSON.stringify(point.labels), point]));
    return [...latest.values()].flatMap(({ name, ended }) => (ended ? [] : name));
  };

  const withBroker = configFile(t, { ...settings, brokers: [{ type: "lavinmq", url }] });
  const { child } = await runBrokerscope(t, ["--config", withBroker]);
  await eventually(() => assert.ok(current().includes("broker.queue.depth")));
  child.kill("SIGKILL");
  await child.exited;

  await runBrokerscope(t, ["--config", configFile(t, settings)]);
  await eventually(() => assert.deepEqual(current(), []));
});
