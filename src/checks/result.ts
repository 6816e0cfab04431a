import type { Culprit } from "../model/culprit.js";
import type { Labels } from "../model/metric.js";

/** `critical` is worth a page. A `notice` tells of something intended, such as maintenance, and must page nobody. */
export type Severity = "critical" | "warning" | "notice";

/** Why a check cannot be evaluated. The status shows such a check as `unjudged`. */
export interface Cause {
  /**
   * What is missing. `management` means that configuring the broker's `management` section is all that the check needs.
   */
  readonly lacks: "broker" | "endpoint" | "history" | "management" | "input";
  /** The cause in words, starting with "needs". */
  readonly summary: string;
  /** If the check lacks history: when the gateway will have collected enough to evaluate it. */
  readonly readyAtMs?: number;
}

/** The state of one check for a whole target, or for one of its queues or other objects, as `/api/status` shows it. */
export interface CheckResult {
  /** The name of the check. */
  alert: string;
  severity: Severity;
  /** `pending`: the condition is true, but not yet for long enough. `unjudged`: the condition is unknown. */
  state: "firing" | "pending" | "unjudged" | "passing";
  /**
   * The labels of the object that the result is about, such as `vhost` and `queue`, and the `team` that owns the
   * object.
   */
  labels: Labels;
  /** When the fault began. Set only if the result is an open alert. */
  sinceMs?: number;
  /** For `pending`: when the alert will fire if the condition stays true. */
  firesAtMs?: number;
  /**
   * True for a newly pending alert of a check whose condition is often briefly true on a healthy broker. Cleared after
   * a quarter of the check's `for`.
   */
  fluctuates?: boolean;
  /** If the check cannot be evaluated: what is missing. `Cause` describes this field and the next. */
  lacks?: Cause["lacks"];
  readyAtMs?: number;
  /**
   * True if the alert has fired and is still open, but its condition cannot be evaluated now. `state` is then
   * `unjudged`.
   */
  interrupted?: boolean;
  /** If `interrupted` is true: the alert's summary from the last evaluation that found the condition true. */
  lastSummary?: string;
  /**
   * Only the worst 50 alerts of each check and team are listed. The first of them has this count of the alerts that are
   * left out.
   */
  omitted?: number;
  /**
   * A sentence on what is wrong, with the measured values. If the check cannot be evaluated, the sentence says what is
   * missing.
   */
  summary: string;
  /** The likely cause, and what to do. */
  advice: string;
  /** All the labels of the alert as notifiers get them. Silences match on these. */
  alertLabels?: Labels;
  /** The name of the check whose alert inhibits this alert. */
  inhibitedBy?: string;
  /**
   * One sentence for each alert that this alert inhibits. If a broker stopped, also one for each alert that was open
   * just before.
   */
  related?: readonly string[];
  /** The ids of the silences that match the alert. */
  silencedBy?: string[];
  incidentId?: string;
  /** The clients behind the fault, the worst first. */
  culprits?: Culprit[];
  /** The error, if the request that asks the broker for the responsible clients has failed. */
  culpritsError?: string;
}
