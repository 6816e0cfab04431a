import assert from "node:assert/strict";
import { test } from "node:test";
import { parseSyslog, SyslogFrames } from "../../../../src/sources/logs/syslog-format.js";
import { fixture, seeded } from "../../../../tools/rig/basics.js";
import { DIALECTS, reader } from "./read.js";
import { lavinmqLine } from "./watch.js";

const SEEDS = Number(process.env.FUZZ_SEEDS ?? 3);
const linesOf = (...paths) => paths.flatMap((path) => String(fixture(path)).split("\n").filter(Boolean));
const forms = (...names) => names.map((name) => `rabbitmq/logs/forms/${name}.log`);

/** The Solace lines are synthetic. */
const SAMPLES = {
  lavinmq: linesOf(
    ...["standalone-low-disk", "mqtt-login", "closed-at-startup"].map((name) => `lavinmq/logs/${name}.log`),
  ),
  rabbitmq: linesOf(
    ...["3.10-cluster", "3.10-rfc5424", "4.3-rfc3164"].map((name) => `rabbitmq/logs/${name}.log`),
    ...forms("single-line", "epoch", "cri", "docker", "field-map", "banner"),
  ),
  solace: [
    "<158>Jan  1 00:00:01 mq event: VPN: VPN_AD_MSG_SPOOL_HIGH: v - Message VPN (1) v Queue q message spool threshold",
    '<158>1 2027-01-01T00:00:01Z mq event - - [a b="c"] VPN: VPN_BRIDGING_LINK_DOWN: v - Message VPN (1) v Bridge b down',
    "2027-01-01T00:00:01+0900 <local3.warning> mq event: SYSTEM: SYSTEM_ROUTING_CSPF_NBR_DOWN: - - CSPF Neighbour a:1",
    '{"severity":"warning","scope":"SYSTEM","event":"SYSTEM_LINK_ADB_LINK_DOWN","msg":"down"}',
  ],
};
const SIGNS = [
  " ",
  '"',
  "\\",
  "[",
  "]",
  "(",
  "1",
  ".",
  ":",
  ", ",
  ":, ",
  "*",
  "'",
  "<",
  "\u001b[",
  "\0",
  "\r",
  "é",
  "a",
];

/** A sample in which a piece is repeated up to `length`, and whose end may be missing. */
function stretched(random, type, length) {
  const line = random.pick(SAMPLES[type]);
  const at = random.below(line.length);
  const piece = random.below(2) ? random.pick(SIGNS) : line.slice(at, at + 1 + random.below(12));
  return line.slice(0, at) + piece.repeat(length / piece.length) + random.pick([line.slice(at), "", "\u0001"]);
}

for (const type of Object.keys(DIALECTS)) {
  // A pattern that took quadratic time would need minutes for each of these lines.
  test(`${type}: no line of 256 KiB stalls the readers`, () => {
    for (let seed = 1; seed <= SEEDS; seed++) {
      const random = seeded(seed);
      const { matcher, push } = reader(type, 1 << 20);
      for (let count = 0; count < 60; count++) {
        const line = stretched(random, type, 1 << 18);
        push(`${line}\n`);
        const parsed = parseSyslog(line);
        assert.equal(parsed.header + parsed.message, line);
        matcher.take(parsed.message, parsed);
        matcher.finish();
      }
      assert.ok(matcher.state().lines.read >= 100, `seed ${seed}`);
    }
  });

  test(`${type}: whatever bytes come, from a file or over TCP, what is kept of them is bounded`, () => {
    for (let seed = 1; seed <= SEEDS; seed++) {
      const random = seeded(seed);
      const { matcher, lines, unwrapped } = reader(type, 1000);
      const frames = new SyslogFrames(1000, (text) => matcher.take(parseSyslog(text).message, parseSyslog(text)));
      for (let count = 0; count < 2000; count++) {
        const start = random.pick(["", "", "", "", `${random.below(3000)} `, "2027-01-01T00:00:00Z stdout P "]);
        const bytes = Buffer.from(
          start + stretched(random, type, random.pick([0, 0, 30, 3000])) + random.pick(["\n", "\n", ""]),
        );
        if (random.below(4) === 0) bytes[random.below(bytes.length)] = random.below(256);
        for (const cutter of [lines, frames]) {
          cutter.push(bytes);
          assert.ok(cutter.rest.length <= 1001, `seed ${seed}`);
        }
        assert.ok((unwrapped.parts.stdout ?? "").length <= 2000, `seed ${seed}`);
      }
      const { events, states } = matcher.state();
      assert.ok(Object.keys(events).length > 0 && Object.keys(events).length <= 400, `seed ${seed}`);
      assert.ok(states.length <= 1000 && matcher.recent().every(({ text }) => text.length <= 400), `seed ${seed}`);
    }
  });
}

test("in a flood of names and closings, each is decided as the next name ends", () => {
  const { matcher, push } = reader("lavinmq");
  const name = lavinmqLine('User "a" not found');
  push((name + lavinmqLine("Queue closed due to error")).repeat(20_000));
  const { queue_closed = 0, queue_closed_unconfirmed } = matcher.state().events;
  assert.deepEqual([queue_closed, queue_closed_unconfirmed], [0, 20_000]);
  assert.equal(matcher.recent().filter(({ event }) => event === "queue_closed_unconfirmed").length, 25);
});
