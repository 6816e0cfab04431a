/** What is told, before a service puts it into its own form. Notices wait on disk, so they have a schema. */
import * as z from "zod";

export const told = z.object({
  /** The same on every node for a fault of the whole cluster. */
  key: z.string(),
  labels: z.record(z.string(), z.string()),
  sinceMs: z.number(),
  summary: z.string(),
  advice: z.string(),
  omitted: z.number().optional(),
  /** A sentence for each. */
  culprits: z.array(z.string()),
});

export const notice = z.object({
  /** One check on one broker, or on one cluster. */
  group: z.string(),
  /** `changed`: subjects have come or gone, and some still fire. */
  kind: z.enum(["started", "changed", "ended", "test"]),
  timeMs: z.number(),
  /** The newcomers first. */
  firing: z.array(told),
  ended: z.array(told),
  remark: z.string().optional(),
});

/** One subject of a notice. */
export type Told = z.output<typeof told>;
export type Notice = z.output<typeof notice>;
