/** The stated limits at their defaults, against a real process whose memory and time are capped. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { defer, eventually, serve } from "../../tools/rig/basics.js";
import { configFile } from "../../tools/rig/programs.js";
import { ANY_PORT, ask, runBrokerscope } from "../support/server.js";

const MIB = 2 ** 20;
const TIME_CAP_MS = 120_000;

function* repeat(chunk, times = Infinity) {
  for (let count = 0; count < times; count++) yield chunk;
}

const CASES = [
  {
    name: "a gzip bomb",
    headers: { "content-encoding": "gzip" },
    body: () => repeat(gzipSync(Buffer.alloc(16 * MIB)), 1000),
    expected: [413, "BODY_TOO_LARGE", /limits\.max_body_size \(512 MiB\)/],
  },
  {
    name: "an endless body",
    body: () => repeat(Buffer.from(`same{filler="${"x".repeat(200)}"} 1\n`.repeat(1000))),
    expected: [413, "BODY_TOO_LARGE", /limits\.max_body_size/],
  },
  {
    name: "a trickling body",
    timeout: "1s",
    async *body() {
      for (;;) yield await sleep(50, "a 1\n");
    },
    expected: [408, "TIMEOUT", /1s/],
  },
  {
    name: "one huge line",
    body: () => ['before 1\nhuge{a="', ...repeat(Buffer.alloc(MIB, "x"), 400), '"} 1\nafter 1\n'],
    expected: [200, "LINE_TOO_LONG", /64 KiB/],
  },
  {
    name: "endless new series",
    *body() {
      for (let from = 0; ; from += 10_000)
        yield Array.from({ length: 10_000 }, (_, index) => `a{id="${from + index}"} 1\n`).join("");
    },
    capMiB: 1024,
    expected: [413, "TOO_MANY_SERIES", /limits\.max_series/],
  },
  {
    name: "an HTML page",
    headers: { "content-type": "text/html" },
    body: () => ["<!doctype html>\n<html>\n<title>Sign in</title>\n<p>\nError 503\n</p>\n</html>\n"],
    expected: [400, "NOT_METRICS", /HTML/],
  },
];

/** Runs the gateway, and kills it if it passes the cap. */
async function runCapped(t, scrape, capMiB = 400) {
  const scrapes = [scrape, { name: "other", push: true }];
  const file = configFile(t, { host: false, interval: "1h", server: { ...ANY_PORT, timeout: "5m" }, scrapes });
  const running = await runBrokerscope(t, ["--config", file]);
  const peakMiB = () => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${running.child.pid}/status`, "utf8"))[1] / 1024;
  const watch = setInterval(() => peakMiB() > capMiB && running.child.kill("SIGKILL"), 100);
  running.child.once("exit", () => clearInterval(watch));
  defer(t, () => clearInterval(watch));

  async function assertUnharmed(isAccepted) {
    assert.equal((await ask(`${running.url}/ingest/other`, { method: "POST", body: "fine 1\n" })).status, 200);
    const shown = (await ask(`${running.url}/metrics`)).text.match(/^\w+(?=\{.*job="(?:hostile|other)")/gm);
    const scraped = shown.filter((name) => !/^(?:up$|scrape_)/.test(name));
    assert.deepEqual(scraped.sort(), isAccepted ? ["after", "before", "fine"] : ["fine"]);
    t.diagnostic(`peak ${Math.round(peakMiB())} MiB`);
    assert.ok(peakMiB() <= capMiB);
  }
  return { ...running, assertUnharmed };
}

for (const { name, headers, body, timeout = "5m", capMiB, expected } of CASES) {
  const [status, code, cause] = expected;

  test(`a scrape that meets ${name} reports ${code}`, { timeout: TIME_CAP_MS }, async (t) => {
    const url = await serve(t, (_, reply) => pipeline(Readable.from(body()), reply.writeHead(200, headers), () => {}));
    const gateway = await runCapped(t, { name: "hostile", url, timeout }, capMiB);
    const { error, warnings } = await eventually(async () => {
      const [endpoint] = (await gateway.status()).resources[0].endpoints;
      assert.notEqual(endpoint.ok, undefined);
      return endpoint;
    }, TIME_CAP_MS);
    assert.equal((error ?? warnings[0]).code, code);
    assert.match((error ?? warnings[0]).message, cause);
    await gateway.assertUnharmed(status === 200);
  });

  test(`a push of ${name} is answered with ${status} and ${code}`, { timeout: TIME_CAP_MS }, async (t) => {
    const gateway = await runCapped(t, { name: "hostile", push: true, timeout }, capMiB);
    const reply = await ask(`${gateway.url}/ingest/hostile`, { method: "POST", headers, body: Readable.from(body()) });
    const problem = reply.json().warnings?.[0] ?? reply.json();
    assert.deepEqual([reply.status, problem.code], [status, code]);
    assert.match(problem.message, cause);
    await gateway.assertUnharmed(status === 200);
  });
}
