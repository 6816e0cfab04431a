/** Checks on one broker node: that it is up, stays up and accepts publishes. */
import { management } from "../../catalog/management.js";
import { broker } from "../../catalog/broker.js";
import { events } from "../../catalog/events.js";
import { AMQP, BROKERS, MANAGEMENT, PASSIVE, type Check } from "../check.js";
import { above, below, LACKS, unlessPresent, type Condition } from "../conditions.js";
import { aggregate, durationText, HOUR, MINUTE, onResource } from "../promql.js";
import { firstOf, level, rate, scaled } from "../readings.js";
import { Selector } from "../selector.js";
import { lingering, mean, rise } from "../trends.js";
import { subjectOf } from "../vector.js";

const inFlow = level(broker.connectionsThrottled, { where: { state: "flow" } });
/** A connection's `flow` state flickers between collections, so the check uses the share of collections that saw it. */
const timeInFlow = mean(scaled(inFlow, 1, 0, 1), 10 * MINUTE);
/** Leaves LavinMQ out of the ResourceAlarm rule, since its only alarm is already reported as PublishersBlocked. */
const lavinmq = new Selector(broker.info, { where: { "broker.system": "lavinmq" } });
const alarms = lingering(broker.alarm, ["kind"]);
const blocked = lingering(broker.publishingBlocked);
const restarts = rise(broker.restarts, 30 * MINUTE);
const certificateLife = scaled(level(broker.certificateRemaining, { by: ["listener"] }), 1, 0);
const drainedPeers = level(broker.peerUnavailable, { by: ["peer"], where: { state: "maintenance" } });
const drainedInLog = level(events.state, { where: { event: "maintenance_started" } });
/**
 * A drained RabbitMQ node closes its HTTP ports, so the maintenance shows only in its log and in the other nodes' APIs.
 * The value from the log gets the node's name as its `peer` label, like the values from the other nodes, so that the
 * cluster gets one alert.
 */
const drainedNodes = firstOf(drainedPeers, {
  promql: (offset) => drainedInLog.promql(offset),
  read(view) {
    const figures = drainedInLog.read(view);
    const peer = figures.length > 0 ? view.nodeName() : undefined;
    return peer === undefined ? figures : [{ subject: subjectOf({ peer }), value: figures[0]!.value }];
  },
});
const unconfirmed = rate(broker.events, { by: ["event"], where: { event: ".*_unconfirmed" } });

/** A rule cannot tell a dead node from one that was removed on purpose, so NodeSilent ends by itself after this time. */
const SILENCE_REMEMBERED_MS = 6 * HOUR;

function silentFor(seconds: number): Condition {
  const seenIn = (ms: number): string => `count_over_time(broker_up[${durationText(ms)}])`;
  return {
    promql: () =>
      `${aggregate("max", seenIn(SILENCE_REMEMBERED_MS))} unless ${onResource([])} ${seenIn((seconds || 60) * 1000)}`,
    evaluate: () => LACKS.input,
  };
}

/** The checks whose alert means that a node is serving no clients. */
export const NODE_AWAY = ["NodeInMaintenance", "BrokerDown"];

