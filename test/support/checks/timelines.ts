/**
 * For every check, a synthetic story told minute by minute: health, a near miss, the fault with a change of role in the
 * middle of it, and recovery.
 */
import { events } from "../../../src/catalog/events.js";
import { allChecks } from "../../../src/checks/table.js";
import { gateway } from "../../../src/catalog/gateway.js";
import { host } from "../../../src/catalog/host.js";
import { management } from "../../../src/catalog/management.js";
import { broker } from "../../../src/catalog/broker.js";
import { brokerSeries, ORDERS, QUEUES_HEALTHY } from "./broker-series.js";
import { MINUTE } from "./judged.js";
import { SOLACE_HEALTHY, SOLACE_STORIES, solaceSeries } from "./timelines-solace.js";

const GIB = 2 ** 30;
const DAY = 86_400;

/** Gauges, and for what accumulates the step of each minute. */
const HEALTHY = {
  ...{ up: 1, alarm: 0, blocked: 0, alive: 1, portOpen: 1, inSync: 3, unreachable: 0, inFlow: 0 },
  ...{ free: 400 * GIB, freeStep: 0, latency: 0.002, heapStep: 0, watermark: 0.3, descriptors: 0.1, maps: 0.1 },
  ...{
    polled: 1,
    state: undefined,
    closings: 0,
    consumers: 2,
    readyStep: 0,
    unackedStep: 0,
    streamStep: 0,
    taken: 600,
  },
  ...{ unroutable: 0, redelivered: 0, exhausted: 0, opened: 6 },
  ...{ restarts: 0, certificate: 90 * DAY, unconfirmed: 0, quorum: 1, leader: 1, majority: 1, link: 1, lag: 0 },
  ...{ resident: 0.5, heapShare: 0.2, overflowed: 0, unsubscribed: 0, peerUp: 1, notifying: 1 },
  ...SOLACE_HEALTHY,
  ...QUEUES_HEALTHY,
  ...{ memory: 0.6, user: 0.1, system: 0.05, iowait: 0, steal: 0 },
  ...{ etcdAlarm: 0, drained: 0, noTargets: 0, loginRefused: 0 },
  ...{ collected: 1, skipped: 0, delivering: 1, dropped: 0, durable: 1 },
};

