import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import { test } from "node:test";
import { textOf } from "../../../../src/bytes/utf8.js";
import { renderMetrics } from "../../../../src/server/exposition/render.js";
import { fixture, seeded, serve } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { lines, OPEN_METRICS, startScrape } from "../../../support/scrape.js";

const numbered = (count, line) => Array.from({ length: count }, (_, index) => `${line(index)}\n`).join("");

test("a reply past a limit is refused by that limit's name, and the next is read as ever", async (t) => {
  const { scrape, status } = await startScrape(t, { limits: { max_metric_names: 100, max_label_size: "20KiB" } });
  const long = "x".repeat(300);
  for (const [body, code] of [
    [numbered(101, (n) => `m${n} 1`), "TOO_MANY_NAMES"],
    [numbered(301, (n) => `# TYPE m${n} gauge`), "TOO_MANY_NAMES"],
    [numbered(250, (n) => `m{otel_scope_name="${n}"} 1`), "TOO_MANY_NAMES"],
    [`# TYPE h histogram\n${numbered(250, (n) => `h_bucket{le="${n}"} 1`)}`, "TOO_MANY_NAMES"],
    [numbered(100, (n) => `m{l="${long}${n}"} 1`), "LABELS_TOO_LARGE"],
    [numbered(90, (n) => `m${long}${n} 1`), "LABELS_TOO_LARGE"],
    [numbered(90, (n) => `# HELP m${n} ${long}`), "LABELS_TOO_LARGE"],
    [numbered(90, (n) => `m{l="${n}"} 1 # {e="${long}"} 1`), "LABELS_TOO_LARGE"],
  ]) {
    await scrape(body);
    assert.equal(status().error?.code, code, body.slice(0, 40));
    assert.match(status().error.hint, code === "TOO_MANY_NAMES" ? /limits.max_metric_names/ : /limits.max_label_size/);
    assert.deepEqual(lines(await scrape('m{l="1"} 2\n')), ['m{l="1"} 2']);
  }
});

test("limits count what one reply has: neither what has vanished, nor only what is new", async (t) => {
  const { scrape, status } = await startScrape(t, { limits: { max_metric_names: 100, max_label_size: "20KiB" } });
  const series = (name, from, count) => numbered(count, (n) => `${name}{l="${"x".repeat(300)}${from + n}"} 1`);
  for (let round = 0; round < 4; round++) {
    await scrape(series("a", round * 50, 50) + series("b", round * 50, 50) + numbered(90, (n) => `m${round}_${n} 1`));
    assert.equal(status().error, undefined);
  }
  await scrape(series("a", 150, 90));
  assert.equal(status().error?.code, "LABELS_TOO_LARGE");
});

test("a few large labels that change are freed, among many that stay", async (t) => {
  const { scrape, gateway } = await startScrape(t, {}, { exporter: false });
  const steady = numbered(2000, (n) => `a{l="${n}"} 1`);
  for (let round = 0; round < 30; round++)
    await scrape(steady + numbered(5, (n) => `b{l="${round}-${n}${"x".repeat(60_000)}"} 1`));
  assert.ok(gateway.targets[0].runner.resource.tables[0].labelSets.byteLength < 3 << 20);
});

test("readers of /metrics that overlap and never finish keep nothing from being freed, and each sees its own moment", async (t) => {
  const { scrape, gateway } = await startScrape(t, {}, { exporter: false });
  const { resource } = gateway.targets[0].runner;
  const readers = [];
  for (let round = 0; round < 8; round++) {
    await scrape(numbered(1500, (n) => `a{l="${round}-${n}-${"x".repeat(250)}"} ${round}`));
    const page = renderMetrics([resource]);
    readers.push({ page, text: String((await page.next()).value) });
  }
  assert.ok(resource.tables[0].staging.count <= 3000);
  for (const [round, { page, text }] of readers.entries()) {
    let whole = text;
    for await (const chunk of page) whole += chunk;
    assert.equal(whole.match(new RegExp(`^a\\{l="${round}-.* ${round}$`, "gm")).length, 1500);
  }
});

test("lines that would make a pattern backtrack are skipped at once", { timeout: 30_000 }, async (t) => {
  const { scrape, status } = await startScrape(t, { limits: { max_line_size: "1MiB" } });
  const many = (piece) => piece.repeat(900_000 / piece.length);
  const bad = [
    `a ${many("1")}x`,
    `a 1 1${many(" ")}x`,
    `a 1 # {${many("} ")}`,
    `a 1 # {a="b"} 1${many(" ")}x y`,
    `a{${many(" ")}x} 1`,
    `a{b="${many("\\\\")}} 1`,
    `h_bucket{le="${many("1")}x"} 1`,
  ];
  const comments = [`#${many(" ")}x`, `# HELP ${many("a")}"`, `# HELP "${many("\\\\")}`];
  const body = `# TYPE h histogram\n${[...bad, ...comments].join("\n")}\nb 1\n`;
  assert.deepEqual(lines(await scrape(body)), ["b 1"]);
  assert.equal(status().skippedLines, bad.length);
});

test("a secret that the source repeats is in no message, wherever the quotation ends", async (t) => {
  const token = `s3cr3t-${"t".repeat(150)}`;
  let body;
  const url = await serve(t, ({ headers }, response) => response.end(body(headers.authorization)));
  const { gateway, round, logs } = await startGateway(t, {
    scrapes: [{ name: "app", url, bearer_token: token }],
    limits: { max_line_size: "1KiB" },
  });
  for (body of [
    (login) => `error: invalid credential ${login}\n`,
    (login) => `a 1\nerror: invalid credential ${login}\n`,
    (login) => `a 1\nerror ${login} ${"x".repeat(2000)}\n`,
    (login) => `a{login="${login}"} 1\na{login="${login}"} 2\n`,
  ]) {
    await round();
    const told = JSON.stringify([gateway.status(), logs]);
    assert.match(JSON.stringify(gateway.status().resources[0].endpoints[0]), /\*\*\*/);
    assert.doesNotMatch(told, /s3cr3t/);
  }
});

