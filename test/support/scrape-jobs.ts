/** Seeded random Prometheus jobs, and the replies of their targets. */
import { seeded } from "../../tools/rig/basics.js";

const LABELS = ["env", "zone", "node", "queue", "cluster", "exported_env", "job", "instance"];
const TEXTS = ["a", "b", "prod", "A.b", "1", " ", "é", "🐇", '"', "\\", "\n", "}", ",", "$1", "${x}", "%41", "&"];
const VALUES = ["0", "1", "-3", "0.1", "1e-9", "1.7976931348623157e308", "12345678901234567890", "NaN", "+Inf", "-Inf"];
const BOUNDS = [
  "-1",
  "0",
  "1e-7",
  "0.00005",
  "0.0001",
  "0.25",
  "1",
  "10.0",
  "999999",
  "1000000",
  "1.048576e+06",
  "1e21",
];
const QUANTILES = ["0", "0.50", "0.999", "1"];

const some = ({ below }, items, share = 3) => items.filter(() => below(share) === 0);
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const quote = (text) => `"${text.replace(/[\\"\n]/g, (sign) => (sign === "\n" ? "\\n" : `\\${sign}`))}"`;

/**
 * A reply with every type of family. Each series has its own `id`, which no rule touches, because the gateway sums series
 * that rules make identical, where Prometheus keeps the first.
 * @param phase The values, and some of the series, differ between phases.
 */
export function randomReply(seed, id, phase, timeMs) {
  const [shape, values] = [seeded(seed), seeded(seed + phase * 7919)];
  const openMetrics = shape.below(2) === 0;
  const lines = [];
  const sample = (name, labels, value, tail = "") => lines.push(`${name}{${labels.join(",")}} ${value}${tail}`);
  const eachSeries = (name, write) => {
    for (let index = shape.below(3); index >= 0; index--) {
      const own = some(shape, LABELS, 4).map((key) => `${key}=${quote(shape.text(TEXTS, 2))}`);
      if (values.below(5) > 0) write([`id="${id}-${name}-${index}"`, ...own]);
    }
  };
  const totals = (name, labels) => {
    sample(`${name}_sum`, labels, values.below(1000) / 8);
    sample(`${name}_count`, labels, 50);
    if (openMetrics) sample(`${name}_created`, labels, 1.7e9);
  };

  eachSeries("plain", (labels) => sample("plain", labels, values.pick(VALUES)));
  lines.push("# HELP temperature How warm it is.", "# TYPE temperature gauge");
  eachSeries("temperature", (labels) => sample("temperature", labels, values.pick(VALUES)));
  lines.push(`# TYPE requests${openMetrics ? "" : "_total"} counter`);
  eachSeries("requests", (labels) => {
    sample("requests_total", labels, values.below(1e6), openMetrics ? ' # {trace_id="ab"} 1' : "");
    if (openMetrics) sample("requests_created", labels, 1.7e9);
  });
  if (!openMetrics) {
    lines.push("# TYPE errors counter");
    eachSeries("errors", (labels) => sample("errors", labels, values.below(9)));
  }
  lines.push("# TYPE wait_seconds histogram");
  const bounds = [...some(shape, BOUNDS), "+Inf"];
  eachSeries("wait", (labels) => {
    bounds.forEach((le, index) => sample("wait_seconds_bucket", [...labels, `le="${le}"`], 51 + index - bounds.length));
    totals("wait_seconds", labels);
  });
  lines.push("# TYPE pause summary");
  const quantiles = some(shape, QUANTILES, 2);
  eachSeries("pause", (labels) => {
    for (const quantile of quantiles) sample("pause", [`quantile="${quantile}"`, ...labels], values.pick(VALUES));
    totals("pause", labels);
  });
  eachSeries("late", (labels) => sample("late", labels, 7, ` ${openMetrics ? timeMs / 1000 : timeMs}`));
  if (openMetrics) {
    lines.push("# TYPE size gaugehistogram");
    eachSeries("size", (labels) => {
      for (const le of ["1", "+Inf"]) sample("size_bucket", [...labels, `le="${le}"`], 2);
      sample("size_gcount", labels, 2);
    });
    lines.push("# TYPE build info");
    eachSeries("build", (labels) => sample("build_info", labels, 1));
  }
  if (shape.below(3) === 0) eachSeries("target", (labels) => sample("target_info", labels, 1));
  eachSeries("scoped", (labels) => sample("scoped", [...labels, 'otel_scope_name="lib"'], 1));
  return { openMetrics, lines };
}

