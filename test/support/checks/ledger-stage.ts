/**
 * Plays many scenes side by side on one real broker, each with queues and clients of its own, before one gateway.
 *
 * A scene has a `title`, `perform(cast)` and, unless it is healthy, `fires`: for each check that must fire, the
 * `subject` (a queue, exchange, user or vhost), and perhaps the only `culprit` and a pattern for the `summary`. No other
 * check may fire for the scene, unless it is listed under another alert or named in `mayFire`. `settings` tunes checks
 * for the scene's queues, as an owner does.
 */
import assert from "node:assert/strict";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";
import { systemClock } from "../../../src/runtime/clock.js";
import { defer } from "../../../tools/rig/basics.js";
import { startGateway } from "../gateway.js";

const BODY = Buffer.from("message");

/** The default durations, cut to what a test can wait for. They stay longer than the broker's statistics are late. */
const CHECKS = {
  QueueWithoutConsumers: { for: "75s" },
  QueueStuck: { threshold: "40s", for: "5s" },
  ConsumerStuck: { threshold: "50s", for: "5s" },
  ClientLeaking: { for: "30s" },
  ...Object.fromEntries(
    ["QueueWillFill", "MessagesExpiring", "DeadLettering", "RedeliveryHigh", "LoginsFailing"].map((name) => [
      name,
      { for: "20s" },
    ]),
  ),
  ...Object.fromEntries(
    ["QueueRefusing", "MessagesDiscarded", "RetriesExhausted", "UnroutableMessages", "LimitHigh", "LimitReached"].map(
      (name) => [name, { for: "10s" }],
    ),
  ),
};
const WATCHED = [...Object.keys(CHECKS), "QueueLate", "QueueSilent"];
/** Every healthy scene is watched for this long, and a fault may take until the deadline on a loaded machine. */
const WATCH_MS = 130_000;
const DEADLINE_MS = 200_000;

/** The name of each scene's connection by its port, for a culprit that the broker has so far listed by address only. */
const namesByPort = new Map();

/** What a scene works with. Every name that it gives gets the scene's own prefix. */
export function castOf(t, nodes, prefix) {
  const name = (own) => `${prefix}.${own}`;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  defer(t, () => stopping.abort());
  const failures = [];
  const inBackground = (work) => void work().catch((error) => stopping.signal.aborted || failures.push(error));
  const pause = (ms) => sleep(ms, undefined, { signal: stopping.signal });
  let connections = 0;

  async function connect(client, { url } = {}) {
    // In a cluster, a queue's leader, its publishers and its consumers are on different nodes.
    const { amqpUrl } = nodes[connections++ % nodes.length];
    const connection = await amqp.connect(url?.(amqpUrl) ?? amqpUrl, {
      clientProperties: { connection_name: name(client) },
    });
    connection.on("error", () => {});
    namesByPort.set(String(connection.connection.stream.localPort), name(client));
    defer(t, () => void connection.close().catch(() => {}));
    return connection;
  }
  const channels = new Map();
  function channel(client) {
    if (!channels.has(client))
      channels.set(
        client,
        connect(client).then((connection) => connection.createChannel()),
      );
    return channels.get(client);
  }

  const cast = {
    name,
    failures,
    connect,
    channel,
    pause,
    api: nodes[0].api,
    after: (ms, step) => inBackground(() => pause(ms).then(step)),
    /** Calls `step` with a count, until it returns `false` or the test ends. */
    every(ms, step) {
      inBackground(async () => {
        for (let count = 0, start = Date.now(); (await step(count)) !== false; count++) {
          await pause(Math.max(0, start + (count + 1) * ms - Date.now()));
        }
      });
    },
    /** `deadLetterTo` names one of the scene's queues. Other keys are arguments without their `x-`. */
    async queue(own, { deadLetterTo, ...given } = {}) {
      const all = deadLetterTo
        ? { "dead-letter-exchange": "", "dead-letter-routing-key": name(deadLetterTo), ...given }
        : given;
      const queueArguments = Object.fromEntries(Object.entries(all).map(([key, value]) => [`x-${key}`, value]));
      await (await channel("setup")).assertQueue(name(own), { durable: true, arguments: queueArguments });
    },
    async exchange(own, type, bindings = {}, options = {}) {
      const setup = await channel("setup");
      await setup.assertExchange(name(own), type, options);
      for (const [queue, key] of Object.entries(bindings)) await setup.bindQueue(name(queue), name(own), key);
    },
    async send(to, count, { client = "publisher", exchange, body = BODY, options } = {}) {
      const publisher = await channel(client);
      for (let sent = 0; sent < count; sent++) {
        publisher.publish(exchange ? name(exchange) : "", exchange ? to : name(to), body.call ? body() : body, options);
      }
    },
    publish(to, perSecond, { untilMs = Infinity, ...how } = {}) {
      const everyMs = Math.max(200, 1000 / perSecond);
      cast.every(
        everyMs,
        (count) => count * everyMs < untilMs && cast.send(to, Math.round((perSecond * everyMs) / 1000), how),
      );
    },
    /** `handle` returns `ack`, `reject`, `requeue` or `hold`, after as long as it likes. */
    async consume(queue, { client = "worker", prefetch = 10, takesMs = 0, handle = () => "ack", options } = {}) {
      const consumer = await channel(client);
      await consumer.prefetch(prefetch);
      const onMessage = (message) =>
        inBackground(async () => {
          if (!message || options?.noAck) return;
          if (takesMs > 0) await pause(takesMs);
          const outcome = await handle(message);
          if (!channels.has(client)) return;
          if (outcome === "ack") consumer.ack(message);
          else if (outcome !== "hold") consumer.nack(message, false, outcome === "requeue");
        });
      const { consumerTag } = await consumer.consume(name(queue), onMessage, options);
      return { cancel: () => consumer.cancel(consumerTag) };
    },
    /** Closes a client's connection, as when its process ends. */
    async kill(client) {
      const { connection } = await channels.get(client);
      channels.delete(client);
      await new Promise((resolve) => connection.close(resolve));
    },
    /** Fetches with `basic.get` until the queue is empty. */
    async poll(queue, { noAck = false } = {}) {
      const poller = await channel("poller");
      for (let message; (message = await poller.get(name(queue), { noAck }));) if (!noAck) poller.ack(message);
    },
  };
  return cast;
}

