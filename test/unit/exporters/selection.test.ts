import assert from "node:assert/strict";
import { test } from "node:test";
import { seeded, serve } from "../../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../../tools/rig/otlp.js";
import { startGateway } from "../../support/gateway.js";
import { lines, startScrape } from "../../support/scrape.js";
import { range } from "./harness.js";

const histogram = (count) =>
  `# TYPE h histogram\nh_bucket{le="1"} 1\nh_bucket{le="+Inf"} ${count}\nh_sum 3\nh_count ${count}\n`;

test("each exporter gets the metrics that it asks for, by their names on /metrics", async (t) => {
  const [all, some] = [await startReceiver(t), await startReceiver(t)];
  const metrics = { include: ["a_*", "brokerscope_cpu_time_seconds_total"], exclude: ["a_secret*"] };
  const exporters = [
    { type: "otlp", endpoint: all.url },
    { type: "otlp", endpoint: some.url, metrics },
  ];
  const { scrape } = await startScrape(t, { exporters });
  await scrape("a_one 1\na_secret 2\nb 3\n");
  await scrape("b 4\n");
  const namesAt = ({ requests }) =>
    new Set(requests.flatMap(({ decoded }) => pointsOf(decoded)).map(({ name }) => name));
  assert.deepEqual([...namesAt(some)].sort(), ["a_one", "brokerscope.cpu.time"]);
  assert.ok(namesAt(all).has("a_secret") && namesAt(all).has("b"));
});

test("an idle series is sent once in idle_interval, and one that wakes is sent after its last idle value", async (t) => {
  const { scrape, clock } = await startScrape(t, {}, { exporter: { idle_interval: "1m" } });
  const sent = async (a, count) =>
    (await scrape(`a ${a}\nidle NaN\n${histogram(count)}`)).all.map(
      ({ name, value, point, timeMs }) => `${name} ${value ?? point.count} at ${(timeMs - clock.now()) / 1000}`,
    );
  assert.deepEqual(await sent(1, 2), ["a 1 at 0", "idle NaN at 0", "h 2 at 0"]);
  assert.deepEqual(await sent(2, 2), ["a 2 at 0"]);
  assert.deepEqual(await sent(2, 2), []);
  assert.deepEqual(await sent(3, 5), ["a 2 at -15", "h 2 at -15", "a 3 at 0", "h 5 at 0"]);
  assert.deepEqual(await sent(3, 5), ["a 3 at 0", "idle NaN at 0", "h 5 at 0"]);
  assert.deepEqual(await sent(3, 5), []);
});

for (const temporality of ["cumulative", "delta"]) {
  test(`through churn and outages, a ${temporality} backend learns the same with idle_interval as without`, async (t) => {
    const random = seeded(11);
    const [full, sparse] = [await startReceiver(t), await startReceiver(t)];
    const exporters = [{ endpoint: full.url }, { endpoint: sparse.url, idle_interval: "2m" }];
    const { scrape } = await startScrape(t, {
      exporters: exporters.map((it) => ({ type: "otlp", temporality, ...it })),
    });
    const totals = new Map(range(0, 300).map((id) => [id, 0]));
    for (const round of range(0, 40)) {
      for (const [id, total] of [...totals]) {
        const fate = random.below(10);
        if (fate === 0) totals.set(id, total + 1);
        if (fate === 1 && totals.delete(id)) totals.set(id + 300, 0);
      }
      const samples = [...totals].map(([id, total]) => `c_total{id="${id}"} ${total}\n`).join("");
      await scrape(
        round >= 20 && round < 25 ? (response) => response.writeHead(500).end() : `# TYPE c_total counter\n${samples}`,
      );
    }
    const [truth, seen] = [full, sparse].map(({ requests }) =>
      requests.flatMap(({ decoded }) => pointsOf(decoded)).filter(({ name }) => name === "c_total"),
    );
    assert.ok(seen.length < truth.length * 0.6);
    const histories = new Map(truth.map(({ labels }) => [labels.id, []]));
    for (const point of seen) histories.get(point.labels.id).push(point);
    const before = new Map();
    for (const {
      labels: { id },
      timeMs,
      value,
      ended,
    } of truth) {
      const known = histories.get(id).filter((point) => point.timeMs <= timeMs);
      const latest = known.at(-1);
      if (temporality === "delta") assert.equal(latest?.timeMs === timeMs ? latest.value : 0, value);
      else {
        assert.deepEqual([latest.value, latest.ended], [value, ended]);
        assert.ok(timeMs - latest.timeMs < 120_000);
        const last = before.get(id);
        if (last && value > last.value) assert.ok(known.at(-2).timeMs >= last.timeMs, "a rise shows when it happened");
        before.set(id, { timeMs, value });
      }
    }
    for (const history of histories.values())
      assert.ok(history.every((point, at) => at === 0 || point.timeMs > history[at - 1].timeMs));
  });
}

test("under delta nothing gets an end marker, and under cumulative everything does", async (t) => {
  for (const [temporality, expected] of [
    ["delta", []],
    ["cumulative", ["c_total ended", "g ended"]],
  ]) {
    const { scrape } = await startScrape(t, {}, { exporter: { temporality } });
    await scrape("g 1\n# TYPE c_total counter\nc_total 1\nstays 1\n");
    assert.deepEqual(lines(await scrape("stays 1\n")), [...expected, "stays 1"]);
  }
});

test("sources that fall due together leave in one request, each as its own resource", async (t) => {
  const url = await serve(t, (request, response) => response.end(`value ${request.url.slice(1)}\n`));
  const scrapes = range(0, 20).map((index) => ({ name: `app-${index}`, url: `${url}/${index}` }));
  const { round, receiver } = await startGateway(t, { scrapes, interval: "1m" });
  const values = (await round()).find("value").map(({ resource, value }) => `${resource["service.name"]} ${value}`);
  assert.deepEqual(
    values.sort(),
    range(0, 20)
      .map((index) => `app-${index} ${index}`)
      .sort(),
  );
  assert.ok(receiver.requests.length <= 2, "a slow machine may send the gateway's own metrics apart");
});
