import { amqp, isRelease } from "../amqp/mapping.js";
import { perObjectMode, rabbitmqQuirks, rabbitmqSeries, staticShovelsUp } from "./mapping.js";
import { broker } from "../../catalog/broker.js";
import { quoted } from "../../model/remote-text.js";
import type { Reply } from "../prometheus/reply.js";
import { MembersInMetrics } from "./cluster.js";
import { reportCounterFacts } from "./counter-facts.js";
import { ignoreRepeatedRaft, inferMemberships, queueLabelText } from "./memberships.js";
import type { QueueName } from "../shared/queue-name.js";
import { utilization, type DetailFamily, type MetricsDialect, type Ports } from "../amqp/dialect.js";
import { labelOrder, type LabelOrder } from "../amqp/names/label-text.js";

const family = (names: string, transient = false): DetailFamily => ({
  names: new RegExp(`^rabbitmq_(?:detailed|cluster)_(?:${names})`),
  transient,
});
/** The families of `/metrics/detailed` that `/metrics` lacks even with `prometheus.return_per_object_metrics`. */
const CLUSTER_FAMILIES = new Map([
  ["vhost_status", family("vhost_status")],
  ["exchange_names", family("exchange_name")],
  ["exchange_bindings", family("exchange_bindings")],
]);
const FAMILIES = new Map([
  ["queue_coarse_metrics", family("queue_messages(?:_ready|_unacked)?$")],
  ["queue_consumer_count", family("queue_consumers$")],
  ["queue_metrics", family("queue_(?:messages_bytes|process_memory_bytes)")],
  ["queue_delivery_metrics", family("queue_get_")],
  ["queue_exchange_metrics", family("queue_exchange_")],
  ["exchange_metrics", family("exchange_messages_")],
  ["channel_metrics", family("channel_consumers")],
  ["channel_process_metrics", family("channel_process_")],
  ["channel_exchange_metrics", family("channel_messages_published")],
  ["channel_queue_metrics", family("channel_get_")],
  ["channel_queue_exchange_metrics", family("queue_messages_published")],
  ["connection_coarse_metrics", family("connection_incoming_bytes")],
  ["connection_metrics", family("connection_incoming_packets")],
  ["connection_churn_metrics", family("connections_")],
  ["node_coarse_metrics", family("process_resident_")],
  ["node_metrics", family("process_max_fds")],
  ["node_persister_metrics", family("io_")],
  ["auth_attempt_metrics", family("auth_attempts_total")],
  ["auth_attempt_detailed_metrics", family("auth_attempts_detailed_")],
  ["stream_consumer_metrics", family("stream_consumer_", true)],
  ["ra_metrics", family("raft_", true)],
  ...CLUSTER_FAMILIES,
]);
/**
 * The families with per-queue and per-exchange counters, which came with RabbitMQ 4.0. They have series only for the
 * queues and exchanges that have had traffic.
 */
const COUNTER_FAMILIES = ["queue_delivery_metrics", "queue_exchange_metrics", "exchange_metrics"];
const QUEUE_FAMILIES = ["queue_coarse_metrics", "queue_consumer_count", "queue_metrics"];

const labels = (...keys: string[]): LabelOrder => labelOrder(",", ...keys);
const IDENTITY = ["rabbitmq_node", "rabbitmq_cluster", "rabbitmq_cluster_permanent_id"];
/**
 * The order in which RabbitMQ prints the labels of each metric, which is needed to parse unescaped values. The first
 * pattern that matches the metric's name applies, and its longest list of labels comes first.
 */
const LABEL_ORDERS: [RegExp, LabelOrder[]][] = [
  [/^rabbitmq_identity_info$/, [labels(...IDENTITY, "rabbitmq_endpoint"), labels(...IDENTITY)]],
  [/_detailed_queue_info$/, [labels("vhost", "queue", "queue_type", "membership")]],
  [/_detailed_queue_messages_published/, [labels("channel", "queue_vhost", "queue", "exchange_vhost", "exchange")]],
  [/_detailed_queue_exchange_/, [labels("vhost", "exchange", "queue")]],
  [/_detailed_(?:queue_|stream_(?!consumer)|stream_consumer_max_)|^(?:depth|Raft) /, [labels("vhost", "queue")]],
  [/_detailed_raft_/, [labels("vhost", "queue"), labels("queue", "vhost")]],
  [/_detailed_channel_messages_(?:published|confirmed|unroutable)/, [labels("channel", "vhost", "exchange")]],
  [/_detailed_channel_(?:get|messages_(?:delivered|redelivered|acked))/, [labels("channel", "vhost", "queue")]],
  [/_detailed_exchange_/, [labels("vhost", "exchange")]],
  [/_cluster_exchange_/, [labels("vhost", "exchange", "type")]],
  [/_cluster_vhost_/, [labels("vhost")]],
];

