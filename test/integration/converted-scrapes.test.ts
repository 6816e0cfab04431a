/**
 * One seeded random prometheus.yml runs in a real Prometheus, and through `convert` in the gateway. Each sends by remote
 * write to a Prometheus of its own, and those two must store the same series with the same values.
 */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { crc32 } from "node:zlib";
import { eventually, seeded, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, launchBrokerscope, startPrometheus } from "../../tools/rig/programs.js";
import { randomJob, randomReply } from "../support/scrape-jobs.js";

const SEED = Number(process.env.SEED ?? 1);
const JOBS = 60;
const TIMEOUT_MS = Number(process.env.TIMEOUT_MS ?? 90_000);

/** A target whose reply depends on the job that asks and on `state.phase`, and repeats the request in a series. */
async function startTarget(t, index, state) {
  const url = await serve(t, ({ url: asked, headers }, response) => {
    const { pathname, searchParams } = new URL(asked, "http://target");
    const id = `${searchParams.get("j")}-${index}`;
    const seed = crc32(`${SEED} ${id}`);
    if ((seed + state.phase) % 9 === 0) return response.writeHead(500).end();
    state.timeMs ??= Math.ceil(Date.now() / 1000) * 1000 + 2000;
    const { openMetrics, lines } = randomReply(seed, id, state.phase, state.timeMs);
    searchParams.sort();
    const request = [
      decodeURI(pathname),
      searchParams,
      headers.authorization,
      headers["x-prometheus-scrape-timeout-seconds"],
    ];
    lines.unshift(`asked{id="${id}",request="${request.join(" ")}"} ${state.phase}`);
    response.setHeader(
      "content-type",
      openMetrics ? "application/openmetrics-text; version=1.0.0" : "text/plain; version=0.0.4",
    );
    response.end([...lines, ...(openMetrics ? ["# EOF"] : []), ""].join("\n"));
  });
  return new URL(url).host;
}

/** Every current series as a line, without the gateway's own metrics and alerts. */
async function storedIn({ query }) {
  const series = await query('{__name__=~".+", __name__!~"broker_alert.*", job!="brokerscope"}');
  return new Set(
    series.map(
      ({ labels, value }) =>
        `${Object.entries(labels)
          .map((pair) => pair.join("="))
          .join(" ")} ${labels.__name__ === "scrape_duration_seconds" || value}`,
    ),
  );
}

test("a converted prometheus.yml stores what Prometheus stores", async (t) => {
  // Prometheus's remote write skips samples from before its start, so the fixed timestamp is chosen at the first scrape.
  const state = { phase: 0, timeMs: undefined };
  const addresses = await Promise.all([0, 1, 2].map((index) => startTarget(t, index, state)));
  const random = seeded(SEED);
  const folder = temporaryDirectory(t);
  const lists = {};
  const listUrl = await serve(t, ({ url }, response) =>
    response.setHeader("content-type", "application/json").end(JSON.stringify(lists[url.slice(1)])),
  );
  const scrape_configs = Array.from({ length: JOBS }, (_, index) => {
    const { job, groups } = randomJob(random, `job${index}`, addresses);
    const file = join(folder, `${job.job_name}.json`);
    writeFileSync(file, JSON.stringify((lists[job.job_name] = groups)));
    const [asFile, asHttp] = [[{ files: [file] }], [{ url: `${listUrl}/${job.job_name}` }]];
    const asStatic = { static_configs: groups };
    return { ...job, ...random.pick([asStatic, asStatic, { file_sd_configs: asFile }, { http_sd_configs: asHttp }]) };
  });
  const configFor = ({ url }) => ({
    global: { scrape_interval: "2s", external_labels: { cluster: "east", __replica__: "r1" } },
    scrape_configs,
    remote_write: [{ url: `${url}/api/v1/write`, queue_config: { batch_send_deadline: "500ms" } }],
  });

  const [direct, converted] = await Promise.all(
    [0, 1].map(() => startPrometheus(t, {}, ["--web.enable-remote-write-receiver"])),
  );
  const convert = launchBrokerscope(t, ["convert", configFile(t, configFor(converted))]);
  await startPrometheus(t, configFor(direct));
  assert.deepEqual([await convert.exited, convert.output.stderr], [0, ""]);
  launchBrokerscope(t, ["--config", configFile(t, convert.output.stdout)], { BROKERSCOPE_LISTEN: "127.0.0.1:0" });

  for (state.phase of [0, 1]) {
    const count = await eventually(async () => {
      await new Promise((resolve) => setTimeout(resolve, 1000));
      const [expected, actual] = await Promise.all([storedIn(direct), storedIn(converted)]);
      const only = (these, others) =>
        [...these]
          .filter((line) => !others.has(line))
          .sort()
          .slice(0, 12);
      const difference = { missing: only(expected, actual), extra: only(actual, expected) };
      assert.ok(
        difference.missing.length + difference.extra.length === 0,
        JSON.stringify({ SEED, ...difference }, null, 1),
      );
      const phases = await direct.query('{request=~".+"}');
      assert.deepEqual(new Set(phases.map(({ value }) => value)), new Set([state.phase]));
      assert.ok(expected.size > JOBS * 20, `only ${expected.size} series`);
      return expected.size;
    }, TIMEOUT_MS);
    t.diagnostic(`phase ${state.phase}: ${count} series are equal`);
  }
  assert.deepEqual(await converted.query("brokerscope_points_dropped_total > 0"), []);
});
