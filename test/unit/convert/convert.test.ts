import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse, stringify } from "yaml";
import { loadConfig } from "../../../src/config/load.js";
import { convertFile } from "../../../src/convert/convert.js";
import { seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { configFile } from "../../../tools/rig/programs.js";
import { setVariables } from "../../support/config.js";
import { randomJob } from "../../support/scrape-jobs.js";

/** Converts a file, and loads the result as the gateway would. */
function convert(t, input, { brokers = false, files = {} } = {}) {
  const folder = temporaryDirectory(t);
  mkdirSync(join(folder, "jobs"));
  const all = { ...files, "prometheus.yml": typeof input === "string" ? input : stringify(input) };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(folder, name), text);
  const { yaml, omissions, notes } = convertFile(join(folder, "prometheus.yml"), brokers);
  const omitted = omissions.map(({ line, key }) => `${line} ${key}`);
  return { yaml, written: parse(yaml), config: loadConfig(configFile(t, yaml)), omitted, notes, folder };
}

const job = (job_name, targets, rest) => ({ job_name, static_configs: [{ targets }], ...rest });

test("the file that Prometheus ships converts with nothing left out", (t) => {
  const { written, omitted, notes } = convert(
    t,
    `global:
  scrape_interval: 15s # a comment
  evaluation_interval: 15s
alerting:
  alertmanagers:
    - static_configs:
        - targets:
          # - alertmanager:9093
rule_files:
scrape_configs:
  - job_name: "prometheus"
    static_configs:
      - targets: ["localhost:9090"]
        labels: { rack: 007, empty: }
`,
  );
  const scrape = { name: "prometheus", url: "http://localhost:9090/metrics", instance: "localhost:9090" };
  assert.deepEqual(written, { interval: "15s", host: false, scrapes: [{ ...scrape, labels: { rack: "007" } }] });
  assert.deepEqual(omitted, []);
  assert.match(notes.join(), /no remote_write/);
});

test("every setting that is not carried over is named with its line, and the rest still loads", (t) => {
  const { config, omitted } = convert(
    t,
    `rule_files: [rules.yml]
scrape_configs:
  - job_name: a
    scrape_interval: 500ms
    sample_limit: 100
    label_limit: 0
    proxy_url: http://proxy:3128
    follow_redirects: false
    tls_config: { ca: PEM, min_version: TLS12 }
    consul_sd_configs: [{}]
    dns_sd_configs: [{ names: [a.test], type: MX }]
    static_configs: [{ targets: ["a:1", "b:1, c:1"] }]
    metric_relabel_configs:
      - { action: graphite }
      - { action: drop, if: '{a="b"}' }
      - { source_labels: [__address__], target_label: a }
      - { source_labels: [a], action: drop }
remote_write:
  - url: http://a.test/w
    write_relabel_configs: [{ regex: a, action: labeldrop }]
  - { url: "http://b.test/w", azuread: { managed_identity: { client_id: a } } }
`,
  );
  assert.deepEqual(
    omitted.map((line) => line.replace("scrape_configs[0].", "")),
    [
      "1 rule_files",
      "4 scrape_interval",
      "5 sample_limit",
      "7 proxy_url",
      "8 follow_redirects",
      "9 tls_config.ca",
      "10 consul_sd_configs",
      "11 dns_sd_configs[0]",
      "12 static_configs[0].targets",
      "14 metric_relabel_configs[0]",
      "15 metric_relabel_configs[1]",
      "16 metric_relabel_configs[2]",
      "20 remote_write[0].write_relabel_configs",
      "21 remote_write[1].azuread",
    ],
  );
  assert.deepEqual([config.scrapes[0].relabel.length, config.exporters.length], [1, 2]);
});

test("logins keep their exact secrets, and files are found from the input's folder", (t) => {
  const azuread = { oauth: { client_id: "c", client_secret: "s", tenant_id: "tenant" } };
  const oauth2 = { client_id: "c", client_secret_file: "secret", token_url: "https://id.test", scopes: ["a"] };
  const { config, omitted, folder } = convert(
    t,
    {
      scrape_configs: [
        job("basic", ["a:1"], { basic_auth: { username: "u", password: "p: #${x} $${y}" } }),
        job("file", ["a:1"], { authorization: { type: "Key", credentials_file: "secret" } }),
        job("oauth", ["a:1"], { oauth2, http_headers: { "X-A": { values: ["1"], files: ["secret"] } } }),
      ],
      remote_write: [
        { url: "https://u:p%40w@a.test/w", sigv4: null },
        { url: "https://b.test/w", sigv4: {}, protobuf_message: "io.prometheus.write.v2.Request" },
        { url: "https://c.test/w", azuread },
      ],
    },
    { files: { secret: "from-file\n" } },
  );
  const [[basic, file, oauth], [inUrl, aws, azure]] = [config.scrapes, config.exporters];
  assert.deepEqual(omitted, []);
  assert.deepEqual(
    [basic.password, file.headers.Authorization, oauth.headers["X-A"], inUrl.password].map((secret) => secret.reveal()),
    ["p: #${x} $${y}", "Key from-file", "1, from-file", "p@w"],
  );
  assert.deepEqual([oauth.oauth2.client_secret_file, oauth.oauth2.scopes], [join(folder, "secret"), ["a"]]);
  assert.deepEqual([inUrl.endpoint, aws.sigv4.service_name, aws.version], ["https://a.test/w", "aps", "2.0"]);
  assert.equal(azure.oauth2.token_url, "https://login.microsoftonline.com/tenant/oauth2/v2.0/token");
});