/** By check: what is changed for the near miss, for the fault, and for the recovery. */
const STORIES = {
  BrokerDown: [{}, { up: 0 }],
  BrokerRestarting: [
    { restarts: (minute) => Number(minute % 20 === 0) },
    { restarts: (_, since) => Number(since < 15) },
  ],
  CertificateExpiring: [{ certificate: 15 * DAY }, { certificate: 2 * DAY }],
  UnconfirmedLogEvent: [{}, { unconfirmed: 1 }],
  EtcdQuorumLost: [{}, { quorum: 0 }],
  EtcdAlarm: [{}, { etcdAlarm: 1 }],
  NodeInMaintenance: [{}, { drained: 1 }],
  NoTargets: [{}, { noTargets: 1 }],
  LoginRefused: [{}, { loginRefused: 1 }],
  NoLeader: [{}, { leader: 0 }],
  MajorityLost: [{ unreachable: 1 }, { majority: 0 }],
  LinkDown: [{}, { link: 0 }],
  MemoryNearLimit: [{ resident: 0.95 }, { resident: 0.95, heapShare: 0.5 }],
  QueueDeep: [
    {},
    { readyStep: (_, since) => (since === 0 ? 1000 : 0) },
    { readyStep: (_, since) => (since === 0 ? -1000 : 0) },
  ],
  StreamLagging: [{ lag: 900 }, { lag: 1100 }],
  // The node's total stays as it is, since the stream shrinks by as much.
  QueueFallingBehind: [{ readyStep: 5 }, { readyStep: 20, streamStep: -20 }],
  PeerSilent: [{}, { peerUp: 0 }],
  NotifyFailing: [{}, { notifying: 0 }],
  ResourceAlarm: [{}, { alarm: 1 }],
  PublishersBlocked: [{}, { blocked: 1 }],
  AlivenessFailed: [{}, { alive: 0 }],
  ClientPortClosed: [{}, { portOpen: 0 }],
  ReplicaSetIncomplete: [{}, { inSync: 2 }],
  PeerUnreachable: [{}, { unreachable: 1 }],
  FlowControlLasting: [{ inFlow: (minute) => (minute % 4 ? 0 : 3) }, { inFlow: (minute) => minute % 5 }],
  DiskLow: [{ free: 21 * GIB }, { free: 19 * GIB }],
  DiskWillFill: [{ freeStep: -0.4 * GIB }, { freeStep: -3 * GIB }],
  DataDiskSlow: [{ latency: 0.04 }, { latency: 0.06 }],
  MemoryNearWatermark: [{ watermark: 0.79 }, { watermark: 0.81 }],
  HeapGrowing: [{ heapStep: 1e5 }, { heapStep: 1e6 }],
  FileDescriptorsHigh: [{ descriptors: 0.79 }, { descriptors: 0.81 }],
  MemoryMapsHigh: [{ maps: 0.69 }, { maps: 0.71 }],
  ...SOLACE_STORIES,
  MessagesDiscarded: [{}, { overflowed: 60, workOverflowed: 60 }],
  MessagesExpiring: [{ workExpired: 50 }, { workExpired: 70 }],
  DeadLettering: [
    { workRejected: 130, workDeadLetters: 1 },
    { workRejected: 200, workDeadLetters: 1 },
  ],
  QueueRefusing: [{}, { workRefused: 5 }],
  QueueLate: [{}, { workIn: 0 }],
  QueueSilent: [{ workIn: (_, since) => (since === 3 ? 0 : 600) }, { workIn: 0 }],
  QueueWillFill: [
    { workStep: 1, workLimit: 1000 },
    { workStep: 20, workLimit: (_, since) => 600 + 20 * since },
  ],
  ConsumerStuck: [{ holderSettled: (minute) => (minute % 10 ? 0 : 1) }, { holderSettled: 0 }],
  ClientLeaking: [{ channelStep: (_, since) => (since < 2 ? 20 : 0) }, { channelStep: 30 }],
  LoginsFailing: [{ refusedLogins: (_, since) => (since === 0 ? 10 : 0) }, { refusedLogins: 20 }],
  QueueClosed: [{ state: "paused" }, { state: "closed" }],
  // A line that the polled states contradict may be forged.
  QueueClosedInLog: [{ closings: 1 }, { closings: 1, polled: 0 }],
  QueueUnavailable: [{}, { state: "minority" }],
  QueuePaused: [{ state: "closed" }, { state: "paused" }],
  QueueWithoutConsumers: [{ consumers: (minute) => minute % 4 }, { consumers: 0, taken: 0 }],
  QueueStuck: [{ taken: (minute) => (minute % 10 ? 0 : 1) }, { taken: 0 }],
  QueueGrowing: [{ streamStep: 100 }, { readyStep: 10 }],
  UnackedGrowing: [{ unackedStep: -1 }, { unackedStep: 10 }],
  UnroutableMessages: [{ unsubscribed: 60 }, { unroutable: 1, misrouted: 1 }],
  RedeliveryHigh: [
    { redelivered: 50, workRedelivered: 50 },
    { redelivered: 90, workRedelivered: 90 },
  ],
  RetriesExhausted: [{}, { exhausted: 1, workExhausted: 1 }],
  ConnectionChurn: [{ opened: 50 }, { opened: 3000 }],
  HostMemoryLow: [{ memory: 0.21 }, { memory: 0.19 }],
  CpuUserHigh: [{ user: 0.75 }, { user: 0.9 }],
  CpuSystemHigh: [{ system: 0.35 }, { system: 0.5 }],
  CpuIowaitHigh: [{ iowait: 0.15 }, { iowait: 0.3 }],
  CpuStealHigh: [{ steal: 0.08 }, { steal: 0.2 }],
  CollectionFailing: [{ collected: (minute) => Math.sign(minute % 4) }, { collected: 0 }],
  LinesSkipped: [{}, { skipped: 4 }],
  ExportFailing: [{}, { delivering: 0 }],
  PointsDropped: [{}, { dropped: 100 }],
  BacklogInMemory: [{}, { durable: 0 }],
};

