import assert from "node:assert/strict";
import { test } from "node:test";
import { Forwarder } from "../../../../src/sources/logs/forwarder.js";
import { eventually, fakeClock, fixture } from "../../../../tools/rig/basics.js";
import { lavinmqLine, watchLog } from "./watch.js";

const TRACE = "Invalid segment (LavinMQ::MessageStore::Error)\n  from src/message_store.cr:1:1 in 'shift?'";
const closed = () => `${lavinmqLine("Queue closed due to error", "ERROR", 'lmq.queue[queue: "q"]')}${TRACE}`;

test("nothing is forwarded by default", async (t) => {
  const log = await watchLog(t, "lavinmq");
  log.append(`${closed()}\n`);
  await log.expect({ queue_closed: 1 });
  await log.stop();
  assert.deepEqual(log.records(), []);
});

test("a matched line leaves with its stack trace, severity, time, and the labels of the metrics", async (t) => {
  const broker = { node: "mq-1", cluster: "orders" };
  const log = await watchLog(t, "lavinmq", {
    logs: { forward: "matched" },
    broker,
    settings: { labels: { env: "a" } },
  });
  const entry = closed().replace(/^\S+/, "2027-01-01T00:00:00.123456Z");
  log.append(lavinmqLine("Bound AMQP"), "of no interest\n", `${entry}\n`);
  const { labels, resource } = (await log.expect({ queue_closed: 1 })).find("broker.events", {
    event: "queue_closed",
  })[0];
  await eventually(() => assert.equal(log.records().length, 1));
  const timeMs = Date.UTC(2027, 0, 1) + 123.456;
  assert.deepEqual(log.records(), [{ body: entry, severity: [17, "ERROR"], timeMs, attributes: labels, resource }]);
  assert.deepEqual(Object.keys(labels).sort(), ["broker.cluster", "broker.node", "broker.role", "env", "event"]);
});

test("`all` sends every line once and in order, in bounded requests and across a restart", async (t) => {
  const log = await watchLog(t, "lavinmq", { logs: { forward: "all" } });
  const lines = Array.from({ length: 6000 }, (_, index) => lavinmqLine(`line ${index} é`));
  log.append(...lines.slice(0, 5000));
  await log.round();
  await log.stop();
  assert.ok(log.receiver.requests.every(({ bytes }) => bytes.length < 500_000));
  log.append(...lines.slice(5000));
  await log.restart();
  await eventually(() => assert.ok(log.records().length >= lines.length));
  assert.deepEqual(
    log.records().map(({ body }) => `${body}\n`),
    lines,
  );
});

test("a RabbitMQ entry of several lines is one record, over http/json too", async (t) => {
  const options = { exporter: { protocol: "http/json", temporality: "delta" } };
  const log = await watchLog(t, "rabbitmq", { logs: { forward: "matched" }, options });
  log.append(fixture("rabbitmq/logs/4.3-cluster.log"));
  await log.round();
  const record = await eventually(
    () => log.records().find(({ attributes }) => attributes.event === "heartbeat_timeout") ?? assert.fail(),
  );
  assert.match(
    record.body,
    /^2027\S+ \S+ \[error\] <\S+> closing AMQP connection .*:\nmissed heartbeats from client, timeout: 1s$/,
  );
  assert.equal(Math.floor(record.timeMs), Date.parse("2027-01-02T13:40:37.869Z"));
});

test("an entry that outgrows the limit goes on in further records, and loses no line", async (t) => {
  const settings = { limits: { max_line_size: "1KiB" } };
  const log = await watchLog(t, "lavinmq", { logs: { forward: "matched" }, settings });
  const entry = `${closed()}${"\n  from somewhere".repeat(200)}`;
  log.append(`${entry}\n`, lavinmqLine("Next"));
  await log.expect({ queue_closed: 1 });
  await eventually(() =>
    assert.equal(
      log
        .records()
        .map(({ body }) => body)
        .join("\n"),
      entry,
    ),
  );
  assert.ok(log.records().every(({ body }) => body.length <= 1024));
});

test("lines for which the exporters have no time are bounded and counted", async () => {
  let release;
  const blocked = new Promise((resolve) => (release = resolve));
  const counts = { sent: 0, forwarding: 0 };
  const context = {
    clock: fakeClock(),
    resource: { attributes: {}, commonLabels: () => ({}) },
    publishLogs: (_, records) => blocked.then(() => void (counts.sent += records)),
  };
  const forwarder = new Forwarder(true, context, {
    maxLineBytes: 1e5,
    overflow: (reason, count) => (counts[reason] += count),
  });
  for (let line = 0; line < 2000; line++) forwarder.add({ continues: false, text: "x".repeat(10_000) });
  forwarder.closeEntry();
  release();
  await forwarder.flush();
  assert.equal(counts.sent + counts.forwarding, 2000);
  assert.ok(counts.sent > 0 && counts.sent < 1000);
});
