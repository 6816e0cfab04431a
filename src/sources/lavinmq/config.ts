import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { count, size, text, url } from "../../schema/values.js";
import { addressesOf, amqpKeys, besideBroker, MANAGEMENT, managementKeys } from "../amqp/config.js";

const management = z.strictObject({
  ...managementKeys,
  aliveness_vhost: text
    .optional()
    .describe("Runs the aliveness test in this vhost. It publishes a message and leaves a queue behind."),
});

const etcd = z.strictObject({
  url: url.optional().describe("An etcd member's client address. Default: port 2379 on the host of `url`."),
  prefix: text.default("lavinmq").describe("The value of `etcd_prefix` in `lavinmq.ini`."),
  expected_replicas: count
    .refine((nodes) => nodes > 0, "must be at least 1, because the leader counts")
    .optional()
    .describe("How many LavinMQ nodes the cluster should have, the leader included. Default: one per etcd member."),
  ...remoteKeys,
});

export const lavinmq = z
  .strictObject({
    type: z.literal("lavinmq"),
    ...amqpKeys,
    management: management.optional().describe(MANAGEMENT),
    etcd: etcd.optional().describe("Reads whether a cluster has a leader, and which of its nodes are in sync."),
    free_disk_min: size
      .optional()
      .describe(
        "The value of `free_disk_min` in `lavinmq.ini`, which no metric reports. LavinMQ stops publishers below it.",
      ),
    segment_size: size
      .prefault("8MiB")
      .describe(
        "The value of `segment_size` in `lavinmq.ini`. LavinMQ stops publishers when less than three segments are free.",
      ),
  })
  .transform((written, context) => {
    const entry = { ...written, ...addressesOf(written, context) };
    if (context.issues.length > 0) return z.NEVER;
    return { ...entry, etcd: entry.etcd && { ...entry.etcd, url: entry.etcd.url ?? besideBroker(entry.url, 2379) } };
  });

export type LavinmqConfig = z.output<typeof lavinmq>;
export type EtcdConfig = NonNullable<LavinmqConfig["etcd"]>;
