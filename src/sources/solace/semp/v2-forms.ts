/** Converts SEMP v2's objects to SEMP v1's field names, so that the same mapping tables work for both. */
import type { Tree } from "../xml/element.js";

export type Scalar = string | number | boolean;
/** The fields of one v2 object. A nested field has a dotted name, such as `msgs.count`. */
export type Attributes = Readonly<Partial<Record<string, Scalar>>>;

/** How to get a listing's objects of one VPN from SEMP v2. */
export interface V2Form {
  /** The collection's path under `/msgVpns/NAME`. */
  readonly path: string;
  readonly select?: string;
  readonly convert: (object: Attributes) => Tree;
}

function either(flag: Scalar | undefined, yes: string, no: string): string | undefined {
  return flag === undefined ? undefined : flag === true ? yes : no;
}

function thresholds(object: Attributes, stems: Record<string, string>): Tree {
  return {
    "event-thresholds": Object.entries(stems).map(([name, stem]) => {
      const field = (key: string): Scalar | undefined => object[`event${stem}Threshold.${key}`];
      return {
        name,
        "set-percentage": field("setPercent"),
        "clear-percentage": field("clearPercent"),
        "set-value": field("setValue"),
        "clear-value": field("clearValue"),
      };
    }),
  };
}

/** The v2 attribute for each of v1's rate fields. */
export const RATES = {
  "current-ingress-rate-per-second": "rxMsgRate",
  "current-egress-rate-per-second": "txMsgRate",
  "current-ingress-byte-rate-per-second": "rxByteRate",
  "current-egress-byte-rate-per-second": "txByteRate",
  "average-ingress-rate-per-minute": "averageRxMsgRate",
  "average-egress-rate-per-minute": "averageTxMsgRate",
  "average-ingress-byte-rate-per-minute": "averageRxByteRate",
  "average-egress-byte-rate-per-minute": "averageTxByteRate",
};

/** The v2 attribute for each of v1's counters of a queue or topic endpoint. */
export const ENDPOINT_COUNTERS = {
  "total-messages-spooled": "spooledMsgCount",
  "total-bytes-spooled": "spooledByteCount",
  "messages-redelivered": "redeliveredMsgCount",
  "spool-usage-exceeded": "maxMsgSpoolUsageExceededDiscardedMsgCount",
  "max-message-size-exceeded": "maxMsgSizeExceededDiscardedMsgCount",
  "spool-shutdown-discard": "disabledDiscardedMsgCount",
  "user-profile-deny-guaranteed": "clientProfileDeniedDiscardedMsgCount",
  "no-local-delivery-discard": "noLocalDeliveryDiscardedMsgCount",
  "destination-group-error": "destinationGroupErrorDiscardedMsgCount",
  "low-priority-msg-congestion-discard": "lowPriorityMsgCongestionDiscardedMsgCount",
  "total-deleted-messages": "deletedMsgCount",
  "total-ttl-expired-discard-messages": "maxTtlExpiredDiscardedMsgCount",
  "total-ttl-expired-to-dmq-messages": "maxTtlExpiredToDmqMsgCount",
  "total-ttl-expired-to-dmq-failures": "maxTtlExpiredToDmqFailedMsgCount",
  "max-redelivery-exceeded-discard-messages": "maxRedeliveryExceededDiscardedMsgCount",
  "max-redelivery-exceeded-to-dmq-messages": "maxRedeliveryExceededToDmqMsgCount",
  "max-redelivery-exceeded-to-dmq-failures": "maxRedeliveryExceededToDmqFailedMsgCount",
  "total-ttl-exceeded-discard-messages": "maxTtlExceededDiscardedMsgCount",
  "high-message-id-ack-received": "highestAckedMsgId",
  "low-message-id-ack-received": "lowestAckedMsgId",
};

const renamed = (object: Attributes, attributes: Record<string, string>): Tree =>
  Object.fromEntries(Object.entries(attributes).map(([field, attribute]) => [field, object[attribute]]));

