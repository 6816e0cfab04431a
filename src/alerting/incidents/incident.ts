/** What is kept of an incident. A change that an older gateway could not read needs a new `FORMAT_VERSION`. */
import * as z from "zod";

export const FORMAT_VERSION = 1;

const labels = z.record(z.string(), z.string());

/** For each line, a value for each time, or `null` for a gap. */
export const chart = z.object({
  timesMs: z.array(z.number()),
  lines: z.record(z.string(), z.array(z.number().nullable())),
});

const step = z.object({
  timeMs: z.number(),
  kind: z.enum(["began", "fired", "unjudged", "culprit", "role", "event", "restart", "ended"]),
  text: z.string(),
});

export const outline = z.object({
  id: z.string().regex(/^[\w-]+$/),
  alert: z.string(),
  severity: z.enum(["critical", "warning"]),
  /** As notifications have them. */
  labels,
  /** The resource's key, and what the check is about within it. */
  source: z.string(),
  subject: labels,
  /** When the condition began to hold, which is before the check fired. */
  startedMs: z.number(),
  endedMs: z.number().nullable(),
  summary: z.string(),
  advice: z.string(),
  /** How many more subjects the check fired for when this began, which have no incident of their own. */
  omitted: z.number().optional(),
  /** Each with the figures that it had when it was last named. */
  culprits: z.array(z.looseObject({ name: z.string() })),
});

export const incident = outline.extend({
  /** Oldest first. */
  course: z.array(step),
  node: chart,
  queue: chart.optional(),
});

export type Chart = z.output<typeof chart>;
export type Step = z.output<typeof step>;
export type Outline = z.output<typeof outline>;
export type Incident = z.output<typeof incident>;

/** Those that were open within the last `ms`. */
export function within<One extends Outline>(all: readonly One[], ms: number, nowMs: number): One[] {
  return all.filter(({ endedMs }) => endedMs === null || endedMs >= nowMs - ms);
}
