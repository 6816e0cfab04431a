import assert from "node:assert/strict";
import { hostname } from "node:os";
import { test } from "node:test";
import { parseConfig } from "../../../../src/config/load.js";
import { formatBound } from "../../../../src/model/series-names.js";
import { serve } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { lines, OPEN_METRICS, startScrape } from "../../../support/scrape.js";

const reportOf = ({ report }) =>
  Object.fromEntries(
    report.filter(({ name }) => name !== "scrape_duration_seconds").map(({ name, value }) => [name, value]),
  );
const report = (up, scraped, kept, added) => ({
  up,
  scrape_samples_scraped: scraped,
  scrape_samples_post_metric_relabeling: kept,
  scrape_series_added: added,
});
/** The samples on `/metrics`, without those of the gateway itself and the `scrape_*` series. */
const shown = async ({ page }) => (await page()).split("\n").filter((line) => /^(?!#|broker|scrape_)./.test(line));

test("up and scrape_* follow each scrape, and the target is told its timeout", async (t) => {
  const relabel = [{ source_labels: ["__name__"], regex: "noise", action: "drop" }];
  const { scrape } = await startScrape(t, { scrape: { relabel, timeout: "2500ms" } });
  assert.deepEqual(reportOf(await scrape("a 1\nb 2\nnoise 3\n")), report(1, 3, 2, 2));
  assert.deepEqual(reportOf(await scrape("a 1\nb 2\nnoise 3\n")), report(1, 3, 2, 0));
  assert.deepEqual(reportOf(await scrape("a 1\nc 2\nd 4\n")), report(1, 3, 3, 2));
  let told;
  const failed = await scrape((response, { headers }) => {
    told = headers["x-prometheus-scrape-timeout-seconds"];
    response.writeHead(500).end();
  });
  assert.deepEqual([reportOf(failed), told], [report(0, 0, 0, 0), "2.5"]);
  assert.deepEqual(reportOf(await scrape("a 1\nc 2\nd 4\n")), report(1, 3, 3, 0));
});

test("a target that prints its own unlabelled up decides that one series", async (t) => {
  const run = await startScrape(t, { scrape: { instance: "i" } });
  await run.scrape('up 0\nup{db="a"} 1\n');
  assert.deepEqual(await shown(run), ['up{job="app",instance="i"} 0', 'up{db="a",job="app",instance="i"} 1']);
});

test("no rule removes up, scrape_* or broker_up, and only top-level rules label a scrape's report", async (t) => {
  const url = await serve(t, (_, response) => response.writeHead(500).end());
  for (const removal of [
    { source_labels: ["__name__"], regex: "rabbitmq_.*", action: "keep" },
    { source_labels: ["job"], regex: ".+", action: "drop" },
    { source_labels: ["absent"], target_label: "job", action: "keepequal" },
    { regex: "queue", action: "labelkeep" },
    { target_label: "__name__", replacement: "" },
  ]) {
    const own = [removal, { target_label: "own", replacement: "yes" }];
    const { round } = await startGateway(t, {
      brokers: [{ type: "rabbitmq", url, relabel: own }],
      scrapes: [{ name: "app", url, relabel: own }],
      relabel: [removal, { target_label: "env", replacement: "prod" }],
    });
    const points = await round();
    assert.deepEqual(points.find("up")[0].labels, { env: "prod" }, removal.action);
    assert.deepEqual(
      [points.value("up"), points.value("scrape_samples_scraped"), points.value("broker.up", { env: "prod" })],
      [0, 0, 0],
    );
  }
});

const PUSHED = 'a{job="batch",instance="",env="test"} 1\na{job="batch",instance="b",env=""} 2\nown{x=""} 3\n';

test("honor_labels lets a sample's labels win on /metrics and in OTLP, and an empty one removes the target's", async (t) => {
  const run = await startScrape(t, { labels: { env: "prod" }, scrape: { honor_labels: true, instance: "gw" } });
  const identities = async (body) => {
    await run.scrape(body);
    const { all } = await run.round();
    return all.filter(({ name }) => name === "a").map(({ resource }) => Object.values(resource));
  };
  assert.deepEqual(await identities(PUSHED), [
    ["batch", ""],
    ["batch", "b"],
  ]);
  assert.deepEqual(await shown(run), [
    'up{env="prod",job="app",instance="gw"} 1',
    'a{env="test",job="batch",instance=""} 1',
    'a{job="batch",instance="b"} 2',
    'own{env="prod",job="app",instance="gw"} 3',
  ]);
});

test("without honor_labels a sample's clashing labels are exported_*, and the scrape's rules can restore them", async (t) => {
  const relabel = [
    { source_labels: ["exported_job"], regex: "(.+)", target_label: "job" },
    { regex: "exported_job|instance", action: "labeldrop" },
  ];
  const run = await startScrape(t, { scrape: { instance: "gw", labels: { env: "prod", node: "n" }, relabel } });
  await run.scrape(PUSHED);
  assert.deepEqual((await shown(run)).slice(1), [
    'a{exported_env="test",env="prod",node="n",job="batch",instance="gw"} 1',
    'a{exported_instance="b",env="prod",node="n",job="batch",instance="gw"} 2',
    'own{env="prod",node="n",job="app",instance="gw"} 3',
  ]);
});

test("_created and target_info are series on /metrics, and in OTLP only a start time and the resource", async (t) => {
  const run = await startScrape(t, { scrape: { instance: "i", honor_timestamps: false } });
  const body = '# TYPE c counter\nc_total 1 5\nc_created 1700000000\ntarget_info{v="2"} 1\n# EOF\n';
  const points = await run.scrape(body, OPEN_METRICS);
  assert.deepEqual([lines(points), reportOf(points)], [["c_total 1"], report(1, 3, 3, 3)]);
  assert.deepEqual((await shown(run)).slice(1), [
    'c_total{job="app",instance="i"} 1',
    'c_created{job="app",instance="i"} 1700000000',
    'target_info{v="2",job="app",instance="i"} 1',
  ]);
});

test("a scraped bound is spelled as Prometheus 3 stores it", () => {
  const spellings = "0.0 1.0 -1.0 0.005 0.0001 1e-05 2.5e-07 100000.0 999999.5 1e+06 1.048576e+06 -1e+21 1e+100";
  for (const text of spellings.split(" "))
    assert.equal(formatBound({ prometheusType: "histogram" }, Number(text)), text);
  assert.equal(formatBound({ prometheusType: "histogram" }, Infinity), "+Inf");
  assert.equal(formatBound({}, 1e6), "1000000");
});

test("__replica__ is on every series, whether labels or a rule sets it, and a scratch label is on none", async (t) => {
  const relabel = ["__replica__", "__tmp"].map((target_label) => ({ target_label, replacement: "r1" }));
  for (const settings of [{ labels: { __replica__: "r1" } }, { relabel }]) {
    const run = await startScrape(t, settings);
    await run.scrape("a 1\n");
    const samples = (await run.page()).split("\n").filter((line) => /^\w/.test(line));
    assert.ok(samples.length > 6);
    assert.deepEqual(
      samples.filter((line) => !line.includes('__replica__="r1"') || line.includes("__tmp")),
      [],
    );
  }
});

test("a rule about a target's labels is refused under relabel, unless an earlier rule set that label", () => {
  const check = (...relabel) => parseConfig({ scrapes: [{ name: "a", url: "http://127.0.0.1:1", relabel }] });
  for (const rule of [
    { source_labels: ["__meta_kubernetes_pod_annotation_prometheus_io_scrape"], regex: "true", action: "keep" },
    { source_labels: ["__address__"], target_label: "__param_target" },
    { regex: "__meta_kubernetes_pod_label_(.+)", action: "labelmap" },
  ]) {
    assert.throws(() => check(rule), /relabel\[0\].* is a label of a target.*move this rule to target_relabel/);
  }
  check({ source_labels: ["a"], target_label: "__meta_a" }, { source_labels: ["__meta_a"], target_label: "b" });
});

test("two gateways on one host have different instances, and one on the default port has the host's name", async (t) => {
  const instances = [];
  for (const listen of [":9464", "127.0.0.1:9465", "127.0.0.1:0", "127.0.0.1:0"]) {
    const { gateway } = await startGateway(t, { server: { listen } }, { exporter: false });
    instances.push(gateway.status().resources.at(-1).instance);
  }
  assert.deepEqual(instances.slice(0, 2), [hostname(), `${hostname()}:9465`]);
  assert.equal(new Set(instances).size, 4);
});