const rates = (object: Attributes): Tree => renamed(object, RATES);

const traffic = (object: Attributes): Tree => ({
  ...rates(object),
  "total-client-messages-received": object.rxMsgCount,
  "total-client-messages-sent": object.txMsgCount,
  "total-client-bytes-received": object.rxByteCount,
  "total-client-bytes-sent": object.txByteCount,
  "client-data-messages-received": object.dataRxMsgCount,
  "client-data-messages-sent": object.dataTxMsgCount,
  "client-data-bytes-received": object.dataRxByteCount,
  "client-data-bytes-sent": object.dataTxByteCount,
  "ingress-discards": {
    "total-ingress-discards": object.discardedRxMsgCount ?? object.rxDiscardedMsgCount,
    "no-subscription-match": object.noSubscriptionMatchRxDiscardedMsgCount,
    "topic-parse-error": object.topicParseErrorRxDiscardedMsgCount,
    "publish-topic-acl": object.publishTopicAclRxDiscardedMsgCount,
    "msg-spool-discards": object.msgSpoolRxDiscardedMsgCount,
  },
  "egress-discards": { "total-egress-discards": object.discardedTxMsgCount ?? object.txDiscardedMsgCount },
});

/** The value of v1's `reject-msg-to-sender-on-discard` for a queue or topic endpoint. */
export const rejectsToSender = (object: Attributes): string =>
  object.rejectMsgToSenderOnDiscardBehavior === "never" ? "No" : "Yes";

const endpoint = (object: Attributes): Tree => ({
  name: object.queueName ?? object.topicEndpointName,
  info: {
    "message-vpn": object.msgVpnName,
    "ingress-config-status": either(object.ingressEnabled, "Up", "Down"),
    "egress-config-status": either(object.egressEnabled, "Up", "Down"),
    // The depth is `msgs.count`. `spooledMsgCount` is a counter of every message that the queue ever took.
    "num-messages-spooled": object["msgs.count"],
    "total-delivered-unacked-msgs": object.txUnackedMsgCount,
    "bind-count": object["txFlows.count"],
    "current-spool-usage-in-bytes": object.msgSpoolUsage,
    "high-water-mark-in-bytes": object.msgSpoolPeakUsage,
    quota: object.maxMsgSpoolUsage ?? object.maxSpoolUsage,
    durable: object.durable,
    "respect-ttl": either(object.respectTtlEnabled, "Yes", "No"),
    "max-ttl": object.maxTtl,
    "max-redelivery": object.maxRedeliveryCount,
    "dead-message-queue": object.deadMsgQueue,
    "reject-low-priority-msg": either(object.rejectLowPriorityMsgEnabled, "Yes", "No"),
    "reject-low-priority-msg-limit": object.rejectLowPriorityMsgLimit,
    "reject-msg-to-sender-on-discard": rejectsToSender(object),
    event: thresholds(object, {
      "spool-usage": object.queueName === undefined ? "SpoolUsage" : "MsgSpoolUsage",
      "reject-low-priority-msg-limit": "RejectLowPriorityMsgLimit",
    }),
  },
  stats: {
    "message-spool-stats": renamed(object, ENDPOINT_COUNTERS),
  },
  rates: { "qendpt-data-rates": rates(object) },
});

const vpn = (object: Attributes): Tree => ({
  name: object.msgVpnName,
  enabled: object.enabled,
  "local-status": object.state,
  "down-reason": object.failureReason,
  stats: traffic(object),
  "current-messages-spooled": object.msgSpoolMsgCount,
  "current-spool-usage-bytes": object.msgSpoolUsage,
  "maximum-spool-usage-mb": object.maxMsgSpoolUsage,
  "event-configuration": thresholds(object, {
    "spool-usage": "MsgSpoolUsage",
    "ingress-message-rate": "IngressMsgRate",
    "egress-message-rate": "EgressMsgRate",
  }),
});

