/**
 * Plays random histories on one to three gateways, each beside one node of a cluster, and compares what the alerts and
 * the notifiers' destinations say with what was really true. Only the brokers and the network are stand-ins.
 */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Dispatcher } from "../../../../src/alerting/notify/dispatcher.js";
import { pagerduty } from "../../../../src/alerting/notify/pagerduty.js";
import { webhook } from "../../../../src/alerting/notify/webhook.js";
import { broker } from "../../../../src/catalog/broker.js";
import { management } from "../../../../src/catalog/management.js";
import { createLogger } from "../../../../src/runtime/log.js";
import { fakeClock, seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { memoryState } from "../../../support/checks/judged.js";
import { ROUTING_KEY } from "../../../support/services.js";
import { DISCOVERY, INTERVAL_MS, startAlerts } from "./rig.js";

/** `SEEDS=2000` searches for longer, and `SEED=17` repeats one history. */
const SEEDS = process.env.SEED ? [+process.env.SEED] : [...Array(+(process.env.SEEDS ?? 5)).keys()];
const FOR_ROUNDS = 2;
const GRACE_ROUNDS = 20;
/** Long enough for the pauses between updates, and for the end of a flapping alert. */
const SETTLING_ROUNDS = 36;
const QUEUES = ["pay.in", "pay.out", "mail"];
const FLOOD = Array.from({ length: 55 }, (_, index) => `bulk.${index}`);
const LINKS = ["east", "west"];
const ENDPOINT_OF = { Deep: "metrics", QueuePaused: "queues", LinkDown: "links", BrokerDown: "" };
const log = createLogger("silent");

const nameOf = ({ queue, link }) => queue ?? link ?? "";

/** One broker node with the gateway beside it. */
class Site {
  /** What is really the case: the faults as "CHECK NAME", and the queues and links that have been deleted. */
  faults = new Set();
  deleted = new Set();
  failing = new Set();
  isListed = true;
  isCutOff = false;
  settings = { off: [], exclude: [], owner: "payments", severity: "warning", hook: "a", match: {} };
  documents = new Map();
  /** By the time of each round. */
  history = new Map();
  /** For how many rounds each fault has been true and visible. */
  streaks = new Map();
  unlistedRounds = 0;
  process;

  constructor(world, name, stateDir) {
    Object.assign(this, { world, name, stateDir });
  }

  get isDown() {
    return this.faults.has("BrokerDown ");
  }

  watches(check, name) {
    const { off, exclude } = this.settings;
    return !off.includes(check) && !(check === "QueuePaused" && exclude.includes(name));
  }

  get config() {
    const { off, exclude, owner, severity, hook, match } = this.settings;
    const timing = { for: `${(FOR_ROUNDS * INTERVAL_MS) / 1000}s` };
    const tuned = (check, more) => !off.includes(check) && { ...timing, ...more };
    return {
      discovery: DISCOVERY,
      checks: {
        ...{ QueuePaused: tuned("QueuePaused", { exclude, severity }), LinkDown: tuned("LinkDown") },
        ...{ BrokerDown: timing, ClientPortClosed: timing },
      },
      custom_checks: off.includes("Deep")
        ? []
        : [{ alert: "Deep", metric: "broker_queue_depth", above: 99, ...timing }],
      owners: owner ? [{ team: owner, queues: ["pay.*"] }] : [],
      notify: [
        { type: "pagerduty", url: "http://127.0.0.1:1/pager", routing_key: ROUTING_KEY },
        ...(hook ? [{ type: "webhook", url: `http://127.0.0.1:1/${hook}`, match }] : []),
      ],
    };
  }

  async start() {
    const { clock, sites } = this.world;
    const process = (this.process = { writesLeft: Infinity, isDead: false });
    const disk = memoryState(this.documents);
    // A killed process runs on until the end of its round, but nothing that it writes or sends has any effect.
    const whileAlive =
      (write) =>
      (...args) => {
        if (!process.isDead) write(...args);
        process.isDead ||= --process.writesLeft <= 0;
      };
    const folder = (path) => ({ load: disk.folder(path).load, save: whileAlive(disk.folder(path).save) });
    const state = { folder, forget: whileAlive(disk.forget) };
    process.alerts = startAlerts(this.config, { clock, state });
    const reachable = () => sites.filter((other) => other !== this && other.process && !other.isCutOff);
    process.dispatcher = new Dispatcher({
      ...{ state: folder("notify"), stateDir: this.stateDir, log, clock: { ...clock, process } },
      ...{ externalUrl: () => undefined, isSilenced: () => false, nextSilenceChangeMs: () => Infinity },
      notificationDue: () => process.dispatcher.review(),
      changesBefore: () => [],
      peerLogs: () => ({
        answering: (this.isCutOff ? [] : reachable()).map((other) => ({
          goesFirst: other.name < this.name,
          logs: other.process.dispatcher.sharedLogs(),
        })),
        isStarting: false,
        turnMs: 2 * INTERVAL_MS,
        pollAgain: () => ({ isDone: true }),
      }),
    });
    this.rebuild();
    await process.dispatcher.configure(process.alerts.config.notify);
  }

  rebuild() {
    const { process } = this;
    process.node?.source.close();
    const endpoints = ["metrics", "queues", "links", "port"];
    const target = { node: this.name, cluster: "orders", endpoints, settings: { management: {} }, isDiscovered: true };
    process.node = this.isListed ? process.alerts.watch(target) : undefined;
    if (!this.isListed) process.alerts.unwatch({ key: `lavinmq/${this.name}` });
  }

  async stop() {
    const { node, dispatcher } = this.process;
    await dispatcher.close();
    node?.source.close();
    this.process = undefined;
    this.streaks.clear();
  }

  async reload(changes) {
    Object.assign(this.settings, changes);
    this.process?.alerts.reload(this.config);
    if (this.process && "owner" in changes) this.rebuild();
    await this.process?.dispatcher.configure(this.process.alerts.config.notify);
  }

  get replies() {
    const has = (check, name) => Number(this.faults.has(`${check} ${name}`));
    const present = (names) => names.filter((name) => !this.deleted.has(name));
    const queues = present([...QUEUES, ...FLOOD.filter((name) => has("Deep", name) || this.hasFlooded)]);
    const paused = present(QUEUES).filter((queue) => has("QueuePaused", queue));
    const rows = {
      metrics: queues.map((queue) => [broker.queueDepth, has("Deep", queue) * 100, { vhost: "/", queue }]),
      queues: [
        [broker.queuesUnhealthy, paused.length],
        ...paused.map((queue) => [broker.queueUnhealthy, 1, { vhost: "/", queue, state: "paused" }]),
      ],
      links: present(LINKS).map((link) => [broker.linkUp, 1 - has("LinkDown", link), { kind: "shovel", link }]),
    };
    for (const name in rows) if (this.isDown || this.failing.has(name)) rows[name] = "CONNECTION_REFUSED";
    return { ...rows, port: [[management.portOpen, Number(!this.isDown)]] };
  }

  sees(check) {
    return this.isListed && (check === "BrokerDown" || !(this.isDown || this.failing.has(ENDPOINT_OF[check])));
  }

  /** Records the truth of this moment, by which an end that was seen now is judged. */
  record() {
    const { faults, deleted, settings, unlistedRounds } = this;
    const moments = this.history.get(this.world.clock.now()) ?? [];
    const seen = new Set(Object.keys(ENDPOINT_OF).filter((check) => this.sees(check)));
    moments.push({
      faults: new Set(faults),
      deleted: new Set(deleted),
      settings: { ...settings },
      unlistedRounds,
      seen,
    });
    this.history.set(this.world.clock.now(), moments);
  }

  async round() {
    this.unlistedRounds = this.isListed ? 0 : this.unlistedRounds + 1;
    this.record();
    if (!this.process) return;
    const { alerts, node, dispatcher } = this.process;
    await node?.round(this.replies, "leader");
    alerts.store.expire();
    dispatcher.take(alerts.store);
    dispatcher.review();
    if (node) this.#assertEverySubjectIsEvaluated(alerts.store, node.key);
    else this.streaks.clear();
    await setImmediate();
    if (this.process.isDead) await this.stop();
  }

  /** Rules 3 and 4. */
  #assertEverySubjectIsEvaluated(store, key) {
    const alerts = store.target(key).checks.flatMap(({ open }) => [...open.values()]);
    const open = new Map(alerts.map((alert) => [`${alert.check} ${nameOf(alert.subject)}`, alert]));
    const listed = new Map();
    for (const { check, team } of store.target(key).listed())
      listed.set(check + team, (listed.get(check + team) ?? 0) + 1);
    const streaks = new Map();
    for (const fault of this.faults) {
      const [check, name] = fault.split(" ");
      if (!this.sees(check) || !this.watches(check, name)) continue;
      streaks.set(fault, (this.streaks.get(fault) ?? 0) + 1);
      const alert = open.get(fault);
      assert.ok(alert && !alert.unconfirmed, `${fault} is true, but has no confirmed alert`);
      if (streaks.get(fault) > FOR_ROUNDS) assert.equal(alert.state, "firing", fault);
      const count = listed.get(check + alert.team) ?? 0;
      assert.ok(count > 0 && count <= 50, `${count} are listed beside ${fault}`);
    }
    this.streaks = streaks;
  }

  /** Rules 1 and 2: whether this site had the right to end an alert in this way. */
  justifies({ alertname: check, ...labels }, { reason, timeMs }) {
    const name = nameOf(labels);
    return (this.history.get(timeMs) ?? []).some(({ faults, deleted, settings, unlistedRounds, seen }) => {
      if (reason === "resolved") return seen.has(check) && !faults.has(`${check} ${name}`);
      const isMissing = seen.has(check) && deleted.has(name);
      if (reason === "deleted") return isMissing;
      const isUnconfigured = !this.watches.call({ settings }, check, name);
      return isUnconfigured || unlistedRounds >= GRACE_ROUNDS || (isMissing && check === "Deep");
    });
  }
}

