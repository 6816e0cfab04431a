/** What can be checked of the deployment files without a container engine, a cluster or a running systemd. */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse, parseAllDocuments } from "yaml";
import { version } from "../../src/runtime/version.js";
import { centralBase } from "../../tools/package/central-base.js";
import { NODE_MAJOR } from "../../tools/package/node-runtime.js";
import { ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import { discover, pod, startKubernetes } from "../unit/discovery/rig.js";

const output = (name, ...args) => execFileSync(program(name), args, { cwd: ROOT, encoding: "utf8" });
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const build = (base) =>
  parseAllDocuments(output("kustomize", "build", `deploy/kubernetes/${base}`)).map((document) => document.toJS());

test("the Compose file is valid, mounts only files that exist, and publishes on loopback only", () => {
  const services = (...args) => JSON.parse(output("docker-compose", ...args, "config", "--format", "json")).services;
  assert.equal(services().solace, undefined);
  const all = services("--profile", "solace");
  for (const broker of ["lavinmq", "rabbitmq", "solace"]) {
    assert.deepEqual(
      [all[`${broker}-sidecar`].network_mode, all[`${broker}-sidecar`].read_only],
      [`service:${broker}-network`, true],
    );
    // The network is not the broker's own, so it outlives a restart of the broker.
    assert.equal(all[broker].network_mode, `service:${broker}-network`);
    assert.deepEqual(Object.keys(all[`${broker}-sidecar`].depends_on), [`${broker}-network`, "token"]);
  }
  for (const { ports = [], volumes = [] } of Object.values(all)) {
    for (const { host_ip } of ports) assert.equal(host_ip, "127.0.0.1");
    for (const { type, source } of volumes) assert.ok(type === "volume" || existsSync(source), source);
  }
});

test("Compose's Prometheus loads the rules", (t) => {
  const directory = temporaryDirectory(t);
  copyFileSync(join(ROOT, "deploy/compose/prometheus.yml"), join(directory, "prometheus.yml"));
  copyFileSync(join(ROOT, "config/rules.yml"), join(directory, "rules.yml"));
  assert.match(output("promtool", "check", "config", join(directory, "prometheus.yml")), /SUCCESS: \d\d+ rules found/);
});

for (const base of ["lavinmq", "rabbitmq-operator", "central", "central-all-namespaces"]) {
  test(`the ${base} base builds, with a confined gateway whose volumes all exist`, () => {
    const documents = build(base);
    const { spec } = documents.find(({ kind }) => kind === "StatefulSet" || kind === "RabbitmqCluster");
    const { template, volumeClaimTemplates } = spec.override?.statefulSet.spec ?? spec;
    const { securityContext, volumeMounts, image } = template.spec.containers.find(
      ({ name }) => name === "brokerscope",
    );
    assert.deepEqual([securityContext.runAsNonRoot, securityContext.readOnlyRootFilesystem], [true, true]);
    assert.match(image, /^brokerscope:\d/);
    const volumes = [...template.spec.volumes, ...volumeClaimTemplates.map(({ metadata }) => metadata)].map(
      ({ name }) => name,
    );
    for (const { name } of volumeMounts) assert.ok(volumes.includes(name), name);
    const { name } = template.spec.volumes[0].configMap;
    assert.ok(documents.some(({ metadata, data }) => metadata.name === name && data?.["brokerscope.yaml"]));
  });
}

test("the central gateway has as many shards as replicas", () => {
  const { spec } = build("central").find(({ kind }) => kind === "StatefulSet");
  assert.equal(
    spec.template.spec.containers[0].env.find(({ name }) => name === "REPLICAS").value,
    String(spec.replicas),
  );
});

const podOf = (documents) => {
  const { spec } = documents.find(({ kind }) => kind === "StatefulSet" || kind === "RabbitmqCluster");
  return (spec.override?.statefulSet.spec ?? spec).template;
};

for (const [base, broker] of Object.entries({ lavinmq: "lavinmq", "rabbitmq-operator": "rabbitmq" })) {
  test(`the sidecar of the ${base} base comes second, has no probe, restarts in place and follows its file`, () => {
    const documents = build(base);
    const [first, sidecar] = podOf(documents).spec.containers;
    assert.deepEqual([first.name, Object.keys(sidecar).filter((key) => key.endsWith("Probe"))], [broker, []]);
    assert.deepEqual(
      [sidecar.args, sidecar.env.find(({ name }) => name === "BROKERSCOPE_RESTART").value],
      [["run", "--watch"], "always"],
    );
    // A name with a hash would restart the broker at every edit.
    assert.ok(
      documents.some(({ kind, metadata }) => kind === "ConfigMap" && metadata.name === `brokerscope-${broker}`),
    );
  });
}

test("the central base is what the chart generates", () => {
  for (const [path, text] of Object.entries(centralBase()))
    assert.equal(read(path), text, `run: node --import ./tools/register.js tools/package/central-base.ts`);
});

test("no shipped configuration listens beyond loopback without a token", () => {
  const files = output(
    "git",
    "ls-files",
    "config/*.yaml",
    "deploy/compose/*.yaml",
    "deploy/kubernetes/*/brokerscope.yaml",
  );
  const servers = files
    .trim()
    .split("\n")
    .map((file) => parse(read(file)).server);
  assert.equal(servers.length, 7);
  assert.deepEqual(
    servers.filter((server) => server && !server.listen.startsWith("127.") && !server.token),
    [],
  );
});

test("the deployment files name the package's version, and its release line of Node.js", () => {
  const found = (pattern, ...paths) => [
    ...new Set(
      output("git", "grep", "-ohP", pattern, "--", ...paths)
        .trim()
        .split("\n"),
    ),
  ];
  assert.deepEqual(found(String.raw`(?<=brokerscope:|newTag: |[vV]ersion: )\d+\.\d+\.\d+`, "deploy", "docs/install"), [
    version,
  ]);
  assert.deepEqual(found(String.raw`(?<=FROM node:|node-version: )\d+`, "Dockerfile", ".github"), [String(NODE_MAJOR)]);
});

test("the central gateway may only list pods, in its own namespace or in all", () => {
  const grants = (base) => build(base).flatMap(({ kind, rules }) => (rules ? [[kind, rules]] : []));
  const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["list"] }];
  assert.deepEqual(grants("central"), [["Role", rules]]);
  assert.deepEqual(Object.fromEntries(grants("central-all-namespaces")), { Role: rules, ClusterRole: rules });
  const everywhere = build("central-all-namespaces");
  assert.equal(everywhere.find(({ kind }) => kind === "ClusterRoleBinding").subjects[0].namespace, "monitoring");
  const variables = Object.fromEntries(
    podOf(everywhere).spec.containers[0].env.map(({ name, value }) => [name, value]),
  );
  assert.deepEqual(["NAMESPACE" in variables, variables.REPLICAS], [false, "3"]);
});

