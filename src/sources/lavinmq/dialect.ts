import { isRelease } from "../amqp/mapping.js";
import { lavinmqQuirks, lavinmqSeries } from "./mapping.js";
import { broker } from "../../catalog/broker.js";
import { readMaxMapCount } from "../host/kernel-files.js";
import { utilization, type DetailFamily, type MetricsDialect, type Ports } from "../amqp/dialect.js";
import { labelOrder, type LabelOrder } from "../amqp/names/label-text.js";
import { withhold } from "../amqp/lines.js";

const family = (names: string): DetailFamily => ({ names: new RegExp(`^lavinmq_detailed_(?:${names})`) });
const FAMILIES = new Map([
  ["queue_coarse_metrics", family("queue_(?:messages|deduplication)")],
  ["queue_consumer_count", family("queue_consumers")],
  ["vhost_message_stats", family("vhost_")],
  ["connection_churn_metrics", family("(?:connections|channels|queues|consumers)_")],
  ["connection_coarse_metrics", family("connection_")],
  ["connection_metrics", family("connection_")],
  ["channel_metrics", family("channel_|messages_unacked")],
  ["exchange_metrics", family("exchange_")],
]);
const TOTAL_FAMILIES = ["vhost_message_stats", "connection_churn_metrics"];
const DEFAULT_FAMILIES = ["queue_coarse_metrics", "queue_consumer_count", ...TOTAL_FAMILIES];

const labels = (...keys: string[]): LabelOrder[] => [labelOrder(", ", ...keys)];
const LABEL_ORDERS: [RegExp, LabelOrder[]][] = [
  [/^lavinmq_detailed_queue_/, labels("queue", "vhost")],
  [/^lavinmq_detailed_exchange_/, labels("exchange", "vhost")],
  [/^lavinmq_detailed_vhost_/, labels("vhost")],
  [/^lavinmq_detailed_(?:channel_|messages_unacked)/, labels("channel", "vhost", "connection")],
];

const OPEN_FILES = "lavinmq_process_open_fds";
const HEAP = "lavinmq_gc_heap_size_bytes";
const FOLLOWERS = "lavinmq_total_connected_followers";

const ROUNDS_PER_SYSCTL = 8;
const HSTS = "strict-transport-security";

/** LavinMQ's management port also serves `/metrics`, but only with a login. */
const ports: Ports = {
  startHint:
    "check that LavinMQ runs (a cluster node opens no port until it has seen a leader, and metrics_http_bind is loopback by default)",
  managementFailures: ["LOGIN_REFUSED"],
  managementFault: "LavinMQ's management port, where a follower relays the leader's numbers as its own",
  isManagement({ status, headers }) {
    if (status === 200) return String(headers["content-type"]).includes("json");
    // LavinMQ's 401 has no `WWW-Authenticate` header, and a proxy's does.
    return status === 401 && HSTS in headers && !("www-authenticate" in headers);
  },
  // A required login or an HSTS header suggests the management port but does not prove it, because a proxy in front of
  // the metrics port can add both.
  mayBeManagement: (headers, hasLogin) => !("lavinmq-version" in headers) && (HSTS in headers || hasLogin),
};

/** @param hostRoot Where the root of the broker's host is mounted, if the gateway runs on that host. */
export function lavinmqDialect(hostRoot: string | undefined): MetricsDialect {
  let rounds = 0;
  let maxMaps: number | undefined;
  return {
    product: "LavinMQ",
    ports,
    series: lavinmqSeries,
    quirks: lavinmqQuirks,
    clusterRole: "leader",
    steadyNames: /^lavinmq_(?:(?:connections|channels|queues?|process|disk|gc|global|identity)_|uptime$|mfile_count$)/,
    families: FAMILIES,

    identify(reply, headers) {
      const identity = reply.samples("lavinmq_identity_info")[0];
      const uptimeSeconds = reply.value("lavinmq_uptime");
      const serving = identity !== undefined || uptimeSeconds !== undefined;
      if (!serving && reply.value(HEAP) === undefined) return undefined;
      return {
        version: identity?.labels.lavinmq_version ?? headers["lavinmq-version"]?.toString(),
        serving,
        clustered: !serving || (reply.value(FOLLOWERS) ?? 0) > 0,
        uptimeSeconds,
      };
    },

    // Despite its name, the label `lavinmq_cluster` holds the host's name.
    nodeName: (reply) => reply.samples("lavinmq_identity_info")[0]?.labels.lavinmq_cluster,
    detailFamilies: (_, configured) => configured ?? DEFAULT_FAMILIES,
    totalFamilies: (families) => families.filter((name) => TOTAL_FAMILIES.includes(name)),
    tableName: (name) => name,
    labelOrders: (name) => LABEL_ORDERS.find(([names]) => names.test(name))?.[1],
    queueLabelText: ({ vhost, name }) => `queue="${name}", vhost="${vhost}"`,
    quoting: (_, version) => (isRelease(version, { before: "2.10" }) ? "raw" : "unknown"),
    keepsHeaders: (version) => !isRelease(version, { before: "2.7" }),
    // LavinMQ reports -1 open file descriptors when it cannot count them, so that sample is dropped.
    amend: (reply) => withhold(reply, OPEN_FILES, (value) => value < 0),

    derive(reply, _, role, report) {
      if (role === "leader") report(broker.replicasConnected, reply.value(FOLLOWERS));
      const files = utilization(reply.value(OPEN_FILES), reply.value("lavinmq_process_max_fds"));
      report(broker.limitUtilization, files, { limit: "file_descriptors" });
      const memory = reply.value("lavinmq_resident_memory_limit_bytes");
      const resident = reply.value("lavinmq_process_resident_memory_bytes");
      report(broker.limitUtilization, utilization(resident, memory), { limit: "memory" });
      report(broker.limitUtilization, utilization(reply.value(HEAP), memory), { limit: "memory_heap" });
      const maps = reply.value("lavinmq_mfile_count");
      if (maps === undefined || hostRoot === undefined) return;
      if (rounds++ % ROUNDS_PER_SYSCTL === 0) maxMaps = readMaxMapCount(hostRoot);
      report(broker.limitUtilization, utilization(maps, maxMaps), { limit: "memory_maps" });
    },
  };
}
