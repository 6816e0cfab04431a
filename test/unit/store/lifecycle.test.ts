import assert from "node:assert/strict";
import { test } from "node:test";
import { renderMetrics } from "../../../src/server/exposition/render.js";
import { prometheusName } from "../../../src/model/prometheus-names.js";
import { seeded, serve } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";
import { lines, startScrape } from "../../support/scrape.js";

const fail = (response) => response.writeHead(500).end();
const DELTA = { exporter: { temporality: "delta" } };

test("a series that vanishes ends once", async (t) => {
  const { scrape } = await startScrape(t);
  await scrape("a 1\nb 2\n");
  assert.deepEqual(lines(await scrape("a 3\n")), ["a 3", "b ended"]);
  assert.deepEqual(lines(await scrape("a 4\n")), ["a 4"]);
  assert.deepEqual(lines(await scrape("b 5\na 6\n")), ["a 6", "b 5"]);
});

test("a failed endpoint exports no values, and its series end after three intervals", async (t) => {
  const { scrape, page } = await startScrape(t);
  await scrape("a 1\n");
  assert.deepEqual(lines(await scrape(fail)), []);
  assert.doesNotMatch(await page(), /^a\{/m);
  assert.match(await page(), /^brokerscope_collection_up\{endpoint="metrics".*\} 0$/m);
  assert.deepEqual(lines(await scrape(fail)), []);
  assert.deepEqual(lines(await scrape(fail)), ["a ended"]);
  assert.deepEqual(lines(await scrape(fail)), []);
  assert.deepEqual(lines(await scrape("a 2\n")), ["a 2"]);
});

test("times rise strictly even when the clock steps back", async (t) => {
  const { scrape, clock } = await startScrape(t);
  const first = (await scrape("a 1\n")).all[0].timeMs;
  clock.step(-3_600_000);
  assert.equal((await scrape("a 2\n")).all[0].timeMs, first + 1);
});

test("a series keeps a label that the gateway also sets, under another name", async (t) => {
  const { scrape, page } = await startScrape(t, { labels: { env: "prod" } });
  const points = await scrape('a{env="x",job="j",exported_job="k"} 1\n');
  assert.deepEqual(points.all[0].labels, {
    env: "prod",
    exported_env: "x",
    exported_job: "k",
    exported_exported_job: "j",
  });
  assert.match(await page(), /env="prod",job="app"/);
});

test("deltas start from a baseline, follow each other, and survive resets and outages", async (t) => {
  const { scrape } = await startScrape(t, {}, DELTA);
  const body = (count) => `# TYPE c counter\nc ${count}\ng 7\n`;
  assert.deepEqual(lines(await scrape(body(100))), ["g 7"]);
  const [second, third] = [await scrape(body(130)), await scrape(body(4))].map((points) => points.find("c")[0]);
  assert.deepEqual([second.value, second.delta, third.value], [30, true, 4]);
  assert.equal(third.startMs, second.timeMs);

  const outage = [await scrape(fail), await scrape(fail), await scrape(fail)];
  assert.deepEqual(outage.flatMap(lines), [], "under delta, no series gets a marker");
  const back = (await scrape(body(10))).find("c")[0];
  assert.deepEqual([back.value, back.startMs], [6, third.timeMs]);

  await scrape("g 7\n");
  assert.deepEqual(lines(await scrape(body(500))), ["g 7"], "a series that vanished starts from a new baseline");
});

test("histogram deltas subtract each bucket, and take a fall as a reset", async (t) => {
  const { scrape } = await startScrape(t, {}, DELTA);
  const body = (low, all, sum) =>
    `# TYPE h histogram\nh_bucket{le="1"} ${low}\nh_bucket{le="+Inf"} ${all}\nh_sum ${sum}\nh_count ${all}\n`;
  const read = async (...numbers) =>
    (await scrape(body(...numbers))).all.map(({ point }) => [point.bucketCounts, point.count, point.sum]);
  assert.deepEqual(await read(5, 10, 50), []);
  assert.deepEqual(await read(6, 14, 70), [[["1", "3"], "4", 20]]);
  assert.deepEqual(await read(1, 2, 3), [[["1", "1"], "2", 3]]);
});

test("/metrics has one header for a name, and prefixes a name that two sources type differently", async (t) => {
  const url = await serve(t, (request, response) =>
    response.end(`# TYPE same gauge\nsame 1\n# TYPE x ${request.url.slice(1)}\nx 2\n`),
  );
  const scrapes = [
    { name: "one", url: `${url}/gauge` },
    { name: "two", url: `${url}/counter` },
  ];
  const { round, page } = await startGateway(t, { scrapes });
  await round();
  const text = (await page()).replace(/,instance="[^"]*"/g, "");
  assert.ok(text.includes('# TYPE same gauge\nsame{job="one"} 1\nsame{job="two"} 1\n'));
  assert.ok(text.includes('# TYPE one_x gauge\none_x{job="one"} 2\n'));
  assert.ok(text.includes('# TYPE two_x counter\ntwo_x{job="two"} 2\n'));
});

test("a slow reader of /metrics sees one whole collection while others are committed", async (t) => {
  const { scrape, gateway } = await startScrape(t);
  const body = (round) => Array.from({ length: 6000 }, (_, index) => `a{n="${round}-${index}"} ${round}\n`).join("");
  await scrape(body(1));
  const chunks = [];
  for await (const chunk of renderMetrics([gateway.targets[0].runner.resource])) {
    if (chunks.push(Buffer.from(chunk)) === 1) for (const round of [2, 3]) await scrape(body(round));
  }
  assert.ok(chunks.length > 1);
  const text = String(Buffer.concat(chunks)).replace(/,job=.*\}/g, "}");
  assert.equal(text.slice(text.indexOf("# TYPE a ")), `# TYPE a untyped\n${body(1)}`);
});

