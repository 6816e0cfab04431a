import type { Labels } from "../model/metric.js";

/** `critical` is worth a page. */
export type Severity = "critical" | "warning";

/** What one check makes of one resource, or of one of its queues or limits. */
export interface CheckResult {
  /** The `alert` label. */
  alert: string;
  severity: Severity;
  /** `pending`: the condition holds, but not yet for long enough. `unjudged`: the check lacks its input. */
  state: "firing" | "pending" | "unjudged" | "passing";
  /** What it is about within the resource, such as `vhost` and `queue`. */
  labels: Labels;
  /** When the condition began to hold. */
  sinceMs?: number;
  /** Further subjects that the condition holds for, which have no result of their own. On a check's first result. */
  omitted?: number;
  /** What is wrong, with the numbers behind it; for `unjudged`, what is missing. */
  summary: string;
  /** The likely cause, and what to do. */
  advice: string;
}
