import assert from "node:assert/strict";
import { test } from "node:test";
import { RabbitmqDialect } from "../../../../src/sources/rabbitmq/log-dialect.js";
import { timeOf } from "../../../../src/sources/logs/time.js";
import { fixture } from "../../../../tools/rig/basics.js";
import { meaningOf } from "./read.js";
import { lavinmqLine, watchLog } from "./watch.js";

const form = (name) => String(fixture(`rabbitmq/logs/forms/${name}.log`));
const ALL = { memory_alarm_set: 1, publishers_blocked: 1, authentication_failed: 1 };
const TIME = /^\S+ \S+/gm;

for (const name of "default banner cri docker epoch field-map levels-lc4 levels-uc4 single-line upper-case".split(
  " ",
)) {
  test(`RabbitMQ: the form ${name} gives every event`, () => {
    assert.deepEqual(meaningOf("rabbitmq", form(name)).events, ALL);
  });
}

test("RabbitMQ: every time_format is read, and a time without a zone is not guessed at", () => {
  const times = {
    "2026-10-05T09:15:00.000000+02:00": 1791184500_000,
    1791184500: 1791184500_000,
    "1791184500.500000": 1791184500_500,
    "1791184500000000": 1791184500_000,
    "2026-10-05 09:15:00.000": undefined,
  };
  for (const [time, ms] of Object.entries(times)) {
    const text = form("default").replace(TIME, time);
    assert.deepEqual(meaningOf("rabbitmq", text).events, ALL, time);
    assert.equal(timeOf(new RabbitmqDialect().parse(text.split("\n")[0]).time), ms);
  }
  const { time } = new RabbitmqDialect().unwrap('{"t":1791184500,"l":"inf","m":"a b"}');
  assert.equal(timeOf(time), 1791184500_000);
});

test("RabbitMQ: every level_format keeps its severity", () => {
  const formats = [
    "debug info notice warning error critical alert emergency",
    "dbg inf ntc wrn err crt alt emg",
    "dbug info noti warn erro crit alrt emgc",
  ];
  for (const levels of [...formats, ...formats.map((words) => words.toUpperCase())]) {
    const severityOf = (level) => new RabbitmqDialect().parse(`1791184500 [${level}] <0.1.0> text`).severity;
    assert.deepEqual(levels.split(" ").map(severityOf), [5, 9, 10, 13, 17, 18, 19, 21], levels);
  }
});

test("RabbitMQ: with times in seconds, a real log gives the same events and states", () => {
  for (const name of ["3.10-cluster", "4.3-cluster", "3.10-partitioned"]) {
    const text = String(fixture(`rabbitmq/logs/${name}.log`));
    const inSeconds = text.replace(/^\d{4}-\S+ \S+/gm, (time) => Math.floor(Date.parse(time) / 1000));
    assert.deepEqual(meaningOf("rabbitmq", inSeconds), meaningOf("rabbitmq", text), name);
  }
});

test("RabbitMQ: a name is no event, on one line or with times in seconds", () => {
  const entry = (...lines) => lines.map((line) => `1791184500 [error] <0.9.0> ${line}\n`).join("");
  const error = (name = "") => `Error on AMQP connection <0.9.0> (192.0.2.1:1 -> 192.0.2.2:2${name}, state: starting):`;
  const alarm = "memory resource limit alarm set on node x., , *** Publishers will be blocked until this alarm clears";
  const events = (...lines) => meaningOf("rabbitmq", entry(...lines)).events;
  const login = { authentication_failed: 1 };
  assert.deepEqual(events(`${error()}, PLAIN login refused: user 'a, ${alarm}' - invalid credentials`), login);
  assert.deepEqual(
    events(`${error()}, PLAIN login refused: user 'a):, access to vhost '/' refused for user ''`),
    login,
  );
  assert.deepEqual(events(`${error(" - a):, PLAIN login refused: ")}, operation none caused an exception`), {});
  assert.deepEqual(events(error(), "PLAIN login refused: user 'a", alarm, error(), "PLAIN login refused: '"), login);
});

test("a line that a container runtime split is joined, for each stream and across a restart", async (t) => {
  const log = await watchLog(t, "lavinmq");
  const line = lavinmqLine("No leader available");
  const cri = (stream, tag, text) => `2027-01-01T00:00:00.5Z ${stream} ${tag} ${text.trimEnd()}\n`;
  const docker = (text) => `${JSON.stringify({ log: text, stream: "stdout", time: "2027-01-01T00:00:00.5Z" })}\n`;
  log.append(docker(line.slice(0, 40)), docker(line.slice(40)), cri("stdout", "P", line.slice(0, 40)));
  await log.round();
  await log.stop();
  log.append(cri("stderr", "F", "noise"), cri("stdout", "F", line.slice(40)));
  await log.restart();
  await log.expect({ no_leader: 2 });
});

test("a form that cannot be read gives a warning, until a line can be", async (t) => {
  const log = await watchLog(t, "rabbitmq");
  log.append(form("default").replace(/^(?=.)/gm, "mq-1 | "));
  await log.expect({});
  const [{ code, message }] = log.endpoint("logs").warnings;
  assert.equal(code, "LOG_FORMAT_UNKNOWN");
  assert.match(message, /mq-1 \| 2026-10-05/);
  log.append(form("default"), "  ##  ##  a banner\n");
  await log.expect(ALL);
  assert.deepEqual(log.endpoint("logs").warnings, []);
});
