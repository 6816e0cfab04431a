import type { Labels, Metric } from "../../model/metric.js";
import type { Polled, Verdict } from "../../catalog/events.js";
import { broker } from "../../catalog/broker.js";
import { solace } from "../../catalog/solace.js";

interface Threshold {
  /** Its events are `_HIGH` and `_HIGH_CLEAR` after this. */
  readonly stem: string;
  /** The event at the limit itself. */
  readonly atLimit?: string;
  /** The `limit` of the `broker.limit.utilization` that is polled for it, and the same where the line names a queue. */
  readonly limit?: string;
  readonly queueLimit?: string;
}

export const solaceThresholds: readonly Threshold[] = [
  { stem: "SYSTEM_AD_MSG_SPOOL", atLimit: "SYSTEM_AD_MSG_SPOOL_QUOTA_EXCEED", limit: "spool" },
  { stem: "SYSTEM_AD_DISK_USAGE", atLimit: "SYSTEM_AD_DISK_USAGE_EXCEEDED", limit: "spool_disk" },
  {
    stem: "SYSTEM_AD_MSG_COUNT_UTILIZATION",
    atLimit: "SYSTEM_AD_MSG_COUNT_UTILIZATION_EXCEED",
    limit: "message_count",
  },
  { stem: "SYSTEM_AD_SPOOL_FILES", atLimit: "SYSTEM_AD_SPOOL_FILES_EXCEEDED", limit: "spool_files" },
  { stem: "SYSTEM_AD_DELIVERED_UNACKED_MSGS", atLimit: "SYSTEM_AD_DELIVERED_UNACKED_MSGS_EXCEED", limit: "unacked" },
  { stem: "SYSTEM_AD_MSG_CACHE_USAGE", atLimit: "SYSTEM_AD_MAX_MSG_CACHE_USAGE_EXCEEDED", limit: "cache" },
  { stem: "SYSTEM_AD_INGRESS_FLOWS", atLimit: "SYSTEM_AD_MAX_INGRESS_FLOWS_EXCEEDED", limit: "ingress_flows" },
  { stem: "SYSTEM_AD_EGRESS_FLOWS", atLimit: "SYSTEM_AD_MAX_EGRESS_FLOWS_EXCEEDED", limit: "egress_flows" },
  { stem: "SYSTEM_AD_ENDPOINTS", atLimit: "SYSTEM_AD_MAX_ENDPOINTS_EXCEEDED", limit: "endpoints" },
  { stem: "SYSTEM_CHASSIS_DISK_UTILIZATION", atLimit: "SYSTEM_CHASSIS_DISK_UTILIZATION_MAX" },
  { stem: "SYSTEM_CLIENT_ING_MSG_RATE", limit: "ingress_message_rate" },
  { stem: "SYSTEM_CLIENT_EG_MSG_RATE", limit: "egress_message_rate" },
  { stem: "VPN_AD_MSG_SPOOL", atLimit: "VPN_AD_MSG_SPOOL_QUOTA_EXCEED", limit: "vpn_spool", queueLimit: "queue_spool" },
  {
    stem: "VPN_AD_MSG_SPOOL_REJECT_LOW_PRIORITY_MSG_LIMIT",
    atLimit: "VPN_AD_MSG_SPOOL_REJECT_LOW_PRIORITY_MSG_LIMIT_EXCEED",
    queueLimit: "queue_low_priority",
  },
  { stem: "VPN_AD_INGRESS_FLOWS", atLimit: "VPN_AD_MAX_INGRESS_FLOWS_EXCEEDED", limit: "vpn_ingress_flows" },
  { stem: "VPN_AD_EGRESS_FLOWS", atLimit: "VPN_AD_MAX_EGRESS_FLOWS_EXCEEDED", limit: "vpn_egress_flows" },
  { stem: "VPN_AD_ENDPOINTS", atLimit: "VPN_AD_MAX_ENDPOINTS_EXCEEDED", limit: "vpn_endpoints" },
  { stem: "VPN_VPN_ING_MSG_RATE", limit: "vpn_ingress_message_rate" },
  { stem: "VPN_VPN_EG_MSG_RATE", limit: "vpn_egress_message_rate" },
];

/** Parts whose events are `_DOWN` and `_UP` after the stem, and the gauge that is polled for each of them. */
export const solaceParts: readonly { stem: string; up: Metric }[] = [
  { stem: "SYSTEM_CHASSIS_BLADE", up: solace.bladeUp },
  { stem: "SYSTEM_LINK_ADB_LINK", up: solace.mateLinkUp },
  { stem: "SYSTEM_LINK_PATH_TO_DISK_ARRAY", up: solace.diskPathUp },
];

export const solaceSingleEvents: Readonly<Record<string, string>> = {
  CLIENT_CLIENT_EGRESS_MSG_DISCARD: "A slow consumer of direct messages lost some",
  SYSTEM_LOGGING_LOST_EVENTS: "The broker dropped events before it logged them, so the counts are short",
};

export const solaceEventNames: readonly string[] = [
  ...solaceThresholds.flatMap(({ stem, atLimit }) => [`${stem}_HIGH`, `${stem}_HIGH_CLEAR`, atLimit ?? []].flat()),
  ...solaceParts.flatMap(({ stem }) => [`${stem}_DOWN`, `${stem}_UP`]),
  ...Object.keys(solaceSingleEvents),
];

export const solaceVerdict: Verdict = ({ event, ...subject }, polled, role) => {
  // The spool has moved to the mate, in whose log its states will end.
  if ((role === "standby" || role === "monitor") && /^(?:SYSTEM|VPN)_AD_/.test(event!)) return "gone";
  const part = solaceParts.find(({ stem }) => event === `${stem}_DOWN`);
  if (part) {
    const worst = polled(part.up);
    return worst === undefined ? undefined : worst === 0;
  }
  const threshold = solaceThresholds.find(({ stem }) => event === `${stem}_HIGH`);
  if (subject.queue === undefined) return threshold?.limit ? isHigh(threshold.limit, subject, polled) : undefined;
  // A queue that is deleted while it is full never logs that it cleared.
  if (polled(broker.queueDepth, subject) === undefined) {
    return polled(broker.queues) === 0 || polled(broker.queueDepth) !== undefined ? "gone" : undefined;
  }
  return threshold?.queueLimit ? isHigh(threshold.queueLimit, subject, polled) : undefined;
};

/** Between the broker's two thresholds, only the log knows from which side the value came. */
function isHigh(limit: string, subject: Labels, polled: Polled): boolean | undefined {
  const labels = { ...subject, limit };
  const used = polled(broker.limitUtilization, labels) ?? NaN;
  const level = (name: string): number | undefined => polled(broker.limitThreshold, { ...labels, level: name });
  if (used >= (level("set") ?? 1)) return true;
  return used <= (level("clear") ?? 0) ? false : undefined;
}
