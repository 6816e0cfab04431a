/**
 * Queues that know the truth about every message, and three kinds of broker that report on them as the real ones do:
 * late, in part, or from two replies. Time passes in whole seconds.
 */
import { broker } from "../../../src/catalog/broker.js";
import { counting, holders, queueCounters, queueReading, queueSettings } from "../../../src/catalog/ledger-inputs.js";
import { judged } from "./judged.js";

export const INTERVAL = 15;
const REASONS = { expired: "expired", overflowed: "maxlen", rejected: "rejected" };
const COUNTS = ["published", "uncounted", "refused", "consumed", "delivered", "redelivered", "polls", "purged"];

export class SimulatedQueue {
  /** The arrival time of each ready message, the oldest first. One that has been requeued has half a second added. */
  ready = [];
  /** Each has a `name`, a `prefetch`, and `settle(held, second)`, which lists outcomes for its oldest messages. */
  consumers = [];
  counts = Object.fromEntries([...COUNTS, ...Object.keys(REASONS)].map((name) => [name, 0]));
  /** The counts at which the broker's counters were last zero. */
  zero = { ...this.counts };
  history = [];

  /** `act(queue, second)` is called once a second. `settings` has the keys of `queueSettings`. */
  constructor(name, settings = {}, act = () => {}) {
    Object.assign(this, { labels: { vhost: "/", queue: name }, settings, act });
  }

  /** @param isCounted False for a dead letter, which RabbitMQ does not count as published. */
  publish(count, second, isCounted = true) {
    const { maxLength = Infinity, refusesWhenFull } = this.settings;
    const taken = refusesWhenFull ? Math.max(0, Math.min(count, maxLength - this.ready.length)) : count;
    for (let sent = 0; sent < taken; sent++) this.ready.push(second);
    this.counts[isCounted ? "published" : "uncounted"] += taken;
    this.counts.refused += count - taken;
    if (!refusesWhenFull) this.#remove(this.ready.length - maxLength, "overflowed");
  }

  subscribe(name, prefetch, settle) {
    this.consumers.push({ name, prefetch, settle, held: [], acks: 0 });
  }

  /** Ends every consumer, which requeues what it holds. */
  unsubscribe() {
    for (const { held } of this.consumers.splice(0)) this.#requeue(held);
  }

  poll() {
    this.counts.polls += this.ready.length + 1;
    this.counts.consumed += this.#deliver(Infinity).length;
  }

  purge() {
    this.#remove(Infinity, "purged");
  }

  tick(second) {
    this.act(this, second);
    const due = this.ready.findIndex((time) => second - time < (this.settings.messageTtl ?? Infinity));
    this.#remove(due < 0 ? Infinity : due, "expired");
    for (const consumer of this.consumers) {
      for (const outcome of consumer.settle(consumer.held.length, second).slice(0, consumer.held.length)) {
        const message = consumer.held.shift();
        if (outcome === "requeue") this.#requeue([message]);
        else this.counts[outcome === "ack" ? "consumed" : "rejected"]++;
        if (outcome === "ack") consumer.acks++;
      }
      consumer.held.push(...this.#deliver(consumer.prefetch - consumer.held.length));
    }
    const unacked = this.consumers.reduce((sum, { held }) => sum + held.length, 0);
    const age = this.ready.length > 0 ? second - Math.floor(this.ready[0]) : 0;
    this.history[second] = { ...this.counts, ready: this.ready.length, unacked, consumers: this.consumers.length, age };
  }

  #deliver(count) {
    const messages = this.ready.splice(0, count);
    this.counts.delivered += messages.length;
    this.counts.redelivered += messages.filter((time) => time % 1 !== 0).length;
    return messages;
  }

  #requeue(messages) {
    for (const time of messages.map(Math.floor)) {
      const at = this.ready.findIndex((other) => other >= time);
      this.ready.splice(at < 0 ? this.ready.length : at, 0, time + 0.5);
    }
  }

  #remove(count, cause) {
    if (count > 0) this.counts[cause] += this.ready.splice(0, count).length;
  }
}

/** A consumer that acknowledges up to this many messages a second. */
export const acking = (perSecond) => (_, second) =>
  Array(Math.floor((second + 1) * perSecond) - Math.floor(second * perSecond)).fill("ack");

/** For each kind of broker: how late its statistics may be, how often they are read, and which counters it has. */
export const BROKERS = {
  rabbitmq: {
    delay: 5,
    everyRounds: 1,
    counters: (incoming, outgoing) => ({
      published: incoming.published + incoming.refused,
      ...pick(outgoing, "consumed", "delivered", "redelivered", "polls"),
    }),
  },
  lavinmq: {
    delay: 0,
    everyRounds: 1,
    counters: (all) => ({
      ...pick(all, "consumed", "delivered", "redelivered", "polls"),
      published: all.published + all.uncounted,
    }),
  },
  solace: {
    delay: 0,
    everyRounds: 4,
    counters: (all) => ({
      ...pick(all, "redelivered", "refused", "expired", "overflowed"),
      published: all.published + all.uncounted,
      exhausted: all.rejected,
      deleted: all.purged,
    }),
  },
};

