/** Maps the SEMP fields about the node as a whole to metrics: redundancy, the spool and the platform. */
import { broker } from "../../../catalog/broker.js";
import { solace } from "../../../catalog/solace.js";
import {
  byLabel,
  EGRESS,
  FALSE,
  INGRESS,
  KB,
  MB,
  OWNER_ONLY,
  TRUE,
  UP,
  YES,
  type Field,
  type Limit,
  type Table,
} from "./fields.js";

const ENABLED = /^Enabled/;
const READY = /(?<!Not[ -]?)Ready/;
const OK = /^ok$/i;
const EGRESS_FLOWS = ["active-flow-count", "inactive-flow-count", "browser-flow-count"];

function percentLimit(limit: string, path: string, threshold?: string): Limit {
  return { limit, used: { path }, max: "percent", threshold };
}

export function countLimit(limit: string, used: string | string[], max: string, threshold: string): Limit {
  // The `-effective` field is the VPN's maximum after the broker's own maximum has capped it.
  return { limit, used: { path: used }, max: { path: `${max}-effective`, or: { path: max } }, threshold };
}

export function rateLimit(limit: string, direction: string): Limit {
  const used = { path: `stats/average-${direction}-rate-per-minute` };
  return { limit, used, max: "threshold", threshold: `${direction}-message-rate` };
}

function memory(pool: string): Table {
  const field = (metric: Field["metric"], path: string): Field => ({ metric, path, scale: KB, labels: { pool } });
  return {
    command: "show memory",
    fields: [
      field(solace.memorySize, "total-in-kb"),
      field(solace.memoryUsed, "used-in-kb"),
      ...(pool === "physical" ? [field(solace.memoryCached, "cached-in-kb")] : []),
    ],
  };
}

function storage(size: string, used: string, available: string): Field[] {
  return [
    { metric: solace.storageSize, path: size, scale: KB },
    { metric: solace.storageUsed, path: used, scale: KB },
    { metric: solace.storageAvailable, path: available, scale: KB },
  ];
}

