import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fixture, serve } from "../../tools/rig/basics.js";
import { configFile } from "../../tools/rig/programs.js";
import { ANY_PORT, ask, runBrokerscope } from "../support/server.js";

const REPLY = fixture("lavinmq/standalone/metrics.prom");

test("three replicas of one file poll each of 300 brokers exactly once between them", async (t) => {
  const nodes = Array.from({ length: 300 }, (_, index) => `mq-${index}`);
  const pollers = new Map(nodes.map((node) => [node, new Set()]));
  const url = await serve(t, (request, reply) => {
    pollers.get(request.url.split("/")[1]).add(request.headers["x-replica"]);
    reply.end(request.url.includes("detailed") ? "" : REPLY);
  });
  const headers = { "x-replica": "${HOSTNAME}" };
  const file = configFile(t, {
    host: false,
    server: ANY_PORT,
    shard: { index: "${HOSTNAME}", count: 3 },
    brokers: nodes.map((node) => ({ type: "lavinmq", node, url: `${url}/${node}`, headers })),
  });

  const pods = ["brokerscope-0", "brokerscope-1", "brokerscope-2"];
  const replicas = await Promise.all(pods.map((HOSTNAME) => runBrokerscope(t, ["--config", file], { HOSTNAME })));
  const shares = await eventually(async () => {
    const pages = await Promise.all(replicas.map((replica) => ask(`${replica.url}/metrics`)));
    const up = pages.map(({ text }) => [...text.matchAll(/^broker_up\{.*broker_node="(.+?)".* 1$/gm)].map((m) => m[1]));
    assert.deepEqual(up.flat().sort(), nodes.toSorted());
    return up;
  }, 60_000);
  for (const [index, share] of shares.entries()) {
    assert.ok(share.length > 75, `replica ${index} has ${share.length}`);
    for (const node of share) assert.deepEqual([...pollers.get(node)], [pods[index]]);
  }
  t.diagnostic(`shares: ${shares.map((share) => share.length).join(", ")}`);
});
