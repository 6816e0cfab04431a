import type { Suspicion } from "../model/culprit.js";
import type { Metric, Role } from "../model/metric.js";
import type { Condition } from "./conditions.js";
import type { Owner } from "../process/owners.js";
import type { Severity } from "./result.js";
import { allButQueuesOf, queuesOfOwner, type Scope } from "./scope.js";
import type { Unit } from "./wording.js";

export { PASSIVE } from "./view.js";

export type CheckedKind = "lavinmq" | "rabbitmq" | "solace" | "host" | "gateway";

export const AMQP: readonly CheckedKind[] = ["lavinmq", "rabbitmq"];
/** A check that has all of these judges any other kind of broker too. */
export const BROKERS: readonly CheckedKind[] = [...AMQP, "solace"];
export const MANAGEMENT = { lavinmq: "management", rabbitmq: "management" } as const;

/** One row of the table of checks. */
export interface Check {
  /** The `alert` label, the rule's name, and the key under `checks`. */
  readonly name: string;
  /** None for a check that only the rules can judge. */
  readonly kinds: readonly CheckedKind[];
  /** Roles in which its input is not to be expected, so that without it the check is left out, not unjudged. */
  readonly exceptRoles?: readonly Role[];
  /** Its input exists only where it was asked for, or on some hardware. Without it the check is left out. */
  readonly optional?: boolean;
  /** By kind of broker, the key of its configuration that gives the check its input. */
  readonly settings?: Partial<Record<CheckedKind, string>>;
  readonly severity: Severity;
  /** How long the condition must hold before the check fires. */
  readonly forMs: number;
  /** It reads a present state, not a passing peak, so `doctor` reports it without waiting for `forMs`. */
  readonly atOnce?: boolean;
  /** Its condition comes and goes on a healthy broker, so it is called pending only after a quarter of `forMs`. */
  readonly wavers?: boolean;
  /** Of the value in the summary, and of the threshold. */
  readonly unit: Unit;
  /**
   * The default. An `adaptive` one is worked out by the condition, and with `none` the check is off until it is given
   * one. Absent if there is nothing to tune.
   */
  readonly threshold?: number | "adaptive" | "none";
  /** It judges queues one by one, takes `exclude`, and can be tuned by an owner. */
  readonly perQueue?: boolean;
  /** The rules read this metric, so the gateway exports it for each subject. */
  readonly exports?: Metric;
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

export type Settings = Readonly<Record<string, CheckSettings>>;

export interface OwnerSettings extends Owner {
  readonly checks?: Settings;
}

/** A check as it is configured, for all queues or for those in its scope. */
export interface TunedCheck extends Omit<Check, "condition"> {
  readonly condition: Condition;
  readonly scope: Scope | undefined;
  /** The owner whose settings these are. */
  readonly team: string | undefined;
}

export function judgesKind({ kinds }: Check, kind: string, isBroker: boolean): boolean {
  return kinds.some((own) => own === kind) || (isBroker && BROKERS.every((each) => kinds.includes(each)));
}

/** Applies the configuration to checks, and leaves out those that it turns off. An owner's settings add a check. */
export function tune(checks: readonly Check[], config: Settings, owners: readonly OwnerSettings[] = []): TunedCheck[] {
  return checks.flatMap((check) => {
    const general = config[check.name] ?? {};
    const tuners = owners.filter((owner) => owner.checks?.[check.name]);
    const rest = tuned(check, general, tuners.length > 0 ? allButQueuesOf(tuners, owners) : undefined);
    const owned = tuners.flatMap((owner) => {
      const own = owner.checks![check.name]!;
      const settings = {
        ...general,
        ...own,
        enabled: own.enabled,
        threshold: own.threshold ?? general.threshold,
        exclude: [...(general.exclude ?? []), ...(own.exclude ?? [])],
      };
      return tuned(check, settings, queuesOfOwner(owner, owners), owner.team);
    });
    return [...rest, ...owned];
  });
}

function tuned(check: Check, settings: CheckSettings, scope?: Scope, team?: string): TunedCheck[] {
  const { enabled = true, threshold = check.threshold, exclude = [], severity = check.severity } = settings;
  if (!enabled || threshold === "none") return [];
  const whole = check.condition({ threshold: typeof threshold === "number" ? threshold : NaN, exclude });
  const condition = scope ? whole.within!(scope) : whole;
  return [{ ...check, severity, forMs: settings.for ?? check.forMs, condition, scope, team }];
}