test("the central gateway's replicas find each pod of the three operators once, and none with a sidecar", async (t) => {
  const api = await startKubernetes(t);
  const labelled = (labels) =>
    Object.fromEntries(Object.entries(labels).map(([key, value]) => [`app.kubernetes.io/${key}`, value]));
  const clusters = {
    orders: labelled({ name: "orders", component: "rabbitmq" }),
    events: labelled({ name: "lavinmq-operator" }),
    trades: labelled({ name: "pubsubpluseventbroker", component: "brokernode", instance: "trades" }),
    beside: podOf(build("lavinmq")).metadata.labels,
    operated: { ...labelled({ component: "rabbitmq" }), ...podOf(build("rabbitmq-operator")).metadata.labels },
    operator: labelled({ component: "rabbitmq-operator" }),
  };
  api.pods = Object.entries(clusters).flatMap(([name, labels], index) =>
    [0, 1].map((n) => pod("prod", `${name}-${n}`, `127.0.1.${2 * index + n + 1}`, labels)),
  );
  for (const { metadata } of api.pods) metadata.ownerReferences = [{ name: metadata.name.slice(0, -2) }];
  const { discovery, peers } = parse(readFileSync(join(ROOT, "deploy/kubernetes/central/brokerscope.yaml"), "utf8"));
  const entries = discovery.map((entry) => ({ ...entry, url: api.url, bearer_token: api.token }));
  const found = [];
  for (const index of peers.keys()) {
    found.push(...(await discover(t, entries, { shard: { index, count: peers.length } })).found());
  }
  assert.equal(peers.length, build("central").find(({ kind }) => kind === "StatefulSet").spec.replicas);
  assert.deepEqual(found.map(({ type, cluster, node, url }) => `${url} ${type} ${cluster} ${node}`).sort(), [
    "http://127.0.1.1:15692 rabbitmq prod/orders orders-0",
    "http://127.0.1.2:15692 rabbitmq prod/orders orders-1",
    "http://127.0.1.3:15692 lavinmq prod/events events-0",
    "http://127.0.1.4:15692 lavinmq prod/events events-1",
    "http://127.0.1.5:8080 solace prod/trades trades-0",
    "http://127.0.1.6:8080 solace prod/trades trades-1",
  ]);
});

test("systemd finds no fault in the unit, and rates it as well confined", () => {
  const analyze = (...args) =>
    spawnSync(program("systemd-analyze"), [...args, join(ROOT, "deploy/systemd/brokerscope.service")], {
      encoding: "utf8",
    });
  const { status, stdout, stderr } = analyze("verify");
  assert.deepEqual([status, stdout + stderr], [0, ""]);
  const security = analyze("security", "--offline=true", "--threshold=20");
  assert.equal(security.status, 0, security.stdout);
});
