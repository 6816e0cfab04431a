import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readBytes, ROOT, SHARED, withoutShared } from "../../tools/rig/basics.js";
import { capture, replayBroker, watchReplay } from "../support/captures.js";
import { startGateway } from "../support/gateway.js";
import { program } from "../../tools/rig/programs.js";

const FOLDER = withoutShared ? join(ROOT, "test/fixtures") : join(SHARED, "brokers");
const PROMTOOL = program("promtool");
/** Replies of endpoints that no broker source asks, which go through `scrapes`. */
const OTHER_ENDPOINT = /memory-breakdown|prefix-rabbitmq|excerpt/;
const UNDECIDABLE = /ambiguous/;
/** promtool's status for text that parses, but has names that it would have chosen otherwise. */
const STYLE_ONLY = 3;
const LARGE_PAGE_BYTES = 1 << 20;

/** A reply of `/metrics` to go with a reply of `/metrics/detailed`, in the name of the same node. */
function companion(type, file, detailed) {
  if (type === "lavinmq") return capture("lavinmq/standalone/metrics.prom");
  const node = /rabbitmq_node="[^"]*"/;
  const metrics = capture(
    file.startsWith("3.") ? "rabbitmq/3.10.8-small-metrics.prom" : "rabbitmq/4.3.6-small-metrics.prom.gz",
  );
  return metrics.replace(node, (own) => node.exec(detailed)?.[0] ?? own);
}

async function replay(t, type, file) {
  const text = readBytes(join(FOLDER, type, file));
  if (OTHER_ENDPOINT.test(file)) {
    const { url } = await replayBroker(t, { metrics: text });
    return startGateway(t, { scrapes: [{ name: "other", url: `${url}/metrics` }] }, { exporter: false });
  }
  const replies = file.includes("detailed")
    ? { metrics: companion(type, file, String(text)), detailed: text }
    : { metrics: text };
  return watchReplay(t, type, replies, { settings: { naming: "both" }, exporter: false });
}

function assertParses(page) {
  // promtool compares all pairs of series in a family, which takes minutes with 10,000 queues. So on a large page,
  // every few lines get a name of their own.
  let lines = 0;
  const input = page.length < LARGE_PAGE_BYTES ? page : page.replace(/^(?=\w)/gm, () => `part${lines++ >> 4}_`);
  const { status, stderr } = spawnSync(PROMTOOL, ["check", "metrics"], {
    input,
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  assert.ok(status === 0 || status === STYLE_ONLY, stderr.slice(0, 1000));
  assert.doesNotMatch(stderr, /^broker_/m);
}

for (const type of ["lavinmq", "rabbitmq"]) {
  const files = readdirSync(join(FOLDER, type), { recursive: true }).filter((file) => /\.prom(?:\.gz)?$/.test(file));
  assert.ok(files.length > 0);
  for (const file of files.sort()) {
    test(`${type}/${file} goes through to a page that promtool parses`, async (t) => {
      const { round, page, gateway } = await replay(t, type, file);
      await round();
      for (const { name, error, skippedLines } of gateway.status().resources[0].endpoints) {
        assert.equal(error, undefined, name);
        assert.ok(skippedLines === 0 || UNDECIDABLE.test(file), `${name} skipped ${skippedLines} lines`);
      }
      const input = await page();
      assertParses(input);
      const series = input.match(/^\w.*(?= \S+$)/gm);
      assert.equal(new Set(series).size, series.length, "no series comes twice");
    });
  }
}
