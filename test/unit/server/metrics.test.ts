import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import Fastify from "fastify";
import { registerMetrics } from "../../../src/server/metrics.js";
import { defer, eventually } from "../../../tools/rig/basics.js";
import { startServing } from "../../support/server.js";

/** Serves 20 MB of samples, more than the kernel buffers, to clients that appear to be on another host. */
async function serveLargePage(t) {
  const { gateway, log } = await startServing(t);
  const filler = "x".repeat(2000);
  const lines = Array.from({ length: 10_000 }, (_, id) => `a{filler="${filler}",id="${id}"} ${id}\n`);
  await gateway.ingest("app", { headers: {}, body: [Buffer.from(lines.join(""))] });
  const app = Fastify({ forceCloseConnections: true });
  app.server.on("connection", (socket) => Object.defineProperty(socket, "remoteAddress", { value: "192.0.2.1" }));
  registerMetrics(app, gateway, 60_000, log);
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  defer(t, () => app.close());
  const open = async (encoding) =>
    (await once(get(`${url}/metrics`, { agent: false, headers: { "accept-encoding": encoding } }), "response"))[0];
  return { open };
}

function assertWhole(page) {
  const samples = [...String(page).matchAll(/^a\{filler="x{2000}",id="(\d+)",job="app",instance="[^"]*"\} (\d+)$/gm)];
  assert.equal(new Set(samples.map(([, id]) => id)).size, 10_000);
  assert.ok(samples.length === 10_000 && samples.every(([, id, value]) => id === value));
}

test("a reader of /metrics that pauses gets its own bytes, although other readers reuse the buffers", async (t) => {
  const { open } = await serveLargePage(t);
  const [plain, packed] = [await open("identity"), await open("gzip")];
  assert.equal(packed.headers["content-encoding"], "gzip");
  for (const page of await Promise.all([open("identity").then(buffer), open("gzip").then(buffer).then(gunzipSync)]))
    assertWhole(page);
  assertWhole(await buffer(plain));
  assertWhole(gunzipSync(await buffer(packed)));
});

test("readers of /metrics that hang up early free their places", async (t) => {
  const { open } = await serveLargePage(t);
  for (let reader = 0; reader < 20; reader++) (await open(reader % 2 ? "gzip" : "identity")).destroy();
  await eventually(async () => assertWhole(await buffer(await open("identity"))));
});
