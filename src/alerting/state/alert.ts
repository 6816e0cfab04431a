/** An alert as notifiers, incidents and the status page see it. */
import type { Severity } from "../../checks/result.js";
import type { Culprit } from "../../model/culprit.js";
import type { Labels } from "../../model/metric.js";

export type { Severity };

/**
 * An alert: one check whose condition is true for one queue, link, node or other object. The fields change with each
 * evaluation, so copy what you save. `summary` and `related` are built when they are read, so read them only for alerts
 * that you show.
 */
export interface Alert {
  /** Built by `alertId` from `check`, `target` and `subject`. The id stays the same across reloads and restarts. */
  readonly id: string;
  /** The name of the check, which is the `alertname` label. */
  readonly check: string;
  /** The key of the broker, host or other target that the alert belongs to, such as `rabbitmq/mq-1`. */
  readonly target: string;
  /** The labels of the object that the alert is about, such as `vhost` and `queue`. They do not include `team`. */
  readonly subject: Labels;
  /**
   * `alertname`, `severity`, `team`, the target's labels and the labels in `subject`, in Prometheus's spelling. This is
   * the same object until a reload changes a label, so it can be used as a cache key.
   */
  readonly labels: Labels;
  readonly severity: Severity;
  /** The cluster's name or id, for a fault that every node of the cluster reports alike. */
  readonly cluster: string | undefined;
  /** A `pending` alert has not yet been true for the check's `for`. A firing alert never returns to pending. */
  readonly state: "pending" | "firing";
  /** When the fault began. This can be earlier than the first evaluation that found it, as for a stuck queue. */
  readonly startsAtMs: number;
  /**
   * Set while the gateway cannot evaluate the alert's condition, to the reason, such as "needs the broker to answer".
   * The alert stays open meanwhile.
   */
  readonly unconfirmed: string | undefined;
  /**
   * The name of the check whose alert inhibits this alert. Do not notify the start of an inhibited alert. If its start
   * was notified earlier, the alert stays open and its end is notified as usual.
   */
  readonly inhibitedBy: string | undefined;
  /** Orders the alerts of one check: the higher, the worse. */
  readonly rank: number;
  /** A sentence on what is wrong, with the values from the last evaluation that found the condition true. */
  readonly summary: string;
  /** The likely cause and what to do. Advice that applies only to other kinds of broker is left out. */
  readonly advice: string;
  /**
   * Sentences to list under the alert. They describe the alerts that it inhibits and, for a broker that has stopped,
   * the alerts that were pending or firing at that moment, with the clients that caused them.
   */
  readonly related: readonly string[];
  /** The clients behind the fault, the worst first. */
  readonly culprits: readonly Culprit[];
  /**
   * True while the gateway waits, for five seconds at most, for the broker to name the responsible clients.
   * `AlertFeed.revision` rises when the wait ends.
   */
  readonly awaitsCulprits: boolean;
  /** The incident that records this alert, which is served at `/api/incidents/ID`. */
  readonly incidentId: string | undefined;
}

export interface AlertEnd {
  /** Only `resolved` means that the fault was seen to end. `unwatched` is worded "no longer watched". */
  readonly reason: "resolved" | "unwatched" | "deleted";
  /** When the gateway saw the end. */
  readonly timeMs: number;
  /**
   * Set if the condition could not be evaluated just before the end. The fault then ended at an unknown time between
   * `lastSeenMs` and `timeMs`.
   */
  readonly lastSeenMs?: number;
  /**
   * For `unwatched`: a sentence on why the gateway stopped evaluating the alert, such as "The check was turned off."
   */
  readonly detail?: string;
}

/**
 * The alerts of a whole gateway, as notifiers and incidents read them. Every change is saved to disk before it appears
 * here.
 */
export interface AlertFeed {
  /** Rises when an alert fires or ends, or its `labels`, `unconfirmed`, `inhibitedBy` or `awaitsCulprits` change. */
  readonly revision: number;
  /**
   * Every firing alert, with no cap. This includes alerts that are inhibited, cannot be evaluated at present, or were
   * restored after a restart. The same array is returned until `revision` changes.
   */
  firing(): readonly Alert[];
  /**
   * How the alert with this id ended. With `undefined`, the caller must treat the alert as open, even if `firing()`
   * does not list it. Ends are saved and kept for an hour. For an id that the gateway has no record of, the reason is
   * `unwatched` once the target has been evaluated or is known to be gone.
   */
  endOf(id: string, target: string): AlertEnd | undefined;
}

/**
 * A string that is equal for equal labels, whatever their order. The string is part of alert ids, which are saved and
 * compared between gateways.
 */
export function subjectKey(subject: Labels): string {
  return JSON.stringify(Object.entries(subject).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function alertId({ check, target, subject }: Pick<Alert, "check" | "target" | "subject">): string {
  return `${check} ${target} ${subjectKey(subject)}`;
}

/**
 * Removes the `team` label from an alert id. Earlier versions included that label, and saved such ids in notification
 * logs and incidents.
 */
export function withoutTeam(id: string): string {
  return id.replace(/,\["team","(?:[^"\\]|\\.)*"\]/, "");
}
