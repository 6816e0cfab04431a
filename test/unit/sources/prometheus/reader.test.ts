import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseNumber, readNumber } from "../../../../src/formats/prometheus/number.js";
import { seeded, SHARED, temporaryDirectory, withoutShared } from "../../../../tools/rig/basics.js";
import { lines, OPEN_METRICS, startScrape } from "../../../support/scrape.js";

test("values, escapes and slack are read as the format defines them", async (t) => {
  const { scrape, status } = await startScrape(t);
  const body = [
    "\uFEFF# a comment",
    "",
    "plain 1",
    '  indented\t{ a = "1" , }\t 2.5  ',
    'escapes{a="q\\"b\\\\n\\nx\\y",b="},#"} -3e2',
    "crlf 4\r",
    "empty{} 5",
    'special{v="nan"} NaN',
    'special{v="inf"} +Inf',
    'special{v="-inf"} -Inf',
    '{"dotted.name","x.y"="é"} 6',
    '{"bare.name"} 7',
    'proto{__proto__="x"} 8',
    "last 12345678901234567890",
  ].join("\n");
  const expected = [
    "bare.name 7",
    "crlf 4",
    'dotted.name{x.y="é"} 6',
    "empty 5",
    'escapes{a="q\\"b\\\\n\\nx\\\\y",b="},#"} -300',
    'indented{a="1"} 2.5',
    "last 12345678901234567000",
    "plain 1",
    'proto{__proto__="x"} 8',
    'special{v="-inf"} -Infinity',
    'special{v="inf"} Infinity',
    'special{v="nan"} NaN',
  ];
  assert.deepEqual(lines(await scrape(body)), expected);
  assert.deepEqual(lines(await scrape(body)), expected, "and again from what was remembered");
  assert.equal(status().skippedLines, 0);
});

test("a bad line is skipped and counted in every round, and costs no other", async (t) => {
  const { scrape, status } = await startScrape(t);
  const bad = [
    "no_value",
    "word unknown",
    "hex 0x10",
    "junk 1x",
    'open{a="1" 1',
    "unquoted{a=1} 1",
    'twice{a="1",a="2"} 1',
    "9lives 1",
    "time 1 soon",
    "da-sh 1",
  ];
  const body = `${bad.map((line, index) => `${line}\ngood{n="${index}"} ${index}`).join("\n")}\n`;
  for (const round of [1, 2]) {
    assert.deepEqual(
      lines(await scrape(body)),
      bad.map((_, index) => `good{n="${index}"} ${index}`),
    );
    assert.equal(status().skippedLines, round * bad.length);
  }
  assert.match(status().warnings[0].message, /no_value/);
});

test("repeated headers and split families merge, and the first of a duplicate series wins", async (t) => {
  const { scrape } = await startScrape(t);
  const points = await scrape(
    '# TYPE a counter\na{x="1",y="2"} 1\n# TYPE b gauge\nb 5\n# TYPE a counter\n# HELP a Two\\nlines.\na{x="2"} 2\na{x="2"} 9\na{y="2",x="1"} 9\n',
  );
  assert.deepEqual(lines(points), ['a{x="1",y="2"} 1', 'a{x="2"} 2', "b 5"]);
  const { metric, startMs } = points.find("a")[0];
  assert.equal(metric.sum.isMonotonic, true);
  assert.equal(metric.description, "Two\nlines.");
  assert.equal(startMs, undefined, "the gateway's start is not the counter's");
});

test("a type that changes between replies is followed", async (t) => {
  const { scrape } = await startScrape(t);
  assert.equal((await scrape("a 1\n")).find("a")[0].type, "gauge");
  const points = await scrape("# TYPE a counter\na 2\n");
  assert.deepEqual(
    points.find("a").map(({ type, value }) => [type, value]),
    [["sum", 2]],
  );
  assert.equal(points.ended("a").length, 0, "a marker would end the series that goes on under the same name");
});

