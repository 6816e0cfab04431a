/** Measures `broker.queue.wait_time` against the ages that the test's own clients know. */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ledgerMetrics } from "../../src/catalog/ledger.js";
import { EPOCH_MS, Ledger } from "../../src/ledger/ledger.js";
import { systemClock } from "../../src/runtime/clock.js";
import { brokersOf, castOf } from "../support/checks/ledger-stage.js";
import { startGateway } from "../support/gateway.js";
import { addMonitor } from "../support/rabbitmq-clients.js";
import { startCluster } from "../support/rabbitmq.js";

const MEASURE_MS = 150_000;
/** RabbitMQ's statistics are up to this old, so a figure may describe the queue as it was then. */
const STATISTICS_AGE_MS = 10_000;
/** A figure is compared with the truth up to this long after it, so the traffic goes on for that long after the last. */
const LOOK_AHEAD_MS = 15_000;
/** The ledger needs this long to learn by how much a new queue's counters and depth disagree. */
const NEW_QUEUE_MS = 20_000;

/** Each starts traffic with `send(count)` and `consume(options)`. */
const TRAFFIC = {
  steady({ cast, send, consume }) {
    cast.every(200, () => send(1));
    return consume({ takesMs: 500 });
  },
  bursty({ cast, send, consume }) {
    cast.every(23_000, (count) => send([120, 30, 200][count % 3]));
    return consume({ takesMs: 350 });
  },
  stalled({ cast, send, consume }) {
    const stallsAtMs = Date.now() + 25_000;
    cast.every(500, () => send(1));
    return consume({ handle: () => (Date.now() < stallsAtMs ? "ack" : "hold") });
  },
};

/** Starts a queue, and returns a function that gives the true age in seconds of its oldest ready message at a time. */
async function startQueue(cast, name, type, traffic) {
  const messages = [];
  await cast.queue(name, { "queue-type": type });
  const body = () => Buffer.from(String(messages.push({ sentMs: Date.now(), deliveredMs: Infinity }) - 1));
  const worker = await cast.channel(`${name}-worker`);
  await worker.prefetch(1);
  await traffic({
    cast,
    send: (count) => cast.send(name, count, { body }),
    consume: ({ takesMs = 0, handle = () => "ack" }) =>
      worker.consume(cast.name(name), (message) => {
        messages[Number(message.content)].deliveredMs = Date.now();
        if (handle() === "ack") cast.after(takesMs, () => worker.ack(message));
      }),
  });
  return (timeMs) =>
    Math.max(0, timeMs - (messages.find(({ deliveredMs }) => deliveredMs > timeMs)?.sentMs ?? timeMs)) / 1000;
}

/** Adds one subtest for each type of queue, kind of traffic and interval, and prints the errors as diagnostics. */
async function measureWaits(t, nodes, login) {
  const cast = castOf(t, nodes, "wait");
  const cases = [];
  const gateways = [];
  for (const seconds of [15, 5]) {
    const config = {
      interval: `${seconds}s`,
      brokers: brokersOf(nodes, login).map((each) => ({ ...each, logs: undefined })),
    };
    const { gateway } = await startGateway(t, config, { clock: systemClock, exporter: false });
    gateway.onRound((targets) => {
      if (!targets.some(({ config }) => config.kind === "gateway")) return;
      for (const { queue, samples } of cases) {
        const labels = { vhost: "/", queue };
        const { resource } =
          gateway.targets.find(({ runner }) => Ledger.of(runner.resource)?.find(labels))?.runner ?? {};
        const ledger = resource && Ledger.of(resource);
        const { waitTime, readingAge } = ledger?.find(labels) ?? {};
        if (!(readingAge >= 0)) continue;
        // A loaded machine delays a reading, which the figure cannot help, so it is compared with the truth of that time.
        const timeMs = EPOCH_MS + (ledger.now - readingAge) * 1000;
        samples.push({
          seconds,
          timeMs,
          readingAge,
          reported: waitTime || 0,
          exported: resource.value(ledgerMetrics.waitTime, labels),
        });
      }
    });
    gateways.push(gateway.start());
  }
  await Promise.all(gateways);
  for (const type of ["classic", "quorum"]) {
    for (const [kind, traffic] of Object.entries(TRAFFIC)) {
      const name = `${type}-${kind}`;
      cases.push({ name, queue: cast.name(name), truthAt: await startQueue(cast, name, type, traffic), samples: [] });
    }
  }
  await sleep(MEASURE_MS);
  const endMs = Date.now();
  await sleep(LOOK_AHEAD_MS);

  for (const { name, truthAt, samples } of cases) {
    for (const seconds of [15, 5]) {
      await t.test(`wait_time of a ${name} queue, at an interval of ${seconds} s`, (t) => {
        const errors = [];
        const own = samples.filter((sample) => sample.seconds === seconds && sample.timeMs <= endMs);
        for (const { timeMs, reported, exported } of own) {
          assert.equal(exported, reported > 2 * seconds ? Math.floor(reported) : undefined);
          const truth = truthAt(timeMs);
          // The age jumps down when the last message of a burst is delivered.
          const around = (spanMs) =>
            Array.from({ length: Math.abs(spanMs) / 500 + 1 }, (_, step) =>
              truthAt(timeMs + Math.sign(spanMs) * step * 500),
            );
          const place = `${reported} s reported, ${truth} s true`;
          assert.ok(reported <= Math.max(...around(-STATISTICS_AGE_MS)) + 1, `overstated: ${place}`);
          if (reported === 0 && timeMs - own[0].timeMs <= NEW_QUEUE_MS) continue;
          // To avoid overstating, the gateway assumes the oldest statistics, so it may report that jump early. It then
          // gives the age that the next burst has now, not the age that it will have at the jump.
          const soon = Math.min(...around(LOOK_AHEAD_MS).map((age, step) => (age < truth ? age - step / 2 : age)));
          assert.ok(soon - reported <= Math.max(0.1 * truth, 3 * seconds), `understated: ${place}`);
          if (exported) errors.push(reported - truth);
        }
        assert.ok(errors.length >= 3, "the queue had a waiting time");
        const mean = errors.reduce((sum, error) => sum + error) / errors.length;
        const [low, high] = [Math.min(...errors), Math.max(...errors)];
        t.diagnostic(
          `${name} at ${seconds} s: error ${mean.toFixed(1)} s, from ${low.toFixed(1)} to ${high.toFixed(1)}`,
        );
      });
    }
  }
  assert.deepEqual(cast.failures, []);
}

describe("wait_time", { concurrency: true }, () => {
  // RabbitMQ 3.10 gives a queue's counters through its management API, and a lone RabbitMQ 4 in its metrics.
  for (const version of [3, 4]) {
    test(`on RabbitMQ ${version}`, async (t) => {
      // This is the broker's default, which the rig would shorten.
      const nodes = await startCluster(t, { version, size: 1, settings: { collect_statistics_interval: 5000 } });
      await measureWaits(t, nodes, await addMonitor(nodes[0]));
    });
  }
});
