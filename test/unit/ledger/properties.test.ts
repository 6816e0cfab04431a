import assert from "node:assert/strict";
import { test } from "node:test";
import { ledgerMetrics } from "../../../src/catalog/ledger.js";
import { seeded } from "../../../tools/rig/basics.js";
import { memoryState } from "../../support/checks/judged.js";
import { acking, BROKERS, INTERVAL, SimulatedQueue, Simulation } from "../../support/checks/simulated-queues.js";

const SEEDS = Number(process.env.SEEDS ?? 2);
/**
 * Traffic in which RabbitMQ's late statistics make requeued or prefetched messages look rejected (11, 48, 51, 160),
 * requeued messages or whole bursts expire (20, 30, 93, 596), refusals are confirmed late (37, 70), or a loss looks
 * larger than it is (252, 340).
 */
const HARD_SEEDS = { rabbitmq: [11, 20, 30, 37, 48, 51, 70, 93, 160, 252, 340, 596] };
const TERMS = ["arrived", "consumed", "expired", "overflowed", "rejected", "unexplained", "deadLettered", "refused"];

/** Steady, in bursts, or in pauses, at about this many messages a second. */
function publisher(random, perSecond) {
  const period = 5 + random.below(100);
  return random.pick([
    (second) => acking(perSecond)(0, second).length,
    (second) => (second % period === 0 ? Math.ceil(perSecond * period) : 0),
    () => (random.next() < 1 / period ? random.below(2 * perSecond * period + 2) : 0),
    (second) => (Math.floor(second / period) % 2 ? Math.ceil(2 * perSecond) : 0),
  ]);
}

/** A queue to which anything may happen until `endSecond`, after which it comes to rest. */
function wildQueue(random, name, endSecond, { purges }) {
  const perSecond = random.pick([0.2, 1, 5]);
  const arrivals = publisher(random, perSecond);
  const limit = { maxLength: 5 + random.below(200) };
  const ttl = { messageTtl: 10 + random.below(200) };
  const settings = random.pick([
    {},
    {},
    limit,
    { ...limit, refusesWhenFull: 1 },
    ttl,
    { ...ttl, deadLetters: 1 },
    { ...limit, ...ttl },
  ]);
  const outcomes = random.pick([["ack"], ["ack"], ["ack", "ack", "reject"], ["ack", "requeue"]]);
  let capacity = acking(perSecond);
  return new SimulatedQueue(name, settings, (queue, second) => {
    const isOver = second >= endSecond;
    if (!isOver && second > 60) queue.publish(arrivals(second), second);
    if (second === endSecond || random.next() < 1 / 200)
      capacity = acking(isOver ? 100 : perSecond * random.pick([0, 0.3, 0.9, 1.5, 4]));
    if (!isOver && random.next() < 1 / 600) queue.unsubscribe();
    if (purges && !isOver && random.next() < 1 / 900) queue.purge();
    if (queue.consumers.length > 0 || (!isOver && random.next() > 1 / 20)) return;
    queue.subscribe("worker", random.pick([1, 10, 100]) + (isOver ? 100 : 0), (held, second) =>
      capacity(held, second).map(() => (second >= endSecond ? "ack" : random.pick(outcomes))),
    );
  });
}

function counted({ node }, { labels }, ...metrics) {
  return metrics.reduce((sum, name) => sum + (node.resource.total(ledgerMetrics[name], labels) ?? 0), 0);
}

/** The highest true age within the time that the figures of the latest reading may describe. */
function highestRecentAge({ kind, second }, { history }, extraSeconds = 0) {
  const { delay, everyRounds } = BROKERS[kind];
  const from = Math.max(0, second - (second % (everyRounds * INTERVAL)) - delay - extraSeconds);
  return Math.max(...history.slice(from, second + 1).map(({ age }, at) => age + (age > 0 ? second - from - at : 0)));
}

function assertFiguresAreSound(simulation, place) {
  for (const queue of simulation.queues) {
    const figures = simulation.find(queue);
    const where = `${place}, ${queue.labels.queue} ${JSON.stringify(queue.settings)} at ${simulation.second} s`;
    for (const term of TERMS)
      assert.ok(!(figures.rate(term) < 0 || figures.currentRate(term) < 0), `${term}: ${where}`);
    assert.ok(!(figures.waitTime < 0 || figures.fillTime < 0 || figures.drainTime < 0), where);
    // Where statistics are late, new messages can hide uncounted losses from the ledger until the next reading.
    const lost = ({ purged, expired, overflowed, refused }) => purged + expired + overflowed + refused;
    const isLosing = lost(queue.counts) > lost(queue.history[Math.max(0, simulation.second - 2 * INTERVAL)]);
    const limit = highestRecentAge(simulation, queue, isLosing && simulation.kind !== "lavinmq" ? 2 * INTERVAL : 0);
    assert.ok(!(figures.waitTime > limit + 1), `${figures.waitTime} s is more than the true ${limit} s: ${where}`);
  }
}

