/** Checks on a cluster's leader, majority and replicas, and on links to other brokers. */
import { broker } from "../../catalog/broker.js";
import { management } from "../../catalog/management.js";
import { BROKERS, MANAGEMENT, PASSIVE, type Check } from "../check.js";
import { above, below } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { level, minus } from "../readings.js";
import { NODE_AWAY } from "./node.js";

/**
 * The alerts that show that another node is unavailable. `PeerSilent` is one, since a host that dies together with its
 * gateway raises no `BrokerDown`.
 */
const OTHER_NODE_AWAY = [...NODE_AWAY, "PeerSilent"];

/** These checks wait 30 seconds, because an ordinary failover takes 10 to 15. */
const outage = {
  exceptRoles: ["standalone"],
  severity: "critical",
  forMs: MINUTE / 2,
  atOnce: true,
  unit: "count",
  clusterWide: true,
} as const;

export const clusterChecks: readonly Check[] = [
  {
    ...outage,
    name: "EtcdQuorumLost",
    kinds: ["lavinmq"],
    settings: { lavinmq: "etcd" },
    explainedBy: broker.etcdQuorum,
    condition: () => below(level(broker.etcdQuorum), 1),
    when: "the cluster's etcd has no quorum",
    summary: "etcd has lost its quorum",
    advice:
      "No node can lead, so clients are dropped. Bring back enough of etcd's members: " +
      "`etcdctl endpoint status --cluster` shows which are missing.",
    needs: "`etcd`",
  },
  {
    ...outage,
    name: "EtcdAlarm",
    kinds: ["lavinmq"],
    settings: { lavinmq: "etcd" },
    explainedBy: management.etcdAlarm,
    condition: () => above(level(management.etcdAlarm), 0),
    when: "the cluster's etcd has an alarm, and so refuses every write",
    summary: "etcd refuses writes",
    advice:
      "The leader hangs at the next change of its followers, and no node can take over. `etcdctl alarm list` shows " +
      "the alarm. For NOSPACE, compact and defragment etcd or raise its quota, and then run `etcdctl alarm disarm`.",
    needs: "`etcd`",
  },
  {
    ...outage,
    name: "NoLeader",
    kinds: ["lavinmq"],
    settings: { lavinmq: "etcd" },
    explainedBy: broker.clusterLeader,
    inhibitedBy: ["EtcdQuorumLost"],
    condition: () => below(level(broker.clusterLeader), 1),
    when: "the cluster has no leader",
    summary: "The cluster has no leader",
    advice:
      "Clients are dropped. Only a node that is in sync can take over, and only while etcd has a quorum: " +
      "start the node that led last.",
    needs: "`etcd` or `management`",
  },
  {
    ...outage,
    name: "MajorityLost",
    kinds: ["rabbitmq"],
    settings: MANAGEMENT,
    explainedBy: broker.clusterMajority,
    condition: () => below(level(broker.clusterMajority), 1),
    when: "this node reaches no more than half of the cluster's members",
    summary: "The node is cut off from the cluster's majority",
    advice:
      "Quorum queues and streams stop here, and nothing can be declared. Bring the other nodes back, " +
      "or repair the network between them.",
    needs: "RabbitMQ 4, or `management`",
  },
  {
    name: "ReplicaSetIncomplete",
    kinds: ["lavinmq"],
    settings: { lavinmq: "etcd" },
    exceptRoles: ["standalone", ...PASSIVE],
    severity: "warning",
    forMs: 10 * MINUTE,
    atOnce: true,
    unit: "count",
    threshold: 0,
    inhibitedInCluster: OTHER_NODE_AWAY,
    valueCountsNodes: true,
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
    settings: MANAGEMENT,
    exceptRoles: ["standalone"],
    severity: "warning",
    forMs: 2 * MINUTE,
    atOnce: true,
    unit: "count",
    threshold: 0,
    clusterWide: true,
    explainedBy: broker.peersUnreachable,
    inhibitedBy: ["MajorityLost"],
    inhibitedInCluster: OTHER_NODE_AWAY,
    valueCountsNodes: true,
    condition: ({ threshold }) => above(level(broker.peersUnreachable), threshold),
    when: "more peers than the threshold cannot be reached",
    summary: "This node cannot reach {value} of its peers",
    advice: "Quorum queues stop when they lose their majority. `rabbitmq-diagnostics cluster_status` tells more.",
    needs: "RabbitMQ 4, or `management`",
  },
  {
    name: "LinkDown",
    kinds: BROKERS,
    exceptRoles: PASSIVE,
    optional: true,
    settings: MANAGEMENT,
    severity: "warning",
    forMs: MINUTE,
    atOnce: true,
    unit: "count",
    clusterWide: true,
    explainedBy: broker.linkUp,
    condition: () => below(level(broker.linkUp, { by: ["kind", "link", "vhost"] }), 1),
    when: "a shovel, a federation link, a bridge or another link that is turned on does not work",
    summary: "The {kind} link {link}[ in vhost {vhost}] is down",
    advice: "Its messages wait at the source. Check the broker at the other end, the network, and the link's login.",
    needs: "`management`",
  },
];
