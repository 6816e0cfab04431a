import * as z from "zod";
import { brokerKeys } from "../broker-config.js";
import { peerKeys } from "../../schema/peer.js";
import { address, count, interval, size, text, url } from "../../schema/values.js";

export const DEFAULT_METRICS_URL = "http://127.0.0.1:15692";

const managementKeys = {
  url: url.default("http://127.0.0.1:15672").describe("The management API of the same node."),
  interval: interval
    .optional()
    .describe(
      "How often to list queues, connections and peers. Default: the broker's `interval`, or less often for many queues.",
    ),
  ...peerKeys,
};

const MANAGEMENT = "Reads the states that no metric shows, and the true names of queues.";

const management = z.strictObject(managementKeys);

const lavinmqManagement = z.strictObject({
  ...managementKeys,
  aliveness_vhost: text
    .optional()
    .describe("Runs the aliveness test in this vhost. It publishes a message and leaves a queue behind."),
});

const etcd = z.strictObject({
  url: url.default("http://127.0.0.1:2379").describe("An etcd member's client address."),
  prefix: text.default("lavinmq").describe("LavinMQ's key prefix."),
  expected_replicas: count
    .refine((nodes) => nodes > 0, "the leader counts, so 1 is the least")
    .optional()
    .describe("How many LavinMQ nodes the cluster should have, the leader included. Default: one per etcd member."),
  ...peerKeys,
});

const amqpKeys = {
  url: url.default(DEFAULT_METRICS_URL).describe("The Prometheus port, not the management port."),
  ...brokerKeys,
  families: z.array(text).optional().describe("Families of `/metrics/detailed` to ask for."),
  tcp_check: address.optional().describe("Opens and closes a connection to this AMQP `host:port` every round."),
};

export const lavinmq = z.strictObject({
  type: z.literal("lavinmq"),
  ...amqpKeys,
  management: lavinmqManagement.optional().describe(MANAGEMENT),
  etcd: etcd.optional().describe("Reads which nodes of a cluster are in sync."),
  free_disk_min: size.optional().describe("As in `lavinmq.ini`, where it is set. No metric tells it."),
  segment_size: size.prefault("8MiB").describe("As in `lavinmq.ini`. Publishing stops below three free segments."),
});

export const rabbitmq = z.strictObject({
  type: z.literal("rabbitmq"),
  ...amqpKeys,
  management: management.optional().describe(MANAGEMENT),
});

export type ManagementConfig = z.output<typeof management>;
export type EtcdConfig = z.output<typeof etcd>;
export type LavinmqConfig = z.output<typeof lavinmq>;
export type RabbitmqConfig = z.output<typeof rabbitmq>;
export type AmqpConfig = LavinmqConfig | RabbitmqConfig;
