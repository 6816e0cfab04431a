import assert from "node:assert/strict";
import {
  appendFileSync,
  copyFileSync,
  cpSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { FileInput } from "../../../../src/sources/logs/file.js";
import { seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { lavinmqLine, watchLog } from "./watch.js";

const event = () => lavinmqLine("No leader available", "WARN");

test("known events start at 0, and what the file held before the first start is history", async (t) => {
  const log = await watchLog(t, "lavinmq", { history: event(), options: { exporter: {} } });
  assert.equal(log.first.value("broker.events", { event: "no_leader" }), 0);
  assert.equal(log.first.value("broker.events", { event: "queue_closed" }), 0);
  log.append(event());
  await log.round();
  assert.equal((await log.round()).value("broker.events", { event: "no_leader" }), 1);
});

test("a line that arrives in two pieces counts once, even across a restart", async (t) => {
  const log = await watchLog(t, "lavinmq");
  const line = event();
  log.append(line.slice(0, 50));
  await log.round();
  await log.stop();
  log.append(line.slice(50));
  await log.restart();
  await log.expect({ no_leader: 1 });
});

test("a broker that still writes to the renamed file loses nothing", async (t) => {
  const log = await watchLog(t, "lavinmq", { history: event() });
  renameSync(log.file, `${log.file}.1`);
  appendFileSync(`${log.file}.1`, event());
  await log.expect({ no_leader: 1 });
  assert.equal(log.endpoint("logs").warnings[0].code, "LOG_UNREADABLE");
  writeFileSync(log.file, "");
  await log.round();
  appendFileSync(`${log.file}.1`, event());
  log.append(event());
  await log.expect({ no_leader: 3 });
  assert.deepEqual(log.endpoint("logs").warnings, []);
});

test("a truncated file is read from its start, even if it has grown past the old position", async (t) => {
  const log = await watchLog(t, "lavinmq", { history: event() });
  writeFileSync(log.file, event() + event() + event());
  await log.expect({ no_leader: 3 });
});

test("events before, during and after a restart or a reload each count once", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(event());
  await log.expect({ no_leader: 1 });
  await log.stop();
  log.append(event());
  await log.restart();
  // This one was read, but its series has so far only had its baseline.
  await log.stop();
  await log.restart();
  await log.expect({ no_leader: 2 });
  log.append(event());
  await log.reconfigure({ ...log.config, labels: { env: "test" } });
  await log.expect({ no_leader: 3 });
});

test("the state that a killed gateway leaves behind counts nothing twice", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(event());
  await log.round();
  assert.deepEqual(log.counts(), { no_leader: 1 });
  const leftBehind = temporaryDirectory(t);
  cpSync(log.config.state_dir, leftBehind, { recursive: true, filter: (path) => !/\/(?:backlog|lock)/.test(path) });
  await log.stop();
  log.config.state_dir = leftBehind;
  log.append(event());
  await log.restart();
  await log.expect({ no_leader: 2 });
});

test("a rotation whose file is gone after a restart is reported as a gap", async (t) => {
  const log = await watchLog(t, "lavinmq", { history: event() });
  await log.stop();
  writeFileSync(log.file, event());
  await log.restart();
  assert.equal(log.endpoint("logs").warnings[0].code, "LOG_GAP");
  await log.expect({ no_leader: 1 });
});

test("a missing file fails with its path, and is read from its start when it appears", async (t) => {
  const log = await watchLog(t, "lavinmq", { history: null });
  assert.match(log.endpoint("logs").error.message, /broker\.log does not exist/);
  assert.deepEqual(log.first.find("broker.events"), []);
  mkdirSync(log.file);
  await log.round();
  assert.match(log.endpoint("logs").error.message, /not a regular file/);
  rmSync(log.file, { recursive: true });
  log.append(event());
  await log.expect({ no_leader: 1 });
});

test("an old file that only appears later, as on a late mount, is history", async (t) => {
  const path = `${temporaryDirectory(t)}/mq.log`;
  const read = [];
  const input = new FileInput(path, { maxLineBytes: 1000, take: (line) => read.push(line), drained: async () => {} });
  const later = t.mock.method(Date, "now", () => Date.UTC(2200, 0, 1));
  await input.open();
  later.mock.restore();
  writeFileSync(path, "old\n");
  await input.poll();
  appendFileSync(path, "new\n");
  await input.poll();
  await input.close();
  assert.deepEqual(read, statSync(path).birthtimeMs > 0 ? ["new"] : ["old", "new"]);
});

test("a line past the limit is cut, matched and counted, and costs no other line", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(lavinmqLine(`Access denied for user "${"x".repeat(1e6)}"`), event());
  await log.expect({ access_denied: 1, no_leader: 1 });
  assert.deepEqual(log.overflow(), { line_size: 1 });
});

test("a passive run opens no listener, and only checks that the file can be read", async (t) => {
  const { config } = await watchLog(t, "lavinmq", { history: null });
  const [broker] = config.brokers;
  const brokers = [broker, { ...broker, node: "other", logs: { syslog: "0" } }];
  const { gateway, endpoint, logs } = await startGateway(t, { brokers }, { passive: true });
  await gateway.collect();
  assert.equal(endpoint("logs").error.code, "LOG_UNREADABLE");
  assert.equal(endpoint("logs", 1), undefined);
  assert.ok(!logs.some(({ msg }) => /syslog/.test(msg)));
});

for (const naming of ["numbered", "dated"]) {
  test(`any mix of writes, ${naming} rotations and restarts gives every line once, in order`, async (t) => {
    for (let seed = 1; seed <= 12; seed++) {
      const random = seeded(seed);
      const path = `${temporaryDirectory(t)}/mq.log`;
      const [written, read] = [[], []];
      const sink = {
        maxLineBytes: 1000,
        take: (line) => read.push(line),
        overflow: assert.fail,
        drained: async () => {},
      };
      const write = () => {
        const lines = Array.from({ length: 1 + random.below(5) }, () => `${written.length} ${random.next()} é`);
        written.push(...lines);
        appendFileSync(path, `${lines.join("\n")}\n`);
      };
      let rotated = [];
      const rotate = () => {
        if (naming === "numbered") {
          const older = (name) => name.replace(/\.(\d+)(\.gz)?$/, (_, age, gz = "") => `.${Number(age) + 1}${gz}`);
          for (const name of rotated) renameSync(name, older(name));
          rotated = rotated.map(older);
        }
        let name = naming === "numbered" ? `${path}.1` : `${path}-${20270101 + rotated.length}`;
        const copies = random.below(2);
        (copies ? copyFileSync : renameSync)(path, name);
        if (copies) truncateSync(path);
        else writeFileSync(path, "");
        if (random.below(2)) {
          writeFileSync(`${name}.gz`, gzipSync(readFileSync(name)));
          rmSync(name);
          name += ".gz";
        }
        rotated.push(name);
      };

      writeFileSync(path, "history\n");
      let input = new FileInput(path, sink);
      await input.open();
      for (let step = 0; step < 25; step++) {
        const action = random.below(5);
        if (action === 0) rotate();
        else if (action === 1) await input.poll();
        else if (action === 2) {
          await input.close();
          input = new FileInput(path, sink, JSON.parse(JSON.stringify(input.position)));
        } else write();
      }
      write();
      await input.poll();
      await input.close();
      assert.deepEqual(read, written, `seed ${seed}`);
    }
  });
}
