/** The checks' verdicts on a LavinMQ. All the cases of a suite run side by side on one broker, with default settings. */
import assert from "node:assert/strict";
import { before, describe, test } from "node:test";
import { fakeClock, fixture } from "../../tools/rig/basics.js";
import { LavinmqModel } from "../../tools/simulators/lavinmq-model.js";
import { serveLavinmq, stateOf } from "../../tools/simulators/lavinmq-model-api.js";
import { startGateway } from "../support/gateway.js";
import { faults, healthy } from "./lavinmq-verdict-scenes.js";

const ROUND_SECONDS = 15;
const recorded = (path) => {
  const body = JSON.parse(fixture(`lavinmq/incidents/round-2/${path}.json`));
  return body.items ?? body;
};

/** Runs a gateway for some minutes, and returns every alert that fired with all the culprits that it ever named. */
async function watch(clock, state, minutes, beforeRound) {
  const cleanups = [];
  const scope = { after: (cleanup) => cleanups.push(cleanup) };
  const fired = new Map();
  try {
    const { config } = await serveLavinmq(scope, state);
    const { round, gateway } = await startGateway(scope, { brokers: [config] }, { clock, exporter: false });
    for (let count = 0; count < (minutes * 60) / ROUND_SECONDS; count++) {
      beforeRound();
      await round(0);
      for (const { alert, labels, state, summary, inhibitedBy, culprits = [] } of gateway.status().resources[0]
        .checks) {
        if (state !== "firing" || inhibitedBy) continue;
        const subject = labels.queue ?? labels.exchange ?? labels.limit ?? culprits[0]?.name ?? "the node";
        const key = `${alert} ${subject}`;
        fired.set(key, { alert, subject, summary, culprits: [...(fired.get(key)?.culprits ?? []), ...culprits] });
      }
    }
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
  return [...fired.values()];
}

function assertVerdict(fired, { fires = [], mayFire = [], guilty = [], mustName = false }) {
  const told = fired.map(({ alert, summary }) => `${alert}: ${summary}`).join("; ") || "nothing fired";
  const required = fires.map((either) => either.split("|"));
  for (const names of required)
    assert.ok(
      fired.some(({ alert }) => names.includes(alert)),
      `no ${names} among: ${told}`,
    );
  const allowed = [...required.flat(), ...mayFire];
  assert.deepEqual(
    fired.filter(({ alert }) => !allowed.includes(alert)).map(({ alert, summary }) => `${alert}: ${summary}`),
    [],
  );
  const named = fired.flatMap(({ culprits }) => culprits);
  assert.deepEqual(
    named.filter(({ name, address }) => !guilty.includes(name) && !guilty.includes(address)),
    [],
  );
  assert.ok(!mustName || named.length > 0, "no culprit was named");
}

const isOf =
  (name) =>
  ({ subject }) =>
    subject === name || subject.startsWith(`${name}.`);

describe("scenes on the model", () => {
  const scenes = { ...faults, ...healthy };
  let fired;
  before(async () => {
    const clock = fakeClock();
    const broker = new LavinmqModel(clock.now);
    const steps = Object.entries(scenes).map(([name, scene]) => scene.play(broker, name, scene));
    let [second, state] = [0, undefined];
    fired = await watch(
      clock,
      () => state,
      45,
      () => {
        for (let step = 0; step < ROUND_SECONDS / 5; step++) {
          clock.advance(5000);
          second += 5;
          for (const play of steps) play(second);
          broker.tick();
        }
        state = stateOf(broker);
      },
    );
  });

  for (const [name, scene] of Object.entries(scenes)) {
    test(scene.story, () => assertVerdict(fired.filter(isOf(name)), scene));
  }
  test("nothing else fires", () => {
    assertVerdict(
      fired.filter((alert) => !Object.keys(scenes).some((name) => isOf(name)(alert))),
      {},
    );
  });
});

/**
 * Each recorded queue repeats what it did in the `seconds` that its counters had been running: they rise at their mean
 * rates. `grows` names a figure that was rising too. The others stay as they were recorded.
 */
const incidents = {
  bytes: { from: "silent-drops/queues", seconds: 1087, fires: ["MessagesDiscarded"] },
  nodlx: { from: "silent-drops/queues", seconds: 1087, fires: ["MessagesDiscarded"] },
  poison: { from: "silent-drops/queues", seconds: 1087, fires: ["RetriesExhausted"], mayFire: ["RedeliveryHigh"] },
  burst: { from: "silent-drops/burst", seconds: 420, fires: ["MessagesDiscarded"] },
  capped: { from: "discard-culprit/queues", seconds: 260, fires: ["MessagesDiscarded"] },
  busy: { from: "discard-culprit/queues", seconds: 260 },
  "aliveness-test": { from: "discard-culprit/queues", seconds: 260 },
  payments: {
    from: "delay-after-failover/queues",
    seconds: 59,
    grows: "messages_ready",
    fires: ["QueueWithoutConsumers"],
    mayFire: ["QueueGrowing"],
  },
  "payments.dlq": { from: "delay-after-failover/queues", seconds: 59 },
  "mqtt.hung": {
    from: "mqtt-stuck/queues",
    seconds: 1087,
    grows: "messages_unacknowledged",
    fires: ["QueueStuck"],
    mayFire: ["ConsumerStuck", "QueueFallingBehind"],
    guilty: ["hung"],
    mustName: true,
  },
  polled: { from: "polled/queues-2", seconds: 456 },
  "work.backoff": { from: "per-message-ttl/queues-2", seconds: 456 },
  orders: { from: "reject-publish/queues", seconds: 1087, fires: ["QueueRefusing"] },
  jobs: {
    from: "requeue-loop/queues",
    seconds: 490,
    fires: ["RedeliveryHigh|QueueStuck"],
    still: ["publish", "deliver"],
  },
  loop: { from: "dead-letter-loop/queues", seconds: 1090, fires: ["DeadLettering"], mayFire: ["QueueStuck"] },
  "loop.retry": { from: "dead-letter-loop/queues", seconds: 1090 },
  audit: {
    from: "stalled-stream/queues",
    seconds: 1090,
    still: ["deliver", "deliver_get"],
    fires: ["ConsumerStuck"],
    guilty: ["auditor"],
    mustName: true,
  },
  held: {
    from: "held/queues",
    seconds: Infinity,
    fires: ["ConsumerStuck|QueueStuck"],
    mayFire: ["QueueWithoutConsumers"],
    guilty: ["getter"],
    mustName: true,
  },
  shared: { from: "held/queues", seconds: 1085, fires: ["ConsumerStuck"], guilty: ["hung-worker"], mustName: true },
  paused: {
    from: "paused/queues",
    seconds: 1087,
    still: ["ack", "deliver", "deliver_get"],
    grows: "messages_ready",
    fires: ["QueuePaused"],
  },
  idle: { from: "empty-gets/queues", seconds: 100 },
};

function continued(item, { seconds, grows, still = [] }, elapsedSeconds) {
  const at = (value) => Math.floor(value * (1 + elapsedSeconds / seconds));
  const stats = Object.entries(item.message_stats ?? {}).map(([key, value]) => [
    key,
    typeof value === "number" && !still.includes(key) ? at(value) : value,
  ]);
  // Some captures were taken with fewer columns.
  const defaults = { vhost: "/", consumers: item.name === "aliveness-test" ? 0 : 1, messages_unacknowledged: 0 };
  const bytes = { message_bytes_ready: item.messages_ready * 128 };
  return {
    ...defaults,
    ...bytes,
    ...item,
    message_stats: Object.fromEntries(stats),
    ...(grows && { [grows]: at(item[grows]) }),
  };
}

/** The clients that the captures do not list: those of `held`, `shared`, `audit` and the MQTT session. */
function clientLists(elapsedSeconds) {
  const client = (name, port, queue, unacked, ack) => ({ name, port, queue, unacked, ack });
  const clients = [
    client("getter", 1, undefined, 40, 0),
    client("hung-worker", 2, "shared", 50, 0),
    client("good-worker", 3, "shared", 1, elapsedSeconds * 5),
    client("auditor", 4, "audit", recorded("stalled-stream/channels")[0].messages_unacknowledged, 0),
  ];
  const id = (port) => `127.0.0.1:${port} -> 127.0.0.1:5672`;
  const connections = [
    ...clients.map(({ name, port }) => ({ name: id(port), client_properties: { connection_name: name } })),
    { name: id(5), protocol: "MQTT 3.1.1", client_id: "hung" },
    ...recorded("discard-culprit/connections"),
    ...recorded("limits/connections"),
  ];
  const channels = clients.map(({ port, unacked, ack }) => ({
    name: `127.0.0.1:${port}[1]`,
    messages_unacknowledged: unacked,
    connection_details: { name: id(port) },
    message_stats: { ack, ack_details: { rate: ack && 5 } },
  }));
  const inVhost = (item) => ({ vhost: "/", user: "guest", state: "running", ...item });
  return {
    connections: connections.map(inVhost),
    channels: [...channels, ...recorded("discard-culprit/channels")].map(inVhost),
    consumers: clients.flatMap(({ queue, port }) =>
      queue
        ? { queue: { vhost: "/", name: queue }, prefetch_count: 50, channel_details: { name: `127.0.0.1:${port}[1]` } }
        : [],
    ),
  };
}

describe("recorded incidents", () => {
  let fired;
  before(async () => {
    const clock = fakeClock();
    const queues = Object.entries(incidents).map(([name, { from }]) => recorded(from).find((one) => one.name === name));
    const exchanges = [...recorded("unroutable/exchanges"), ...recorded("unroutable/shovel-exchanges")];
    const work = { name: "work", messages_ready: 0, message_stats: { publish: 456, deliver: 456, ack: 456 } };
    let [seconds, state] = [0, undefined];
    fired = await watch(
      clock,
      () => state,
      30,
      () => {
        clock.advance(ROUND_SECONDS * 1000);
        seconds += ROUND_SECONDS;
        state = {
          uptimeSeconds: 3600 + seconds,
          queues: [...queues, work].map((queue) =>
            continued(queue, incidents[queue.name] ?? { seconds: 456 }, seconds),
          ),
          lists: {
            ...clientLists(seconds),
            exchanges: exchanges.map((exchange) => continued(exchange, { seconds: 1087 }, seconds)),
            bindings: [],
            "vhost-limits": recorded("limits/vhost-limits"),
          },
        };
      },
    );
  });

  const others = {
    ex: { fires: ["UnroutableMessages"] },
    "amq.default": { fires: ["UnroutableMessages"] },
    connection_channels: { fires: ["LimitReached"], mayFire: ["LimitHigh"], guilty: ["leaky"], mustName: true },
  };
  for (const [name, expected] of Object.entries({ ...incidents, ...others })) {
    test(`${name}: ${expected.fires?.join(", ") ?? "healthy"}`, () => {
      assertVerdict(
        fired.filter(({ subject }) => subject === name),
        expected,
      );
    });
  }
  test("a vhost at its limit of connections", () => {
    assert.ok(fired.some(({ alert, subject }) => alert === "LimitReached" && subject === "vhost_connections"));
  });
});

test("the model's counters move as the recorded ones did", () => {
  const broker = new LavinmqModel(() => 0);
  const plays = {
    "silent-drops/queues poison": (client, name) => {
      for (let count = 0; count < 1087; count++) {
        client.publish("", name);
        client.reject(2, true);
      }
    },
    "reject-publish/queues orders": (client, name) => {
      client.publish("", name, 1000);
      for (let count = 0; count < 1086; count++) {
        client.ack(1);
        client.publish("", name, 10);
      }
    },
    "requeue-loop/queues jobs": (client, name) => (client.publish("", name, 50), client.reject(4823, true)),
    "held/queues held": (client, name) => {
      client.publish("", name, 40);
      while (client.get(name));
    },
  };
  for (const [where, play] of Object.entries(plays)) {
    const [path, name] = where.split(" ");
    const real = recorded(path).find((queue) => queue.name === name);
    const queue = broker.declareQueue(name, real.arguments);
    const client = broker.connect(name);
    play(real.consumers === 0 ? client : client.consume(name, 1), name);
    const counts = Object.entries(queue.stats.toJSON()).filter(([, value]) => typeof value === "number");
    assert.deepEqual(
      Object.fromEntries(counts),
      Object.fromEntries(counts.map(([key]) => [key, real.message_stats[key]])),
    );
    assert.deepEqual([queue.ready.length, queue.unacked], [real.messages_ready, real.messages_unacknowledged]);
  }
});