const ROLES = { lavinmq: ["standalone", "leader"], rabbitmq: ["standalone", "peer"], solace: ["standby", "active"] };

function amqpSeries(now, sum) {
  return [
    ...brokerSeries(now, sum),
    [broker.publishingBlocked, now.blocked],
    [management.aliveness, now.alive, { vhost: "/" }],
    [management.portOpen, now.portOpen],
    [broker.diskAvailable, now.free + sum.freeStep],
    [broker.diskFloor, 5 * GIB],
    [broker.dataDiskSize, 500 * GIB],
    [broker.dataDiskLatency, now.latency, { operation: "flush", "system.device": "sda" }],
    [broker.dataDiskLatency, 0.001, { operation: "write", "system.device": "sda" }],
    [broker.memoryHeap, 1e8 + sum.heapStep],
    [broker.limitUtilization, now.descriptors, { limit: "file_descriptors" }],
    [broker.queuesUnhealthy, now.polled ? Number(Boolean(now.state)) : undefined],
    [broker.queueUnhealthy, now.state && 1, { ...ORDERS, state: now.state }],
    [broker.restarts, sum.restarts],
    [broker.certificateRemaining, now.certificate, { listener: "amqp/ssl" }],
    [broker.linkUp, now.link, { kind: "shovel", link: "outbox", vhost: "/" }],
    [broker.discarded, sum.overflowed, { reason: "maxlen" }],
    [broker.unroutable, sum.unsubscribed, { outcome: "unsubscribed" }],
    [broker.connectionsOpened, sum.opened],
  ];
}

const SERIES = {
  lavinmq: (now, sum) => [
    ...amqpSeries(now, sum),
    [broker.info, 1, { "broker.system": "lavinmq" }],
    [broker.alarm, now.blocked, { kind: "disk" }],
    [events.lines, 0],
    [events.state, now.closings, { event: "queue_closed", ...ORDERS }],
    [broker.events, sum.unconfirmed, { event: "queue_closed_unconfirmed" }],
    [management.etcdAlarm, now.etcdAlarm],
    [broker.etcdQuorum, now.quorum],
    [broker.clusterLeader, now.leader],
    [broker.limitUtilization, now.resident, { limit: "memory" }],
    [broker.limitUtilization, now.heapShare, { limit: "memory_heap" }],
    [broker.replicasExpected, 3],
    [broker.replicasInSync, now.inSync],
    [broker.limitUtilization, now.maps, { limit: "memory_maps" }],
  ],
  rabbitmq: (now, sum) => [
    ...amqpSeries(now, sum),
    [broker.alarm, now.alarm, { kind: "memory" }],
    [broker.alarm, 0, { kind: "disk" }],
    [broker.clusterSize, 3],
    [broker.peerUnavailable, now.drained || undefined, { peer: "rabbit@mq-2", state: "maintenance" }],
    [broker.clusterMajority, now.majority],
    [broker.streamLag, now.lag, { vhost: "/", queue: "audit" }],
    [broker.peersUnreachable, now.unreachable],
    [broker.connectionsThrottled, now.inFlow, { state: "flow" }],
    [broker.limitUtilization, now.watermark, { limit: "memory_watermark" }],
  ],
  solace: solaceSeries,
  host: (now, { user, system, iowait, steal }, minute) => [
    [host.memoryAvailable, now.memory * 8 * GIB],
    [host.memoryLimit, 8 * GIB],
    ...Object.entries({ user, system, iowait, steal, idle: minute + 1 - user - system - iowait - steal }).map(
      ([mode, minutes]) => [host.cpuTime, Math.round(minutes * 6000) / 100, { "cpu.mode": mode }],
    ),
  ],
  gateway: (now, sum) => [
    [gateway.discoveryEmpty, now.noTargets],
    [gateway.loginRefused, now.loginRefused, { source: "lavinmq/mq-1" }],
    [gateway.collectionUp, now.collected, { source: "lavinmq/mq-1", endpoint: "queues" }],
    [gateway.linesSkipped, sum.skipped, { source: "lavinmq/mq-1", endpoint: "queues" }],
    [gateway.peerUp, now.peerUp, { peer: "http://mq-2:9464" }],
    [gateway.notifierUp, now.notifying, { notifier: "slack" }],
    [gateway.exporterUp, now.delivering, { exporter: "otlp" }],
    [gateway.pointsDropped, sum.dropped, { exporter: "otlp", reason: "backlog_full" }],
    [gateway.pointsRejected, 0, { exporter: "otlp" }],
    [gateway.backlogDurable, now.durable, { exporter: "otlp" }],
  ],
};

