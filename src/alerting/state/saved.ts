/** The open alerts of a target on disk. All times are by the wall clock. */
import * as z from "zod";
import type { TunedCheck } from "../../checks/check.js";
import type { Cause } from "../../checks/result.js";
import { subjectOf } from "../../checks/vector.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import type { Moment } from "./machine.js";
import { OpenAlert, type AlertPlace } from "./open-alert.js";

const labels = z.record(z.string(), z.string());

const savedAlert = z.object({
  check: z.string(),
  subject: labels,
  startsAtMs: z.number(),
  /** When the alert's `for` started to count. Set only for a pending alert. */
  pendingSinceMs: z.number().optional(),
  /**
   * When the condition was last true. Set only if the condition is now unknown: all other alerts were true at the time
   * of the last evaluation, which is saved separately as `evaluated`.
   */
  lastSeenMs: z.number().optional(),
  value: z.number().nullable().optional(),
  remark: z.string().optional(),
  inputs: z.array(z.string()).optional(),
  inhibitedBy: z.string().optional(),
  openAtStart: z.array(z.string()).optional(),
  culprits: z.array(z.looseObject({ name: z.string() })).optional(),
});

const savedEnd = z.object({
  reason: z.enum(["resolved", "unwatched", "deleted"]),
  timeMs: z.number(),
  lastSeenMs: z.number().optional(),
  detail: z.string().optional(),
});

const savedTarget = z.object({
  kind: z.string(),
  isBroker: z.boolean(),
  isDiscovered: z.boolean(),
  labels,
  cluster: z.string().optional(),
  nodeName: z.string().optional(),
  alerts: z.array(savedAlert),
  /** How each recently ended alert ended, as pairs of alert id and end. */
  ends: z.array(z.tuple([z.string(), savedEnd])),
});

/** The `checks` document in a target's own folder, in which earlier versions saved their alerts. */
const earlierVersion = z.object({
  episodes: z.array(z.object({ alert: z.string(), labels, sinceMs: z.number(), firing: z.boolean() })),
});

export type SavedAlert = z.output<typeof savedAlert>;
export type SavedTarget = z.output<typeof savedTarget>;

export const NOT_YET_EVALUATED: Cause = {
  lacks: "history",
  summary: "needs a first collection since the gateway started",
};

export function loadTarget(folder: SavedState): SavedTarget | undefined {
  const target = folder.load("open", savedTarget);
  const evaluatedMs = target && folder.load("evaluated", z.number());
  for (const alert of target?.alerts ?? []) alert.lastSeenMs ??= evaluatedMs;
  return target;
}

/**
 * The time of the last evaluation is saved separately from the alerts, so that the large list of alerts is written only
 * when an alert changes.
 */
export function saveTarget(folder: SavedState, target: SavedTarget | undefined, evaluatedMs: number): void {
  if (target) folder.save("open", target);
  folder.save("evaluated", evaluatedMs);
}

/** Reads the alerts that an earlier version saved. They stay on disk until `clearEarlierVersion`. */
export function loadEarlierVersion(targetFolder: SavedState): SavedAlert[] {
  const { episodes = [] } = targetFolder.load("checks", earlierVersion) ?? {};
  return episodes.map(({ alert, labels, sinceMs, firing }) => ({
    check: alert,
    subject: labels,
    startsAtMs: sinceMs,
    pendingSinceMs: firing ? undefined : sinceMs,
  }));
}

/**
 * Removes the alerts that an earlier version saved. The same saved document also holds the state of queues, which is
 * kept.
 */
export function clearEarlierVersion(targetFolder: SavedState): void {
  targetFolder.save("checks", { ...targetFolder.load("checks", z.looseObject({})), episodes: [] });
}

export function toSaved(alert: OpenAlert, now: Moment): SavedAlert {
  const { check, subject, startsAtMs, state, value, remark, inputs, inhibitedBy, openAtStart, culprits } = alert;
  return {
    check,
    subject,
    startsAtMs,
    pendingSinceMs: state === "pending" ? Math.round(now.wallMs - now.monotonicMs + alert.trueSinceAt) : undefined,
    lastSeenMs: alert.cause && alert.lastSeenMs,
    value,
    remark: remark || undefined,
    inputs: [...inputs],
    inhibitedBy,
    openAtStart: openAtStart.length > 0 ? [...openAtStart] : undefined,
    culprits: culprits.length > 0 ? culprits.map((culprit) => ({ ...culprit })) : undefined,
  };
}

export function fromSaved(saved: SavedAlert, row: TunedCheck, place: AlertPlace, now: Moment): OpenAlert {
  const { subject, startsAtMs, pendingSinceMs, inhibitedBy } = saved;
  const monotonicOf = (wallMs: number): number => now.monotonicMs - Math.max(0, now.wallMs - wallMs);
  const alert = new OpenAlert(row, place, subjectOf(subject), startsAtMs, monotonicOf(pendingSinceMs ?? startsAtMs));
  alert.state = pendingSinceMs === undefined ? "firing" : "pending";
  alert.cause = NOT_YET_EVALUATED;
  alert.lastSeenMs = saved.lastSeenMs ?? startsAtMs;
  alert.lastSeenAt = monotonicOf(alert.lastSeenMs);
  alert.value = saved.value ?? NaN;
  alert.remark = saved.remark ?? "";
  alert.inputs = saved.inputs ?? [];
  alert.inhibitedBy = inhibitedBy;
  alert.inhibitedUntil = inhibitedBy ? Infinity : 0;
  alert.openAtStart = saved.openAtStart ?? [];
  alert.culprits = saved.culprits ?? [];
  return alert;
}