export const nodeChecks: readonly Check[] = [
  {
    name: "BrokerDown",
    kinds: BROKERS,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    unit: "count",
    inhibitedBy: ["NodeInMaintenance"],
    recordsOpenAlerts: true,
    condition: () => below(level(broker.up), 1),
    when: "the broker's metrics cannot be collected",
    summary: "The broker cannot be read",
    advice: "Check that the broker is running, and read the end of its log.",
    needs: "a first collection",
  },
  {
    name: "NodeInMaintenance",
    kinds: ["rabbitmq"],
    settings: MANAGEMENT,
    severity: "notice",
    forMs: 0,
    atOnce: true,
    unit: "count",
    clusterWide: true,
    condition: () => above(drainedNodes, 0, broker.clusterSize),
    when: "a node has been drained, according to another node or to its own log. The alerts that this causes are listed under the notice",
    summary: "Node[ {peer}] is in maintenance",
    advice: "It serves no clients until it is restarted, or until `rabbitmq-upgrade revive` is run on it.",
    needs: "`management` or `logs`",
  },
  {
    name: "NodeSilent",
    kinds: [],
    severity: "critical",
    forMs: MINUTE,
    unit: "seconds",
    threshold: "adaptive",
    condition: ({ threshold }) => silentFor(threshold),
    when:
      "a node that has reported in the last 6 hours has not for longer than the threshold. " +
      "By default that is four intervals plus any `idle_interval`, and a minute at least",
    summary: "Node {broker_node} has stopped reporting",
    advice: "Its host or its gateway has died, or cannot reach the backend. Nobody watches this broker meanwhile.",
    needs: "the Prometheus rules, since a dead gateway cannot report itself",
  },
  {
    name: "ResourceAlarm",
    kinds: ["rabbitmq"],
    severity: "critical",
    forMs: 0,
    atOnce: true,
    unit: "count",
    inhibitedBy: ["PublishersBlocked"],
    condition: () => unlessPresent(lavinmq, above(alarms, 0)),
    when: "one of this node's alarms is on, was a moment ago, or has changed five times in ten minutes",
    summary: "This node's {kind} alarm is on",
    advice:
      "Every publisher in the cluster is blocked until it clears. Let consumers drain the deepest queues, " +
      "then free disk or add memory. `rabbitmq-diagnostics status` shows use against each limit.",
    needs: "the broker's metrics",
  },
  {
    name: "PublishersBlocked",
    kinds: AMQP,
    settings: MANAGEMENT,
    exceptRoles: PASSIVE,
    severity: "critical",
    forMs: 0,
    atOnce: true,
    unit: "count",
    suspects: "bytes",
    clusterWide: true,
    explainedBy: broker.publishingBlocked,
    condition: () => above(blocked, 0),
    when: "publishers are blocked or refused by any node, were a moment ago, or have been off and on",
    summary: "Publishers are blocked",
    advice: "Consumers still work, so let them drain the deepest queues.",
    adviceFor: {
      lavinmq: "The node's disk is nearly full: free some space.",
      rabbitmq:
        "A node is short of disk or memory, and it may be another node. `rabbitmq-diagnostics alarms` names it.",
    },
    needs: "`management`",
  },
  {
    name: "AlivenessFailed",
    kinds: ["lavinmq"],
    optional: true,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    unit: "count",
    inhibitedBy: NODE_AWAY,
    condition: () => below(level(management.aliveness, { by: ["vhost"] }), 1),
    when: "the aliveness test fails",
    summary: "A test message does not come back in vhost {vhost}",
    advice: "The broker answers but does not carry messages. Look for low disk space or a closed queue in its log.",
    needs: "`management.aliveness_vhost`",
  },
  {
    name: "ClientPortClosed",
    kinds: AMQP,
    optional: true,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    unit: "count",
    inhibitedBy: NODE_AWAY,
    condition: () => below(level(management.portOpen), 1),
    when: "the client port accepts no connection",
    summary: "The client port accepts no connection",
    advice: "The node is starting, or has run out of file descriptors. Its log says which.",
    needs: "`tcp_check`",
  },
  {
    name: "BrokerRestarting",
    kinds: AMQP,
    optional: true,
    severity: "warning",
    forMs: 0,
    atOnce: true,
    unit: "count",
    threshold: 2,
    condition: ({ threshold }) => above(restarts, threshold),
    when: "the broker's process started more often than the threshold in 30 minutes",
    summary: "The broker has restarted {value} times in 30 minutes",
    advice: "Read the end of each run in its log, and the kernel's log for a process killed for lack of memory.",
    needs: "the broker's uptime",
  },
  {
    name: "CertificateExpiring",
    kinds: BROKERS,
    optional: true,
    settings: { rabbitmq: "management" },
    severity: "warning",
    forMs: 0,
    atOnce: true,
    unit: "seconds",
    threshold: 14 * 24 * 3600,
    condition: ({ threshold }) => below(certificateLife, threshold),
    when: "a listener's certificate expires sooner than the threshold",
    summary: "The certificate[ of listener {listener}] has {value} left",
    advice: "Clients refuse a certificate that has expired. Renew it, and have the broker load the new one.",
    needs: "`management`",
  },
  {
    name: "UnconfirmedLogEvent",
    kinds: ["lavinmq"],
    optional: true,
    severity: "warning",
    forMs: 0,
    unit: "count",
    condition: () => above(unconfirmed, 0),
    when: "in the last five minutes the log reported a closed queue or a stopped flow, in text that a client could have forged",
    summary: "The log reports {event}, but a client could have forged that line",
    advice:
      "Check `lavinmqctl list_queues` and the free disk space. If both are fine, look at the logins that were refused.",
    needs: "`logs`",
  },
  {
    name: "FlowControlLasting",
    kinds: ["rabbitmq"],
    settings: MANAGEMENT,
    severity: "warning",
    forMs: 10 * MINUTE,
    unit: "share",
    threshold: 0.5,
    suspects: "bytes",
    condition: ({ threshold }) => above(timeInFlow, threshold),
    when: "some connection was in `flow` for more than this share of the last 10 minutes",
    summary: "Publishers are throttled by credit flow {value} of the time",
    advice: "Queues cannot absorb what is published. Spread the load over more queues, or give the node faster disks.",
    needs: "`management`",
  },
];
