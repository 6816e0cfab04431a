import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { defer, eventually, serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { attributesOf, milliseconds, pointsOf } from "../../../../tools/rig/otlp.js";

let serial = 0;
/** A line of LavinMQ's, each with a later time than the last. */
export function lavinmqLine(message, level = "INFO", source = "lmq.server") {
  return `2027-01-01T00:00:00.${String(++serial).padStart(6, "0")}Z ${level.padStart(5)} ${source} ${message}\n`;
}

/**
 * A gateway that reads the log of a broker, which is down unless `broker` has a `url`. It exports deltas, so that
 * `counts` is what a backend would add up, over every `restart`. Without an input in `logs`, it follows `file`.
 */
export async function watchLog(t, type, { logs = {}, broker = {}, settings = {}, history = "", options = {} } = {}) {
  const file = join(temporaryDirectory(t), "broker.log");
  if (history !== null) writeFileSync(file, history);
  const url = broker.url ?? (await serve(t, (_, response) => response.writeHead(503).end()));
  const input = logs.syslog || logs.journald ? logs : { file, ...logs };
  const config = { state_dir: temporaryDirectory(t), ...settings, brokers: [{ type, url, ...broker, logs: input }] };
  const runs = [];
  const requests = (signal) => runs.flatMap((run) => run.receiver.requests.filter((sent) => sent.signal === signal));
  const sums = (name, label) => {
    const totals = {};
    for (const point of requests("metrics").flatMap(({ decoded }) => pointsOf(decoded))) {
      if (point.name === name && point.value)
        totals[point.labels[label]] = (totals[point.labels[label]] ?? 0) + point.value;
    }
    return totals;
  };
  const watch = {
    file,
    config,
    append: (...lines) => appendFileSync(file, lines.join("")),
    counts: () => sums("broker.events", "event"),
    overflow: () => sums("broker.log.overflow", "reason"),
    linesRead: () => sums("broker.log.lines").undefined ?? 0,
    port: () => watch.logs.findLast(({ msg }) => msg.startsWith("listening for syslog")).port,
    /** Starts another gateway on the same state, and lets it collect once. */
    async restart() {
      const exporter = { temporality: "delta" };
      runs.push(await startGateway(t, config, { exporter, clock: watch.clock, ...options }));
      Object.assign(watch, runs.at(-1));
      return watch.round();
    },
    /** Collects until the events add up to `expected`, and once more to see that they stay so. */
    async expect(expected) {
      await eventually(async () => {
        await watch.round();
        assert.deepEqual(watch.counts(), expected);
      }, 10_000);
      const points = await watch.round();
      assert.deepEqual(watch.counts(), expected);
      return points;
    },
    /** The log records that the backend has. */
    records: () =>
      requests("logs").flatMap(({ decoded }) =>
        decoded.resourceLogs.flatMap(({ resource, scopeLogs }) =>
          scopeLogs[0].logRecords.map((record) => ({
            body: record.body.stringValue,
            severity: [record.severityNumber, record.severityText],
            timeMs: milliseconds(record.timeUnixNano),
            attributes: attributesOf(record.attributes),
            resource: attributesOf(resource.attributes),
          })),
        ),
      ),
    /** Sends to the syslog listener over one TCP connection. */
    async send(text) {
      const socket = connect(watch.port(), "127.0.0.1");
      defer(t, () => socket.destroy());
      await once(socket.end(text).resume(), "close");
    },
  };
  watch.first = await watch.restart();
  return watch;
}

/** The states as `event subject` to value. */
export function statesOf(points) {
  return Object.fromEntries(
    points
      .find("broker.event.state")
      .map(({ labels: { event, vhost, queue, queue_type, bridge, peer }, value }) => [
        [event, vhost, queue, queue_type, bridge, peer].filter(Boolean).join(" "),
        value,
      ]),
  );
}
