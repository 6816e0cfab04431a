/** The stored form of an incident. Fields that were added after the first release are optional. */
import * as z from "zod";

/** Raise this for a change after which earlier files could no longer be read by the same schema. */
export const FORMAT_VERSION = 1;

const labels = z.record(z.string(), z.string());

/** Each line has one value for each time in `timesMs`, or `null` where there is a gap. */
export const chart = z.object({
  timesMs: z.array(z.number()),
  lines: z.record(z.string(), z.array(z.number().nullable())),
});

/** One entry of an incident's timeline. */
const step = z.object({
  timeMs: z.number(),
  kind: z.enum(["began", "fired", "unjudged", "culprit", "role", "event", "change", "restart", "ended"]),
  text: z.string(),
});

const end = z.object({
  /** Only `resolved` means that the fault was seen to end. */
  reason: z.enum(["resolved", "unwatched", "deleted"]),
  /** Set if the time of the end is not known: the fault was last seen then, and was found over at `endedMs`. */
  lastSeenMs: z.number().optional(),
  detail: z.string().optional(),
});

/** One of the subjects that share an incident. */
const member = z.object({
  subject: labels,
  startedMs: z.number(),
  endedMs: z.number().nullable(),
  end: end.optional(),
  summary: z.string(),
});

/** What a list of incidents shows. It stays in memory, while the rest is read from the file on demand. */
export const outline = z.object({
  id: z.string().regex(/^[\w-]+$/),
  alert: z.string(),
  severity: z.enum(["critical", "warning"]),
  /** The labels of the alert, as notifications have them. */
  labels,
  /** The key of the target. */
  source: z.string(),
  subject: labels,
  /** When the fault began, which is usually before the check fired. */
  startedMs: z.number(),
  endedMs: z.number().nullable(),
  end: end.optional(),
  summary: z.string(),
  advice: z.string(),
  /** The incident is shared by this many subjects, which `others` lists. It has no subject of its own. */
  subjectCount: z.number().optional(),
  /** Only in files of earlier versions: how many more subjects had an alert but were not recorded. */
  omitted: z.number().optional(),
  /** Each client has the figures from the last time that the broker named it. */
  culprits: z.array(z.looseObject({ name: z.string() })),
  /** Sentences on the alerts that this one inhibited, and on what was open when a broker stopped. */
  related: z.array(z.string()).optional(),
});

export const incident = outline.extend({
  /** The timeline, oldest first. */
  course: z.array(step),
  node: chart,
  queue: chart.optional(),
  others: z.array(member).optional(),
});

export type Chart = z.output<typeof chart>;
export type Step = z.output<typeof step>;
export type Member = z.output<typeof member>;
export type Outline = z.output<typeof outline>;
export type Incident = z.output<typeof incident>;

/** The incidents that were open at some time within the last `ms`. */
export function within<One extends Outline>(all: readonly One[], ms: number, nowMs: number): One[] {
  return all.filter(({ endedMs }) => endedMs === null || endedMs >= nowMs - ms);
}