export function brokersOf(nodes, login) {
  return nodes.map((node) => ({
    type: "rabbitmq",
    node: node.name,
    ...(nodes.length > 1 && { cluster: "scenes" }),
    url: node.metricsUrl,
    management: { ...login, url: node.managementUrl },
    logs: { file: node.logFile },
  }));
}

const subjectOf = ({ queue, exchange, user, vhost }) => queue ?? exchange ?? user ?? vhost ?? "";

function faultsOf({ fires = {}, mayFire = [] }, prefix, fired) {
  const own = [...fired.values()].filter(({ labels }) => subjectOf(labels).startsWith(`${prefix}.`));
  const faults = [];
  for (const [alert, { subject, culprit, summary = /./ }] of Object.entries(fires)) {
    const found = own.find((each) => each.alert === alert && subjectOf(each.labels) === `${prefix}.${subject}`);
    const named = [...(found?.named ?? [])];
    if (!found) faults.push(`${alert} did not fire for ${subject}`);
    else if (!summary.test(found.summary)) faults.push(`${alert} says: ${found.summary}`);
    else if (culprit && named.join() !== `${prefix}.${culprit}`)
      faults.push(`${alert} names [${named}], not ${culprit}`);
    else if ((found.labels.queue ?? found.labels.exchange) && found.labels.team !== prefix)
      faults.push(`${alert} has no team`);
  }
  for (const { alert, labels, summary, wasNotified, inhibitedBy, named } of own) {
    const isExpected = fires[alert] && subjectOf(labels) === `${prefix}.${fires[alert].subject}`;
    // On a loaded machine, a consumer's alert may come before the alert of its queue, under which it is then listed.
    const isEarly = alert === "ConsumerStuck" && inhibitedBy !== undefined;
    if (wasNotified && !isExpected && !isEarly && !mayFire.includes(alert)) faults.push(`${alert} fired: ${summary}`);
    for (const name of named) if (!name.startsWith(`${prefix}.`)) faults.push(`${alert} names the innocent ${name}`);
  }
  return faults;
}

/** Adds one subtest for each scene. */
export async function playScenes(t, nodes, login, scenes) {
  const prefixes = scenes.map((_, index) => `s${index + 1}`);
  const owners = scenes.map(({ settings }, index) => {
    const globs = [`${prefixes[index]}.*`];
    return { team: prefixes[index], queues: globs, exchanges: globs, ...(settings && { checks: settings }) };
  });
  const config = { interval: "5s", brokers: brokersOf(nodes, login), checks: CHECKS, owners };
  const { gateway } = await startGateway(t, config, { clock: systemClock, exporter: false });
  const fired = new Map();
  gateway.onRound(() => {
    for (const result of gateway.status().resources.flatMap(({ checks }) => checks)) {
      if (result.state !== "firing" || !WATCHED.includes(result.alert)) continue;
      const key = JSON.stringify([result.alert, result.labels]);
      const { named = new Set(), wasNotified = false } = fired.get(key) ?? {};
      for (const { name } of result.culprits ?? []) named.add(namesByPort.get(/:(\d+) ->/.exec(name)?.[1]) ?? name);
      fired.set(key, { ...result, named, wasNotified: wasNotified || !result.inhibitedBy });
    }
  });
  await gateway.start();

  const casts = prefixes.map((prefix, index) =>
    castOf(t, [...nodes.slice(index % nodes.length), ...nodes].slice(0, nodes.length), prefix),
  );
  await Promise.all(scenes.map((scene, index) => scene.perform(casts[index], login)));
  const startMs = Date.now();
  const faults = () => scenes.map((scene, index) => faultsOf(scene, prefixes[index], fired));
  const isWaiting = () => faults().some((each) => each.some((fault) => /did not fire|names \[\]/.test(fault)));
  while (Date.now() - startMs < WATCH_MS || (isWaiting() && Date.now() - startMs < DEADLINE_MS)) await sleep(1000);

  const verdicts = faults();
  for (const [index, { title }] of scenes.entries()) {
    await t.test(`${prefixes[index]}: ${title}`, () =>
      assert.deepEqual([...casts[index].failures, ...verdicts[index]], []),
    );
  }
  await t.test("no loss is left without its queue or exchange", () => {
    const ofNodes = [...fired.values()].filter(({ labels }) => subjectOf(labels) === "");
    assert.deepEqual(
      ofNodes.map(({ summary }) => summary),
      [],
    );
  });
}
