import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ownCluster } from "../../../src/discovery/kubernetes.js";
import { serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { discover, pod, startDns, startKubernetes } from "./rig.js";

const broker = { type: "rabbitmq" };
const at = (...ports) => ports.map((port) => `http://127.0.0.1:${port}`);

test("files: JSON and YAML are read, a damaged file keeps its own list, and a deleted one loses it", async (t) => {
  const folder = temporaryDirectory(t);
  const write = (name, text) => writeFileSync(join(folder, name), text);
  write("a.json", '[{"targets": ["127.0.0.1:1"]}]');
  write("b.yml", "- targets: [127.0.0.1:2]\n  labels: { rack: 007 }\n");
  write(".draft.json", "[");
  const run = await discover(t, [{ type: "file", files: [join(folder, "*")], broker }]);
  assert.deepEqual([run.urls(), run.found()[1].labels, run.problems()], [at(1, 2), { rack: "007" }, ""]);

  for (const damaged of ["", '[{"targets": ["127.', '{"targets": []}', '[{"target": ["127.0.0.1:9"]}]']) {
    write("a.json", damaged);
    write("b.yml", "- targets: [127.0.0.1:3]");
    await run.refresh();
    assert.deepEqual(run.urls(), at(1, 3));
    assert.match(run.problems(), /^TARGETS_UNREADABLE discovery\[0\] could not be refreshed.*: .*a\.json/);
  }
  rmSync(join(folder, "a.json"));
  await run.refresh();
  assert.deepEqual([run.urls(), run.problems()], [at(3), ""]);
  rmSync(folder, { recursive: true });
  await run.refresh();
  assert.deepEqual(run.urls(), at(3));
  assert.match(run.problems(), /cannot be read \(ENOENT\)/);
});

test("HTTP: a failure, a login page or too long a list keeps the last one, and an empty one empties it", async (t) => {
  let reply = [200, '[{"targets": ["127.0.0.1:1"]}]'];
  let headers;
  const url = await serve(t, (request, response) => {
    headers = request.headers;
    response.writeHead(reply[0]).end(reply[1]);
  });
  const run = await discover(t, [{ type: "http", url, bearer_token: "s3cret-token", max_targets: 2, broker }]);
  assert.deepEqual(
    [headers.authorization, headers["x-prometheus-refresh-interval-seconds"]],
    ["Bearer s3cret-token", "30"],
  );
  const failures = {
    HTTP_STATUS: [500, "[]"],
    NOT_JSON: [200, "<html>"],
    TARGETS_UNREADABLE: [200, '[{"s3cret-token": 1}]'],
    TOO_MANY_TARGETS: [200, '[{"targets": ["127.0.0.1:2", "127.0.0.1:3", "127.0.0.1:4"]}]'],
  };
  for (const [code, failure] of Object.entries(failures)) {
    reply = failure;
    await run.refresh();
    assert.deepEqual([run.urls(), run.problems().split(" ")[0]], [at(1), code]);
    assert.doesNotMatch(run.problems(), /s3cret/);
  }
  reply = [200, "[]"];
  await run.refresh();
  assert.deepEqual([run.urls(), run.problems()], [[], "NO_TARGETS discovery has found no target"]);
});

test("DNS: A, AAAA and SRV give targets, a server's failure keeps them, and a name that is gone does not", async (t) => {
  const dns = await startDns(t);
  dns.records = {
    A: ["127.0.0.3", "127.0.0.2"],
    AAAA: [[0, 0, 0, 0, 0, 0, 0, 1]],
    SRV: [
      ["localhost", 7],
      ["", 0],
    ],
  };
  const entry = { type: "dns", name: "mq.test", servers: [dns.address], broker };
  const run = await discover(t, [{ ...entry, record: "A", port: 5 }, { ...entry, record: "AAAA", port: 6 }, entry]);
  const nodes = ["127.0.0.2:5", "127.0.0.3:5", "[::1]:6", "localhost:7"];
  assert.deepEqual(
    run.found().map(({ node, url }) => [node, url]),
    nodes.map((node) => [node, `http://${node}`]),
  );

  dns.code = 2;
  await run.refresh();
  assert.equal(run.found().length, 4);
  assert.match(run.problems(), /^DNS_FAILED .* A records of mq\.test .*ESERVFAIL.*2 more/);
  dns.code = 3;
  await run.refresh();
  assert.deepEqual(run.found(), []);
});

test("Kubernetes: running pods that match are named after themselves, their namespace and their cluster", async (t) => {
  const api = await startKubernetes(t);
  const labels = { app: "mq", name: "orders" };
  const ports = [{ name: "prometheus", containerPort: 7 }];
  api.pods = [
    pod("a", "mq-0", "127.0.0.2", labels, { ports }),
    pod("b", "mq-0", "::1", labels, { ports, phase: "Pending" }),
    pod("a", "no-address", undefined, labels, { ports }),
    pod("a", "evicted", "127.0.0.3", labels, { ports, phase: "Failed" }),
    pod("a", "no-port", "127.0.0.4", labels),
    pod("a", "other", "127.0.0.5", {}, { ports }),
  ];
  const entry = {
    url: api.url,
    bearer_token: api.token,
    selector: "app=mq",
    port: "prometheus",
    cluster_label: "name",
  };
  const run = await discover(t, [{ type: "kubernetes", ...entry, broker }]);
  assert.deepEqual(
    run.found().map(({ url, node, cluster, labels }) => [url, node, cluster, labels]),
    [
      ["http://127.0.0.2:7", "mq-0", "a/orders", { namespace: "a", pod: "mq-0" }],
      ["http://[::1]:7", "mq-0", "b/orders", { namespace: "b", pod: "mq-0" }],
    ],
  );
});

test("Kubernetes: a long list is read in pages, and a namespace that is refused costs no other", async (t) => {
  const api = await startKubernetes(t);
  api.pods = Array.from({ length: 300 }, (_, n) => pod("a", `mq-${n}`, `127.0.${1 + (n >> 7)}.${1 + (n & 127)}`));
  api.forbidden = ["b"];
  const entry = { type: "kubernetes", url: api.url, bearer_token: api.token, namespaces: ["b", "a"], port: 7 };
  const run = await discover(t, [{ ...entry, scrape: { name: "pods" } }]);
  assert.deepEqual([run.found().length, api.requests], [300, 3]);
  assert.match(run.problems(), /^PODS_REFUSED .* pods in b failed: pods is forbidden: User "u" cannot list/);

  Object.assign(api, { forbidden: [], expires: true });
  await run.refresh();
  assert.equal(run.found().length, 300);
  assert.match(run.problems(), /410/);
});

test("Kubernetes: in a pod, the service account gives the address, the authority and a token that rotates", (t) => {
  const account = temporaryDirectory(t);
  assert.throws(() => ownCluster({ tls: {} }, {}, account), { code: "NO_SERVICE_ACCOUNT" });
  const env = { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "443" };
  const { url, tls, bearer_token } = ownCluster({ tls: {} }, env, account);
  assert.deepEqual([url, tls.ca_file], ["https://[::1]:443", join(account, "ca.crt")]);
  assert.throws(() => bearer_token.reveal(), /token does not exist/);
  for (const token of ["first-token", "second-token"]) {
    writeFileSync(join(account, "token"), `${token}\n`);
    assert.equal(bearer_token.reveal(), token);
  }
});
