/**
 * Generates Solace's rows in the metrics reference of the manual, from the same tables of SEMP fields that are used for
 * collecting.
 */
import { broker, type Mapping } from "../../catalog/broker.js";
import { solace } from "../../catalog/solace.js";
import type { Limit, Quantity, Table } from "./mapping/fields.js";
import { tables } from "./mapping/tables.js";

function fieldsOf({ path, minus }: Quantity): string {
  const names = [path].flat().map((field) => field.slice(field.lastIndexOf("/") + 1));
  return names.join(" + ") + (minus ? ` - ${minus}` : "");
}

function shareOf({ used, max }: Limit): string {
  const whole = max === "percent" ? "100" : max === "threshold" ? "set-value" : fieldsOf(max.or ?? max);
  return `${Array.isArray(used.path) ? `(${fieldsOf(used)})` : fieldsOf(used)} / ${whole}`;
}

function mappingsOf({ command, fields, limits = [], note }: Table): Mapping[] {
  const values = [...new Set(fields.flatMap(({ metric }) => (metric.hidden ? [] : metric)))].map((metric): Mapping => {
    const own = fields.filter((field) => field.metric === metric);
    const reasons = new Set(own.flatMap(({ labels }) => (labels?.reason ? [`\`${labels.reason}\``] : [])));
    return {
      metric,
      from: `${command}: ${[...new Set(own.map(fieldsOf))].join(", ")}`,
      note: reasons.size > 0 ? `Reasons: ${[...reasons].join(", ")}. ${note ?? ""}`.trim() : note,
    };
  });
  const shares = limits.map((limit) => ({
    metric: broker.limitUtilization,
    from: `${command}: ${shareOf(limit)}`,
    note: `\`limit="${limit.limit}"\`. ${note ?? ""}`.trim(),
  }));
  return [...values, ...shares];
}

const QUEUES = "show queue * detail, show topic-endpoint * detail";
const LINKS =
  "show bridge * detail, show message-vpn * replication detail, show cluster * link *, " +
  "show message-vpn * rest rest-delivery-point * detail, SEMP v2 kafkaReceivers and kafkaSenders";
const TOTAL =
  "Summed over all queues and topic endpoints but replay logs and the partitions of a queue. Absent for an account that sees only some VPNs.";

/** The metrics that the gateway computes from several SEMP fields, and that are therefore not in the field tables. */
const computed: Mapping[] = [
  { metric: broker.up, from: "show redundancy" },
  { metric: broker.info, from: "show version: current-load" },
  { metric: broker.ready, from: `${QUEUES}: num-messages-spooled - total-delivered-unacked-msgs`, note: TOTAL },
  { metric: broker.unacked, from: `${QUEUES}: total-delivered-unacked-msgs`, note: TOTAL },
  {
    metric: broker.queueUnhealthy,
    from: `${QUEUES}: ingress-config-status, egress-config-status`,
    note: "`closed` while ingress is shut down, `paused` while only egress is. Replay logs are exempt.",
  },
  { metric: broker.queuesUnhealthy, from: `${QUEUES}: ingress-config-status, egress-config-status`, note: TOTAL },
  {
    metric: broker.limitThreshold,
    from: "event-thresholds, show snmp trap",
    note: "Beside each utilization for which the broker gives them.",
  },
  { metric: solace.spoolState, from: "show message-spool detail: operational-status" },
  { metric: solace.vpnSlowClients, from: "show client * stats: slow-subscriber" },
  { metric: solace.vpnOmittedClients, from: "show client * stats" },
  { metric: solace.vpnUp, from: "show message-vpn * detail: local-status" },
  { metric: solace.unmatchedTopic, from: "show log no-subscription-match", note: "Up to `max_unmatched_topics`." },
  { metric: solace.queueLost, from: "show queue * stats, where reject-msg-to-sender-on-discard is `No`" },
  ...[broker.linkUp, solace.linkEnabled, solace.linkComplete].map((metric) => ({ metric, from: LINKS })),
  {
    metric: broker.certificateRemaining,
    from: "show ssl server-certificate detail, show bridge * client-certificate",
    note: "`listener` is `server`, or `bridge/VPN/NAME`. The certificate of the chain that expires first counts.",
  },
  { metric: solace.powerRedundant, from: "show hardware details: power-redundancy-config, operational-power-supplies" },
  { metric: solace.alarms, from: "show alarm" },
  ...[solace.interfaceMembers, solace.interfaceComplete].map((metric) => ({ metric, from: "show interface: lag" })),
];

export const solaceMappings: readonly Mapping[] = [...computed, ...Object.values<Table>(tables).flatMap(mappingsOf)];
