/** Checks on a broker as a node: that it is up, stays up and takes publishes. */
import { management } from "../../catalog/management.js";
import { broker } from "../../catalog/broker.js";
import { AMQP, BROKERS, MANAGEMENT, PASSIVE, type Check } from "../check.js";
import { above, below, LACKS, unlessPresent, type Condition } from "../conditions.js";
import { aggregate, durationText, HOUR, MINUTE, onResource } from "../promql.js";
import { level, rate, scaled } from "../readings.js";
import { Selector } from "../selector.js";
import { lingering, mean, rise } from "../trends.js";

const inFlow = level(broker.connectionsThrottled, { where: { state: "flow" } });
/** Flow is a sampled state that flickers, so the share of samples counts, not each one. */
const timeInFlow = mean(scaled(inFlow, 1, 0, 1), 10 * MINUTE);
/** A rule sees every broker's series. LavinMQ's one alarm is the same fact as PublishersBlocked. */
const lavinmq = new Selector(broker.info, { where: { "broker.system": "lavinmq" } });
const alarms = lingering(broker.alarm, ["kind"]);
const blocked = lingering(broker.publishingBlocked);
const restarts = rise(broker.restarts, 30 * MINUTE);
const certificateLife = scaled(level(broker.certificateRemaining, { by: ["listener"] }), 1, 0);
const unconfirmed = rate(broker.events, { by: ["event"], where: { event: ".*_unconfirmed" } });

/** Nothing tells a dead node from one that was taken away, so the alert has to end by itself. */
const SILENCE_REMEMBERED_MS = 6 * HOUR;

function silentFor(seconds: number): Condition {
  const seenIn = (ms: number): string => `count_over_time(broker_up[${durationText(ms)}])`;
  return {
    promql: () =>
      `${aggregate("max", seenIn(SILENCE_REMEMBERED_MS))} unless ${onResource([])} ${seenIn((seconds || 60) * 1000)}`,
    evaluate: () => LACKS.input,
  };
}

export const nodeChecks: readonly Check[] = [
  {
    name: "BrokerDown",
    kinds: BROKERS,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    unit: "count",
    condition: () => below(level(broker.up), 1),
    when: "the broker's metrics cannot be collected",
    summary: "The broker cannot be read",
    advice: "See that the broker runs, and read its log.",
    needs: "a first collection",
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
    summary: "Nothing is heard of node {broker_node}",
    advice: "Its host or its gateway has died, or cannot reach the backend. Nobody watches this broker meanwhile.",
    needs: "the rules, since a dead gateway can say nothing",
  },
  {
    name: "ResourceAlarm",
    kinds: ["rabbitmq"],
    severity: "critical",
    forMs: 0,
    atOnce: true,
    unit: "count",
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
    suspects: "publishing",
    clusterWide: true,
    explainedBy: broker.publishingBlocked,
    condition: () => above(blocked, 0),
    when: "publishers are blocked or refused by any node, were a moment ago, or have been off and on",
    summary: "Publishers are blocked",
    advice: "A node is short of disk, or on RabbitMQ of memory, and it may be another node. Consumers still work.",
    needs: "`management`, or on LavinMQ `free_disk_min` or `logs`",
  },
  {
    name: "AlivenessFailed",
    kinds: ["lavinmq"],
    optional: true,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    unit: "count",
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
    condition: () => below(level(management.portOpen), 1),
    when: "the client port accepts no connection",
    summary: "The client port accepts no connection",
    advice: "The node is starting, in maintenance or out of file descriptors. Its log says which.",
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
    when: "in the last five minutes the log told of a closed queue or a stopped flow, in what may be a client's name",
    summary: "The log has a line that a client's name could have imitated ({event})",
    advice:
      "Look at `lavinmqctl list_queues` and at free disk. If both are well, look at the logins that were refused.",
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
    suspects: "publishing",
    condition: ({ threshold }) => above(timeInFlow, threshold),
    when: "some connection was in `flow` for more than this share of the last 10 minutes",
    summary: "Publishers are throttled by credit flow {value} of the time",
    advice: "Queues cannot absorb what is published. Spread the load over more queues, or give the node faster disks.",
    needs: "`management`",
  },
];
