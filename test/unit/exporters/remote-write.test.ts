import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { parseConfig } from "../../../src/config/load.js";
import { codecOf } from "../../../src/exporters/remote-write/codec.js";
import { eventually, seeded, serve } from "../../../tools/rig/basics.js";
import { counter, gauge, point, protobufOf, requestOf } from "../../support/receiving.js";
import { samplesOf } from "../../support/remote-write.js";
import { OPEN_METRICS, startScrape } from "../../support/scrape.js";
import { EVERY_TYPE } from "../../support/every-point-type.js";

const WRITTEN = "x-prometheus-remote-write-samples-written";
const CUMULATIVE = structuredClone(EVERY_TYPE);
for (const scope of CUMULATIVE.resourceMetrics[0].scopeMetrics) {
  scope.metrics = scope.metrics.filter(({ sum }) => sum?.aggregationTemporality !== 1);
}
const ESCAPES = { "\\": "\\\\", '"': '\\"', "\n": "\\n" };
const escape = (text) => text.replace(/[\\"\n]/g, (sign) => ESCAPES[sign]);

/** A scrape whose exporter writes to a backend that `answer` speaks for. `round` gives the samples that it took. */
async function startWriting(t, version, answer = (samples) => [204, { [WRITTEN]: samples.length }], settings = {}) {
  const requests = [];
  const endpoint = await serve(t, async (request, response) => {
    const sent = request.headers["content-type"].includes("v2") ? "2.0" : "1.0";
    const samples = samplesOf(await buffer(request), sent);
    const [status, headers, words] = answer(samples, sent);
    requests.push({ version: sent, samples, headers: request.headers, path: request.url });
    response.writeHead(status, headers).end(words);
  });
  const exporters = [
    { type: "prometheus_remote_write", endpoint: `${endpoint}/w?tenant=1`, version, ...settings.exporter },
  ];
  const running = await startScrape(t, { labels: settings.labels ?? {}, exporters });
  const round = async (body, type) => {
    const before = requests.length;
    await running.scrape(body, type);
    return requests.slice(before).flatMap(({ samples }) => samples);
  };
  return { ...running, requests, round, exporter: () => running.gateway.status().exporters[0] };
}

const lineOf = ({ name, labels, value, ended }) =>
  `${name}{${Object.entries(labels)
    .map(([key, text]) => `${key}="${escape(text)}"`)
    .sort()}} ${ended ? "ended" : value}`;

/** The samples of a page, without the empty labels that mean nothing to Prometheus. */
function linesOfPage(page) {
  return [...page.matchAll(/^([\w:]+)\{(.*)\} (\S+)( \d+)?$/gmu)].map(([, name, labels, value]) => {
    const pairs = [...labels.matchAll(/\w+="(?:[^"\\]|\\.)*"/g)].map(String).filter((pair) => !/^\w+=""$/.test(pair));
    return `${name}{${pairs.sort()}} ${Number(value.replace("Inf", "Infinity"))}`;
  });
}

function randomPage({ below, pick, text, shuffled }) {
  const keys = ["Zone", "_a", "a", '"a.b"', "a_b", "job", "instance", "env", "kind", "m", "queue", "z"];
  const value = () => escape(text(["a", "é", "😀", '"', "\\", "\n", " ", "x".repeat(130), "\u007f"], 3));
  const labels = () =>
    shuffled(keys)
      .slice(0, below(4))
      .map((key) => `${key}="${value()}",`)
      .join("");
  const number = () => pick([below(1000), -0.5, 2 ** 53, "NaN", "+Inf", "-Inf", 1e-300]);
  return Array.from({ length: 12 }, (_, family) => {
    const type = ["gauge", "counter", "histogram", "summary", "untyped"][family % 5];
    const name = `${["m", "M", "a:b"][family % 3]}${family}`;
    const series = Array.from({ length: below(5) }, (_, index) => {
      const others = labels();
      const own = `${others}n="${index}.${others.length}"`;
      if (type !== "histogram" && type !== "summary")
        return `${name}{${own}} ${number()}${family === 5 ? " 1798761500000" : ""}\n`;
      const bounds =
        type === "summary"
          ? ["0.5", "0.99"].map((at) => `{${own},quantile="${at}"}`)
          : ["0.1", "+Inf"].map((at) => `_bucket{${own},le="${at}"}`);
      return [...bounds, `_sum{${own}}`, `_count{${own}}`].map((part) => `${name}${part} ${index}\n`).join("");
    });
    return `# TYPE ${name} ${type}\n${series.join("")}`;
  }).join("");
}

for (const version of ["1.0", "2.0"]) {
  test(`${version} carries what /metrics shows, and ends what it no longer shows`, async (t) => {
    const { round, page } = await startWriting(t, version, undefined, { labels: { env: "prod", "deploy.zone": "a" } });
    const random = seeded(7);
    const nameOf = (line) => line.slice(0, line.lastIndexOf(" "));
    let before = [];
    for (let count = 0; count < 30; count++) {
      const samples = (await round(randomPage(random))).filter(({ name }) => name !== "target_info");
      const shown = linesOfPage(await page());
      assert.deepEqual(
        samples
          .filter(({ ended }) => !ended)
          .map(lineOf)
          .sort(),
        shown.sort(),
      );
      // A series that brings its own times gets no marker.
      const names = shown.map(nameOf).filter((name) => !name.startsWith("a:b5"));
      const gone = before.filter((name) => !names.includes(name));
      assert.deepEqual(
        samples
          .filter(({ ended }) => ended)
          .map(lineOf)
          .map(nameOf)
          .sort(),
        gone.sort(),
      );
      before = names;
    }
  });

  test(`${version} has its headers, metadata, times and exemplars`, async (t) => {
    const { round, requests, clock } = await startWriting(t, version);
    const body = `# TYPE wait_seconds counter\n# UNIT wait_seconds seconds\n# HELP wait_seconds How long.
wait_seconds_total 2 # {trace_id="ab"} 0.5 1798761400\nwait_seconds_created 1798761000\n# TYPE old gauge\nold 1 1798761500\n# EOF\n`;
    const samples = await round(body, OPEN_METRICS);
    const { type, help, unit, timeMs, startMs, exemplars } = samples.find(({ name }) => name === "wait_seconds_total");
    assert.deepEqual([type, help, unit, timeMs], ["counter", "How long.", "seconds", clock.now()]);
    assert.equal(startMs, version === "2.0" ? 1798761000_000 : 0);
    assert.deepEqual(exemplars, [{ labels: { trace_id: "ab" }, value: 0.5, timeMs: 1798761400_000 }]);
    assert.equal(samples.find(({ name }) => name === "old").timeMs, 1798761500_000);
    const { headers, path } = requests[0];
    assert.deepEqual([path, headers["content-encoding"]], ["/w?tenant=1", "snappy"]);
    assert.equal(headers["x-prometheus-remote-write-version"], version === "1.0" ? "0.1.0" : "2.0.0");
  });

  test(`received OTLP becomes ${version}`, () => {
    const codec = codecOf({ version, targetInfo: true });
    const payloads = [...codec.fromOtlp(protobufOf(CUMULATIVE))];
    const [classic, [native]] = payloads.map(({ body }) => samplesOf(body, version));
    const shared = { job: "prod/shop", instance: "pod-1", otel_scope_name: "lib", otel_scope_version: "1.2" };
    const own = ({ labels, ...sample }) => ({
      ...sample,
      labels: Object.fromEntries(Object.entries(labels).filter(([key, text]) => shared[key] !== text)),
    });
    assert.deepEqual(classic.map(own).map(lineOf), [
      'cpu_share_ratio{cached="true",http_status="-404",list="[\\"ü\\",1]",map="{\\"a\\":\\"b\\"}",raw="AQID",share="0.5"} 0.25',
      'cpu_share_ratio{cpu="1"} ended',
      'bytes_sent_total{exported_job="batch"} 12',
      'wait_seconds_bucket{le="0.1",route="/"} 1',
      'wait_seconds_bucket{le="1",route="/"} 3',
      'wait_seconds_bucket{le="+Inf",route="/"} 6',
      'wait_seconds_sum{route="/"} 4.5',
      'wait_seconds_count{route="/"} 6',
      'pause{gc="young",quantile="0.5"} 2',
      'pause_sum{gc="young"} 6',
      'pause_count{gc="young"} 3',
      'target_info{process_pid="7"} 1',
    ]);
    assert.deepEqual([classic[1].labels, classic[1].timeMs], [{ ...shared, cpu: "1" }, 1798761600_123]);
    assert.deepEqual(classic[4].exemplars[0].labels, {
      span_id: "0102030405060708",
      trace_id: "0102030405060708090a0b0c0d0e0f10",
      user: "ann",
    });
    // At scale 9 the buckets -3 to 0 are, at 8, the buckets -2, -1, -1 and 0, which Prometheus numbers one higher.
    assert.deepEqual(
      [native.name, native.value, native.histogram],
      [
        "size",
        70,
        {
          count: "311",
          schema: 8,
          zeroThreshold: 1e-9,
          zeroCount: "1",
          negativeSpans: [{ offset: 2, length: 1 }],
          negativeDeltas: ["5"],
          positiveSpans: [{ offset: -1, length: 3 }],
          positiveDeltas: ["1", "299", "-296"],
        },
      ],
    );
    assert.ok(
      [...codec.fromOtlp(protobufOf(CUMULATIVE))][0].points === classic.length - 1,
      "target_info is sent once for a time",
    );
  });

  test(`${version} loses nothing when it is halved, separated or given the other version`, () => {
    const codec = codecOf({ version, targetInfo: true });
    const other = codecOf({ version: version === "1.0" ? "2.0" : "1.0", targetInfo: true });
    const more = requestOf([
      counter("sent", point({ Zone: "a" }, { asInt: 1 })),
      gauge("2xx", point({}, { asDouble: 2 })),
    ]);
    const read = (payloads, { options }) =>
      payloads.flatMap(({ body }) => samplesOf(body, options.version)).map((sample) => ({ ...sample, startMs: 0 }));
    const payloads = [...codec.fromOtlp(Buffer.concat([protobufOf(CUMULATIVE), protobufOf(more)]))];
    const [parcel, native] = payloads.map((payload) => ({ ...payload, format: codec.format }));
    const samples = read([parcel], codec);
    assert.deepEqual(read(codec.halve(parcel), codec), samples);
    assert.deepEqual(read([...other.convert(parcel), ...other.convert(native)], other), read(payloads, codec));
    assert.deepEqual(
      codec.splitByResource(parcel).map(({ points }) => points),
      [12, 2],
    );
    assert.equal(codec.splitByResource(native), undefined);
  });
}

test("a scraped target_info is sent as it is, and one is added only if the target has none", async (t) => {
  const { round } = await startWriting(t, "1.0");
  const info = async (body) =>
    (await round(body))
      .filter(({ name, labels }) => name === "target_info" && labels.job === "app")
      .map(({ labels, ended }) => [labels.release, ended]);
  assert.deepEqual(await info('target_info{release="1"} 1\nup 1\n'), [["1", false]]);
  assert.deepEqual(await info('target_info{release="2"} 1\nup 1\n'), [
    ["1", true],
    ["2", false],
  ]);
  assert.deepEqual(await info("up 1\n"), [
    ["2", true],
    [undefined, false],
  ]);
});

test("the added target_info has the labels of an HA pair, and can be turned off", async (t) => {
  const labels = { __replica__: "r1", cluster: "a", env: "prod" };
  for (const target_info of [true, false]) {
    const { round } = await startWriting(t, "1.0", undefined, { labels, exporter: { target_info } });
    const samples = await round("a 1\n");
    assert.ok(samples.every(({ labels }) => labels.__replica__ === "r1" && labels.cluster === "a"));
    assert.equal(
      samples.some(({ name }) => name === "target_info"),
      target_info,
    );
  }
});

test("`metrics` holds for target_info too", async (t) => {
  const { round } = await startWriting(t, "1.0", undefined, { exporter: { metrics: { include: ["up"] } } });
  assert.deepEqual(
    (await round("up 1\ndown 0\n")).map(({ name }) => name),
    ["up"],
  );
});

test("a large source is written on a worker", async (t) => {
  const { round, gateway } = await startWriting(t, "2.0");
  const family = (name) => Array.from({ length: 8000 }, (_, index) => `${name}{queue="q${index}"} ${index}\n`).join("");
  const samples = (await round(family("a") + family("bb"))).filter(({ labels }) => labels.queue);
  assert.equal(new Set(samples.map(lineOf)).size, 16_000);
  assert.ok(samples.every(({ labels, value }) => labels.queue === `q${value}`));
  assert.equal(gateway.status().pool.workers, 1);
});

for (const status of [204, 400, 415]) {
  test(`a backend that answers 2.0 with ${status} and no counts gets it all again as 1.0`, async (t) => {
    const { round, requests, logs, exporter } = await startWriting(t, "2.0", (_, sent) => [
      sent === "2.0" ? status : 204,
    ]);
    await round("up 1\n");
    const tried = requests.filter(({ version }) => version === "2.0").length;
    await round("up 2\n");
    const taken = requests.filter(({ version }) => version === "1.0").flatMap(({ samples }) => samples);
    assert.deepEqual(
      taken.filter(({ name }) => name === "up").map(({ value }) => value),
      [1, 2],
    );
    assert.deepEqual(
      [requests.filter(({ version }) => version === "2.0").length, exporter().sent],
      [tried, taken.length],
    );
    assert.equal(logs.filter(({ msg }) => /does not take remote write 2.0/.test(msg)).length, 1);
  });
}

test("under 2.0 a refusal costs only the samples that the backend does not count", async (t) => {
  const answer = (samples) => [400, { [WRITTEN]: samples.length - 1 }, "out of order sample"];
  const { round, requests, exporter, logs } = await startWriting(t, "2.0", answer);
  const { length } = await round("up 1\n");
  assert.deepEqual([exporter().sent, exporter().rejected], [length - requests.length, requests.length]);
  await eventually(() => assert.match(logs.find(({ code }) => code === "POINTS_REJECTED").msg, /out of order sample/));
});

test("the protocol's own headers cannot be set", () => {
  const exporter = {
    type: "prometheus_remote_write",
    endpoint: "127.0.0.1:1",
    headers: { "Content-Encoding": "gzip" },
  };
  assert.throws(() => parseConfig({ exporters: [exporter] }), /headers: remote write sets Content-Type/);
});