function randomMetricRule(random) {
  const { pick } = random;
  return pick([
    {
      source_labels: ["__name__"],
      regex: pick(["plain|late", ".*_created", "wait_seconds_(sum|count)", "pause"]),
      action: "drop",
    },
    { source_labels: ["__name__"], regex: pick(["wait.*|requests.*", "t.*|.*_count|asked"]), action: "keep" },
    {
      source_labels: [pick(["le", "quantile"])],
      regex: pick(["1\\.0", "1e\\+06|0\\.0", "1", ".*e-0.*"]),
      action: "drop",
    },
    {
      source_labels: ["__name__"],
      regex: pick(["(.*)", "(wait.*)", "(.*)_total"]),
      target_label: "__name__",
      replacement: "x_${1}",
    },
    {
      source_labels: [pick(LABELS), pick(LABELS)],
      regex: "(.+);(.*)",
      target_label: pick(LABELS),
      replacement: "$2-$1",
    },
    { source_labels: [pick(LABELS)], target_label: pick(LABELS) },
    { source_labels: ["id"], action: "hashmod", modulus: 4, target_label: "shard" },
    { source_labels: [pick(LABELS)], action: pick(["lowercase", "uppercase"]), target_label: "zone" },
    { source_labels: [pick(LABELS)], action: "dropequal", target_label: "zone" },
    { action: "labelmap", regex: "exported_(zone|job|instance)" },
    { action: "labeldrop", regex: pick(["env|zone", "exported_.*", "instance", "otel_.*"]) },
    { action: "labelkeep", regex: "__name__|id|le|quantile|env|job" },
  ]);
}

function randomTargetRule(random) {
  const { pick } = random;
  return pick([
    { source_labels: ["env"], regex: pick(["a.*", ".*b"]), action: "drop" },
    { source_labels: ["__address__"], target_label: pick(["__param_target", "origin"]) },
    {
      source_labels: [pick(["zone", "__meta_rack"])],
      regex: "(.+)",
      target_label: pick(["instance", "job", "__param_m"]),
    },
    { source_labels: ["__param_m", "__scheme__", "__metrics_path__", "job"], target_label: "seen" },
    { source_labels: ["__scrape_timeout__", "__scrape_interval__"], target_label: "timing" },
    { source_labels: ["__meta_filepath"], regex: ".*/(.*)", target_label: "file" },
    { target_label: "__metrics_path__", replacement: "/other" },
    {
      source_labels: ["__address__"],
      regex: "127.0.0.1:(.*)",
      target_label: "__address__",
      replacement: "localhost:$1",
    },
    { action: "labelmap", regex: "__meta_(rack)" },
    { action: "labeldrop", regex: "zone|node" },
  ]);
}

/**
 * A job, and the groups of its targets. Each target has its own label `t`, since Prometheus too mixes up two targets with
 * the same labels.
 */
export function randomJob(random, name, addresses) {
  const { below, pick } = random;
  const groups = addresses
    .filter((_, index) => index === 0 || below(2) === 0)
    .map((address, index) => {
      const keys = [...some(random, LABELS, 5), ...some(random, ["__meta_rack", "__param_m"], 6)];
      const labels = Object.fromEntries(keys.map((key) => [key, random.text(TEXTS, 2)]));
      return { targets: [address], labels: { ...labels, t: `${name}-${index}` } };
    });
  const job = {
    job_name: name,
    metrics_path: pick([undefined, "/m", "/a b/é"]),
    params: { j: [name], ...pick([{}, { m: ["1", "2"] }, { "match[]": ['{a="b&c"}', "+"] }]) },
    scrape_interval: pick([undefined, "3s"]),
    honor_labels: pick([undefined, true]),
    honor_timestamps: pick([undefined, undefined, false]),
    ...pick([
      {},
      { basic_auth: { username: "ann", password: "pass:${word}" } },
      { authorization: { credentials: "bearer-value" } },
      { authorization: { type: "Token", credentials: "other-value" } },
    ]),
    relabel_configs: times(pick([0, 0, 1, 3]), () => randomTargetRule(random)),
    metric_relabel_configs: times(below(4), () => randomMetricRule(random)),
  };
  return { job, groups };
}
