/** The schema of an incident's JSON file. Fields that were added after the first release are optional. */
import * as z from "zod";

/** Raise this for a change after which earlier files could no longer be read by the same schema. */
export const FORMAT_VERSION = 1;

const labels = z.record(z.string(), z.string());

/**
 * A time-series chart. Each entry of `lines` has one value for each time in `timesMs`, or `null` where there is a gap.
 */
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
  /**
   * Set if the exact time of the end is unknown. The fault was last seen at this time, and was found to be over at
   * `endedMs`.
   */
  lastSeenMs: z.number().optional(),
  detail: z.string().optional(),
});

/**
 * One queue, link or other object in an incident that covers many. Such a shared incident is opened when a check fires
 * for more than ten objects.
 */
const member = z.object({
  subject: labels,
  startedMs: z.number(),
  endedMs: z.number().nullable(),
  end: end.optional(),
  summary: z.string(),
});

/**
 * The summary of an incident, as a list of incidents shows it. The summary stays in memory, while the charts and the
 * timeline are read from the file on demand.
 */
export const outline = z.object({
  id: z.string().regex(/^[\w-]+$/),
  alert: z.string(),
  severity: z.enum(["critical", "warning"]),
  /** The labels of the alert, as notifications have them. */
  labels,
  /** The key of the broker, host or other target that the alert belongs to, such as `rabbitmq/mq-1`. */
  source: z.string(),
  subject: labels,
  /** When the fault began, which is usually before the check fired. */
  startedMs: z.number(),
  endedMs: z.number().nullable(),
  end: end.optional(),
  summary: z.string(),
  advice: z.string(),
  /**
   * Set if the incident covers many queues or other objects at once: how many. The field `others` then lists them, and
   * `subject` is empty.
   */
  subjectCount: z.number().optional(),
  /**
   * Only in files of earlier versions: for how many more queues or other objects the check fired without an incident
   * being recorded.
   */
  omitted: z.number().optional(),
  /**
   * The clients that caused the fault. Each has its statistics, such as `unacked`, from the last time that the broker
   * reported the client.
   */
  culprits: z.array(z.looseObject({ name: z.string() })),
  /**
   * One sentence for each alert that this incident's alert inhibited. If a broker stopped, also one for each alert that
   * was open just before.
   */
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