/** The `checks` of a configuration in which every check is on. */
export const EVERY_CHECK = {
  QueueLate: { threshold: "5m" },
  QueueDeep: { threshold: 1500 },
  StreamLagging: { threshold: 1000 },
};
/** The checks whose trend takes an hour or so to show. */
export const SLOW = ["DiskWillFill", "HeapGrowing", "QueueFallingBehind"];

/** `{ alert, kind, minutes }`, where each minute has its `phase`, `role` and `series`. */
export const timelines = allChecks
  .filter(({ kinds }) => kinds.length > 0)
  .map(({ name: alert, kinds, forMs }) => {
    const kind = alert in SOLACE_STORIES && kinds.includes("solace") ? "solace" : kinds[0];
    const [near, fault, recovery = {}] = STORIES[alert];
    const waits = Math.ceil(forMs / MINUTE);
    const isSlow = SLOW.includes(alert);
    const phases = [
      ["healthy", {}, 20],
      ["near", near, Math.min(waits, 30) + 15],
      ["fault", fault, waits + (isSlow ? 45 : 30)],
      ["recovery", recovery, isSlow ? 75 : 25],
    ];
    return { alert, kind, minutes: minutesOf(kind, phases) };
  });

/** The series of each minute. A phase is its name, how it differs from a healthy broker, and its length in minutes. */
export function minutesOf(kind, phases) {
  const sum = Object.fromEntries(Object.keys(HEALTHY).map((key) => [key, 0]));
  const minutes = [];
  for (const [phase, changes, length] of phases) {
    for (let since = 0; since < length; since++) {
      const minute = minutes.length;
      const now = { ...HEALTHY };
      for (const [key, value] of Object.entries(changes)) now[key] = value.call ? value(minute, since) : value;
      for (const key in sum) sum[key] += now[key];
      const promoted = phase === "recovery" || (phase === "fault" && since >= length - 8);
      minutes.push({
        phase,
        role: (ROLES[kind] ?? ROLES.lavinmq)[+promoted],
        series: SERIES[kind](now, sum, minute),
      });
    }
  }
  return minutes;
}

/**
 * Tells a timeline to a resource from `judged`. Returns, for each minute, the results that are firing or pending and
 * whatever `observe` returned.
 */
export async function play({ minutes }, subject, observe = () => undefined) {
  const played = [];
  for (const { phase, role, series } of minutes) {
    await subject.round(series, role);
    const holding = subject.source.holding().filter(({ interrupted }) => !interrupted);
    played.push({ phase, holding, firing: holding.filter(({ state }) => state === "firing"), seen: await observe() });
  }
  return played;
}

/** Whether a minute's value is the same in the minutes around it. Two clocks may place a change a step apart. */
export function isSettled(values, minute, margin = 1) {
  return values.slice(Math.max(0, minute - margin), minute + margin + 1).every((value) => value === values[minute]);
}
