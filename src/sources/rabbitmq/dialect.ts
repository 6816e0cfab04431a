import { amqp, isRelease } from "../amqp/mapping.js";
import { INFERRED, rabbitmqQuirks, rabbitmqRows } from "./mapping.js";
import { broker } from "../../catalog/broker.js";
import type { Reply } from "../../formats/prometheus/reply.js";
import type { QueueName } from "../amqp/management/queue-names.js";
import { share, type DetailFamily, type Dialect } from "../amqp/dialect.js";
import { layout, type Layout } from "../amqp/names/label-text.js";
import { addLines, findLabelText, hasLabels, labelTextOf, linesOf } from "../amqp/lines.js";

const family = (names: string, transient = false): DetailFamily => ({
  names: new RegExp(`^rabbitmq_(?:detailed|cluster)_(?:${names})`),
  transient,
});
/** The only families that `/metrics` lacks in per-object mode. */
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
const QUEUE_FAMILIES = ["queue_coarse_metrics", "queue_consumer_count", "queue_metrics"];

const labels = (...keys: string[]): Layout => layout(",", ...keys);
const IDENTITY = ["rabbitmq_node", "rabbitmq_cluster", "rabbitmq_cluster_permanent_id"];
/** The first rule that matches counts. Of its layouts, the longest comes first. */
const LAYOUTS: [RegExp, Layout[]][] = [
  [/^rabbitmq_identity_info$/, [labels(...IDENTITY, "rabbitmq_endpoint"), labels(...IDENTITY)]],
  [/_detailed_queue_info$/, [labels("vhost", "queue", "queue_type", "membership")]],
  [/_detailed_queue_messages_published/, [labels("channel", "queue_vhost", "queue", "exchange_vhost", "exchange")]],
  [/_detailed_queue_exchange_/, [labels("vhost", "exchange", "queue")]],
  [/_detailed_(?:queue_|stream_(?!consumer))|^(?:depth|Raft) /, [labels("vhost", "queue")]],
  [/_detailed_raft_/, [labels("vhost", "queue"), labels("queue", "vhost")]],
  [/_detailed_channel_messages_(?:published|confirmed|unroutable)/, [labels("channel", "vhost", "exchange")]],
  [/_detailed_channel_(?:get|messages_(?:delivered|redelivered|acked))/, [labels("channel", "vhost", "queue")]],
  [/_detailed_exchange_/, [labels("vhost", "exchange")]],
  [/_cluster_exchange_/, [labels("vhost", "exchange", "type")]],
  [/_cluster_vhost_/, [labels("vhost")]],
];

/** In per-object mode these are what `/metrics/detailed` prints, but under the names of the totals. */
const PER_OBJECT = /^rabbitmq_(?=queue_(?!index)|(?:channel|connection|consumer|exchange|stream|raft)_)/;
/** Command-line tools and shells join the Erlang cluster too. */
const VISITOR = /^(?:rabbitmq(?:cli|ctl)|rabbit\w*prelaunch|rem(?:sh)?[-_\d])/;
const READY = "rabbitmq_queue_messages_ready";

function queueLabelText({ vhost, name }: QueueName): string {
  return `vhost="${vhost}",queue="${name}"`;
}

