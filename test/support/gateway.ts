import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { pino } from "pino";
import { parseConfig } from "../../src/config/load.js";
import { renderMetrics } from "../../src/server/exposition/render.js";
import { Gateway } from "../../src/gateway/gateway.js";
import { defer, eventually, fakeClock, temporaryDirectory } from "../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../tools/rig/otlp.js";

/**
 * A real gateway in this process, on a fake clock, with a receiver behind it. The host is off unless `settings` turns
 * it on. `exporter` adds to the receiver's exporter settings, and `exporter: false` leaves it out.
 */
export async function startGateway(t, settings, { clock = fakeClock(), exporter = {}, passive = false, kinds } = {}) {
  const receiver = await startReceiver(t);
  const logs = [];
  const log = pino({ level: "debug", base: null }, { write: (line) => logs.push(JSON.parse(line)) });
  const base = {
    state_dir: settings.state_dir ?? temporaryDirectory(t),
    host: false,
    exporters: exporter ? [{ type: "otlp", endpoint: receiver.url, ...exporter }] : [],
  };
  const configOf = (given) => parseConfig({ ...base, ...given }, kinds);
  const gateway = await Gateway.create(configOf(settings), { log, clock, passive, kinds });
  let stopped;
  const stop = () => (stopped ??= gateway.stop());
  defer(t, stop);

  let taken = 0;
  /** Waits until the backlog is empty, and returns the points that arrived since the last call. */
  async function received() {
    await eventually(() => assert.ok(gateway.status().exporters.every(({ backlog }) => backlog.points === 0)));
    const fresh = receiver.requests.slice(taken, (taken = receiver.requests.length));
    return new Points(fresh.flatMap(({ decoded }) => pointsOf(decoded)));
  }

  return {
    gateway,
    clock,
    log,
    logs,
    receiver,
    stop,
    received,
    reconfigure: (given) => gateway.reconfigure(configOf(given)),
    /** Lets one interval pass, collects from every endpoint, and returns the points that this sent. */
    async round(elapsedMs = gateway.config.interval) {
      clock.advance?.(elapsedMs);
      await gateway.collect();
      return received();
    },
    /** What `/metrics` shows. */
    page: async () => String(await buffer(renderMetrics(gateway.targets.map(({ runner }) => runner.resource)))),
    /** The status of an endpoint of the first resource, or of the one at `index`. */
    endpoint: (name, index = 0) =>
      gateway.status().resources[index].endpoints.find((endpoint) => endpoint.name === name),
  };
}

export class Points {
  constructor(readonly all) {}

  /** The points with a value, under a name and with all of `labels`. */
  find(name, labels = {}) {
    return this.#matching(name, labels).filter((point) => !point.ended);
  }

  /** The same for points that end their series. */
  ended(name, labels = {}) {
    return this.#matching(name, labels).filter((point) => point.ended);
  }

  /** The value of the one such point, or `undefined` if there is none. */
  value(name, labels = {}) {
    const found = this.find(name, labels);
    assert.ok(found.length <= 1, `${found.length} points match ${name} ${JSON.stringify(labels)}`);
    return found[0]?.value;
  }

  #matching(name, labels) {
    const wanted = Object.entries(labels);
    return this.all.filter(
      (point) => point.name === name && wanted.every(([key, value]) => point.labels[key] === value),
    );
  }
}
