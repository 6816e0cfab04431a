/**
 * What uses the default ports, or an address off loopback. This file runs itself again in a network namespace of its
 * own, so that it can meet nothing but its own mocks.
 */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { defer, eventually, fixture } from "../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../tools/rig/otlp.js";
import { launch, program } from "../../tools/rig/programs.js";
import { ask, runBrokerscope, startServing } from "../support/server.js";

const OFF_LOOPBACK = "192.0.2.1";

if (process.argv.includes("--inside")) {
  assert.deepEqual(networkInterfaces(), {}, "this is not a fresh network namespace");
  execFileSync(program("ip"), ["link", "set", "lo", "up"]);
  execFileSync(program("ip"), ["address", "add", `${OFF_LOOPBACK}/32`, "dev", "lo"]);

  test("with no file it serves the host, says that no broker answers, and finds one that comes later", async (t) => {
    const receiver = await startReceiver(t);
    const { child, url, logged } = await runBrokerscope(t, [], { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url });
    assert.equal(url, "http://127.0.0.1:9464");
    await logged(/no LavinMQ or RabbitMQ answers/);
    assert.match((await ask(`${url}/metrics`)).text, /^system_cpu_time_seconds_total\{/m);

    const broker = createServer((request, reply) =>
      reply.end(request.url === "/metrics" ? fixture("lavinmq/standalone/metrics.prom") : ""),
    );
    await once(broker.listen(15692, "127.0.0.1"), "listening");
    defer(t, () => broker.close().closeAllConnections());
    await logged(/found lavinmq/);
    await eventually(() => {
      const up = receiver.requests.flatMap(({ decoded }) => pointsOf(decoded)).find(({ name }) => name === "broker.up");
      assert.deepEqual([up.value, up.resource["service.name"]], [1, "lavinmq"]);
    });
    child.kill("SIGTERM");
    assert.equal(await child.exited, 0);
  });

  test("off loopback a push needs the token, and /metrics is compressed when asked", async (t) => {
    const { url, push } = await startServing(t, { server: { listen: `${OFF_LOOPBACK}:0`, token: "abc" } });
    const authorization = "Bearer abc";
    assert.equal((await push("a 1\n")).status, 401);
    assert.equal((await push("a 1\n", { authorization })).status, 200);
    const read = (accepted) => ask(`${url}/metrics`, { headers: { authorization, "accept-encoding": accepted } });
    const packed = await read("br, gzip;q=0.5");
    assert.equal(packed.headers["content-encoding"], "gzip");
    assert.match(String(gunzipSync(packed.bytes)), /^a\{/m);
    for (const accepted of ["identity", "gzip;q=0"]) assert.match((await read(accepted)).text, /^a\{/m);
  });
} else {
  test("the default ports and an address off loopback work, in a network of their own", async (t) => {
    const node = [process.execPath, ...process.execArgv, fileURLToPath(import.meta.url), "--inside"];
    const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
    const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
    const child = launch(t, program("unshare"), ["--net", ...asRoot, ...node], { env });
    assert.equal(await child.exited, 0, child.output.stdout + child.output.stderr);
    assert.match(child.output.stdout, /pass 2/);
  });
}