/**
 * Matches the names in a per-object `/metrics` that hold the same series as their `rabbitmq_detailed_` counterparts.
 */
const PER_OBJECT = /^rabbitmq_(?=queue_(?!index)|(?:channel|connection|consumer|exchange|stream|raft)_)/;
const READY = "rabbitmq_queue_messages_ready";

const IDENTITY_INFO = "rabbitmq_identity_info";
const STATIC_SHOVELS = "rabbitmq_shovel_static";
const LINK_COUNTS = {
  shovel: ["rabbitmq_shovel_dynamic", STATIC_SHOVELS],
  federation: ["rabbitmq_federation_links"],
};

const ports: Ports = {
  startHint: 'check that RabbitMQ runs and is not in maintenance, run "rabbitmq-plugins enable rabbitmq_prometheus"',
  // The management port answers 406 if it takes `/metrics` for a page of its user interface.
  managementFailures: ["NOT_FOUND", "HTTP_STATUS"],
  managementFault: "RabbitMQ's management port, which has no metrics",
  isManagement: ({ status }) => status === 200 || status === 401,
};

export function labelOrdersOf(name: string): readonly LabelOrder[] | undefined {
  return LABEL_ORDERS.find(([names]) => names.test(name))?.[1];
}

/**
 * @param configured The `families` setting.
 * @param listedStreams Gives the streams that the management API has listed. `undefined` without that API.
 */
