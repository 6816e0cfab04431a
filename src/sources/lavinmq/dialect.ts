import { isRelease } from "../amqp/mapping.js";
import { lavinmqQuirks, lavinmqRows } from "./mapping.js";
import { broker } from "../../catalog/broker.js";
import { readMaxMapCount } from "../host/kernel-files.js";
import { share, type DetailFamily, type Dialect } from "../amqp/dialect.js";
import { layout, type Layout } from "../amqp/names/label-text.js";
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

const labels = (...keys: string[]): Layout[] => [layout(", ", ...keys)];
const LAYOUTS: [RegExp, Layout[]][] = [
  [/^lavinmq_detailed_queue_/, labels("queue", "vhost")],
  [/^lavinmq_detailed_exchange_/, labels("exchange", "vhost")],
  [/^lavinmq_detailed_vhost_/, labels("vhost")],
  [/^lavinmq_detailed_(?:channel_|messages_unacked)/, labels("channel", "vhost", "connection")],
];

const OPEN_FILES = "lavinmq_process_open_fds";
const FOLLOWERS = "lavinmq_total_connected_followers";

/** @param hostRoot Where the root of the broker's host is mounted, if the gateway runs on that host. */
export function lavinmqDialect(hostRoot: string | undefined): Dialect {
  return {
    product: "LavinMQ",
    rows: lavinmqRows,
    quirks: lavinmqQuirks,
    clusterRole: "leader",
    steadyNames: /^lavinmq_(?:(?:connections|channels|queues?|process|disk|gc|global|identity)_|uptime$|mfile_count$)/,
    families: FAMILIES,

    sight(reply, versionHeader) {
      const identity = reply.samples("lavinmq_identity_info")[0];
      const uptimeSeconds = reply.value("lavinmq_uptime");
      const serving = identity !== undefined || uptimeSeconds !== undefined;
      if (!serving && reply.value("lavinmq_gc_heap_size_bytes") === undefined) return undefined;
      return {
        version: identity?.labels.lavinmq_version ?? versionHeader,
        serving,
        clustered: !serving || (reply.value(FOLLOWERS) ?? 0) > 0,
        uptimeSeconds,
      };
    },

    detailFamilies: (_, configured) => configured ?? DEFAULT_FAMILIES,
    totalFamilies: (families) => families.filter((name) => TOTAL_FAMILIES.includes(name)),
    tableName: (name) => name,
    layouts: (name) => LAYOUTS.find(([names]) => names.test(name))?.[1],
    queueLabelText: ({ vhost, name }) => `queue="${name}", vhost="${vhost}"`,
    quoting: (_, version) => (isRelease(version, { before: "2.10" }) ? "raw" : "unknown"),
    keepsHeaders: (version) => !isRelease(version, { before: "2.7" }),
    // LavinMQ says -1 when it cannot count its files.
    amend: (reply) => withhold(reply, OPEN_FILES, (value) => value < 0),

    derive(reply, _, role, report) {
      if (role === "leader") report(broker.replicasConnected, reply.value(FOLLOWERS));
      const files = share(reply.value(OPEN_FILES), reply.value("lavinmq_process_max_fds"));
      report(broker.limitUtilization, files, { limit: "file_descriptors" });
      const maps = reply.value("lavinmq_mfile_count");
      if (maps === undefined || hostRoot === undefined) return;
      report(broker.limitUtilization, share(maps, readMaxMapCount(hostRoot)), { limit: "memory_maps" });
    },
  };
}
