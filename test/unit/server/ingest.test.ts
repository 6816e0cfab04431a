import assert from "node:assert/strict";
import http from "node:http";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { eventually } from "../../../tools/rig/basics.js";
import { ask, startServing } from "../../support/server.js";

const GZIP = { "content-encoding": "gzip" };

test("a push reaches the backend, plain or gzip, under any content type", async (t) => {
  const { push, received } = await startServing(t);
  const types = ["application/x-www-form-urlencoded", "application/json", "text/plain; version=0.0.4", "nonsense"];
  for (const [value, type] of types.entries()) {
    const reply = await push(`jobs{kind="a"} ${value}`, { "content-type": type });
    assert.deepEqual(reply.json(), { samples: 1, skipped_lines: 0, warnings: [] });
    assert.equal((await received()).value("jobs", { kind: "a" }), value);
  }
  assert.equal((await push(gzipSync("jobs 9\n"), GZIP)).status, 200);
  assert.equal((await received()).value("jobs"), 9);
});

test("the reply tells of skipped lines", async (t) => {
  const { push } = await startServing(t);
  const { samples, skipped_lines, warnings } = (await push("a 1\nb{ 2\nc 3\n")).json();
  assert.deepEqual([samples, skipped_lines, warnings[0].code], [2, 1, "LINES_SKIPPED"]);
  assert.match(warnings[0].message, /b\{ 2/);
});

test("a bad push gets a 4xx with its cause, commits nothing, and does not harm the next", async (t) => {
  const { push, url, received } = await startServing(t, { limits: { max_body_size: "4KiB", max_series: 3 } });
  for (const [body, headers, status, cause] of [
    ['{"a": 1, "b": 2}', {}, 400, /not Prometheus text/],
    ["# HELP a A.# TYPE a gaugea 1", {}, 400, /--data-binary/],
    ["a 1\n", { "content-type": "application/openmetrics-text" }, 400, /# EOF/],
    ["a 1\n", GZIP, 400, /not valid gzip/],
    [gzipSync("a 1\n").subarray(0, -4), GZIP, 400, /before it is complete/],
    [gzipSync("a 1\n"), {}, 400, /Content-Encoding: gzip/],
    ["a 1\n", { "content-encoding": "snappy" }, 415, /snappy/],
    ["a 1\n".repeat(2000), {}, 413, /limits.max_body_size/],
    [gzipSync("a 1\n".repeat(2000)), GZIP, 413, /limits.max_body_size/],
    ["a 1\nb 1\nc 1\nd 1\n", {}, 413, /limits.max_series/],
  ]) {
    const reply = await push(body, headers);
    assert.equal(reply.status, status, reply.text);
    assert.match(reply.text, cause);
  }
  const unknown = await ask(`${url}/ingest/other`, { method: "POST", body: "a 1\n" });
  assert.deepEqual([unknown.status, unknown.json().code], [404, "UNKNOWN_SCRAPE"]);
  assert.deepEqual((await received()).all, []);
  assert.equal((await push("a 1\n")).status, 200);
});

test("a push that arrives during another is told when to try again", async (t) => {
  const { push, url } = await startServing(t, { scrape: { timeout: "1m" }, server: { timeout: "1m" } });
  const first = http.request(`${url}/ingest/app`, { method: "POST", headers: { expect: "100-continue" } });
  await new Promise((resolve) => first.on("continue", resolve));
  const second = await push("a 2\n");
  assert.deepEqual([second.status, second.headers["retry-after"]], [429, "1"]);
  const reply = await new Promise((resolve) => first.end("a 1\n").on("response", resolve));
  assert.equal(reply.resume().statusCode, 200);
});

test("a push that stalls is given up at the scrape's timeout", async (t) => {
  const { push, received } = await startServing(t, { scrape: { timeout: "100ms" } });
  for (const [start, headers] of [
    ["a 1\n", {}],
    [gzipSync("a 1\n").subarray(0, 12), GZIP],
  ]) {
    const body = new PassThrough();
    body.write(start);
    const reply = await push(body, headers);
    assert.deepEqual([reply.status, reply.json().code], [408, "TIMEOUT"]);
  }
  assert.deepEqual((await received()).all, []);
});

test("a push whose sender goes away commits nothing", async (t) => {
  const { url, endpoint, received } = await startServing(t);
  const request = http.request(`${url}/ingest/app`, { method: "POST", headers: { expect: "100-continue" } });
  request.on("error", () => {}).on("continue", () => request.write("a 1\n", () => request.destroy()));
  await eventually(() => assert.equal(endpoint("push").error?.code, "BODY_CUT_OFF"));
  assert.deepEqual((await received()).all, []);
});

test("series end when a push leaves them out, and when pushes stop", async (t) => {
  const { push, received, round, page } = await startServing(t);
  await push("a 1\nb 1\n");
  await push("a 2\n");
  assert.equal((await received()).ended("b").length, 1);
  assert.equal((await round(30_000)).ended("a").length, 0);
  assert.equal((await round(15_000)).ended("a").length, 1);
  assert.doesNotMatch(await page(), /^a\{/m);
});
