import assert from "node:assert/strict";
import { test } from "node:test";
import { Counts } from "../../../../src/sources/logs/counts.js";
import { seeded } from "../../../../tools/rig/basics.js";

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
