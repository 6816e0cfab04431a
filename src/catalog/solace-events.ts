/** The events of Solace's log that both the source and the checks refer to. */

interface Threshold {
  /** The start of the events' names, to which the broker adds `_HIGH` or `_HIGH_CLEAR`. */
  readonly stem: string;
  /** The event that the broker logs when the limit itself is reached. */
  readonly atLimit?: string;
  /**
   * The `limit` label of the matching `broker.limit.utilization` series. `queueLimit` applies when the line names a
   * queue.
   */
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

export const BRIDGE_DOWN = "VPN_BRIDGING_LINK_DOWN";
/** An operator causes this event on purpose, so it is not a fault. */
export const PORT_DISABLED = "SYSTEM_SERVICE_LISTEN_PORT_DISABLE";