test("names on /metrics are the ones that Prometheus derives", () => {
  const cases = [
    ["n.mem.avail", "gauge", "By", "n_mem_avail_bytes"],
    ["n.bytes.free", "gauge", "By", "n_bytes_free"],
    ["n.cpu.utilization", "gauge", "1", "n_cpu_utilization_ratio"],
    ["n.updown", "updown", "1", "n_updown"],
    ["n.published", "counter", "{message}", "n_published_total"],
    ["n.total.connections", "counter", "", "n_connections_total"],
    ["n.cpu.time", "counter", "s", "n_cpu_time_seconds_total"],
    ["n.rate", "gauge", "{message}/s", "n_rate_per_second"],
    ["n.rate", "gauge", "By/s", "n_rate_bytes_per_second"],
  ];
  for (const [name, kind, unit, expected] of cases)
    assert.equal(prometheusName({ name, kind, unit, help: "" }), expected);
});

test("a large table is sorted without mixing up values, baselines or times", async (t) => {
  const random = seeded(5);
  const { scrape } = await startScrape(t, {}, DELTA);
  const ids = random.shuffled(Array.from({ length: 3000 }, (_, index) => 1000 + index));
  const body = (round) =>
    `# TYPE c counter\nlate 1 1700000000123\n${ids.map((id) => `c{n="${id}"} ${id * round}\ng{n="${id}"} ${id + round}\n`).join("")}`;
  await scrape(body(1));
  await scrape(body(2));
  const points = await scrape(body(3));
  const sorted = ids.toSorted();
  const read = (name) => points.find(name).map(({ labels, value }) => [Number(labels.n), value]);
  assert.deepEqual(
    read("c"),
    sorted.map((id) => [id, id]),
  );
  assert.deepEqual(
    read("g"),
    sorted.map((id) => [id, id + 3]),
  );
  assert.equal(points.find("late")[0].timeMs, 1700000000123);
});

test("values stay right as a source shrinks and grows again, at any size", async (t) => {
  const { scrape } = await startScrape(t);
  for (const count of [200, 1000, 3000, 6000, 12_000].flatMap((large) => [large, 20, 20, large >> 1])) {
    const expected = Array.from({ length: count }, (_, index) => `a{n="${index}"} ${index + count}`);
    const points = await scrape(`${expected.join("\n")}\n`);
    assert.deepEqual(lines({ all: points.find("a") }), expected.sort());
  }
});

test("times keep rising through a reload after the clock stepped back, and the operator is told", async (t) => {
  const { scrape, clock, reconfigure, url, status } = await startScrape(t);
  await scrape("a 1\n");
  clock.step(-600_000);
  await reconfigure({ scrapes: [{ name: "app", url }], labels: { env: "new" } });
  const points = await scrape("a 2\n");
  assert.ok(points.find("a")[0].timeMs > points.ended("a")[0].timeMs);
  assert.equal(status().warnings[0].code, "CLOCK_STEPPED_BACK");
});

test("deltas of a series with its own timestamps join, and a sample that is shown again counts once", async (t) => {
  const { scrape } = await startScrape(t, {}, DELTA);
  const read = async (value, timeMs) =>
    (await scrape(`# TYPE c counter\nc ${value} ${timeMs}\n`)).all.map((point) => [
      point.value,
      point.startMs,
      point.timeMs,
    ]);
  assert.deepEqual(await read(10, 1000), []);
  assert.deepEqual(await read(30, 2000), [[20, 1000, 2000]]);
  assert.deepEqual(await read(30, 2000), []);
  assert.deepEqual(await read(35, 3000), [[5, 2000, 3000]]);
});
