import type { Culprit } from "../model/culprit.js";
import type { Labels } from "../model/metric.js";

/** `critical` is worth a page. A `notice` tells of something intended, such as maintenance, and must page nobody. */
export type Severity = "critical" | "warning" | "notice";

/** Why a check is unjudged. */
export interface Cause {
  /** What is missing. `management` means that this setting alone would let the check be evaluated. */
  readonly lacks: "broker" | "endpoint" | "history" | "management" | "input";
  /** The cause in words, starting with "needs". */
  readonly summary: string;
  /** For `history`: when the check will have watched for long enough. */
  readonly readyAtMs?: number;
}

/** The state of one check for one target or one subject, as `/api/status` shows it. */
export interface CheckResult {
  /** The name of the check. */
  alert: string;
  severity: Severity;
  /** `pending`: the condition is true, but not yet for long enough. `unjudged`: the condition is unknown. */
  state: "firing" | "pending" | "unjudged" | "passing";
  /** The labels of the subject, such as `vhost` and `queue`, and its owner's `team`. */
  labels: Labels;
  /** When the fault began. Only a result that stands for an alert has it. */
  sinceMs?: number;
  /** For `pending`: when the alert will fire if the condition stays true. */
  firesAtMs?: number;
  /** For `pending`: the condition is often briefly true on a healthy broker, and has not yet lasted longer than that. */
  fluctuates?: boolean;
  /** For `unjudged`. See `Cause`. */
  lacks?: Cause["lacks"];
  readyAtMs?: number;
  /** For `unjudged`: the alert has fired and is still open, but cannot be confirmed now. */
  interrupted?: boolean;
  /** For `interrupted`: what was wrong when the alert was last confirmed. */
  lastSummary?: string;
  /** On the first result of a check and team: how many more of that team's subjects have an alert but are not listed. */
  omitted?: number;
  /** What is wrong, with the figures. For `unjudged`, what is missing. */
  summary: string;
  /** The likely cause, and what to do. */
  advice: string;
  /** All the labels of the alert as notifiers get them. Silences match on these. */
  alertLabels?: Labels;
  /** The name of the check that reports this alert's cause. */
  inhibitedBy?: string;
  /** Sentences on the alerts that this alert inhibits, and on what was open when a broker stopped. */
  related?: readonly string[];
  /** The ids of the silences that match the alert. */
  silencedBy?: string[];
  incidentId?: string;
  /** The clients behind the fault, the worst first. */
  culprits?: Culprit[];
  /** Why the broker could not be asked for the culprits. */
  culpritsError?: string;
}
