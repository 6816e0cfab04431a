import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect } from "amqplib";
import { eventually, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, freePort, launchBrokerscope, program } from "../../tools/rig/programs.js";
import { pointsOf, startReceiver } from "../../tools/rig/otlp.js";
import { startRabbitmq } from "../support/rabbitmq.js";
import { systemClock } from "../../src/runtime/clock.js";
import { lavinmqLine, statesOf, watchLog } from "../unit/sources/logs/watch.js";

/** Debian keeps it off PATH. */
const DEBIAN_JOURNAL_REMOTE = "/lib/systemd/systemd-journal-remote";

/** A journal file, and a function that appends entries to it as `[priority, message, unit]`. */
function journal(t, directory = temporaryDirectory(t)) {
  program("journalctl");
  const writer = existsSync(DEBIAN_JOURNAL_REMOTE) ? DEBIAN_JOURNAL_REMOTE : program("systemd-journal-remote");
  let serial = 0;
  const clock = { startMs: Date.UTC(2020, 0, 1) };
  const exported = ([priority, message, unit = "lavinmq.service"]) => {
    const length = Buffer.alloc(8);
    length.writeUInt32LE(Buffer.byteLength(message));
    const fields = [
      `__REALTIME_TIMESTAMP=${clock.startMs * 1000 + ++serial}`,
      `__MONOTONIC_TIMESTAMP=${serial}`,
      `_BOOT_ID=${"b".repeat(32)}`,
      `_SYSTEMD_UNIT=${unit}`,
      `PRIORITY=${priority}`,
    ];
    return [`${fields.join("\n")}\nMESSAGE\n`, length, message, "\n\n"].map((part) => Buffer.from(part));
  };
  const write = (...entries) =>
    execFileSync(writer, [`--output=${join(directory, "system.journal")}`, "-"], {
      input: Buffer.concat(entries.flatMap(exported)),
      stdio: "pipe",
    });
  return { directory, write, clock };
}

const NO_LEADER = [4, " lmq.clustering No leader available"];

test("journalctl: only the unit's new entries count, once each across a restart, with stack traces joined", async (t) => {
  const { directory, write } = journal(t);
  write(NO_LEADER);
  const log = await watchLog(t, "lavinmq", {
    logs: { journald: "lavinmq", journal_directory: directory, forward: "matched" },
  });
  const trace = [' lmq.queue[queue: "q"] Queue closed due to error', "Bad segment (Error)", "  from store.cr:1:1"];
  write(NO_LEADER, [...NO_LEADER, "other.service"], ...trace.map((line) => [3, line]), [6, "unrelated"]);
  await log.expect({ no_leader: 1, queue_closed: 1 });
  await eventually(() => assert.equal(log.records().length, 2));
  const { body, severity, timeMs } = log.records()[1];
  assert.deepEqual([body, severity, timeMs], [trace.join("\n"), [17, "ERROR"], Date.UTC(2020, 0, 1) + 0.004]);

  await log.stop();
  write(NO_LEADER, [6, Buffer.from(' lmq.amqp Authentication failure for user "\xff\x01"', "latin1")]);
  await log.restart();
  await log.expect({ no_leader: 2, queue_closed: 1, authentication_failed: 1 });
  assert.deepEqual(log.overflow(), {});
});

test("journalctl: a unit without entries is reported, and a history that shows up later is not counted", async (t) => {
  const { directory, write, clock } = journal(t);
  write([6, "something", "other.service"]);
  const log = await watchLog(t, "lavinmq", { logs: { journald: "lavinmq", journal_directory: directory } });
  assert.equal(log.endpoint("logs").warnings[0].code, "JOURNAL_EMPTY");
  await log.stop();
  write(NO_LEADER);
  await log.restart();
  clock.startMs = Date.now();
  write(NO_LEADER);
  await log.expect({ no_leader: 1 });
  assert.deepEqual(log.endpoint("logs").warnings, []);
});

test("journalctl: the journal is found under host.root", async (t) => {
  const root = temporaryDirectory(t);
  const directory = join(root, "var/log/journal", "a".repeat(32));
  mkdirSync(directory, { recursive: true });
  const { write } = journal(t, directory);
  write(NO_LEADER);
  const log = await watchLog(t, "lavinmq", { logs: { journald: "lavinmq" }, settings: { host: { root } } });
  write(NO_LEADER);
  await log.expect({ no_leader: 1 });
});

test("journalctl: a journal that cannot be opened fails with what journalctl said", async (t) => {
  const missing = join(temporaryDirectory(t), "missing");
  const log = await watchLog(t, "lavinmq", { logs: { journald: "lavinmq", journal_directory: missing } });
  assert.match(log.endpoint("logs").error.message, /cannot follow the unit lavinmq: .*No such file/);
});

test("logger: RFC 3164 and RFC 5424, over UDP and over TCP in both framings", async (t) => {
  const log = await watchLog(t, "solace", { logs: { syslog: "127.0.0.1:0", forward: "all" } });
  const expected = {};
  for (const format of ["--rfc3164", "--rfc5424"]) {
    for (const transport of [["--udp"], ["--tcp"], ["--tcp", "--octet-count"]]) {
      const event = `SYSTEM_TEST_${Object.keys(expected).length}`;
      const target = [
        "--server",
        "127.0.0.1",
        "--port",
        String(log.port()),
        "--priority",
        "local3.warning",
        "--tag",
        "event",
      ];
      execFileSync(program("logger"), [format, ...transport, ...target], {
        input: `SYSTEM: ${event}: - - é\n`.repeat(2),
      });
      expected[event] = 2;
    }
  }
  await log.expect(expected);
  await eventually(() => assert.equal(log.records().length, 12));
  for (const { body, severity, attributes } of log.records()) {
    assert.deepEqual([body, severity], [`SYSTEM: ${attributes.event}: - - é`, [13, "WARN"]]);
  }
});