test("names that differ only in bytes which are not UTF-8 stay apart", async (t) => {
  const header = "# TYPE lavinmq_detailed_queue_messages_ready gauge\n";
  const line = (queue, ready) => `lavinmq_detailed_queue_messages_ready{queue="${queue}", vhost="/"} ${ready}\n`;
  const detailed = Buffer.from(header + line("caf\xe9", 5) + line("caf\xe8", 7), "latin1");
  const url = await serve(t, ({ url }, response) =>
    response.end(url.includes("detailed") ? detailed : fixture("lavinmq/standalone/metrics.prom")),
  );
  const { round, page } = await startGateway(t, {
    brokers: [{ type: "lavinmq", url, families: ["queue_coarse_metrics"] }],
  });
  assert.deepEqual(
    (await round()).find("broker.queue.messages.ready").map(({ labels, value }) => [labels.queue, value]),
    [
      ["caf\uFFFDE9", 5],
      ["caf\uFFFDE8", 7],
    ],
  );
  assert.equal((await page()).match(/^broker_queue_messages_ready\{/gm).length, 2);
});

test("different bytes give different texts, and UTF-8 stays as it is", () => {
  const random = seeded(5);
  const pieces = ["a", "\xc3\xa9", "\xf0\x9f\x90\x87", "\xc3", "\xa9", "\xf0\x9f", "\xed\xa0\x80", "\xc0\x80", "\xff"];
  const byText = new Map();
  for (let round = 0; round < 5000; round++) {
    const written = random.text(pieces, 4);
    const bytes = Buffer.from(written, "latin1");
    const text = textOf(bytes);
    assert.ok(text.isWellFormed());
    if (isUtf8(bytes)) assert.equal(text, bytes.toString());
    assert.equal(byText.get(text) ?? written, written);
    byText.set(text, written);
  }
});

test("each sample that OTLP cannot carry is counted for its source, in every round", async (t) => {
  const { scrape, status } = await startScrape(t);
  const cases = [
    ['b{w="a"} 3\nb{w="a"} 8\nb{w="a"} 3\n', 1, /another value/],
    ['c{x="1",y="2"} 3\nc{y="2",x="1"} 8\n', 1, /another value/],
    [
      '# TYPE d histogram\nd_bucket{le="1024"} 6\nd_sum 900\nd_bucket{x="1",le="1"} 1\nd_count{x="1"} 1\n',
      2,
      /no _count/,
    ],
  ];
  for (const [body, count, message] of cases.flatMap((one) => [one, one])) {
    const before = status().skippedLines;
    await scrape(body);
    assert.equal(status().skippedLines - before, count, body);
    assert.match(status().warnings.find(({ code }) => code === "SAMPLES_DROPPED").message, message);
  }
});

test(
  "mangled replies end in samples or a named error, and leave the tables bounded",
  { timeout: 120_000 },
  async (t) => {
    const seed = Number(process.env.SEED ?? 1);
    const random = seeded(seed);
    const recorded = fixture("lavinmq/standalone/metrics.prom").toString("latin1");
    const made = `# TYPE h histogram\nh_bucket{a="b",le="1"} 1 # {t="1"} 2 3\nh_count{a="b"} 1\n# TYPE s summary\ns{quantile="0.5"} 1 17\n{"a.b",otel_scope_name="x"} NaN\n# EOF\n`;
    const pieces = [
      '"',
      "\\",
      "{",
      "}",
      "\n",
      " ",
      "#",
      ",",
      "=",
      "\0",
      "\xff",
      "\r",
      "1",
      "e",
      "-",
      '"} 1\n',
      'a="',
      "# TYPE h ",
      "__proto__",
    ];
    let body = "";
    const url = await serve(t, (_, response) =>
      response.setHeader("content-type", random.pick(["text/plain", OPEN_METRICS])).end(Buffer.from(body, "latin1")),
    );
    const { gateway, round, page, logs } = await startGateway(t, {
      scrapes: [{ name: "app", url }],
      brokers: [{ type: "lavinmq", url, families: ["queue_coarse_metrics"] }],
    });
    for (let left = Number(process.env.ROUNDS ?? 25); left > 0; left--) {
      body = recorded + made.repeat(3);
      for (let edits = random.below(60); edits > 0; edits--) {
        const at = body.length - random.below(random.pick([body.length, 3 * made.length]));
        body =
          body.slice(0, at) +
          random.text(pieces, 3).repeat(random.pick([1, 1, 1, 1, 5000])) +
          body.slice(at + random.below(8));
      }
      await round();
      await page();
      assert.deepEqual(
        logs.filter(({ code }) => code === "UNEXPECTED" || code === "ROUND_FAILED"),
        [],
        `seed ${seed}`,
      );
      for (const { labelSets, staging } of gateway.targets.flatMap(({ runner }) => runner.resource.tables)) {
        assert.ok(staging.count < 2000 && labelSets.byteLength < 4 << 20, `seed ${seed}`);
      }
    }
  },
);

test("an empty label is no label, so a series that gains or loses one goes on", async (t) => {
  const { scrape } = await startScrape(t);
  assert.deepEqual(lines(await scrape('m{a=""} 1\nm 1\n')), ["m 1"]);
  assert.deepEqual(lines(await scrape("m 2\n")), ["m 2"]);
});
