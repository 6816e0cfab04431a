import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as z from "zod";
import { builtInKinds } from "../../../src/config/kinds.js";
import { loadConfig } from "../../../src/config/load.js";
import { sourceFolder } from "../../../src/sources/source.js";
import { eventually, fixture, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { configFile } from "../../../tools/rig/programs.js";
import { discover } from "./rig.js";

const broker = { type: "lavinmq" };

/** A file of targets, and the entry that reads it. */
function list(t, ...groups) {
  const file = join(temporaryDirectory(t), "targets.json");
  const write = (...given) => writeFileSync(file, JSON.stringify(given));
  write(...groups);
  return { file, write, entry: (template) => ({ type: "file", files: [file], ...template }) };
}

const ports = (from, count) => Array.from({ length: count }, (_, index) => `127.0.0.1:${from + index}`);

test("a target is collected with its labels, and its series end when it goes", async (t) => {
  const url = await serve(t, (request, response) => response.end(`asked{path="${request.url}"} 1\n`));
  const labels = { rack: "r1", job: "theirs", empty: "", __meta_x: "y", __metrics_path__: "/m", __param_a: "b" };
  const targets = list(t, { targets: [new URL(url).host], labels });
  const run = await discover(t, [targets.entry({ scrape: { name: "app", labels: { env: "test" } } })]);
  const points = await run.round();
  assert.deepEqual(points.find("asked")[0].labels, { path: "/m?a=b", rack: "r1", env: "test" });

  assert.equal(points.find("asked")[0].resource["service.name"], "theirs");

  writeFileSync(targets.file, "[");
  await run.refresh();
  const failing = await run.round();
  assert.equal(failing.value("asked"), 1);
  assert.equal(failing.value("brokerscope.collection.up", { endpoint: "discovery" }), 0);

  targets.write();
  await run.refresh();
  assert.equal((await run.received()).ended("asked").length, 1);
});

test("a template's addresses on loopback stand for the target's host, and others stay", async (t) => {
  const { entry } = list(t, { targets: ["mq-1.test", "mq-2.test:9"], labels: { cluster: "c", __scheme__: "https" } });
  const template = { ...broker, management: {}, etcd: { url: "http://etcd.test:2379" }, tcp_check: "5672" };
  const { found } = await discover(t, [entry({ broker: template })]);
  assert.deepEqual(
    found().map(({ url, node, cluster, management, etcd, tcp_check }) => [
      url,
      node,
      cluster,
      new URL(management.url).host,
      etcd.url,
      tcp_check,
    ]),
    [
      [
        "https://mq-1.test:15692",
        "mq-1.test:15692",
        "c",
        "mq-1.test:15672",
        "http://etcd.test:2379",
        { host: "mq-1.test", port: 5672 },
      ],
      [
        "https://mq-2.test:9",
        "mq-2.test:9",
        "c",
        "mq-2.test:15672",
        "http://etcd.test:2379",
        { host: "mq-2.test", port: 5672 },
      ],
    ],
  );
});

test("a target that is no address, or has another's identity, is reported and costs no other", async (t) => {
  const { entry } = list(
    t,
    {
      targets: [
        "http://127.0.0.1:1",
        "user@127.0.0.1:1",
        "127.0.0.1:99999",
        "127.0.0.1:2",
        "127.0.0.1:2",
        "127.0.0.1:5",
      ],
    },
    { targets: ports(3, 2), labels: { node: "mq" } },
  );
  const run = await discover(t, [entry({ broker })], { brokers: [{ ...broker, url: "http://127.0.0.1:5" }] });
  assert.deepEqual(run.urls(), ["http://127.0.0.1:5", "http://127.0.0.1:2", "http://127.0.0.1:3"]);
  assert.match(run.problems(), /^TARGET_INVALID 3 targets .*\nTARGET_DUPLICATE 1 target .*lavinmq\/mq$/);
});

test("replicas share the targets, each once", async (t) => {
  const { entry } = list(t, { targets: ports(1, 30) });
  const shares = [];
  for (const index of ["0", "1", "2"])
    shares.push((await discover(t, [entry({ broker })], { shard: { index, count: 3 } })).urls());
  assert.ok(shares.every((share) => share.length > 3));
  assert.deepEqual([shares.flat().length, new Set(shares.flat()).size], [30, 30]);
});

test("the timer refreshes, and a target that stays keeps running", async (t) => {
  const targets = list(t, { targets: ports(1, 2) });
  const run = await discover(t, [targets.entry({ broker, refresh: "1s" })]);
  const [, staying] = run.gateway.targets;
  targets.write({ targets: ports(2, 2) });
  await eventually(() => assert.deepEqual(run.urls(), ["http://127.0.0.1:2", "http://127.0.0.1:3"]));
  assert.equal(run.gateway.targets[0], staying);
});

test("a reload adds, changes and removes discovery, and the last list outlasts a reload and a restart", async (t) => {
  const { file, entry } = list(t, { targets: ports(1, 1) });
  const state_dir = temporaryDirectory(t);
  const run = await discover(t, [], { state_dir });
  await run.reconfigure({ discovery: [entry({ broker })] });
  assert.equal(run.found().length, 1);
  writeFileSync(file, "[");
  const discovery = [entry({ broker: { ...broker, cluster: "c" } })];
  await run.reconfigure({ discovery });
  assert.equal(run.found()[0].cluster, "c");
  await run.stop();

  const next = await discover(t, discovery, { state_dir });
  assert.equal(next.found().length, 1);
  assert.match(next.problems(), /TARGETS_UNREADABLE/);
  await next.reconfigure({});
  assert.deepEqual(next.found(), []);
});

test("a target that has gone keeps its saved state for an hour, also through a restart, and only so many do", async (t) => {
  const targets = list(t, { targets: ports(1, 2) });
  const settings = { state_dir: temporaryDirectory(t) };
  const discovery = [targets.entry({ broker })];
  const folder = (run, port) => run.gateway.state.folder(sourceFolder(`lavinmq/127.0.0.1:${port}`));
  const kept = (run) => [1, 2].filter((port) => folder(run, port).load("note", z.string()));
  const first = await discover(t, discovery, settings);
  for (const port of [1, 2]) folder(first, port).save("note", "here");
  await first.stop();

  targets.write({ targets: ports(2, 1) });
  const run = await discover(t, discovery, settings);
  assert.deepEqual(kept(run), [1, 2]);
  run.clock.advance(3_600_000);
  await run.refresh();
  assert.deepEqual(kept(run), [2]);

  await run.stop();

  const bare = await discover(t, [], settings);
  const others = ports(3000, 999).map((address) => [`lavinmq/${address}`, bare.clock.now()]);
  const gone = [["lavinmq/127.0.0.1:2", bare.clock.now()], ...others];
  bare.gateway.state.folder("discovery").save("targets", { lists: {}, watched: [], gone });
  await bare.stop();
  targets.write({ targets: ports(3, 1) });
  const full = await discover(t, discovery, settings);
  assert.deepEqual(kept(full), [2]);
  targets.write();
  await full.refresh();
  assert.deepEqual(kept(full), []);
});

test("the first format of the saved lists opens", async (t) => {
  const state_dir = temporaryDirectory(t);
  const earlier = await discover(t, [], { state_dir });
  earlier.gateway.state.folder("discovery").save("targets", JSON.parse(fixture("discovery/saved-targets-1.json")));
  await earlier.stop();
  const { found } = await discover(t, [{ type: "file", files: ["/nonexistent/targets.json"], broker }], { state_dir });
  assert.deepEqual(
    found().map(({ url, labels }) => [url, labels]),
    [["http://mq-1.test:15692", { rack: "a" }]],
  );
});

test("a made-up kind of discovery needs only its row", async (t) => {
  const schema = z.strictObject({ address: z.string() });
  const row = { type: "fixed", schema, open: ({ address }) => ({ find: () => [{ address, labels: {} }] }) };
  const kinds = { ...builtInKinds, discoveries: [row] };
  const run = await discover(t, [{ type: "fixed", address: "127.0.0.1:1", broker }], {}, { kinds });
  assert.deepEqual(run.urls(), ["http://127.0.0.1:1"]);
});

test("a bad entry or template is refused with its line", (t) => {
  const refusal = (...lines) => {
    try {
      loadConfig(configFile(t, ["discovery:", ...lines].join("\n")));
    } catch ({ message }) {
      return message.replace(/^.*brokerscope\.yaml:/gm, "");
    }
  };
  const file = ["  - type: file", "    files: [a.json]"];
  const template = [...file, "    broker:", "      type: rabbitmq"];
  assert.equal(refusal(...template), undefined);
  assert.match(refusal(...template, "      clustr: a"), /^6: discovery\[0\]\.broker\.clustr: .*"cluster"/);
  assert.match(refusal(...template, "      node: a"), /^6: discovery\[0\]\.broker\.node: belongs to one node/);
  assert.match(refusal(...template, "      relabel: [{ regex: '(', action: drop }]"), /^6: .*relabel\[0\]/);
  assert.match(refusal(...file, "    broker: { type: rabit }"), /^4: .*"rabbitmq"|^4: .*rabbitmq/);
  assert.match(refusal(...file, "    scrape: { name: a, push: true }"), /^4: .*push: unknown key/);
  assert.match(refusal(...file), /^2: discovery\[0\]: needs exactly one of broker and scrape/);
  assert.match(refusal("  - type: file", "    files: ['*/a.json']", "    scrape: { name: a }"), /^3: .*wildcard/);
  assert.match(refusal("  - type: dns", "    name: http://a", "    scrape: { name: a }"), /^3: .*name in DNS/);
});
