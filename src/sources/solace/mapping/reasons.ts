/** Maps Solace's discard counters to values of the `reason` label. */

/** The SEMP field for each value of `reason`. */
export type Reasons = Readonly<Record<string, string>>;

export const CLIENT_INGRESS: Reasons = {
  topic_parse_error: "topic-parse-error",
  parse_error: "parse-error",
  web_parse_error: "web-parse-error",
  too_big: "msg-too-big",
  hop_limit: "ttl-exceeded",
  acl: "publish-topic-acl",
  spool: "msg-spool-discards",
  promotion_congestion: "message-promotion-congestion",
  spool_congestion: "message-spool-congestion",
};
export const CLIENT_EGRESS: Reasons = {
  transmit_congestion: "transmit-congestion",
  compression_congestion: "compression-congestion",
  elided: "message-elided",
  hop_limit: "ttl-exceeded",
  unformattable: "payload-could-not-be-formatted",
  promotion_congestion: "message-promotion-congestion",
  spool_congestion: "message-spool-congestion",
  not_connected: "client-not-connected",
};
/**
 * Reasons for which a spooled message never reached a consumer. The fields have the same names for the broker and for
 * each queue.
 */
export const SPOOL_EGRESS: Reasons = {
  expired: "total-ttl-expired-discard-messages",
  expired_dmq_failed: "total-ttl-expired-to-dmq-failures",
  delivery_limit: "max-redelivery-exceeded-discard-messages",
  delivery_limit_dmq_failed: "max-redelivery-exceeded-to-dmq-failures",
  spool_hop_limit: "total-ttl-exceeded-discard-messages",
  deleted: "total-deleted-messages",
};
export const DEAD_LETTERED: Reasons = {
  expired: "total-ttl-expired-to-dmq-messages",
  delivery_limit: "max-redelivery-exceeded-to-dmq-messages",
};
const REFUSED_ALIKE: Reasons = {
  shutdown: "spool-shutdown-discard",
  client_profile: "user-profile-deny-guaranteed",
  no_local_delivery: "no-local-delivery-discard",
  destination_group: "destination-group-error",
  low_priority: "low-priority-msg-congestion-discard",
};
export const QUEUE_REFUSED: Reasons = {
  queue_quota: "spool-usage-exceeded",
  too_big: "max-message-size-exceeded",
  ...REFUSED_ALIKE,
};
export const SPOOL_REFUSED: Reasons = {
  not_ready: "discard-spooling-not-ready",
  out_of_order: "discard-ooo",
  duplicate: "discard-duplicate",
  no_destination: "discard-nodest",
  spool_quota: "discard-spool-over-quota",
  queue_quota: "discard-qendpt-over-quota",
  replay_log_quota: "discard-replay-log-over-quota",
  message_count: "discard-max-msg-usage-exceeded",
  too_big: "discard-max-msg-size-exceeded",
  remote_router: "discard-remote-router-spooling-not-supported",
  adb_failure: "discard-spool-to-adb-fail",
  disk_failure: "discard-spool-to-disk-fail",
  spool_files: "discard-spool-file-limit-exceeded",
  errored: "discard-errored-message",
  queue_not_found: "discard-queue-not-found",
  publisher_not_found: "discard-publisher-not-found",
  hop_limit: "smf-ttl-exceeded",
  acl: "publish-acl-denied",
  forwarding_mode: "not-compatible-with-forwarding-mode",
  replication_standby: "replication-is-standby-discard",
  sync_replication: "sync-replication-ineligible-discard",
  xa_unsupported: "xa-transaction-not-supported",
  other: "discard-other",
  ...REFUSED_ALIKE,
};
/** A publisher's flow counts the same reasons as the spool, under other field names. */
export const FLOW_REFUSED: Reasons = {
  not_ready: "spooling-not-ready",
  out_of_order: "out-of-order-messages-received",
  duplicate: "duplicate-messages-received",
  no_destination: "no-eligible-destinations",
  spool_quota: "spool-over-quota",
  queue_quota: "qendpt-over-quota",
  too_big: "max-msg-size-exceeded",
  queue_not_found: "queue-not-found",
  shutdown: "spool-shutdown",
  no_local_delivery: "no-local-delivery",
  hop_limit: "smf-ttl-exceeded",
  acl: "publish-acl-denied",
  destination_group: "destination-group-error",
  sequence_number: "seq-num-messages-discarded",
};