class World {
  clock = fakeClock();
  /** By url: the alerts or pages that are open there. */
  destinations = new Map();
  /** By url: `down` or `refusing`. */
  outages = new Map();
  violations = [];
  counts = { resolved: 0, unwatched: 0, deleted: 0, kills: 0 };

  constructor(t, random) {
    const names = ["mq-1", "mq-2", "mq-3"].slice(0, 1 + random.below(3));
    this.sites = names.map((name) => new Site(this, name, temporaryDirectory(t)));
    this.random = random;
  }

  deliver(url, { group, firing, ended }, process) {
    if (process.isDead) return { answer: "" };
    const outage = this.outages.get(url);
    if (outage) return { problem: { code: "NOTIFY_FAILED", message: outage }, isRefusal: outage === "refusing" };
    const open = this.destinations.get(url) ?? new Map();
    this.destinations.set(url, open);
    for (const { labels, end } of ended) {
      const sites = this.sites.filter(({ name }) => (labels.broker_node ?? name) === name);
      this.counts[end.reason]++;
      if (!sites.some((site) => site.justifies(labels, end)))
        this.violations.push(`${JSON.stringify(labels)} ended without cause: ${JSON.stringify(end)}`);
    }
    // Rule 7: the port is closed only while the broker is down.
    if (firing.some(({ labels }) => labels.alertname === "ClientPortClosed"))
      this.violations.push("a dead node's closed port was notified by itself");
    if (url.endsWith("pager") && firing.length === 0) open.delete(group);
    else if (url.endsWith("pager")) open.set(group, firing[0].labels);
    else {
      for (const { key } of ended) open.delete(`${group} ${key}`);
      for (const { key, labels } of firing) open.set(`${group} ${key}`, labels);
    }
    return { answer: "ok" };
  }