test("histograms and summaries become whole points", async (t) => {
  const { scrape, page } = await startScrape(t);
  const points = await scrape(`# TYPE h histogram
h_bucket{q="a",le="+Inf"} 10
h_bucket{q="a",le="10"} 7
h_bucket{q="a",le="0.5"} 2
h_bucket{q="countless",le="1"} 1
h_sum{q="a"} 99.5
h_count{q="a"} 10
h_count{q="sumless"} 3
# TYPE s summary
s{quantile="0.9"} 4
s{quantile="0.5"} 1
s_count 6
`);
  const [whole, sumless, ...rest] = points.find("h").map(({ point }) => point);
  assert.deepEqual(
    [whole.explicitBounds, whole.bucketCounts, whole.count, whole.sum],
    [[0.5, 10], ["2", "5", "3"], "10", 99.5],
  );
  assert.deepEqual([sumless.sum, sumless.bucketCounts, rest], [undefined, ["3"], []]);
  const { quantileValues, count, sum } = points.find("s")[0].point;
  assert.deepEqual(
    [quantileValues, count, sum],
    [
      [
        { quantile: 0.5, value: 1 },
        { quantile: 0.9, value: 4 },
      ],
      "6",
      0,
    ],
  );
  assert.match(await page(), /^h_bucket\{q="a",job="app",instance="[^"]+",le="\+Inf"\} 10$/m);

  const ended = (await scrape("other 1\n")).ended("h", { q: "a" })[0];
  assert.deepEqual(ended.point.explicitBounds, [0.5, 10], "backends end only the buckets that they are told of");
});

test("a bucket that starts like the one before it keeps its own labels", async (t) => {
  const { scrape, status } = await startScrape(t);
  const points = await scrape(`# TYPE h histogram
h_bucket{q="a",le="1"} 1
h_bucket{q="a",le="2",r="b"} 20
h_bucket{q="a",le="2"} 2
h_bucket{q="a",le="two"} 3
h_bucket{le="1",table="1"} 300
h_bucket{le="1",table="2"} 4000
h_count{q="a"} 2
h_count{q="a",r="b"} 20
h_count{table="1"} 300
h_count{table="2"} 4000
`);
  assert.deepEqual(
    points
      .find("h")
      .map(({ labels, point }) => `${Object.values(labels)} ${point.explicitBounds} ${point.bucketCounts}`),
    ["a 1,2 1,1,0", "b,a 2 20,0", "1 1 300,0", "2 1 4000,0"],
  );
  assert.equal(status().skippedLines, 1);
});

test("OpenMetrics brings units, creation times, exemplars, scopes and target_info", async (t) => {
  const { scrape } = await startScrape(t);
  const traceId = "0af7651916cd43dd8448eb211c80319c";
  const points = await scrape(
    `# TYPE work_seconds counter
# UNIT work_seconds seconds
work_seconds_total{otel_scope_name="lib",otel_scope_version="2"} 3 # {trace_id="${traceId}",user="}"} 0.5 1700000001.5
work_seconds_created{otel_scope_name="lib",otel_scope_version="2"} 1700000000.25
# TYPE build info
build_info{v="1"} 1
# TYPE door stateset
door{door="open"} 0
# TYPE g gaugehistogram
g_bucket{le="+Inf"} 1
g_gcount 1
# TYPE target info
target_info{region="north"} 1
# EOF
`,
    OPEN_METRICS,
  );
  assert.deepEqual(lines(points), [
    'build_info{v="1"} 1',
    'door{door="open"} 0',
    'g_bucket{le="+Inf"} 1',
    "g_gcount 1",
    "work_seconds_total 3",
  ]);
  const { metric, startMs, scope, resource, point } = points.find("work_seconds_total")[0];
  assert.deepEqual(
    [metric.unit, startMs, scope, resource.region],
    ["s", 1700000000250, { name: "lib", version: "2" }, "north"],
  );
  const [exemplar] = point.exemplars;
  assert.deepEqual(
    [
      exemplar.asDouble,
      exemplar.timeUnixNano,
      Buffer.from(exemplar.traceId, "base64").toString("hex"),
      exemplar.filteredAttributes[0].key,
    ],
    [0.5, "1700000001500000000", traceId, "user"],
  );
  assert.equal(points.find("build_info")[0].metric.sum.isMonotonic, undefined);
});

test("points with their own timestamps travel in requests of their own, and get no marker", async (t) => {
  const { scrape, receiver, clock, page } = await startScrape(t);
  const points = await scrape('a{x="theirs"} 1 1700000000123\na{x="ours"} 2\n');
  assert.equal(points.find("a", { x: "theirs" })[0].timeMs, 1700000000123);
  assert.equal(points.find("a", { x: "ours" })[0].timeMs, clock.now());
  assert.equal(receiver.requests.filter(({ bytes }) => bytes.includes("theirs") && bytes.includes("ours")).length, 0);
  assert.match(await page(), /^a\{x="theirs",.*\} 1 1700000000123$/m);
  assert.deepEqual(lines(await scrape("b 1\n")), ['a{x="ours"} ended', "b 1"]);
});

test("a body that is cut off exports nothing but the failure", async (t) => {
  const { scrape, status } = await startScrape(t);
  const cuts = [
    [(response) => response.setHeader("content-length", 99).write("a 1\nb 12", () => response.destroy())],
    [(response) => response.socket.end("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\na 1\nb 12")],
    ["a 1\nb 12\n", OPEN_METRICS],
  ];
  for (const cut of cuts) {
    assert.deepEqual(lines(await scrape(...cut)), []);
    assert.equal(status().error.code, "BODY_CUT_OFF");
  }
  assert.deepEqual(lines(await scrape("b 123\n")), ["b 123"]);
});

test(
  "the valid OpenMetrics cases are read with no skipped line, and the invalid ones do no harm",
  { skip: withoutShared },
  async (t) => {
    const directory = temporaryDirectory(t);
    execFileSync("tar", ["-xzf", join(SHARED, "formats/openmetrics-parser-tests.tar.gz"), "-C", directory]);
    const { scrape, status, logs } = await startScrape(t);
    let valid = 0;
    for (const verdict of readdirSync(directory, { recursive: true }).filter((path) => path.endsWith("test.json"))) {
      await scrape(readFileSync(join(directory, verdict, "../metrics")), OPEN_METRICS);
      assert.notEqual(status().error?.code, "UNEXPECTED", verdict);
      if (!JSON.parse(readFileSync(join(directory, verdict))).shouldParse) continue;
      const unread = status().warnings.filter(({ code }) => code !== "SAMPLES_DROPPED");
      assert.deepEqual([status().error, unread], [undefined, []], verdict);
      valid++;
    }
    assert.equal(valid, 44);
    assert.deepEqual(
      logs.filter(({ code }) => code === "UNEXPECTED"),
      [],
    );
  },
);

test("numbers are read to the same double as the platform reads them", () => {
  const random = seeded(1);
  const values = new Float64Array(1);
  for (let attempt = 0; attempt < 20_000; attempt++) {
    const digits = () => random.text([..."0123456789"], 18);
    const text =
      random.pick(["", "", "-"]) +
      random.below(10) +
      digits() +
      random.pick(["", `.${digits()}`]) +
      random.pick(["", "", `e-${random.below(30)}`]);
    assert.equal(readNumber(Buffer.from(`${text}\n`), 0, values, 0), text.length, text);
    assert.equal(values[0], Number(text), text);
  }
  for (const text of ["", "0x10", "1x", "1e", ".", "--1", "1_000"]) assert.equal(parseNumber(text), undefined, text);
});

test("random series arrive exactly, whatever their order, churn and chunking", async (t) => {
  const random = seeded(2);
  const { scrape, status, gateway } = await startScrape(t);
  const pieces = ["a", "bc", '"', "\\", "\n", "}", "{", ",", " ", "#", "é", "🐇", "\0", "x".repeat(70)];
  const escape = (text) => text.replaceAll("\\", "\\\\").replaceAll('"', '\\"').replaceAll("\n", "\\n");
  let serial = 0;
  const newSeries = () => ({ name: `m${random.below(5)}_${serial >> 9}`, label: random.text(pieces, 4) + serial++ });
  let series = [];
  for (let round = 0; round < 14; round++) {
    const gone = series.filter(() => random.next() < (round % 5 === 4 ? 0.95 : 0.3));
    series = [...series.filter((one) => !gone.includes(one)), ...Array.from({ length: 300 }, newSeries)];
    if (round % 3 === 2) series = random.shuffled(series);
    for (const one of series) one.value = random.pick([random.below(10), random.next() * 1e6, -random.below(1e9)]) + 0;
    const body = Buffer.from(
      series.map(({ name, label, value }) => `${name}{l="${escape(label)}"} ${value}\n`).join(""),
    );
    const points = await scrape((response) => {
      for (let at = 0; at < body.length;) response.write(body.subarray(at, (at += 1 + random.below(3000))));
      response.end();
    });
    const expected = [...series, ...gone.map((one) => ({ ...one, ended: true }))].map((one) => ({
      ...one,
      labels: { l: one.label },
    }));
    assert.deepEqual(lines(points), lines({ all: expected }));
  }
  assert.equal(status().skippedLines, 0);
  const [table] = gateway.targets[0].runner.resource.tables;
  assert.ok(table.staging.count < serial / 2 && table.labelSets.count < serial / 2, "what has vanished is freed");
});

test("several target_info lines stay series, since none describes the whole reply", async (t) => {
  const { scrape } = await startScrape(t);
  const points = await scrape('target_info{region="eu"} 1\ntarget_info{region="us"} 1\n');
  assert.deepEqual(lines(points), ['target_info{region="eu"} 1', 'target_info{region="us"} 1']);
  assert.equal(points.all[0].resource.region, undefined);
});

test("a label that would read as the metric's name is renamed on /metrics", async (t) => {
  const { scrape, page } = await startScrape(t);
  await scrape('a{"..name.."="x"} 1\n');
  assert.match(await page(), /^a\{key___name__="x",/m);
});