export const nodeTables = {
  version: { command: "show version", fields: [{ metric: broker.uptime, path: "uptime/total-secs" }] },
  redundancy: {
    command: "show redundancy",
    fields: [{ metric: solace.redundancyEnabled, path: "config-status", is: ENABLED }],
  },
  group: { command: "show redundancy", fields: [{ metric: solace.redundancyUp, path: "redundancy-status", is: UP }] },
  mate: {
    command: "show redundancy",
    fields: [
      { metric: solace.mateLinkUp, path: "oper-status/adb-link-up", is: TRUE, labels: { signal: "link" } },
      { metric: solace.mateLinkUp, path: "oper-status/adb-hello-up", is: TRUE, labels: { signal: "hello" } },
    ],
  },
  configSync: {
    command: "show config-sync",
    fields: [
      { metric: solace.configSyncEnabled, path: "status/admin-status", is: ENABLED },
      { metric: solace.configSyncUp, path: "status/oper-status", is: UP, unless: ["status/admin-status", /^Shutdown/] },
    ],
  },

  spoolHealth: {
    command: "show message-spool detail",
    fields: [
      {
        metric: solace.spoolUp,
        path: "operational-status",
        is: /^AD-(?:Active|Standby)$/,
        unless: ["config-status", /^(?:Disabled|Shutdown)/],
      },
      { metric: solace.spoolOnDiskArray, path: "using-internal-disk", is: FALSE },
    ],
  },
  spool: {
    command: "show message-spool detail",
    note: OWNER_ONLY,
    fields: [
      { metric: broker.spoolMessages, path: "total-messages-currently-spooled" },
      { metric: broker.spoolUsage, path: "current-persist-usage", scale: MB },
      { metric: broker.queues, path: "message-spool-entities-used-by-queue" },
      { metric: broker.consumers, path: EGRESS_FLOWS },
      { metric: solace.topicEndpoints, path: "message-spool-entities-used-by-dte" },
      { metric: solace.spoolQuota, path: "max-disk-usage", scale: MB },
      { metric: solace.spoolFlows, path: "ingress-flow-count", labels: INGRESS },
      { metric: solace.spoolFlows, path: EGRESS_FLOWS, labels: EGRESS },
      { metric: solace.spoolDatapathUp, path: "datapath-up", is: TRUE },
      { metric: solace.spoolSynchronized, path: "synchronization-status", is: /^Synced$/ },
    ],
    thresholds: "event-configuration/event-thresholds",
    limits: [
      countLimit("spool", "current-persist-usage", "max-disk-usage", "spool-usage"),
      percentLimit("spool_disk", "active-disk-partition-usage", "disk-usage"),
      percentLimit("message_count", "message-count-utilization-percentage", "message-count"),
      percentLimit("spool_files", "spool-files-utilization-percentage", "spool-files"),
      percentLimit("unacked", "delivered-unacked-msgs-utilization-percentage", "delivered-unacked"),
      countLimit("cache", "current-cache-usage", "max-cache-usage", "cache-usage"),
      countLimit("ingress_flows", "ingress-flow-count", "ingress-flows-allowed", "ingress-flows"),
      countLimit("egress_flows", EGRESS_FLOWS, "flows-allowed", "egress-flows"),
      countLimit(
        "endpoints",
        ["message-spool-entities-used-by-queue", "message-spool-entities-used-by-dte"],
        "message-spool-entities-allowed-by-qendpt",
        "endpoints",
      ),
      countLimit("transacted_sessions", "transacted-sessions-used", "max-transacted-sessions", "transacted-sessions"),
      countLimit("transactions", "transactions-used", "max-transactions", "transactions"),
    ],
  },
  clientLimits: {
    command: "show stats client, show system, show snmp trap",
    note: "The message rates only on appliances.",
    fields: [],
    limits: [
      countLimit("connections", "stats/total-clients-connected", "max-connections", "connections"),
      rateLimit("ingress_message_rate", "ingress"),
      rateLimit("egress_message_rate", "egress"),
    ],
  },

  chassis: {
    command: "show hardware details",
    fields: [{ metric: solace.powerSupplies, path: "power-redundancy/operational-power-supplies" }],
  },
  powerModule: {
    command: "show hardware details",
    fields: [{ metric: solace.powerModuleUp, path: "power-module-status", is: OK }],
  },
  sensor: {
    command: "show environment",
    fields: [
      { metric: solace.sensorUp, path: "status", is: OK },
      { metric: solace.sensorTemperature, path: "value", unless: ["type", /^(?!Temperature$)/] },
      { metric: solace.sensorVoltage, path: "value", unless: ["type", /^(?!Voltage$)/] },
      { metric: solace.sensorFanSpeed, path: "value", scale: 1 / 60, unless: ["type", /^(?!Fan speed$)/] },
    ],
  },
  clock: {
    command: "show clock detail",
    fields: [{ metric: solace.ntpReachable, path: "ntp-server-reachable", is: TRUE, unless: ["admin-state", FALSE] }],
  },
  networkInterface: {
    command: "show interface",
    fields: [
      { metric: solace.interfaceEnabled, path: "enabled", is: YES },
      { metric: solace.interfaceUp, path: "oper-status", is: UP, unless: ["enabled", /^no$/i] },
      { metric: solace.interfaceLinkDetected, path: "eth/link-detected", is: YES },
      ...byLabel(solace.interfaceBytes, "direction", { ingress: "stats/rx-bytes", egress: "stats/tx-bytes" }),
      ...byLabel(solace.interfacePackets, "direction", { ingress: "stats/rx-pkts", egress: "stats/tx-pkts" }),
    ],
  },
  configSyncTable: {
    command: "show config-sync database",
    fields: [
      { metric: solace.tableInSync, path: "sync-state", is: /^In-Sync$/i, unless: ["sync-state", /^Down$/i] },
      { metric: solace.tableStateAge, path: "time-in-state-seconds" },
    ],
  },
  blade: {
    command: "show hardware details",
    fields: [
      { metric: solace.bladeUp, path: "operational-state-up", is: TRUE },
      { metric: solace.bladeFlashReady, path: "flash-card-state", is: READY },
      { metric: solace.bladePowerUp, path: "power-module-state", is: OK },
      { metric: solace.bladeMateLinkUp, path: "mate-link-1-state", is: OK, labels: { port: "1" } },
      { metric: solace.bladeMateLinkUp, path: "mate-link-2-state", is: OK, labels: { port: "2" } },
    ],
  },
  diskPath: {
    command: "show hardware details",
    fields: [{ metric: solace.diskPathUp, path: "operational-state", is: /^Online$/ }],
  },
  lun: { command: "show hardware details", fields: [{ metric: solace.lunReady, path: "state", is: READY }] },
  raid: {
    command: "show disk detail",
    fields: [
      {
        metric: solace.raidRedundant,
        path: "raid-state",
        is: /^in fully redundant/i,
        unless: ["raid-state", /^Disabled$/i],
      },
      { metric: solace.raidReloadRequired, path: "reload-required", is: /^(?!(?:false|no)$)/i },
    ],
  },
  internalDisk: {
    command: "show disk detail",
    fields: [{ metric: solace.diskUp, path: "state", is: UP, unless: ["administrative-state-enabled", FALSE] }],
  },
  fileSystem: {
    command: "show disk detail, show snmp trap",
    note: "On appliances, with the mount point in `disk`.",
    fields: storage("blocks", "used", "available"),
    limits: [percentLimit("chassis_disk", "use", "disk-utilization")],
  },
  volume: {
    command: "show storage-element *",
    note: "On software brokers, with the element's name in `disk`.",
    fields: storage("total-blocks", "used-blocks", "available-blocks"),
    limits: [percentLimit("storage", "used-percentage")],
  },
  latency: {
    command: "show system health",
    fields: ["disk", "compute", "network", "mate-link"].flatMap((subject) =>
      ["current", "average", "minimum", "maximum"].map((statistic) => ({
        metric: solace.latency,
        path: `health/${subject}-latency-${statistic}-value`,
        scale: 1e-6,
        labels: { subject: subject.replace("-", "_"), statistic },
      })),
    ),
  },
  physicalMemory: memory("physical"),
  subscriptionsMemory: memory("subscriptions"),
} as const satisfies Record<string, Table>;
