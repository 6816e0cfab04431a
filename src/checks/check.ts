import type { Suspicion } from "../model/culprit.js";
import type { Metric, Role } from "../model/metric.js";
import type { Condition } from "./conditions.js";
import type { Severity } from "./result.js";
import type { Unit } from "./wording.js";

export type CheckedKind = "lavinmq" | "rabbitmq" | "solace" | "host" | "gateway";

export const AMQP: readonly CheckedKind[] = ["lavinmq", "rabbitmq"];
export const BROKERS: readonly CheckedKind[] = [...AMQP, "solace"];
/** The roles that hold no queues and serve no clients. */
export const PASSIVE: readonly Role[] = ["follower", "standby", "monitor"];

/** One row of the table of checks. */
export interface Check {
  /** The `alert` label, the rule's name, and the key under `checks`. */
  readonly name: string;
  readonly kinds: readonly CheckedKind[];
  /** Roles in which its input is not to be expected, so that without it the check is left out, not unjudged. */
  readonly exceptRoles?: readonly Role[];
  /** Its input exists only where it was asked for, or on some hardware. Without it the check is left out. */
  readonly optional?: boolean;
  readonly severity: Severity;
  /** How long the condition must hold before the check fires. */
  readonly forMs: number;
  /** It reads a present state, not a passing peak, so `doctor` reports it without waiting for `forMs`. */
  readonly atOnce?: boolean;
  /** Of the value in the summary, and of the threshold. */
  readonly unit: Unit;
  /** The default. An `adaptive` one is worked out by the condition. Absent if there is nothing to tune. */
  readonly threshold?: number | "adaptive";
  /** It judges queues one by one, and takes `exclude`. */
  readonly perQueue?: boolean;
  /** Its summary goes on to name the queue that grows fastest. */
  readonly namesGrowingQueue?: boolean;
  /** While it is pending or firing, the broker is asked which clients do this. */
  readonly suspects?: Suspicion;
  /** Every node of a cluster sees the same fault, under the same labels. */
  readonly clusterWide?: boolean;
  /** Its summary ends with what a source has said of this metric's series, through `explain`. */
  readonly explainedBy?: Metric;
  readonly condition: (tuning: Tuning) => Condition;
  /** The condition in words, for the reference page. */
  readonly when: string;
  /** What is wrong. See wording.ts. */
  readonly summary: string;
  /** The likely cause, and what to do. */
  readonly advice: string;
  /** What gives it its input, to follow the word "needs". */
  readonly needs: string;
}

export interface Tuning {
  /** NaN where the threshold is adaptive and the configuration names none. */
  readonly threshold: number;
  readonly exclude: readonly string[];
}

/** What the configuration says of one check. */
export interface CheckSettings {
  readonly enabled?: boolean;
  readonly threshold?: number;
  readonly for?: number;
  readonly severity?: Severity;
  readonly exclude?: readonly string[];
}

/** A check as it is configured. */
export interface TunedCheck extends Omit<Check, "condition"> {
  readonly condition: Condition;
}

/** Applies the configuration to checks, and leaves out those that it turns off. */
export function tune(checks: readonly Check[], config: Readonly<Record<string, CheckSettings>>): TunedCheck[] {
  return checks.flatMap((check) => {
    const { enabled = true, threshold = check.threshold, exclude = [], ...settings } = config[check.name] ?? {};
    if (!enabled) return [];
    const condition = check.condition({ threshold: typeof threshold === "number" ? threshold : NaN, exclude });
    return { ...check, severity: settings.severity ?? check.severity, forMs: settings.for ?? check.forMs, condition };
  });
}
