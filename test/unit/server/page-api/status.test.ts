import assert from "node:assert/strict";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import Fastify from "fastify";
import { registerPageStatus } from "../../../../src/server/page-api/status.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { startGateway } from "../../../support/gateway.js";

/** A gateway of two brokers, of which only the first has `management`. */
async function watchTwoBrokers(t) {
  const [first, second] = await Promise.all(["mq-0", "mq-1"].map((name) => startLavinmqSimulator(t, { name })));
  const brokers = [first.config, { ...second.config, management: undefined }];
  const { gateway, round } = await startGateway(t, { brokers }, { exporter: false });
  await round();
  const app = Fastify();
  registerPageStatus(app, gateway);
  return { gateway, ask: (options) => app.inject({ url: "/api/page/status", ...options }) };
}

test("the page's status has every unjudged check, and gives a shared reason once", async (t) => {
  const { gateway, ask } = await watchTwoBrokers(t);
  const { resources, unjudged, passing } = (await ask()).json();
  const results = gateway.status().resources.flatMap(({ key, checks }) => checks.map((check) => ({ key, ...check })));
  const inState = (wanted) => results.filter(({ state }) => state === wanted);

  assert.deepEqual(
    unjudged.flatMap((check) => check.resources.map((at) => [resources[at].key, check.alert, check.summary])).sort(),
    inState("unjudged")
      .map(({ key, alert, summary }) => [key, alert, summary])
      .sort(),
  );
  assert.equal(passing, inState("passing").length);
  assert.ok(unjudged.some((check) => check.resources.length === 2));
});

test("the page's status is compressed for a browser on another host only", async (t) => {
  const { ask } = await watchTwoBrokers(t);
  const headers = { "accept-encoding": "gzip, br" };
  const [remote, local] = [await ask({ headers, remoteAddress: "192.0.2.1" }), await ask({ headers })];
  assert.equal(remote.headers["content-encoding"], "gzip");
  assert.equal(local.headers["content-encoding"], undefined);
  assert.deepEqual(JSON.parse(gunzipSync(remote.rawPayload)).unjudged, local.json().unjudged);
});
