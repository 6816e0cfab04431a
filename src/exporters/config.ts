import * as z from "zod";
import { nameFilter, type Matcher } from "../model/patterns.js";
import { remoteKeys } from "../schema/remote.js";
import { interval, size, text } from "../schema/values.js";

/** The keys that every exporter takes, whatever its protocol. */
export const exporterKeys = {
  name: text
    .min(1)
    .optional()
    .describe(
      "Names the exporter in metrics and logs, and its backlog on disk. Default: its type, then `TYPE-2` and so on.",
    ),
  signals: z
    .array(z.enum(["metrics", "logs"]))
    .min(1)
    .default(["metrics", "logs"])
    .describe("What it sends, as far as its protocol can."),
  metrics: z
    .strictObject({
      include: z.array(text).default(["*"]).describe("Names as `/metrics` shows them, with `*` and `?` as wildcards."),
      exclude: z.array(text).default([]).describe("Names to leave out, even if `include` has them."),
    })
    .prefault({})
    .describe("Which metrics it sends."),
  idle_interval: interval
    .optional()
    .describe("How often a series that does not change is sent. Default: with every collection."),
  catch_up: z
    .enum(["in_order", "newest_first"])
    .default("in_order")
    .describe("What goes first after an outage. `newest_first` needs a backend that takes late points."),
  max_age: interval.optional().describe("Data that has waited longer is dropped and counted. Default: no limit."),
  ...remoteKeys,
};

export const backlog = z.strictObject({
  max_size: size.prefault("1GiB").describe("The cap across all exporters. Past it the oldest data goes."),
});

/**
 * Returns a test of whether an exporter sends a metric, by the name that `/metrics` shows. Returns `undefined` if the
 * exporter sends every metric.
 */
export function metricFilter({ metrics }: ExporterConfig): Matcher | undefined {
  return metrics.include.includes("*") && metrics.exclude.length === 0 ? undefined : nameFilter(metrics);
}

export type ExporterConfig = { type: string } & z.output<z.ZodObject<typeof exporterKeys>>;
