/** What can be checked of the deployment files without a container engine, a cluster or a running systemd. */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";

const output = (name, ...args) => execFileSync(program(name), args, { cwd: ROOT, encoding: "utf8" });
const build = (base) =>
  parseAllDocuments(output("kustomize", "build", `deploy/kubernetes/${base}`)).map((document) => document.toJS());

test("the Compose file is valid, mounts only files that exist, and publishes on loopback only", () => {
  const services = (...args) => JSON.parse(output("docker-compose", ...args, "config", "--format", "json")).services;
  assert.equal(services().solace, undefined);
  const all = services("--profile", "solace");
  for (const broker of ["lavinmq", "rabbitmq", "solace"]) {
    assert.deepEqual(
      [all[`${broker}-sidecar`].network_mode, all[`${broker}-sidecar`].read_only],
      [`service:${broker}`, true],
    );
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

for (const base of ["lavinmq", "rabbitmq-operator", "central"]) {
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
    assert.equal(
      template.spec.volumes[0].configMap.name,
      documents.find(({ kind }) => kind === "ConfigMap").metadata.name,
    );
  });
}

test("the central gateway has as many shards as replicas", () => {
  const { spec } = build("central").find(({ kind }) => kind === "StatefulSet");
  assert.equal(
    spec.template.spec.containers[0].env.find(({ name }) => name === "REPLICAS").value,
    String(spec.replicas),
  );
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
