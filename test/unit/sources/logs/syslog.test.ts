import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { Lines } from "../../../../src/sources/logs/lines.js";
import { parseSyslog, SyslogFrames } from "../../../../src/sources/logs/syslog-format.js";
import { defer, eventually, seeded } from "../../../../tools/rig/basics.js";
import { watchLog } from "./watch.js";

const SYSLOG = { logs: { syslog: "0" } };
const EVENT = "<28>Jan  1 00:00:01 mq lavinmq[7]: lmq.clustering No leader available";

test("headers of RFC 3164 and RFC 5424 come off, and leave their facts", () => {
  const facts = (text) => {
    const { message, severity, facility, time } = parseSyslog(text);
    return [message, severity, facility, time];
  };
  const time = "2027-01-01T00:00:01.5+01:00";
  assert.deepEqual(facts("<158>Nov 11 15:22:22 mq tag: a: b"), ["a: b", 9, 19, undefined]);
  assert.deepEqual(facts("<11>Nov  1 15:22:22 tag[12]: a"), ["a", 17, 1, undefined]);
  assert.deepEqual(facts(`<12>${time} mq tag: a`), ["a", 13, 1, time]);
  assert.deepEqual(facts(`<12>1 ${time} mq app 7 - - \uFEFFa b`), ["a b", 13, 1, time]);
  assert.deepEqual(facts(`<12>1 ${time} - - - - [x y="\\"] z"][w] a`), ["a", 13, 1, time]);
  assert.deepEqual(facts(`<12>1 ${time} - - - - -`), ["", 13, 1, time]);
  assert.deepEqual(facts("no header: at all"), ["no header: at all", undefined, undefined, undefined]);
});

function inPieces(random, bytes, push) {
  for (let at = 0; at < bytes.length;) {
    const piece = Buffer.from(bytes.subarray(at, (at += 1 + random.below(40))));
    push(piece);
    // The reader of a file reuses its buffer.
    piece.fill(0);
  }
}

test("both framings, mixed and cut anywhere, give the same messages, the long ones cut", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const random = seeded(seed);
    const [expected, frames, seen] = [[], [], []];
    for (let count = 0; count < 20; count++) {
      const counted = random.below(2);
      const pieces = ["a", " ", "12 ", "é", ...(counted ? ["\n"] : [])];
      const isLong = random.below(8) === 0;
      const text = `${random.pick(["<13>", "2027-01"])}${isLong ? "x".repeat(300) : random.text(pieces, 20)}.`;
      frames.push(counted ? `${Buffer.byteLength(text)} ${text}` : text + random.pick(["\n", "\r\n", "\n\n"]));
      expected.push([text.slice(0, 100), isLong]);
    }
    const reader = new SyslogFrames(100, (...message) => seen.push(message));
    inPieces(random, Buffer.from(frames.join("")), (piece) => reader.push(piece));
    assert.deepEqual(seen, expected, `seed ${seed}`);
  }
});

test("lines are the same however a file is cut into chunks", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const random = seeded(seed);
    const text = `${random.text(["a", "é", "😀", " ", "\n"], 200)}\n`;
    const seen = [];
    const lines = new Lines(1000, (line) => seen.push(line));
    inPieces(random, Buffer.from(text), (piece) => lines.push(piece));
    assert.deepEqual(seen, text.split("\n").filter(Boolean), `seed ${seed}`);
  }
});

test("UDP and TCP share a port, and nonsense costs no other message", async (t) => {
  const log = await watchLog(t, "lavinmq", SYSLOG);
  const udp = createSocket("udp4");
  defer(t, () => udp.close());
  for (const datagram of ["", Buffer.from([0xff, 0, 0xfe]), "<999>1 [", EVENT])
    udp.send(datagram, log.port(), "127.0.0.1");
  await log.send(`${"x".repeat(200_000)}\n${EVENT.length} ${EVENT}${EVENT}\n${EVENT}`);
  await log.expect({ no_leader: 4 });
  assert.deepEqual(log.overflow(), { line_size: 1 });
});

test("events that were received just before a stop are reported after the restart", async (t) => {
  const log = await watchLog(t, "lavinmq", SYSLOG);
  await log.send(EVENT);
  await eventually(() => assert.equal(log.gateway.status().resources[0].events.length, 1));
  await log.stop();
  await log.restart();
  await log.expect({ no_leader: 1 });
});

test("a port that is taken fails only the log, until it is free", async (t) => {
  const other = createServer().listen(0, "127.0.0.1");
  await once(other, "listening");
  defer(t, () => other.close());
  const log = await watchLog(t, "lavinmq", { logs: { syslog: String(other.address().port) } });
  assert.match(log.endpoint("logs").error.message, /EADDRINUSE/);
  await once(other.close(), "close");
  await log.round();
  await log.send(EVENT);
  await log.expect({ no_leader: 1 });
});

test("datagrams that the kernel drops are counted", { skip: !existsSync("/proc/self/net/udp") }, async (t) => {
  const log = await watchLog(t, "lavinmq", SYSLOG);
  const sent = 400;
  // This process waits for the sender, and so reads nothing while more arrives than any buffer of its size holds.
  const sender = `
    const socket = require("node:dgram").createSocket("udp4");
    const send = (left) => left ? socket.send("x".repeat(30000), ${log.port()}, "127.0.0.1", () => send(left - 1)) : socket.close();
    send(${sent});`;
  execFileSync(process.execPath, ["-e", sender]);
  await eventually(async () => {
    await log.round();
    assert.equal(log.linesRead() + log.overflow().receive_buffer, sent);
  });
  assert.ok(log.logs.some(({ code }) => code === "LOG_OVERFLOW"));
});
