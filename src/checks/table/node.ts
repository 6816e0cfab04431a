/** Checks on a broker as a node: that it is up, takes publishes and has its peers. */
import { management } from "../../catalog/management.js";
import { broker } from "../../catalog/broker.js";
import { AMQP, BROKERS, PASSIVE, type Check } from "../check.js";
import { above, below, unlessPresent } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { level, mean, minus, scaled } from "../readings.js";
import { Selector } from "../selector.js";

const inFlow = level(broker.connectionsThrottled, { where: { state: "flow" } });
/** Flow is a sampled state that flickers, so the share of samples counts, not each one. */
const timeInFlow = mean(scaled(inFlow, 1, 0, 1), 10 * MINUTE);
/** A rule sees every broker's series. LavinMQ's one alarm is the same fact as PublishersBlocked. */
const lavinmq = new Selector(broker.info, { where: { "broker.system": "lavinmq" } });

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
    name: "ResourceAlarm",
    kinds: ["rabbitmq"],
    severity: "critical",
    forMs: 0,
    atOnce: true,
    unit: "count",
    condition: () => unlessPresent(lavinmq, above(level(broker.alarm, { by: ["kind"] }), 0)),
    when: "one of this node's alarms is on",
    summary: "This node's {kind} alarm is on",
    advice:
      "Every publisher in the cluster is blocked until it clears. Let consumers drain the deepest queues, " +
      "then free disk or add memory. `rabbitmq-diagnostics status` shows use against each limit.",
    needs: "the broker's metrics",
  },
  {
    name: "PublishersBlocked",
    kinds: AMQP,
    exceptRoles: PASSIVE,
    severity: "critical",
    forMs: 0,
    atOnce: true,
    unit: "count",
    condition: () => above(level(broker.publishingBlocked), 0),
    when: "publishers are blocked or refused, by any node",
    summary: "Publishers are blocked",
    advice: "A node is short of disk, or on RabbitMQ of memory, and it may be another node. Consumers still work.",
    needs: "`management` on a RabbitMQ cluster; `free_disk_min` or `logs` on LavinMQ",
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
    name: "ReplicaSetIncomplete",
    kinds: ["lavinmq"],
    exceptRoles: ["standalone", ...PASSIVE],
    severity: "warning",
    forMs: 10 * MINUTE,
    atOnce: true,
    unit: "count",
    threshold: 0,
    condition: ({ threshold }) => above(minus(level(broker.replicasExpected), level(broker.replicasInSync)), threshold),
    when: "more nodes than the threshold are missing from the in-sync set",
    summary: "The in-sync replica set is short by {value}",
    advice:
      "A node that is out of sync cannot take over. A few minutes are normal after a restart; " +
      "otherwise check that follower's disk and network. `lavinmqctl cluster_status` lists the followers.",
    needs: "`etcd`",
  },
  {
    name: "PeerUnreachable",
    kinds: ["rabbitmq"],
    exceptRoles: ["standalone"],
    severity: "warning",
    forMs: 2 * MINUTE,
    atOnce: true,
    unit: "count",
    threshold: 0,
    condition: ({ threshold }) => above(level(broker.peersUnreachable), threshold),
    when: "more peers than the threshold cannot be reached",
    summary: "This node cannot reach {value} of its peers",
    advice: "Quorum queues stop when they lose their majority. `rabbitmq-diagnostics cluster_status` names the peer.",
    needs: "RabbitMQ 4, or `management`",
  },
  {
    name: "FlowControlLasting",
    kinds: ["rabbitmq"],
    severity: "warning",
    forMs: 10 * MINUTE,
    unit: "share",
    threshold: 0.5,
    condition: ({ threshold }) => above(timeInFlow, threshold),
    when: "some connection was in `flow` for more than this share of the last 10 minutes",
    summary: "Publishers are throttled by credit flow {value} of the time",
    advice: "Queues cannot absorb what is published. Spread the load over more queues, or give the node faster disks.",
    needs: "`management`",
  },
];
