import type { Culprit } from "../model/culprit.js";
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
  /** For `pending`: when it will fire if the condition goes on holding. */
  firesAtMs?: number;
  /** For `unjudged`: what is missing. With `management`, that setting alone would let it be judged. */
  lacks?: "broker" | "endpoint" | "history" | "management" | "input";
  /**
   * For `unjudged`: it was firing for this subject, since `sinceMs`, when it lost its input. It has not been resolved.
   * A subject is resolved only when it has no result that is `firing` or `interrupted`.
   */
  interrupted?: boolean;
  /** Further subjects that the condition holds for, which have no result of their own. On a check's first result. */
  omitted?: number;
  /** What is wrong, with the numbers behind it; for `unjudged`, what is missing. */
  summary: string;
  /** The likely cause, and what to do. */
  advice: string;
  /** The clients behind it, the worst first. */
  culprits?: Culprit[];
  /** Why the broker could not be asked for them. */
  culpritsError?: string;
}