  async play(rounds) {
    for (let round = 0; round < rounds; round++) {
      this.clock.advance(INTERVAL_MS);
      for (const site of this.sites) await site.round();
      assert.deepEqual(this.violations, []);
    }
  }

  async disturb() {
    const { random } = this;
    const site = random.pick(this.sites);
    const toggle = (set, item) => set.delete(item) || set.add(item);
    const toggled = (list, item) => (list.includes(item) ? list.filter((one) => one !== item) : [...list, item]);
    const fault = (check, names) => () => {
      const name = random.pick(names);
      if (!site.deleted.has(name)) toggle(site.faults, `${check} ${name}`);
    };
    const faults = [fault("Deep", QUEUES), fault("QueuePaused", QUEUES), fault("LinkDown", LINKS)];
    await random.pick([
      ...faults,
      ...faults,
      ...faults,
      fault("BrokerDown", [""]),
      () => {
        site.hasFlooded = true;
        for (const queue of FLOOD.slice(0, random.pick([50, 55]))) toggle(site.faults, `Deep ${queue}`);
      },
      () => {
        const faulty = [...QUEUES, ...LINKS].filter((name) => [...site.faults].some((one) => one.endsWith(` ${name}`)));
        const name = random.pick([...faulty, ...site.deleted, "mail"]);
        toggle(site.deleted, name);
        for (const check in ENDPOINT_OF) site.faults.delete(`${check} ${name}`);
      },
      () => toggle(site.failing, random.pick(["queues", "links"])),
      () => (site.isCutOff = !site.isCutOff),
      () => {
        site.isListed = !site.isListed;
        if (site.process) site.rebuild();
      },
      () => site.process && site.stop(),
      () => {
        this.counts.kills++;
        if (site.process) site.process.writesLeft = 1 + random.below(5);
      },
      () => {
        const url = `http://127.0.0.1:1/${random.pick(["pager", "a", "b"])}`;
        this.outages.set(url, random.pick(["down", "refusing", undefined, undefined]));
      },
      () => {
        const { off, exclude } = site.settings;
        return site.reload(
          random.pick([
            { off: toggled(off, random.pick(["Deep", "QueuePaused", "LinkDown"])) },
            { exclude: toggled(exclude, random.pick(QUEUES)) },
            { owner: random.pick(["payments", "billing", undefined]) },
            { severity: random.pick(["warning", "critical"]) },
            { hook: random.pick(["a", "b", undefined]) },
            { match: random.pick([{}, { team: "payments" }, { alertname: "Deep" }]) },
          ]),
        );
      },
    ])();
    // Whatever blinds a gateway soon ends, or it would see almost nothing.
    for (const other of this.sites.filter(() => random.below(5) === 0)) {
      other.faults.delete("BrokerDown ");
      other.failing.clear();
      if (!other.isListed && random.below(2) === 0) {
        other.isListed = true;
        if (other.process) other.rebuild();
      }
    }
    site.record();
    for (const stopped of this.sites) if (!stopped.process && random.below(3) === 0) await stopped.start();
  }

