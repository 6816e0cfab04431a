import type { Suspicion } from "../model/culprit.js";
import type { Labels, Metric, Role } from "../model/metric.js";
import { globMatcher } from "../model/patterns.js";
import type { Owner } from "../process/owners.js";
import type { Severity } from "./result.js";
import { allButQueuesOf, queuesOfOwner, type Scope } from "./scope.js";
import type { Condition } from "./verdict.js";
import type { Unit } from "./wording.js";

export { PASSIVE } from "./view.js";

export type CheckedKind = "lavinmq" | "rabbitmq" | "solace" | "host" | "gateway" | "scrape";

export const KIND_NAMES: Readonly<Record<CheckedKind, string>> = {
  lavinmq: "LavinMQ",
  rabbitmq: "RabbitMQ",
  solace: "Solace",
  host: "host",
  gateway: "gateway",
  scrape: "scrape",
};
export const AMQP: readonly CheckedKind[] = ["lavinmq", "rabbitmq"];
/** A check that lists all three brokers also applies to any kind of broker that is added later. */
export const BROKERS: readonly CheckedKind[] = [...AMQP, "solace"];
export const MANAGEMENT = { lavinmq: "management", rabbitmq: "management" } as const;

/** One row of the table of checks. */
export interface Check {
  /** The `alert` label, the name of the Prometheus rule, and the key under `checks` in the configuration. */
  readonly name: string;
  /** The kinds of target that the gateway evaluates the check for. Empty if only the Prometheus rules can. */
  readonly kinds: readonly CheckedKind[];
  /** In these roles a node is not expected to have the input. If it has none, the check is hidden, not unjudged. */
  readonly exceptRoles?: readonly Role[];
  /** The input exists only with some settings or hardware. Without the input, the check is hidden, not unjudged. */
  readonly optional?: boolean;
  /** For each kind of broker, the key of the broker's configuration that provides the check's input. */
  readonly settings?: Partial<Record<CheckedKind, string>>;
  readonly severity: Severity;
  /** How long the condition must be true before the check fires. */
  readonly forMs: number;
  /** The condition describes a present state, not a peak, so `doctor` reports it without waiting for `forMs`. */
  readonly atOnce?: boolean;
  /** The condition is often briefly true on a healthy broker, so a newly pending alert is marked as `fluctuates`. */
  readonly fluctuates?: boolean;
  /** The unit of the threshold, and of the value in the summary. */
  readonly unit: Unit;
  /** The value is the number of seconds since the fault began, which gives the alert its true start time. */
  readonly valueIsAge?: boolean;
  /**
   * The default threshold, if the check has one. The condition computes an `adaptive` threshold itself. With `none`,
   * the check is off until the configuration gives it a threshold.
   */
  readonly threshold?: number | "adaptive" | "none";
  /** The subjects are queues, exchanges, users or clients. The check takes `exclude`, and an owner can tune it. */
  readonly perQueue?: boolean;
  /** The Prometheus rule reads this metric, so the gateway exports the value under it for each listed alert. */
  readonly exports?: Metric;
  /** While an alert is open, the broker is asked which clients do this. */
  readonly suspects?: Suspicion;
  /** Every node of a cluster reports the same fault with the same labels, so the cluster gets one notification. */
  readonly clusterWide?: boolean;
  /** The summary ends with the text that a source has attached to this metric's series through `explain`. */
  readonly explainedBy?: Metric;
  /**
   * The checks that report this check's cause. While one of them is pending or firing for the same target, and for the
   * same subject if it names one, this check's alert is listed under it and is not notified.
   */
  readonly inhibitedBy?: readonly string[];
  /** Like `inhibitedBy`, for causes that are reported for other nodes of the cluster, also by other gateways. */
  readonly inhibitedInCluster?: readonly string[];
  /** The value counts nodes, so an alert is inhibited only if causes in the cluster account for that many nodes. */
  readonly valueCountsNodes?: boolean;
  /** The alert records which other alerts of the target were open when it began, and their culprits. */
  readonly recordsOpenAlerts?: boolean;
  /** The row comes from `custom_checks`. */
  readonly isCustom?: boolean;
  readonly condition: (tuning: Tuning) => Condition;
  /** The condition in words, for the reference page. */
  readonly when: string;
  /** A template that says what is wrong. wording.ts describes its syntax. */
  readonly summary: string;
  /** The likely cause and what to do, as far as that is the same for every kind in `kinds`. */
  readonly advice: string;
  /** Further advice that holds for one kind of broker only. */
  readonly adviceFor?: Partial<Record<CheckedKind, string>>;
  /** What provides the input, as words that follow "needs". */
  readonly needs: string;
}

export interface Tuning {
  /** NaN if the threshold is adaptive and the configuration sets none. */
  readonly threshold: number;
  readonly exclude: readonly string[];
}

/** The configuration of one check. */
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

/** A check with its configuration applied. An owner that tunes a check gets a second `TunedCheck` of the same name. */
export interface TunedCheck extends Omit<Check, "condition"> {
  readonly condition: Condition;
  /** The owner whose settings were applied. */
  readonly team: string | undefined;
  /** False for a subject that is excluded, or that belongs to another tuning of the check. */
  watches(subject: Labels): boolean;
}

export function appliesToKind({ kinds }: Check, kind: string, isBroker: boolean): boolean {
  return kinds.some((own) => own === kind) || (isBroker && BROKERS.every((each) => kinds.includes(each)));
}

type Advised = Pick<Check, "advice" | "adviceFor">;

/** The advice for one kind of target. */
export function adviceFor(check: Advised, kind: string): string {
  return [check.advice, check.adviceFor?.[kind as CheckedKind]].filter(Boolean).join(" ");
}

/** The advice for all kinds of broker, for the rule file and the reference page, which serve them all. */
export function adviceForAll({ advice, adviceFor = {} }: Advised): string {
  const particular = Object.entries(adviceFor).map(([kind, text]) => `${KIND_NAMES[kind as CheckedKind]}: ${text}`);
  return [advice, ...particular].filter(Boolean).join(" ");
}

/** Applies the configuration to checks, and leaves out the checks that it turns off. */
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
  const isExcluded = globMatcher(exclude);
  const watches = (subject: Labels): boolean => {
    const name = subject.queue ?? subject.exchange ?? subject.user ?? subject.client;
    return !(name !== undefined && isExcluded(name)) && (scope?.admits(subject) ?? true);
  };
  return [{ ...check, severity, forMs: settings.for ?? check.forMs, condition, team, watches }];
}