const replication = (object: Attributes): Tree => ({
  "vpn-name": object.msgVpnName,
  "admin-state": either(object.replicationEnabled, "enabled", "shutdown"),
  "config-state": object.replicationRole,
  "transaction-replication-mode": object.replicationTransactionMode,
  "local-bridge": {
    "connection-state": either(object.replicationBridgeUp, "up", "down"),
    "queue-state": either(object.replicationBridgeBoundToQueue, "bound", "unbound"),
  },
  "remote-bridge": { "connection-state": either(object.replicationRemoteBridgeUp, "up", "down") },
  queue: { "bind-state": either(object.replicationQueueBound, "bound", "unbound") },
  "sync-replication": { "is-eligible": either(object.replicationSyncEligible, "yes", "no") },
  stats: {
    "active-stats": {
      "message-processing": {
        "sync-msgs-queued-to-standby": object.replicationActiveSyncQueuedMsgCount,
        "sync-msgs-queued-to-standby-as-async": object.replicationActiveSyncQueuedAsAsyncMsgCount,
        "async-msgs-queued-to-standby": object.replicationActiveAsyncQueuedMsgCount,
        "promoted-msgs-queued-to-standby": object.replicationActivePromotedQueuedMsgCount,
      },
    },
    "standby-stats": { "message-processing": { "msgs-rx-from-active": object.replicationStandbyRxMsgCount } },
  },
});

const bridge = (object: Attributes): Tree => ({
  "bridge-name": object.bridgeName,
  "local-vpn-name": object.msgVpnName,
  redundancy: object.bridgeVirtualRouter,
  // The far end of another VPN's bridge has no state of its own.
  "admin-state": String(object.bridgeName).startsWith("#bridge/")
    ? "N/A"
    : either(object.enabled, "Enabled", "Disabled"),
  "inbound-operational-state": object.inboundState,
  "inbound-operational-failure-reason": object.inboundFailureReason,
  // `boundToQueue` is also false for a bridge that has no queue, so false cannot be reported as `Unbound`.
  "queue-operational-state": either(object.boundToQueue, "Bound", "NotApplicable"),
  "connection-uptime-in-seconds": object.uptime,
  client: { stats: traffic(object) },
});

const client = (object: Attributes): Tree => ({
  name: object.clientName,
  "message-vpn": object.msgVpnName,
  "client-username": object.clientUsername,
  "client-address": object.clientAddress,
  "slow-subscriber": object.slowSubscriber,
  "uptime-seconds": object.uptime,
  stats: traffic(object),
});

const DEPTH = "*,msgs.count";

export const v2Forms = {
  queue: { path: "/queues", select: DEPTH, convert: endpoint },
  "topic-endpoint": { path: "/topicEndpoints", select: DEPTH, convert: endpoint },
  client: { path: "/clients", convert: client },
  vpn: { path: "", convert: vpn },
  replication: { path: "", convert: replication },
  bridge: { path: "/bridges", convert: bridge },
  rdp: {
    path: "/restDeliveryPoints",
    convert: (object) => ({
      name: object.restDeliveryPointName,
      "message-vpn": object.msgVpnName,
      enabled: object.enabled,
      "operating-status": object.up,
      "last-failure-reason": object.lastFailureReason,
      "blocked-conns-percent": object.timeConnectionsBlocked,
    }),
  },
  replayLog: {
    path: "/replayLogs",
    convert: (object) => ({
      name: object.replayLogName,
      "message-vpn": object.msgVpnName,
      "log-usage-bytes": object.msgSpoolUsage,
      "quota-mb": object.maxSpoolUsage,
      "ingress-config-status": either(object.ingressEnabled, "Up", "Down"),
      "egress-config-status": either(object.egressEnabled, "Up", "Down"),
    }),
  },
} as const satisfies Record<string, V2Form>;
