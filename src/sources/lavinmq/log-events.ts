import { BROKER_STARTED, isOn, type Overrule } from "../../catalog/events.js";
import { broker } from "../../catalog/broker.js";
import type { EventRule } from "../logs/dialect.js";

/**
 * The name under which the gateway records that, according to the log, LavinMQ refuses publishers for lack of disk
 * space.
 */
export const FLOW_STOPPED = "flow_stopped";
export const QUEUE_CLOSED = "queue_closed";
const AUTHENTICATION_FAILED = "authentication_failed";

/**
 * Matches the last line that LavinMQ prints when it exits because it cannot accept connections. The line has no time
 * and no level.
 */
export const LISTENER_FAILED = /^Unrecoverable error in (?:unix |TLS )?listener: /;

/** The rules that turn LavinMQ's log messages into events. The first rule that matches a message wins. */
export const lavinmqEvents: readonly EventRule[] = [
  {
    event: FLOW_STOPPED,
    unconfirmed: "flow_stopped_unconfirmed",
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
    event: QUEUE_CLOSED,
    unconfirmed: "queue_closed_unconfirmed",
    message: /^(?:Queue closed due to error|Could not initialize segment(?: \d+)?, closing message store)/,
    sets: QUEUE_CLOSED,
    meaning: "A queue hit an internal error or a damaged file, and drops publishes until it is restarted",
  },
  {
    message: /^(?:Loaded \d+ segments, |\(messages=\d+\) Deleted)/,
    ends: QUEUE_CLOSED,
    meaning: "The queue was restarted or deleted",
  },
  {
    event: "heartbeat_timeout",
    message: /^Heartbeat timeout \(\d+\), last seen frame /,
    meaning: "A client went silent and was disconnected",
  },
  {
    event: AUTHENTICATION_FAILED,
    message: /^(?:Authentication failure for user|User(?=.*" not found$)) "(?<user>.{1,255})"(?: not found)?$/,
    meaning: "An AMQP login was refused",
  },
  {
    event: AUTHENTICATION_FAILED,
    message: /^Connect error #<[\w:]+:NotAuthorized:authentication failure for user "(?<user>.{1,255})">$/,
    meaning: "An MQTT login was refused",
  },
  {
    event: AUTHENTICATION_FAILED,
    message:
      /^(?:Authentication failure for user "|User ".*" not found$|Connect error #<[\w:]+:NotAuthorized:(?:authentication failure for user "|missing credentials))/s,
    meaning: "A login was refused, and the line does not give a whole user name",
  },
  {
    event: "access_denied",
    message: /^(?:Access denied for |Connect error #<[\w:]+:NotAuthorized:)user "/,
    meaning: "A user may not open the vhost",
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
  {
    event: "file_descriptors_exhausted",
    unconfirmed: "file_descriptors_exhausted_unconfirmed",
    message: new RegExp(`${LISTENER_FAILED.source}.*Too many open files`),
    meaning: "The broker exited because it had reached its limit on open files",
  },
  {
    event: "listener_failed",
    message: LISTENER_FAILED,
    meaning: "The broker exited because a listener failed for another reason",
  },
  { event: BROKER_STARTED, message: /^LavinMQ v?\d\S*$/, meaning: "The process started, which ends every state" },
];

export const lavinmqOverrule: Overrule = ({ event, ...queue }, polled) => {
  // Whether low disk space still stops publishers is taken from `broker.publishing.blocked`, which already combines the
  // log with the free disk space.
  if (event !== QUEUE_CLOSED) return isOn(polled(broker.publishingBlocked));
  if (polled(broker.queueUnhealthy, { ...queue, state: "closed" })) return true;
  // The queue is not closed if the management API has listed it as healthy, or if it has a consumer, because a closed
  // queue refuses consumers.
  return polled(broker.queuesUnhealthy) !== undefined || polled(broker.queueConsumers, queue) ? false : undefined;
};