test("write_relabel_configs become a filter by name where that is exact, and otherwise rules that all exporters share", (t) => {
  const exported = (regex) => {
    const write_relabel_configs = [{ source_labels: ["__name__"], regex, action: "keep" }];
    const { written } = convert(t, { remote_write: [{ url: "http://a.test/w", write_relabel_configs }] });
    return [written.exporters[0].metrics?.include, written.relabel?.length];
  };
  assert.deepEqual(exported("(up|node_.*)"), [["up", "node_*"], undefined]);
  for (const regex of ["up|a_bucket", ".*_seconds", "a.b", "(?i)up"]) assert.deepEqual(exported(regex), [undefined, 1]);
});

test("vmagent's variables, urls as targets, headers, included lists and actions are understood", (t) => {
  setVariables(t, { TOKEN: "a-token", dc: "east" });
  const included = `- job_name: vm
  bearer_token: %{TOKEN}
  stream_parse: true
  headers: ["X-A: b"]
  params: { dc: ["%{dc}"] }
  static_configs: [{ targets: ["https://a.test/m?x=1", "b.test:2"] }]
  metric_relabel_configs:
    - { action: drop_metrics, regex: [a, b] }
    - { action: keep_if_equal, source_labels: [a, b] }
`;
  const { config, omitted } = convert(
    t,
    "global: { external_labels: { dc: $dc-$$1 } }\nscrape_config_files: [jobs/*]",
    {
      files: { "jobs/vm.yml": included },
    },
  );
  assert.deepEqual(omitted, []);
  assert.deepEqual(
    config.scrapes.map(({ url, instance }) => [url, instance]),
    [
      ["https://a.test/m?x=1&dc=east", "a.test"],
      ["http://b.test:2/metrics?dc=east", "b.test:2"],
    ],
  );
  const [{ bearer_token, headers, relabel }] = config.scrapes;
  assert.deepEqual(
    [bearer_token.reveal(), headers["X-A"].reveal(), relabel.map(({ action }) => action), relabel[0].regex],
    ["a-token", "b", ["drop", "keepequal"], "a|b"],
  );
  assert.equal(config.relabel[0].replacement, "east-$$1");
});

test("broker jobs are offered as brokers, and become brokers on request", (t) => {
  const scrape_configs = [
    job("mq", ["mq-1:15692", "mq-2:15692"]),
    job("mq-queues", ["mq-1:15692"], { metrics_path: "/metrics/detailed" }),
    job("lavinmq", ["lv:8080"]),
    { job_name: "rabbit", dns_sd_configs: [{ names: ["mq.test"], type: "A", port: 15692 }] },
    job("rabbitmq-exporter", ["mq-1:9419"]),
    job("rabbitmq-hosts", ["mq-1:9100"]),
    job("rabbitmq-probe", ["mq-1:15692"], { metrics_path: "/probe" }),
  ];
  const offered = convert(t, { scrape_configs });
  assert.deepEqual([offered.config.brokers, offered.config.scrapes.length, offered.omitted], [[], 7, []]);
  assert.match(offered.yaml, /^# brokers:\n# {3}- type: rabbitmq\n# {5}url: http:\/\/mq-1:15692$/m);

  const { config } = convert(t, { scrape_configs }, { brokers: true });
  assert.deepEqual(
    config.brokers.map(({ type, url }) => `${type} ${url}`),
    ["rabbitmq http://mq-1:15692", "rabbitmq http://mq-2:15692", "lavinmq http://lv:8080"],
  );
  assert.deepEqual(
    [config.naming, config.discovery[0].broker.type, config.scrapes.map(({ name }) => name)],
    ["both", "rabbitmq", ["rabbitmq-exporter", "rabbitmq-hosts", "rabbitmq-probe"]],
  );
});

test("targets of two jobs with the same job and instance labels are both kept", (t) => {
  const static_configs = (module) => [{ targets: ["a:1"], labels: { job: "probe", module } }];
  const { config } = convert(t, {
    scrape_configs: ["x", "y"].map((name) => ({ job_name: name, static_configs: static_configs(name) })),
  });
  const [{ labels }] = config.discovery[0].groups;
  assert.deepEqual([config.scrapes[0].labels, labels], [{ module: "x" }, { job: "probe", module: "y" }]);
});

test("an input that Prometheus would refuse is refused with its line", (t) => {
  for (const [input, message] of [
    ["scrape_configs:\n  - static_configs: []\n", /:2: scrape_configs\[0\]\.job_name: is required/],
    ["scrape_configs:\n  job_name: a\n", /:1: scrape_configs: expected a list/],
    ["scrape_configs:\n  - job_name: a\n    honor_labels: maybe\n", /:3: .*expected true or false/],
    ["scrape_configs:\n  - job_name: a\n  - job_name: a\n", /:3: .*another job has this name/],
    ["groups: []\n", /nothing to convert/],
  ]) {
    assert.throws(() => convert(t, input), { code: "CONFIG_INVALID", message });
  }
});

test("random jobs convert to a configuration that loads, with nothing left out", (t) => {
  const random = seeded(Number(process.env.SEED ?? 1));
  const scrape_configs = Array.from({ length: 80 }, (_, index) => {
    const { job, groups } = randomJob(random, `job${index}`, ["a.test:1", "[::1]:2", "127.0.0.1:3"]);
    return { ...job, static_configs: groups };
  });
  const { config, omitted } = convert(t, { scrape_configs });
  assert.deepEqual(omitted, []);
  assert.ok(config.scrapes.length > 10 && config.discovery.length > 10);
});