export function rabbitmqDialect(): Dialect {
  let sawTables = false;

  function showsCluster(reply: Reply): boolean {
    if ((reply.value("rabbitmq_unreachable_cluster_peers_count") ?? 0) > 0) return true;
    if (reply.samples("erlang_vm_dist_node_state").some(({ labels }) => !VISITOR.test(labels.peer ?? ""))) return true;
    if (sawTables) return false;
    // Before 4.0, the only trace of peers that were dead when the gateway started is the tables kept for each node.
    sawTables = true;
    const nodes = reply
      .samples("erlang_mnesia_tablewise_size")
      .flatMap(({ labels }) => /^tracked_connection_on_node_(.+)/.exec(labels.table ?? "")?.[1] ?? []);
    return nodes.length > 1;
  }

  return {
    product: "RabbitMQ",
    rows: rabbitmqRows,
    quirks: rabbitmqQuirks,
    clusterRole: "peer",
    steadyNames:
      /^rabbitmq_(?:(?:connections|channels|queues|process|disk|alarms)_|queue_messages|global_messages_rec)/,
    families: FAMILIES,

    sight(reply, _, known) {
      const build = reply.samples("rabbitmq_build_info")[0];
      const uptimeSeconds = reply.value("rabbitmq_erlang_uptime_seconds");
      if (!build && uptimeSeconds === undefined) return undefined;
      const [ready] = linesOf(reply, READY);
      const wallClock = reply.value("erlang_vm_statistics_wallclock_time_seconds_total");
      return {
        version: build?.labels.rabbitmq_version,
        serving: true,
        clustered: known.clustered || showsCluster(reply),
        uptimeSeconds,
        perObject: ready === undefined ? reply.families.has(READY) : hasLabels(reply, ready),
        // Uptime lags the wall clock by a few seconds at most.
        millisecondTimes: wallClock !== undefined && wallClock > 100 * (uptimeSeconds ?? Infinity) + 100,
      };
    },

    detailFamilies({ version, perObject }, configured) {
      if (perObject) return configured?.filter((name) => CLUSTER_FAMILIES.has(name)) ?? [];
      return (
        configured ?? [
          "queue_coarse_metrics",
          "queue_consumer_count",
          ...(isRelease(version, { before: "4.0" }) ? [] : ["queue_delivery_metrics"]),
          // Only before `queue_info`: since then Raft has some fifty series for each queue.
          ...(isRelease(version, { before: "4.1" }) ? ["ra_metrics"] : []),
        ]
      );
    },

    // A node without peers leads all its queues, which `broker.queues` counts already.
    totalFamilies: (families, role) =>
      role === "peer" && families.some((name) => QUEUE_FAMILIES.includes(name))
        ? ["queue_consumer_count", ...families.filter((name) => name === "ra_metrics")]
        : [],
    tableName: (name, { perObject }) => (perObject ? name.replace(PER_OBJECT, "rabbitmq_detailed_") : name),
    layouts: (name) => LAYOUTS.find(([names]) => names.test(name))?.[1],
    queueLabelText,

    quoting(name, version) {
      if (isRelease(version, { before: "3.11" })) return "raw";
      if (/_raft_|_cluster_exchange_|_identity_/.test(name)) {
        return isRelease(version, { from: "4.3", before: "4.4" }) && !name.includes("_identity_") ? "raw" : "unknown";
      }
      return isRelease(version, { from: "3.13" }) ? "escaped" : "unknown";
    },
    keepsHeaders: () => true,

    amend(reply, { perObject }, totals, streams) {
      const prefix = perObject ? "rabbitmq_" : "rabbitmq_detailed_";
      if (!reply.families.has(`${prefix}queue_info`) && !inferMemberships(reply, prefix, streams())) return;
      for (const membership of ["leader", "follower"]) totals?.(amqp.queuesHosted, 0, { membership });
    },

    derive(reply, { perObject }, _, report) {
      const utilization = (limit: string, used: string, most: string): void =>
        report(broker.limitUtilization, share(reply.value(used), reply.value(most)), { limit });
      utilization("file_descriptors", "rabbitmq_process_open_fds", "rabbitmq_process_max_fds");
      utilization("memory_watermark", "rabbitmq_process_resident_memory_bytes", "rabbitmq_resident_memory_limit_bytes");
      if (!perObject) return;
      const total = (name: string): number =>
        linesOf(reply, name).reduce((sum, line) => sum + reply.table.values[line]!, 0);
      report(broker.ready, total(READY));
      report(broker.unacked, total("rabbitmq_queue_messages_unacked"));
    },
  };
}

/** Only a queue's leader reports its depth and consumers, while every member has Raft series. False if it cannot tell. */
function inferMemberships(reply: Reply, prefix: string, streams: readonly QueueName[]): boolean {
  const raft = `${prefix}raft_term_total`;
  const led = [`${prefix}queue_messages`, `${prefix}queue_consumers`].find((name) => reply.families.has(name));
  if (led === undefined || !reply.families.has(raft)) return false;

  const queuesOf = (name: string): number[] => linesOf(reply, name).map((line) => labelTextOf(reply, line));
  const { offsets } = reply.table.labels.data;
  // The Raft series without labels is RabbitMQ's own.
  const members = new Set(queuesOf(raft).filter((text) => offsets[text + 1]! > offsets[text]!));
  const streamTexts = new Set(streams.flatMap(printings).map((text) => findLabelText(reply, text)));
  const quorumLeaders: number[] = [];
  const streamLeaders: number[] = [];
  const otherLeaders: number[] = [];
  for (const queue of queuesOf(led)) {
    (members.delete(queue) ? quorumLeaders : streamTexts.has(queue) ? streamLeaders : otherLeaders).push(queue);
  }
  addLines(reply, INFERRED.quorumLeader, quorumLeaders);
  addLines(reply, INFERRED.streamLeader, streamLeaders);
  addLines(reply, INFERRED.otherLeader, otherLeaders);
  addLines(reply, INFERRED.quorumFollower, [...members]);
  return true;
}

/** A queue's labels as a release prints them that does not escape names, and as one that does. */
function printings(queue: QueueName): string[] {
  const escaped = (text: string): string => text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
  return [queue, { vhost: escaped(queue.vhost), name: escaped(queue.name) }].map((one) => `{${queueLabelText(one)}}`);
}