function pick(object, ...keys) {
  return Object.fromEntries(keys.map((key) => [key, object[key]]));
}

/** A gateway's ledger and checks on a simulated broker. */
export class Simulation {
  second = 0;
  resetSecond = 0;
  /** While this is set, the endpoint that gives the counters fails. */
  countersFail = false;
  /** Changes each counter before it is reported. */
  distort = (value) => value;

  /** `options` are those of `judged`. */
  constructor(kind, queues, random, options = {}) {
    Object.assign(this, { kind, queues, random, options });
    this.startGateway();
    for (const queue of queues) queue.tick(0);
  }

  /** Replaces the gateway, as a restart or a failover does. */
  startGateway(options = {}) {
    this.options = { ...this.options, clock: this.node?.clock, ...options };
    this.node = judged(this.kind, this.options);
    this.node.resource.starts = { service: this.resetSecond };
    this.counterTable = this.node.resource.addTable("counters");
  }

  find(queue) {
    return this.node.ledger.find(queue.labels);
  }

  /** Resets the counters, as a restart of the broker does. */
  resetCounters() {
    this.node.resource.starts = { service: this.second };
    for (const queue of this.queues) queue.zero = { ...queue.counts };
    this.resetSecond = this.second;
  }

  /** The names of the checks that fire, each with its queue. */
  firing() {
    const results = this.node.source.results().filter(({ state, inhibitedBy }) => state === "firing" && !inhibitedBy);
    return results.map(({ alert, labels }) => `${alert} ${labels.queue ?? ""}`.trim()).sort();
  }

  async run(minutes, afterRound = () => {}) {
    for (let round = 0; round < (minutes * 60) / INTERVAL; round++) {
      await this.round();
      afterRound(this);
    }
  }

  async round() {
    for (const end = this.second + INTERVAL; this.second < end;) {
      this.second++;
      for (const queue of this.queues) queue.tick(this.second);
    }
    const { node, counterTable } = this;
    node.clock.advance(INTERVAL * 1000);
    const levels = this.queues.map((queue) => this.#late(queue));
    await node.commit(node.input, (out) => this.#reportMetrics(out, levels), "standalone");
    if (this.countersFail) counterTable.failing = true;
    else if ((this.second / INTERVAL) % BROKERS[this.kind].everyRounds === 0) {
      await node.commit(counterTable, (out) => this.#reportCounters(out, levels));
    }
    await node.evaluate();
  }

  /** A queue's state as of some moment within the broker's delay. */
  #late(queue) {
    return queue.history[Math.max(this.resetSecond, this.second - this.random.below(BROKERS[this.kind].delay + 1))];
  }

  #reportMetrics(out, levels) {
    this.queues.forEach(({ labels }, at) => {
      const { ready, unacked, consumers } = levels[at];
      const labelSet = out.labelSet(labels);
      out.add(broker.queueDepth, ready + unacked, labelSet);
      out.add(broker.queueReady, ready, labelSet);
      out.add(broker.queueUnacked, unacked, labelSet);
      out.add(broker.queueConsumers, consumers, labelSet);
    });
    if (this.kind !== "rabbitmq") return;
    for (const [cause, reason] of Object.entries(REASONS)) {
      for (const { counts, settings } of this.queues) {
        out.sum(settings.deadLetters ? broker.deadLettered : broker.discarded, counts[cause], { reason });
      }
    }
  }

  #reportCounters(out, levels) {
    const { delay, counters } = BROKERS[this.kind];
    out.add(counting.delay, delay);
    out.add(counting.publishedIncludesRefused, Number(this.kind === "rabbitmq"));
    for (const metric of [queueSettings.listedTime, holders.listedTime]) out.add(metric, this.node.clock.monotonic());
    this.queues.forEach((queue, at) => {
      const labelSet = out.labelSet(queue.labels);
      const zero = counters(queue.zero, queue.zero);
      for (const [name, value] of Object.entries(counters(this.#late(queue), this.#late(queue)))) {
        out.add(queueCounters[name], this.distort(value - zero[name], name, queue), labelSet);
      }
      const { target, ...settings } = queue.settings;
      for (const [name, value] of Object.entries(settings)) out.add(queueSettings[name], value, labelSet);
      if (target) out.add(queueSettings.deadLetterRoute, 1, { ...queue.labels, target });
      if (this.kind === "solace") out.add(queueReading.uncountedProgress, queue.counts.consumed, labelSet);
      else {
        out.add(queueReading.depth, levels[at].ready + levels[at].unacked, labelSet);
        out.add(queueReading.unacked, levels[at].unacked, labelSet);
      }
      for (const { name, held, acks } of queue.consumers.filter(({ held }) => held.length > 0)) {
        out.add(holders.unacked, held.length, { ...queue.labels, id: name, name });
        out.add(holders.settled, acks, { ...queue.labels, id: name, name });
      }
    });
  }
}
