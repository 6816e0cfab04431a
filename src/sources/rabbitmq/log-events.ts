import { BROKER_STARTED, isOn, type Overrule } from "../../catalog/events.js";
import { broker } from "../../catalog/broker.js";
import type { EventRule } from "../logs/dialect.js";

const MEMORY_ALARM = "memory_alarm_set";
const DISK_ALARM = "disk_alarm_set";
const NODE_DOWN = "node_down";
const CONNECTION_ERROR = /^Error on AMQP connection <[\d.]+> \(.*\):$/;

/**
 * The rules that turn RabbitMQ's log messages into events. The first rule that matches wins. Every node logs the alarms
 * of all nodes, so those lines are only counted. Whether this node itself has an alarm is taken from the lines of its
 * own memory and disk monitors.
 */
export const rabbitmqEvents: readonly EventRule[] = [
  {
    event: MEMORY_ALARM,
    message: /^memory resource limit alarm set on node /,
    meaning: "A node of the cluster passed its memory watermark",
  },
  {
    event: "memory_alarm_cleared",
    message: /^memory resource limit alarm cleared (?:on|for dead) node /,
    meaning: "A node's memory alarm ended",
  },
  { message: /^vm_memory_high_watermark set\. /, sets: MEMORY_ALARM, meaning: "This node raised a memory alarm" },
  { message: /^vm_memory_high_watermark clear\. /, clears: MEMORY_ALARM, meaning: "This node's memory alarm ended" },
  {
    event: DISK_ALARM,
    message: /^disk resource limit alarm set on node /,
    meaning: "A node of the cluster fell below `disk_free_limit`",
  },
  {
    event: "disk_alarm_cleared",
    message: /^disk resource limit alarm cleared (?:on|for dead) node /,
    meaning: "A node's disk alarm ended",
  },
  { message: /^Free disk space is insufficient\. /, sets: DISK_ALARM, meaning: "This node raised a disk alarm" },
  { message: /^Free disk space is sufficient\. /, clears: DISK_ALARM, meaning: "This node's disk alarm ended" },
  {
    event: "publishers_blocked",
    under: /^\w+ resource limit alarm set on node /,
    message: /^\*\*\* Publishers will be blocked until this alarm clears/,
    meaning: "An alarm began to block publishers throughout the cluster",
  },
  {
    event: "heartbeat_timeout",
    under: /^closing AMQP connection <[\d.]+> \(.*\):$/,
    message: /^missed heartbeats from client, timeout: \d+s$/,
    meaning: "A client went silent and was disconnected",
  },
  {
    event: "authentication_failed",
    under: CONNECTION_ERROR,
    message: /^[A-Z-]+ login refused: (?:user '(?<user>.{1,255})' - [^']*$)?/,
    meaning: "An AMQP login was refused",
  },
  {
    event: "http_access_denied",
    message: /^HTTP access denied: /,
    meaning: "The management API refused a login or a request",
  },
  {
    event: "connection_limit_reached",
    under: CONNECTION_ERROR,
    message: /^(?:access to vhost '|[Cc]onnection refused).* connection limit \(\d+\) is reached$/,
    meaning: "A connection was refused at the limit of a vhost, a user or the node",
  },
  {
    event: "access_denied",
    under: CONNECTION_ERROR,
    message: /^access to vhost '.*' refused for user '/,
    meaning: "A user may not open the vhost",
  },
  {
    event: "queue_limit_reached",
    under: /^Channel error on connection /,
    message: /^operation queue\.declare caused a channel exception precondition_failed: cannot declare queue .*limit/,
    meaning: "A queue was refused at the limit of a vhost or the cluster",
  },
  {
    event: "consumer_timeout",
    message: /^Consumer .* has timed out waiting for /,
    meaning:
      "A consumer held a message for too long, and its channel was closed. RabbitMQ 4.3 cancels the consumer instead, and logs nothing",
  },
  {
    event: "partition_detected",
    message: /^(?:Mnesia\(\S+\): \*\* ERROR \*\* mnesia_event got \{inconsistent_database|Partial partition detected)/,
    meaning: "The cluster was split. Only Mnesia logs this. With Khepri, a split shows as `node_down`",
  },
  {
    event: "minority_detected",
    message: /^Cluster minority\/secondary status detected/,
    meaning: "The node paused itself on the smaller side of a split",
  },
  {
    event: "node_unresponsive",
    message: /^\*\* Node \S+ not responding \*\*/,
    meaning: "Another node stopped answering without closing its connection",
  },
  {
    event: NODE_DOWN,
    message: /^node '?(?<peer>[^\s']{1,255})'? down: /,
    sets: NODE_DOWN,
    meaning: "Contact with another node was lost",
  },
  {
    event: "node_up",
    message: /^node '?(?<peer>[^\s']{1,255})'? up$/,
    clears: NODE_DOWN,
    meaning: "Contact with another node was established",
  },
  {
    event: "maintenance_started",
    sets: "maintenance_started",
    message: /^This node is being put into maintenance \(drain\) mode/,
    meaning: "An operator drained the node, which closes its client and HTTP ports",
  },
  {
    event: "maintenance_ended",
    clears: "maintenance_started",
    message: /^This node is being revived from maintenance \(drain\) mode/,
    meaning: "An operator revived the node",
  },
  {
    event: BROKER_STARTED,
    message: /^ ?Starting RabbitMQ \d\S* on Erlang /,
    meaning: "The broker started, which ends every state",
  },
];

export const rabbitmqOverrule: Overrule = ({ event }, polled) => {
  // The count of unreachable nodes does not name them. A count of 0 shows that the node which was logged as down is
  // back, but a higher count proves nothing about that node.
  if (event === NODE_DOWN) return polled(broker.peersUnreachable) === 0 ? false : undefined;
  return isOn(polled(broker.alarm, { kind: event === MEMORY_ALARM ? "memory" : "disk" }));
};