  /** Ends every outage and restarts every gateway. The faults and any partitions between gateways stay. */
  async repair() {
    this.outages.clear();
    for (const site of this.sites) {
      site.failing.clear();
      site.isListed = true;
      site.record();
      if (site.process) await site.stop();
      await site.start();
    }
  }

  /** Rules 5 and 6: each lasting fault has an open page, whatever was refused, lost or resolved by a peer before. */
  assertEveryFaultIsPaged() {
    const pages = [...(this.destinations.get("http://127.0.0.1:1/pager")?.values() ?? [])];
    for (const site of this.sites) {
      for (const [check, name] of [...site.faults].map((fault) => fault.split(" "))) {
        if (!site.sees(check) || !site.watches(check, name)) continue;
        const isPaged = pages.some((page) => page.alertname === check && (page.broker_node ?? site.name) === site.name);
        assert.ok(isPaged, `${check} ${name} on ${site.name} has no open page`);
      }
    }
  }
}

test("through any mix of faults, restarts, kills, reloads and outages, an alert ends only when its fault has", async (t) => {
  let world;
  for (const integration of [pagerduty, webhook]) {
    t.mock.method(integration, "createSender", ({ url }, { clock }) => ({
      send: async (notification) => world.deliver(url.reveal?.() ?? url, notification, clock.process),
      close() {},
    }));
  }
  const totals = { resolved: 0, unwatched: 0, deleted: 0, kills: 0 };
  for (const seed of SEEDS) {
    world = new World(t, seeded(seed));
    try {
      for (const site of world.sites) {
        site.record();
        await site.start();
      }
      for (let step = 0; step < 60; step++) {
        await world.disturb();
        await world.play(world.random.pick([0, 1, 1, 1, 2, 3]));
      }
      await world.repair();
      await world.play(SETTLING_ROUNDS);
      world.assertEveryFaultIsPaged();

      for (const site of world.sites) site.faults.clear();
      await world.play(SETTLING_ROUNDS);
      // Rule 5.
      for (const [url, open] of world.destinations) assert.deepEqual([...open.keys()], [], `${url} is owed an end`);
    } catch (error) {
      throw new Error(`SEED=${seed}: ${error.message}`, { cause: error });
    } finally {
      for (const site of world.sites) if (site.process) await site.stop();
    }
    for (const name in totals) totals[name] += world.counts[name];
  }
  if (SEEDS.length > 1) for (const [name, count] of Object.entries(totals)) assert.ok(count > 0, `no ${name} occurred`);
  t.diagnostic(JSON.stringify(totals));
});