export function rabbitmqDialect(
  configured: readonly string[] | undefined,
  listedStreams: (() => readonly QueueName[]) | undefined,
): MetricsDialect {
  const members = new MembersInMetrics();
  return {
    product: "RabbitMQ",
    ports,
    series: rabbitmqSeries(configured),
    quirks: rabbitmqQuirks,
    clusterRole: "peer",
    // A reply that lacks one of these metrics counts as truncated. The alarm metrics are not among them, because a busy
    // node sometimes leaves those out.
    steadyNames: /^rabbitmq_(?:(?:connections|channels|queues|process|disk)_|queue_messages|global_messages_rec)/,
    infoNames: /^rabbitmq_(?:build|identity)_info$/,
    families: FAMILIES,

    identify(reply) {
      const build = reply.samples("rabbitmq_build_info")[0];
      const uptimeSeconds = reply.value("rabbitmq_erlang_uptime_seconds");
      if (!build && uptimeSeconds === undefined) return undefined;
      const [ready] = reply.lines(READY);
      const version = build?.labels.rabbitmq_version;
      const identity = reply.samples(IDENTITY_INFO)[0]?.labels;
      const lag = reply.value("rabbitmq_stream_consumer_max_offset_lag");
      const wallClock = reply.value("erlang_vm_statistics_wallclock_time_seconds_total");
      return {
        version,
        clusterId: identity?.rabbitmq_cluster_permanent_id ?? identity?.rabbitmq_cluster,
        memberName: identity?.rabbitmq_node,
        serving: true,
        clustered: members.read(reply),
        uptimeSeconds,
        perObject:
          ready === undefined ? reply.families.has(READY) : reply.table.labels.size(reply.table.labelsOf(ready)) > 0,
        // The wall clock counter is within seconds of the uptime, so a far larger value must be in milliseconds.
        millisecondTimes: wallClock !== undefined && wallClock > 100 * (uptimeSeconds ?? Infinity) + 100,
        extraFamilies: lag === undefined ? undefined : ["stream_consumer_metrics"],
      };
    },

    nodeName: (reply) => reply.samples(IDENTITY_INFO)[0]?.labels.rabbitmq_node,

    lacksDetails: ({ version = "" }) =>
      isRelease(version, { before: "3.10" })
        ? {
            code: "RELEASE_TOO_OLD",
            message: `RabbitMQ ${quoted(version)} has no /metrics/detailed, which came with 3.9.7, so no queue is watched`,
            hint: "set prometheus.return_per_object_metrics = true in rabbitmq.conf, or upgrade the broker",
          }
        : undefined,

    detailFamilies({ version, perObject, extraFamilies: timelyFamilies = [] }, selected) {
      if (perObject) return selected?.filter((name) => CLUSTER_FAMILIES.has(name)) ?? [];
      return (
        selected ?? [
          "queue_coarse_metrics",
          "queue_consumer_count",
          ...(isRelease(version, { before: "4.0" }) ? [] : COUNTER_FAMILIES),
          // Before 4.1 added `queue_info`, only the Raft series show whether this node leads or follows a queue. Later
          // releases print about fifty Raft series for each queue, so they are not requested there.
          ...(isRelease(version, { before: "4.1" }) ? ["ra_metrics"] : []),
          ...timelyFamilies,
        ]
      );
    },

    // `broker.queues.hosted` is needed only in a cluster. A single node leads all its queues, which `broker.queues`
    // counts.
    totalFamilies: (families, role) =>
      role === "peer" && families.some((name) => QUEUE_FAMILIES.includes(name))
        ? ["queue_consumer_count", ...families.filter((name) => name === "ra_metrics")]
        : [],
    tableName: (name, { perObject }) => (perObject ? name.replace(PER_OBJECT, "rabbitmq_detailed_") : name),
    labelOrders: labelOrdersOf,
    queueLabelText,

    quoting(name, version) {
      if (isRelease(version, { before: "3.11" })) return "raw";
      if (/_raft_|_cluster_exchange_|_identity_/.test(name)) {
        return isRelease(version, { from: "4.3", before: "4.4" }) && !name.includes("_identity_") ? "raw" : "unknown";
      }
      return isRelease(version, { from: "3.13" }) ? "escaped" : "unknown";
    },
    keepsHeaders: () => true,

    amend(reply, node, { totals, details }) {
      ignoreRepeatedRaft(reply);
      const prefix = node.perObject ? "rabbitmq_" : "rabbitmq_detailed_";
      if (details) reportCounterFacts(reply, prefix, node, details, Boolean(configured?.includes("exchange_metrics")));
      if (!reply.families.has(`${prefix}queue_info`) && !inferMemberships(reply, prefix, listedStreams?.() ?? []))
        return;
      for (const membership of ["leader", "follower"]) totals?.(amqp.queuesHosted, 0, { membership });
    },

    derive(reply, { perObject }, _, report, out) {
      members.write(out);
      if (listedStreams) report(staticShovelsUp, areLinksUp(reply, [STATIC_SHOVELS]));
      for (const [kind, names] of listedStreams ? [] : Object.entries(LINK_COUNTS)) {
        report(broker.linkUp, areLinksUp(reply, names), { kind, link: "*" });
      }
      const reportLimit = (limit: string, used: string, max: string): void =>
        report(broker.limitUtilization, utilization(reply.value(used), reply.value(max)), { limit });
      reportLimit("file_descriptors", "rabbitmq_process_open_fds", "rabbitmq_process_max_fds");
      reportLimit("memory_watermark", "rabbitmq_process_resident_memory_bytes", "rabbitmq_resident_memory_limit_bytes");
      if (!perObject) return;
      report(perObjectMode, 1);
      const total = (name: string): number => reply.lines(name).reduce((sum, line) => sum + reply.valueAt(line), 0);
      report(broker.ready, total(READY));
      report(broker.unacked, total("rabbitmq_queue_messages_unacked"));
    },
  };
}

/**
 * Returns 1 if all the shovels or federation links that these metrics count are running, 0 if any is not, and
 * `undefined` if there are none.
 */
function areLinksUp(reply: Reply, names: readonly string[]): number | undefined {
  const counts = names.flatMap((name) => reply.samples(name)).filter(({ value }) => value > 0);
  return counts.length > 0
    ? Number(counts.every(({ labels }) => labels.status === "running" || labels.status === "flow"))
    : undefined;
}
