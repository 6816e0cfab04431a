import assert from "node:assert/strict";
import { appendFileSync, copyFileSync, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { truncateSync, utimesSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { FileInput } from "../../../../src/sources/logs/file.js";
import { seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";

/** A log that is followed. `onChunk` runs while the input waits for the exporters, in the middle of a read. */
async function follow(t, history, onChunk = () => {}) {
  const path = `${temporaryDirectory(t)}/mq.log`;
  const [written, read] = [[], []];
  const sink = { maxLineBytes: 2000, take: (line) => read.push(line), drained: async () => onChunk() };
  writeFileSync(path, history);
  let input = new FileInput(path, sink);
  await input.open();
  await input.poll();
  t.after(() => input.close());
  return {
    path,
    written,
    read,
    write(count, width = 0) {
      const lines = Array.from({ length: count }, (_, index) => `${written.length + index}`.padStart(width, "-"));
      written.push(...lines);
      appendFileSync(path, `${lines.join("\n")}\n`);
    },
    /** As logrotate does it, with `delaycompress` if it packs. */
    rotate({ copies = false, packs = false, keeps = 50 } = {}) {
      for (let age = keeps; age >= 1; age--) {
        for (const suffix of ["", ".gz"].filter((end) => existsSync(`${path}.${age}${end}`))) {
          const [from, to] = [`${path}.${age}${suffix}`, `${path}.${age + 1}`];
          if (age < keeps && packs && !suffix) writeFileSync(`${to}.gz`, gzipSync(readFileSync(from)));
          else if (age < keeps) renameSync(from, to + suffix);
          rmSync(from, { force: true });
        }
      }
      (copies ? copyFileSync : renameSync)(path, `${path}.1`);
      writeFileSync(path, "");
    },
    async restart() {
      await input.close();
      input = new FileInput(path, sink, JSON.parse(JSON.stringify(input.position)));
    },
    /** Returns the codes of the warnings. */
    async poll() {
      await input.poll();
      return (await input.check()).map(({ code }) => code);
    },
  };
}

for (const how of [{}, { copies: true }, { packs: true }, { keeps: 2 }]) {
  test(`a rotation ${JSON.stringify(how)} while an older generation is being read skips and repeats nothing`, async (t) => {
    let rotateOnce;
    const log = await follow(t, "history\n", () => rotateOnce?.());
    await log.restart();
    log.write(1000, 500);
    for (let times = 0; times < 2; times++) {
      log.rotate(how);
      log.write(100);
    }
    rotateOnce = () => {
      rotateOnce = undefined;
      log.rotate(how);
      log.write(100);
    };
    assert.deepEqual([await log.poll(), await log.poll()], [[], []]);
    assert.deepEqual(log.read, log.written);
  });
}

for (const history of ["history\n", ""]) {
  const state = history ? "has lines" : "is empty";
  test(`lines that are truncated away unread, from a log that ${state}, are a gap`, async (t) => {
    const log = await follow(t, history);
    log.write(100);
    truncateSync(log.path);
    // The file system's clock is coarse.
    utimesSync(log.path, new Date(), new Date(Date.now() + 1000));
    assert.deepEqual([await log.poll(), await log.poll()], [["LOG_GAP"], []]);
  });

  test(`lines that a copy has, of a log that ${state}, are no gap`, async (t) => {
    const log = await follow(t, history);
    log.write(100);
    log.rotate({ copies: true });
    log.write(100);
    assert.deepEqual(await log.poll(), []);
    assert.deepEqual(log.read, log.written);
  });
}

test("rotations at any moment of a read give every line once, in order", async (t) => {
  for (let seed = 1; seed <= 15; seed++) {
    const random = seeded(seed);
    let rotationsLeft = 0;
    const rotate = () => {
      log.rotate({ copies: random.below(2), packs: random.below(2) });
      log.write(1 + random.below(200), 600);
    };
    const log = await follow(
      t,
      "history\n",
      () => rotationsLeft > 0 && random.below(3) === 0 && rotationsLeft-- && rotate(),
    );
    rotationsLeft = 4;
    log.write(200, 600);
    for (let step = 0; step < 8; step++) await random.pick([rotate, log.poll, log.poll, log.restart])();
    rotationsLeft = 0;
    assert.deepEqual([await log.poll(), await log.poll()], [[], []], `seed ${seed}`);
    assert.deepEqual(
      log.read.map((line) => line.slice(-5)),
      log.written.map((line) => line.slice(-5)),
      `seed ${seed}`,
    );
  }
});
