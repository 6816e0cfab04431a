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

/** The definition of one check, which corresponds to one Prometheus alerting rule. */
export interface Check {
  /** The `alert` label, the name of the Prometheus rule, and the key under `checks` in the configuration. */
  readonly name: string;
  /**
   * The kinds of target that the gateway evaluates the check for. Empty for a check that exists only in the generated
   * Prometheus rule file.
   */
  readonly kinds: readonly CheckedKind[];
  /**
   * The roles, such as follower, in which a node is not expected to have the check's metrics. If they are missing, the
   * check is hidden instead of being shown as impossible to evaluate.
   */
  readonly exceptRoles?: readonly Role[];
  /**
   * The check's metrics exist only with some settings or hardware. If they are missing, the check is hidden instead of
   * being shown as impossible to evaluate.
   */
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
  /**
   * The condition's value is the number of seconds since the fault began, so the alert's start time is set back by that
   * much.
   */
  readonly valueIsAge?: boolean;
  /**
   * The default threshold, if the check has one. The condition computes an `adaptive` threshold itself. With `none`,
   * the check is off until the configuration gives it a threshold.
   */
  readonly threshold?: number | "adaptive" | "none";
  /**
   * The check raises one alert for each queue, exchange, user or client. It accepts `exclude`, and a team under
   * `owners` can override its settings.
   */
  readonly perQueue?: boolean;
  /**
   * The check's Prometheus rule reads this metric, so the gateway exports the value of each of the check's worst alerts
   * under this name.
   */
  readonly exports?: Metric;
  /**
   * The kind of client behaviour that can cause the alert. While the alert is open, the broker is asked which clients
   * behave that way.
   */
  readonly suspects?: Suspicion;
  /** Every node of a cluster reports the same fault with the same labels, so the cluster gets one notification. */
  readonly clusterWide?: boolean;
  /**
   * If the collector has recorded a reason for this metric's value by calling `explain`, the reason is appended to the
   * alert's summary.
   */
  readonly explainedBy?: Metric;
  /**
   * The checks that inhibit this check. While one of them is pending or firing for the same target, and for the same
   * queue or other object if it names one, this check's alert is shown under that alert and is not notified.
   */
  readonly inhibitedBy?: readonly string[];
  /**
   * Like `inhibitedBy`, but the inhibiting alert may be about any node of the cluster, and may come from another
   * gateway.
   */
  readonly inhibitedInCluster?: readonly string[];
  /**
   * The alert's value is a number of missing nodes, so the alert is inhibited only if that many nodes have an alert
   * from `inhibitedInCluster`.
   */
  readonly valueCountsNodes?: boolean;
  /** When this check's alert starts, it records the target's other open alerts and the clients that caused them. */
  readonly recordsOpenAlerts?: boolean;
  /** The check is defined by the user under `custom_checks`. */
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
  /** What the check needs in order to be evaluated, worded to follow "needs", such as "the broker's uptime". */
  readonly needs: string;
}

export interface Tuning {
  /** NaN if the check computes its own threshold and the configuration sets none. */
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

/**
 * A check with its configuration applied. Each team that overrides the check's settings gets a further `TunedCheck` of
 * the same name.
 */
export interface TunedCheck extends Omit<Check, "condition"> {
  readonly condition: Condition;
  /** The team whose overrides were applied. `undefined` for the general settings. */
  readonly team: string | undefined;
  /**
   * False for a queue or other object that `exclude` matches, or that another `TunedCheck` of the same name covers
   * because of a team's overrides.
   */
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
