import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Counts } from "../../../../src/sources/logs/counts.js";
import { seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { lavinmqLine, watchLog } from "./watch.js";

/** What Prometheus makes of a counter's samples. */
const increase = (samples) =>
  samples.reduce(
    (sum, value, index) => sum + (value >= (samples[index - 1] ?? 0) ? value - (samples[index - 1] ?? 0) : value),
    0,
  );

test("wherever in a collection the process is killed, a cumulative backend sees each event once", () => {
  for (let seed = 1; seed <= 300; seed++) {
    const random = seeded(seed);
    const samples = [];
    let [counts, total, saved] = [new Counts(["a"]), 0];
    const save = () => (saved = structuredClone(counts.toSave()));
    const round = (killedBefore) => {
      const value = counts.stage(false).get("a");
      const steps = [save, () => samples.push(value), () => counts.commit(), save];
      for (const step of steps.slice(0, killedBefore)) step();
      if (killedBefore < steps.length) counts = new Counts(["a"], saved.pending, saved.resumed);
    };
    round(4);
    for (let step = 0; step < 30; step++) {
      const count = random.below(3);
      counts.add("a", count);
      total += count;
      save();
      round(random.below(8));
    }
    round(4);
    round(4);
    assert.equal(increase(samples), total, `seed ${seed}: ${samples}`);
  }
});

for (const moment of ["before its count is queued", "once its count is queued", "once its count is delivered"]) {
  test(`a backend of deltas sees each event once if the process is killed ${moment}`, async (t) => {
    const log = await watchLog(t, "lavinmq");
    const event = () => lavinmqLine("No leader available");
    log.append(event());
    await log.expect({ no_leader: 1 });

    // The kill is a copy of the state directory, from before the collection's counts are saved as exported.
    const leftBehind = temporaryDirectory(t);
    const copy = (part = "") =>
      cpSync(join(log.config.state_dir, part), join(leftBehind, part), {
        recursive: true,
        filter: (path) => !/\/(?:lock|reserve)[^/]*$/.test(path),
      });
    const [exporter] = log.gateway.delivery.exporters;
    const { enqueue } = exporter;
    const { requests } = log.receiver;
    let delivered = requests.length;
    exporter.enqueue = (batch) => {
      if (!batch.streams.includes(log.gateway.targets[0].runner.resource.key)) return enqueue(batch);
      exporter.enqueue = enqueue;
      copy();
      enqueue(batch);
      if (moment === "once its count is queued") copy("backlog");
    };
    log.append(event(), event());
    await log.round();
    assert.deepEqual(log.counts(), { no_leader: 3 });
    if (moment === "once its count is delivered") {
      copy("backlog");
      delivered = requests.length;
    }
    await log.stop();
    requests.length = delivered;

    log.config.state_dir = leftBehind;
    log.append(event());
    await log.restart();
    await log.expect({ no_leader: 4 });
    assert.equal(log.linesRead(), 4);
  });
}