for (const kind of Object.keys(BROKERS)) {
  test(`on ${kind}, every lost message is counted once the queue is at rest, and no more than late statistics explain`, async () => {
    for (const seed of [...Array(SEEDS).keys(), ...(HARD_SEEDS[kind] ?? [])]) {
      const random = seeded(seed);
      const queues = Array.from({ length: 12 }, (_, at) => wildQueue(random, `q${at}`, 1200, { purges: false }));
      const simulation = new Simulation(kind, queues, random);
      const lostBy = ({ counts }) =>
        counts.expired + counts.overflowed + counts.rejected + (kind === "lavinmq" ? 0 : counts.refused);
      const countedFor = (queue) => counted(simulation, queue, "expired", "discarded", "deadLettered", "refused");
      await simulation.run(25, () => assertFiguresAreSound(simulation, `seed ${seed}`));
      for (const queue of queues) {
        const where = `seed ${seed}, ${queue.labels.queue} ${JSON.stringify([queue.settings, queue.counts])}`;
        assert.ok(
          countedFor(queue) <= lostBy(queue) + Math.ceil((BROKERS[kind].delay * queue.counts.published) / 1200),
          `${countedFor(queue)} counted: ${where}`,
        );
        assert.ok(countedFor(queue) >= 0.9 * lostBy(queue) - 5, `only ${countedFor(queue)} counted: ${where}`);
      }
      const atRest = queues.map(countedFor);
      await simulation.run(1);
      assert.deepEqual(queues.map(countedFor), atRest, `seed ${seed}`);
    }
  });

  test(`on ${kind}, purges, resets, failures, absurd counters and restarts overstate no wait and make no negative figure`, async () => {
    for (let seed = 0; seed < SEEDS; seed++) {
      const random = seeded(1000 + seed);
      const queues = Array.from({ length: 12 }, (_, at) => wildQueue(random, `q${at}`, Infinity, { purges: true }));
      const simulation = new Simulation(kind, queues, random, { state: memoryState() });
      await simulation.run(30, () => {
        assertFiguresAreSound(simulation, `seed ${seed}`);
        disturb(simulation, random);
      });
    }
  });

  test(`on ${kind}, healthy traffic fires nothing, whatever happens to the statistics and to the gateway`, async () => {
    for (let seed = 0; seed < SEEDS; seed++) {
      const random = seeded(2000 + seed);
      const queues = Array.from({ length: 12 }, (_, at) => healthyQueue(random, `q${at}`, kind));
      const simulation = new Simulation(kind, queues, random, { state: memoryState() });
      await simulation.run(40, () => {
        assert.deepEqual(simulation.firing(), [], `seed ${seed} at ${simulation.second} s`);
        disturb(simulation, random);
      });
    }
  });
}

test("of several consumers, only those that have stopped are named", async () => {
  for (let seed = 0; seed < SEEDS; seed++) {
    const random = seeded(3000 + seed);
    const queues = Array.from({ length: 6 }, (_, at) => {
      const queue = new SimulatedQueue(`q${at}`, {}, (queue, second) => queue.publish(3, second));
      for (const name of ["a", "b", "c"]) {
        const hangs = name !== "c" && random.next() < 0.4;
        queue.subscribe(
          hangs ? `hung-${name}` : name,
          1 + random.below(20),
          acking(hangs ? 0 : name === "c" ? 5 : 0.01),
        );
      }
      return queue;
    });
    const simulation = new Simulation("rabbitmq", queues, random);
    await simulation.run(18);
    const named = simulation.node
      .results("ConsumerStuck")
      .flatMap(({ labels, culprits = [] }) => culprits.map(({ name }) => `${labels.queue} ${name}`));
    const hung = queues.flatMap(({ labels, consumers }) =>
      consumers.flatMap(({ name }) => (name.length > 1 ? `${labels.queue} ${name}` : [])),
    );
    assert.deepEqual(named.sort(), hung.sort());
  }
});

/** Now and then resets the counters, fails their endpoint, makes them absurd, or restarts or replaces the gateway. */
function disturb(simulation, random) {
  const { ledger } = simulation.node;
  const dice = random.below(100);
  simulation.countersFail = dice < 3 || (simulation.countersFail && dice < 70);
  simulation.distort = dice === 3 ? () => random.pick([-1, NaN, 2 ** 62, 3e9]) : (value) => value;
  if (dice === 4) simulation.resetCounters();
  if (dice === 5) ledger.close();
  if (dice === 5 || dice === 6) simulation.startGateway();
  if (dice === 7) {
    simulation.resetCounters();
    simulation.startGateway({ state: memoryState() });
    simulation.node.ledger.learnHabits(JSON.parse(JSON.stringify(ledger.sharedHabits())));
  }
}

function healthyQueue(random, name, kind) {
  const perSecond = random.pick([0.2, 1, 5]);
  const arrivals = publisher(random, perSecond);
  const period = 20 + random.below(120);
  const roomy = random.pick([
    {},
    { maxLength: 1e6 },
    { messageTtl: 3600, deadLetters: 1 },
    { maxLength: 1e6, refusesWhenFull: 1 },
  ]);
  const uses = {
    consumed(queue, second) {
      if (second % 700 === 0) queue.unsubscribe();
      if (queue.consumers.length === 0) queue.subscribe(`worker-${second}`, 5, acking(5 * perSecond + 5));
    },
    batch(queue, second) {
      if (second % period === 0) queue.subscribe(`worker-${second}`, 10_000, acking(10_000));
      if (second % period === 3) queue.unsubscribe();
    },
    ...(kind !== "solace" && { polled: (queue, second) => second % period === 0 && queue.poll() }),
    delay() {},
  };
  const use = random.pick(Object.keys(uses));
  const settings = use === "delay" ? { messageTtl: period, deadLetters: 1 } : roomy;
  const isCounted = use !== "delay" || random.next() < 0.5;
  return new SimulatedQueue(`${name}-${use}`, settings, (queue, second) => {
    queue.publish(arrivals(second), second, isCounted);
    uses[use](queue, second);
  });
}