test("kill -9 while a file grows neither loses an event nor counts one twice", async (t) => {
  const receiver = await startReceiver(t);
  const file = join(temporaryDirectory(t), "lavinmq.log");
  writeFileSync(file, "");
  const config = configFile(t, {
    interval: "1s",
    host: false,
    state_dir: temporaryDirectory(t),
    server: { listen: `127.0.0.1:${await freePort()}` },
    brokers: [{ type: "lavinmq", url: `http://127.0.0.1:${await freePort()}`, logs: { file } }],
    exporters: [{ type: "otlp", endpoint: receiver.url, temporality: "delta" }],
  });
  // A request that was on its way at the kill is sent again, and a backend knows it by its time.
  const deltas = () => {
    const points = receiver.requests
      .flatMap(({ decoded }) => pointsOf(decoded))
      .filter(({ labels }) => labels.event === "no_leader");
    return [...new Map(points.filter(({ ended }) => !ended).map(({ timeMs, value }) => [timeMs, value])).values()];
  };
  const total = () => deltas().reduce((sum, value) => sum + value, 0);
  const append = () => appendFileSync(file, lavinmqLine("No leader available"));
  for (let run = 0; run < 3; run++) {
    const child = launchBrokerscope(t, ["run", "--config", config]);
    const afterCollections = async (count) => {
      const goal = deltas().length + count;
      await eventually(() => assert.ok(deltas().length >= goal, child.output.stderr), 60_000);
    };
    await afterCollections(1);
    append();
    await eventually(() => assert.equal(total(), 2 * run + 1));
    await afterCollections(1);
    assert.equal(total(), 2 * run + 1);
    append();
    child.kill("SIGKILL");
    await child.exited;
  }
});

for (const version of [3, 4]) {
  test(`RabbitMQ ${version}: a real alarm appears as events and as a state`, async (t) => {
    const node = await startRabbitmq(t, { version });
    const log = await watchLog(t, "rabbitmq", {
      broker: { url: node.metricsUrl },
      logs: { file: node.logFile, forward: "matched" },
      options: { clock: systemClock },
    });
    await node.ctl("set_vm_memory_high_watermark", "0.00001");
    const raised = { memory_alarm_set: 1, publishers_blocked: 1 };
    assert.deepEqual(statesOf(await log.expect(raised)), { memory_alarm_set: 1 });
    await node.ctl("set_vm_memory_high_watermark", "0.6");
    assert.deepEqual(statesOf(await log.expect({ ...raised, memory_alarm_cleared: 1 })), { memory_alarm_set: 0 });

    const { body, attributes } = await eventually(() => log.records()[0] ?? assert.fail("no record yet"));
    assert.match(body, /memory resource limit alarm set.*Publishers will be blocked/s);
    assert.equal(attributes["broker.role"], "standalone");
  });
}

test("RabbitMQ: a real log on single lines, with short levels and times since the epoch, gives its events", async (t) => {
  const formats = { single_line: "on", level_format: "uc3", time_format: "epoch_secs" };
  const settings = Object.fromEntries(
    Object.entries(formats).map(([key, value]) => [`log.file.formatter.${key}`, value]),
  );
  const node = await startRabbitmq(t, { settings });
  const log = await watchLog(t, "rabbitmq", { logs: { file: node.logFile }, options: { clock: systemClock } });
  await assert.rejects(connect(node.amqpUrl.replace(/\/\/(?:[^@]*@)?/, "//nobody:wrong@")), /ACCESS.REFUSED/);
  await node.ctl("set_vm_memory_high_watermark", "0.00001");
  const points = await log.expect({ authentication_failed: 1, memory_alarm_set: 1, publishers_blocked: 1 });
  assert.deepEqual(statesOf(points), { memory_alarm_set: 1 });
  assert.match(log.gateway.status().resources[0].events[0].text, /^[\d.]+ \[WRN\] .* \*\*\* Publishers/);
});

test("syslog is saved as it arrives, so kill -9 loses none that was read", async (t) => {
  const [port, own] = [await freePort(), await freePort()];
  const config = configFile(t, {
    interval: "1h",
    host: false,
    state_dir: temporaryDirectory(t),
    server: { listen: `127.0.0.1:${own}` },
    brokers: [{ type: "lavinmq", url: `http://127.0.0.1:${await freePort()}`, logs: { syslog: `${port}` } }],
  });
  const get = (path) => fetch(`http://127.0.0.1:${own}${path}`);
  const first = launchBrokerscope(t, ["run", "--config", config]);
  await eventually(async () => assert.ok((await get("/readyz")).ok), 60_000);
  const message = ["--server=127.0.0.1", `--port=${port}`, "--tcp", "lmq.clustering No leader available"];
  execFileSync(program("logger"), message);
  await eventually(async () => assert.match(await (await get("/api/status")).text(), /No leader available/));
  // The save was due before the reply to this request.
  await get("/healthz");
  first.kill("SIGKILL");
  await first.exited;

  writeFileSync(config, readFileSync(config, "utf8").replace('"1h"', '"1s"'));
  launchBrokerscope(t, ["run", "--config", config]);
  const counted = /^broker_events_total.*"no_leader".* 1$/m;
  await eventually(async () => assert.match(await (await get("/metrics")).text(), counted), 60_000);
});
