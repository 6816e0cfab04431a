/**
 * One recorded change on a broker, such as a deleted queue or a failover, as it is saved, served by the API and read
 * from other gateways.
 */
import * as z from "zod";

export const CHANGE_KINDS = [
  "role",
  "restart",
  "version",
  "queue",
  "binding",
  "policy",
  "consumers",
  "configuration",
] as const;

export const timelineEntry = z.object({
  /** When the gateway noticed the change, or when it happened if the broker tells. */
  timeMs: z.number(),
  kind: z.enum(CHANGE_KINDS),
  change: z.enum(["added", "removed", "changed"]),
  /**
   * `broker_node` and `broker_cluster` say where, and `vhost`, `queue`, `exchange`, `policy` and `team` say what.
   * A `role` entry has `role`, and `previous_node` if the node took over from another.
   */
  labels: z.record(z.string(), z.string()),
  /** A sentence without a full stop, such as "The binding from orders to queue billing (key eu.#) was removed". */
  text: z.string(),
  /** The change happened between this time and `timeMs`. Set for changes that are found by comparing two lists. */
  afterMs: z.number().optional(),
  /**
   * Set when one entry summarizes many changes, such as "10,000 queues were declared": their number, and the first few
   * queue names.
   */
  count: z.number().optional(),
  queues: z.array(z.string()).optional(),
});

export type TimelineEntry = z.output<typeof timelineEntry>;
