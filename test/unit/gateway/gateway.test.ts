import assert from "node:assert/strict";
import { test } from "node:test";
import * as z from "zod";
import { broker } from "../../../src/catalog/broker.js";
import { builtInKinds } from "../../../src/config/kinds.js";
import { brokerKeys } from "../../../src/sources/broker-config.js";
import { eventually, serve } from "../../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../../tools/rig/otlp.js";
import { setVariables } from "../../support/config.js";
import { startGateway } from "../../support/gateway.js";

const push = (gateway, name, text) => gateway.ingest(name, { headers: {}, body: [Buffer.from(text)] });

/** The built-in tables, and a made-up broker whose one endpoint is `collect`. */
function kindsWith(collect, extras = {}) {
  const pigeon = {
    type: "pigeon",
    title: "Pigeon",
    schema: z.strictObject({ type: z.literal("pigeon"), url: z.string(), ...brokerKeys, lofts: z.number().default(1) }),
    sources: async (config) => [{ endpoints: [{ name: "loft", collect: (out) => collect(out, config), ...extras }] }],
  };
  return { ...builtInKinds, brokers: [...builtInKinds.brokers, pigeon] };
}

const PIGEON = { type: "pigeon", url: "http://loft.invalid" };

test("a kind of broker is added through the table alone", async (t) => {
  const kinds = kindsWith((out, { lofts }) => {
    out.role = "standalone";
    out.add(broker.queues, lofts);
  });
  const { round, page, reconfigure } = await startGateway(t, { brokers: [{ ...PIGEON, lofts: "7" }] }, { kinds });
  const [point] = (await round()).find("broker.queues", { "broker.role": "standalone", "broker.node": "loft.invalid" });
  assert.deepEqual([point.value, point.resource["service.name"]], [7, "pigeon"]);
  assert.match(await page(), /^broker_up\{.*job="pigeon".*\} 1$/m);
  assert.throws(() => reconfigure({ brokers: [{ ...PIGEON, loft: 2 }] }), /did you mean "lofts"/);
});

test("an exception in a round is logged, and costs neither another source nor the next round", async (t) => {
  const committed = () => assert.fail("after the commit");
  const kinds = kindsWith((out) => out.add(broker.queues, 1), { committed });
  const url = await serve(t, (_, response) => response.end("a 1\n"));
  const { round, logs, gateway } = await startGateway(
    t,
    { brokers: [PIGEON], scrapes: [{ name: "app", url }] },
    { kinds },
  );
  gateway.onRound(() => assert.fail("in a listener"));
  for (let turn = 0; turn < 2; turn++) {
    const points = await round();
    assert.deepEqual([points.value("a"), points.value("broker.queues")], [1, 1]);
  }
  const messages = logs.filter(({ code }) => code === "ROUND_FAILED").map(({ msg }) => msg.split(": ")[1]);
  assert.deepEqual(new Set(messages), new Set(["after the commit", "in a listener"]));
});

for (const [name, leapMs] of Object.entries({ "a day": 86_400_000, "half an hour": 1_800_000 })) {
  test(`points bear the true time again after the clock was ${name} ahead`, async (t) => {
    const url = await serve(t, (_, response) => response.end("a 1\n"));
    const { round, clock } = await startGateway(t, { scrapes: [{ name: "app", url }] });
    await round();
    clock.step(leapMs);
    await round();
    clock.step(-leapMs);
    assert.equal((await round()).find("a")[0].timeMs, clock.now());
  });
}

test("the gateway's own series of a source end with that source", async (t) => {
  const url = await serve(t, (_, response) => response.end("a 1\n"));
  const scrapes = ["kept", "removed"].map((name) => ({ name, url }));
  const { round, page, reconfigure } = await startGateway(t, { scrapes });
  await round();
  assert.match(await page(), /source="removed/);
  await reconfigure({ scrapes: scrapes.slice(0, 1) });
  await round();
  assert.doesNotMatch(await page(), /source="removed/);
});

test("a refused push changes nothing", async (t) => {
  const { gateway, page } = await startGateway(t, { scrapes: [{ name: "job", push: true, interval: "1h" }] });
  await push(gateway, "job", "good 1\n");
  await assert.rejects(push(gateway, "job", "<html>oops</html>\n"), { code: "NOT_METRICS" });
  assert.match(await page(), /^good\{.*\} 1$/m);
});

test("pushed series outlast a reload that leaves their name and labels alone, and no push is turned away", async (t) => {
  const scrapes = ["job", "busy"].map((name) => ({ name, push: true, interval: "1h" }));
  const { gateway, page, reconfigure, received } = await startGateway(t, { scrapes });
  await push(gateway, "job", "good 1\n");
  let isReloaded = false;
  const reloaded = reconfigure({ scrapes, limits: { max_series: 2 } }).then(() => (isReloaded = true));
  while (!isReloaded) await push(gateway, "busy", "other 1\n");
  await reloaded;
  assert.match(await page(), /^good\{.*\} 1$/m);
  assert.deepEqual((await received()).ended("good"), []);
  await assert.rejects(push(gateway, "job", "a 1\nb 1\nc 1\n"), { code: "TOO_MANY_SERIES" });

  await reconfigure({ scrapes, labels: { env: "prod" } });
  assert.equal((await received()).ended("good").length, 1);
});

test("telemetry shows a broken exporter, and gets no header that was meant for another backend", async (t) => {
  setVariables(t, { OTEL_EXPORTER_OTLP_HEADERS: "x-key=other-backend" });
  const watcher = await startReceiver(t);
  const endpoint = await serve(t, (_, response) => response.writeHead(503).end());
  const telemetry = { endpoint: watcher.url, interval: "1s", bearer_token: "own-token" };
  const { gateway } = await startGateway(t, { telemetry, labels: { env: "prod" } }, { exporter: { endpoint } });
  await gateway.collect();
  await eventually(() => {
    const up = pointsOf(watcher.requests.at(-1).decoded).find(({ name }) => name === "brokerscope.exporter.up");
    assert.deepEqual([up.value, up.labels], [0, { env: "prod", exporter: "otlp" }]);
  });
  const { headers } = watcher.requests[0];
  assert.match(headers["user-agent"], /OTel-OTLP-Exporter-JavaScript/);
  assert.deepEqual([headers.authorization, headers["x-key"]], ["Bearer own-token", undefined]);
});

test("telemetry that is refused says so once", async (t) => {
  let refused = 0;
  const endpoint = await serve(t, (_, response) => response.writeHead(400).end(String(refused++)));
  const { logs } = await startGateway(t, { telemetry: { endpoint, interval: "1s" } });
  await eventually(() => assert.ok(refused >= 2));
  assert.equal(logs.filter(({ code }) => code === "TELEMETRY_FAILED").length, 1);
});
