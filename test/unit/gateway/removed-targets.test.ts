import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fakeClock, fixture, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";

const seriesOf = (points, service) =>
  points
    .filter(({ resource }) => resource["service.name"] === service)
    .map(({ name, labels, resource }) => JSON.stringify([name, labels, resource]))
    .sort();
const endedIn = ({ all }) => all.filter(({ ended }) => ended);

test("the series of a scrape that was removed while the gateway was stopped end once, and no others do", async (t) => {
  let version = "1";
  const text = () =>
    `target_info{version="${version}"} 1\njobs{kind="a"} 1\n` +
    '# TYPE wait histogram\nwait_bucket{le="1"} 1\nwait_bucket{le="+Inf"} 2\nwait_sum 3\nwait_count 2\n';
  const url = await serve(t, (_, response) => response.end(text()));
  const relabel = [{ target_label: "zone", replacement: "b" }];
  const [kept, removed] = ["kept", "a/removed"].map((name) => ({ name, url, relabel }));
  const [state_dir, clock] = [temporaryDirectory(t), fakeClock()];
  const start = (scrapes, options = {}) => startGateway(t, { state_dir, scrapes }, { clock, ...options });

  const first = await start([kept, removed]);
  await first.round();
  version = "2";
  const { all } = await first.round();
  const live = all.filter(({ ended }) => !ended);
  await first.stop();

  // `once` and `doctor` leave the state alone.
  await (await start([kept], { passive: true })).stop();
  const second = await start([kept]);
  const ended = endedIn(await second.round());
  assert.ok(ended.some(({ name }) => name === "wait"));
  assert.deepEqual(seriesOf(ended, removed.name), seriesOf(live, removed.name));
  assert.deepEqual(seriesOf(ended, kept.name), []);
  const lastMs = Math.max(...live.map(({ timeMs }) => timeMs));
  assert.ok(ended.every(({ timeMs }) => timeMs > lastMs));
  await second.stop();

  assert.deepEqual(seriesOf(endedIn(await (await start([kept])).round()), removed.name), []);
});

test("a discovered target is ended at a start only if it is no longer listed", async (t) => {
  const { host } = new URL(await serve(t, (_, response) => response.end("jobs 1\n")));
  const [state_dir, clock, file] = [temporaryDirectory(t), fakeClock(), join(temporaryDirectory(t), "targets.json")];
  const run = async (targets) => {
    writeFileSync(file, JSON.stringify([{ targets }]));
    const discovery = [{ type: "file", files: [file], scrape: { name: "app" } }];
    const { round, stop } = await startGateway(t, { state_dir, discovery }, { clock });
    const points = await round();
    await stop();
    return [...new Set(points.all.flatMap(({ name, ended }) => (name === "jobs" ? ended : [])))];
  };
  assert.deepEqual(await run([host]), [false]);
  assert.deepEqual(await run([host]), [false]);
  assert.deepEqual(await run([]), [true]);
});

test("a stored inventory that names its resource is ended, and one that does not is left alone", async (t) => {
  const state_dir = temporaryDirectory(t);
  for (const [node, name] of Object.entries({ "mq-1": "with-resource", "mq-2": "inventory-v1" })) {
    const folder = join(state_dir, `sources/lavinmq%2F${node}`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "inventory-v1.jsonl"), fixture(`inventory-v1/${name}.jsonl`));
  }
  const ended = (await (await startGateway(t, { state_dir })).round()).ended("broker.queue.depth");
  const resource = { "host.name": "mq-1", "service.name": "lavinmq", "service.instance.id": "mq-1" };
  assert.deepEqual(
    ended.map((point) => [point.labels, point.resource]),
    ["kept", "deleted"].map((queue) => [{ queue, "broker.role": "leader" }, resource]),
  );
});
