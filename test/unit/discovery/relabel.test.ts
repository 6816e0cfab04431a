import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { namesToTry } from "../../../src/discovery/dns.js";
import { serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { discover, pod, startDns, startKubernetes } from "./rig.js";

const summary = ({ name, instance, url, labels }) => [name, instance, url, labels];
const staticEntry = (groups, rest) => ({ type: "static", groups, ...rest });

test("blackbox rules probe each target through one exporter, also one host with two modules", async (t) => {
  const url = await serve(t, (request, response) => response.end(`asked{url="${request.url}"} 1\n`));
  const groups = [
    { targets: ["https://a.test/x?y=1", "skip.test"], labels: { __param_module: "http" } },
    { targets: ["https://a.test/x?y=1"], labels: { __param_module: "tls", __scrape_interval__: "2m" } },
  ];
  const target_relabel = [
    { source_labels: ["__address__"], regex: "skip.*", action: "drop" },
    { source_labels: ["__address__"], target_label: "__param_target" },
    { source_labels: ["__param_target"], target_label: "instance" },
    { source_labels: ["__param_module"], target_label: "module" },
    { target_label: "__address__", replacement: new URL(url).host },
  ];
  const scrape = { name: "probe", url: "http://127.0.0.1/probe?module=a&module=b" };
  const run = await discover(t, [staticEntry(groups, { target_relabel, scrape })]);
  const points = await run.round();
  const target = encodeURIComponent("https://a.test/x?y=1");
  assert.deepEqual(
    points
      .find("asked")
      .map(({ resource, labels }) => [resource["service.instance.id"], labels.module, labels.url])
      .sort(),
    ["http", "tls"].map((module) => [
      "https://a.test/x?y=1",
      module,
      `/probe?module=${module}&module=b&target=${target}`,
    ]),
  );
  assert.deepEqual([run.found().map(({ interval }) => interval), run.problems()], [[15_000, 120_000], ""]);
});

test("a target's job label sets its job, and targets with the same series are reported with a hint on instance", async (t) => {
  const groups = [
    { targets: ["a.test:1"], labels: { job: "a", __metrics_path__: "/a", node: "n", le: "x" } },
    { targets: ["a.test:1"], labels: { job: "b", __metrics_path__: "/b" } },
    { targets: ["a.test:1"], labels: { job: "b", __param_target: "other" } },
    { targets: ["a.test:2"], labels: { __scrape_timeout__: "soon" } },
  ];
  const run = await discover(t, [staticEntry(groups, { scrape: { name: "node" } })]);
  assert.deepEqual(run.found().map(summary), [
    ["a", undefined, "http://a.test:1/a", { node: "n", target_le: "x" }],
    ["b", undefined, "http://a.test:1/b", {}],
  ]);
  assert.match(
    run.problems(),
    /^TARGET_INVALID .*a\.test:2 \(__scrape_timeout__\)\nTARGET_DUPLICATE .*: b\/a\.test:1$/,
  );
});

test("a target cannot make any kind of login travel without TLS", async (t) => {
  const groups = [{ targets: ["a.test:1"], labels: { __scheme__: "http" } }];
  const url = "https://127.0.0.1/metrics";
  const templates = [
    { scrape: { name: "none", url } },
    { scrape: { name: "token", url, bearer_token: "a-token" } },
    { scrape: { name: "header", url, headers: { "X-Key": "a-key" } } },
    { scrape: { name: "query", url: `${url}?api_key=a-key` } },
    { scrape: { name: "oauth2", url, oauth2: { token_url: "https://id.test", client_id: "a" } } },
    {
      broker: {
        type: "rabbitmq",
        url: false,
        management: { url: "https://127.0.0.1", username: "u", password: "a-word" },
      },
    },
  ];
  const run = await discover(
    t,
    templates.map((template) => staticEntry(groups, template)),
  );
  assert.deepEqual(
    run.found().map(({ url, management }) => new URL(management?.url ?? url).protocol),
    ["https:", "http:", "https:", "https:", "https:", "https:"],
  );
  assert.match(run.problems(), /^TARGET_WITHOUT_TLS 5 targets/);
});

test("a target file is read as Prometheus reads it", async (t) => {
  const folder = temporaryDirectory(t);
  const run = await discover(t, [{ type: "file", files: [join(folder, "*")], scrape: { name: "a" } }]);
  const read = async (name, text) => {
    writeFileSync(join(folder, name), text);
    await run.refresh();
    assert.doesNotMatch(run.problems(), /UNREADABLE|INVALID/, text);
    return run.found().map(({ labels }) => labels);
  };
  for (const empty of ["", "# - targets: [a.test:1]\n", "---\n", "- targets:\n  # - a.test:1\n", "- targets:\n  -\n"]) {
    assert.deepEqual(await read("t.yml", "- targets: [a.test:1]\n  labels:\n"), [{}]);
    assert.deepEqual(await read("t.yml", empty), [], empty);
  }
  const merging = Array.from(
    { length: 150 },
    (_, n) => `- targets: [b.test:${n + 1}]\n  labels: { <<: *all, rack: b }\n`,
  );
  const merged = await read(
    "t.yml",
    `- targets: [a.test:1]\n  labels: &all { env: prod, a: ~, b: "~" }\n${merging.join("")}`,
  );
  assert.deepEqual(merged.at(-1), { b: "~", env: "prod", rack: "b" });
  assert.deepEqual(await read("t.yml", "\uFEFF- targets: [a.test:1]\r  labels:\r    a: b\r"), [{ a: "b" }]);
  await read("t.yml", "");
  assert.deepEqual(await read("t.json", '[{"targets": ["a.test:1"], "labels": {"a": null}}]'), [{}]);
  assert.deepEqual(await read("t.json", "null"), []);
});

test("DNS tries the search domains in the order of resolv.conf", async (t) => {
  const conf = "domain old.test\nsearch prod.svc.test svc.test # pods\noptions edns0 ndots:2\n";
  assert.deepEqual(namesToTry("mq.a", conf), ["mq.a.prod.svc.test", "mq.a.svc.test", "mq.a"]);
  assert.deepEqual(namesToTry("mq.a.b", conf), ["mq.a.b", "mq.a.b.prod.svc.test", "mq.a.b.svc.test"]);
  assert.deepEqual([namesToTry("mq.", conf), namesToTry("mq", "search .\n")], [["mq."], ["mq"]]);

  const dns = Object.assign(await startDns(t), { records: { A: ["127.0.0.2"] }, only: "mq.svc.test" });
  const entry = { type: "dns", name: "mq", record: "A", servers: [dns.address], search: ["prod.svc.test", "svc.test"] };
  const target_relabel = [{ source_labels: ["__meta_dns_name"], target_label: "service" }];
  const run = await discover(t, [{ ...entry, target_relabel, broker: { type: "rabbitmq" } }]);
  assert.deepEqual([run.urls(), run.found()[0].labels], [["http://127.0.0.2:15692"], { service: "mq" }]);
});

test("Kubernetes: the usual annotation rules work, a sidecar's port counts, and unused annotations are not saved", async (t) => {
  const api = await startKubernetes(t);
  const ports = [
    { name: "web", containerPort: 80 },
    { name: "admin", containerPort: 81 },
  ];
  const [annotated, sidecar] = [
    pod("a", "web-0", "127.0.0.2", { "app.kubernetes.io/name": "web" }, { ports }),
    pod("a", "db-0", "127.0.0.3"),
  ];
  annotated.metadata.annotations = {
    "prometheus.io/scrape": "true",
    "prometheus.io/port": "9102",
    applied: "PASSWORD=hunter2",
  };
  sidecar.spec.initContainers = [
    { name: "exporter", restartPolicy: "Always", ports: [{ name: "metrics", containerPort: 7 }] },
  ];
  api.pods = [annotated, sidecar];
  const entry = { type: "kubernetes", url: api.url, bearer_token: api.token };
  const annotation = "__meta_kubernetes_pod_annotation_prometheus_io";
  const byAnnotation = [
    { source_labels: [`${annotation}_scrape`], regex: "true", action: "keep" },
    {
      source_labels: ["__address__", `${annotation}_port`],
      regex: "([^:]+)(?::\\d+)?;(\\d+)",
      target_label: "__address__",
      replacement: "$1:$2",
    },
    { regex: "__meta_kubernetes_pod_label_(.+)", action: "labelmap" },
  ];
  const byPortName = [{ source_labels: ["__meta_kubernetes_pod_container_port_name"], regex: "admin", action: "keep" }];
  const state_dir = temporaryDirectory(t);
  const entries = [
    { ...entry, target_relabel: byAnnotation, scrape: { name: "pods" } },
    { ...entry, selector: "app.kubernetes.io/name=web", target_relabel: byPortName, scrape: { name: "admin" } },
    { ...entry, port: "metrics", scrape: { name: "sidecar" } },
  ];
  const run = await discover(t, entries, { state_dir });
  assert.deepEqual(run.found().map(summary), [
    [
      "pods",
      "127.0.0.2:9102",
      "http://127.0.0.2:9102/metrics",
      { namespace: "a", pod: "web-0", app_kubernetes_io_name: "web" },
    ],
    ["admin", "127.0.0.2:81", "http://127.0.0.2:81/metrics", { namespace: "a", pod: "web-0" }],
    ["sidecar", "127.0.0.3:7", "http://127.0.0.3:7/metrics", { namespace: "a", pod: "db-0" }],
  ]);
  assert.equal(run.problems(), "");
  await run.stop();
  const files = readdirSync(state_dir, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
  const saved = files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")).join();
  assert.deepEqual([saved.includes("web-0"), saved.includes("hunter2")], [true, false]);
});

test("two entries that look in the same place keep their own lists through a restart", async (t) => {
  const file = join(temporaryDirectory(t), "targets.yml");
  writeFileSync(file, "- targets: [a.test:1, b.test:1]");
  const entries = ["a", "b"].map((name) => ({
    type: "file",
    files: [file],
    target_relabel: [{ source_labels: ["__address__"], regex: `${name}.*`, action: "keep" }],
    scrape: { name },
  }));
  const settings = { state_dir: temporaryDirectory(t) };
  await (await discover(t, entries, settings)).stop();
  writeFileSync(file, "[");
  assert.deepEqual((await discover(t, entries, settings)).urls(), [
    "http://a.test:1/metrics",
    "http://b.test:1/metrics",
  ]);
});
