import { BROKER_STARTED, FLOW_STOPPED, isOn, type EventRule, type Verdict } from "../../catalog/events.js";
import { broker } from "../../catalog/broker.js";

/** The first rule that matches wins. */
export const lavinmqEvents: readonly EventRule[] = [
  {
    event: FLOW_STOPPED,
    message: /^Low disk space: \S+, stopping flow/,
    sets: FLOW_STOPPED,
    meaning: "The disk is nearly full, so publishers are refused from now on",
  },
  {
    event: "flow_started",
    message: /^Not low on disk space, starting flow/,
    clears: FLOW_STOPPED,
    meaning: "Publishers are accepted again",
  },
  {
    event: "disk_space_low",
    message: /^Low on disk space: /,
    meaning: "Free space is below `free_disk_warn`; repeats while it is",
  },
  {
    event: "disk_space_refusal",
    message: /^Precondition failed channel=\d+ reason="Server low on disk space/,
    sets: FLOW_STOPPED,
    meaning: "A publish or a queue declaration was refused for lack of disk",
  },
  {
    event: "queue_closed",
    message: /^Queue closed due to error/,
    meaning: "A queue hit an internal error, and drops publishes until it is restarted",
  },
  {
    event: "heartbeat_timeout",
    message: /^Heartbeat timeout \(\d+\), last seen frame /,
    meaning: "A client went silent and was disconnected",
  },
  {
    event: "authentication_failed",
    message: /^(?:Authentication failure for user "|User ".*" not found$)/s,
    meaning: "A login was refused",
  },
  { event: "access_denied", message: /^Access denied for user "/, meaning: "A user may not open the vhost" },
  {
    event: "consumer_timeout",
    message: /^Precondition failed channel=\d+ reason="consumer timeout"/,
    meaning: "A consumer held a message too long, and lost its channel",
  },
  {
    event: "connection_limit_reached",
    message: /^Max connections \(\d+\) reached for vhost /,
    meaning: "A connection was refused at the vhost's limit",
  },
  {
    event: "queue_limit_reached",
    message: /^(?:Access refused channel=\d+ reason="|Rejecting subscribe from client_id=.*, )queue limit in vhost '/,
    meaning: "A queue or an MQTT session was refused at the vhost's limit",
  },
  {
    event: "in_sync_replicas_changed",
    message: /^In-sync replicas: \[/,
    meaning: "The leader wrote the set of nodes that could take over",
  },
  {
    event: "follower_disconnected",
    message: /^No ack for \S+, disconnecting follower /,
    meaning: "The leader gave up on a follower that stopped acknowledging",
  },
  { event: "leadership_lost", message: /^Lease expired, lost leadership/, meaning: "The node's etcd lease ran out" },
  { event: "no_leader", message: /^No leader available/, meaning: "The cluster has no leader to follow" },
  {
    event: "file_descriptor_limit_low",
    message: /^The file descriptor limit is very low/,
    meaning: "At startup: the limit on open files should be raised",
  },
  {
    event: "memory_map_limit_low",
    message: /^The max mmap count limit is very low/,
    meaning: "At startup: `vm.max_map_count` should be raised",
  },
  {
    event: "configuration_invalid",
    message: /^Invalid configuration, keeping the running configuration/,
    meaning: "A reload was refused",
  },
  { event: BROKER_STARTED, message: /^LavinMQ v?\d\S*$/, meaning: "The process started, which ends every state" },
];

/** `broker.publishing.blocked` weighs the log against the free space that was polled. */
export const lavinmqVerdict: Verdict = (_, polled) => isOn(polled(broker.publishingBlocked));
