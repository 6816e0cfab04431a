/** An alert as notifiers, incidents and the status page see it. */
import type { Severity } from "../../checks/result.js";
import type { Culprit } from "../../model/culprit.js";
import type { Labels } from "../../model/metric.js";

export type { Severity };

/**
 * One check that is true for one subject of one target. The object is live: its fields follow each evaluation, so copy
 * what you save. `summary` and `related` are built when they are read, so read them only for alerts that you show.
 */
export interface Alert {
  /** `alertId` of the three fields below. It survives reloads and restarts. */
  readonly id: string;
  /** The name of the check, which is the `alertname` label. */
  readonly check: string;
  /** The key of the target's resource, such as `rabbitmq/mq-1`. */
  readonly target: string;
  /** What the alert is about within the target, such as `vhost` and `queue`. It does not include `team`. */
  readonly subject: Labels;
  /**
   * `alertname`, `severity`, `team`, and the labels of the target and of the subject, in Prometheus's spelling. This
   * is the same object until a reload changes one of them, so results can be cached by its identity.
   */
  readonly labels: Labels;
  readonly severity: Severity;
  /** The cluster's name or id, for a fault that every node of the cluster reports alike. */
  readonly cluster: string | undefined;
  /** A `pending` alert has not yet been true for the check's `for`. A firing alert never returns to pending. */
  readonly state: "pending" | "firing";
  /** When the fault began. This can be earlier than the first evaluation that found it, as for a stuck queue. */
  readonly startsAtMs: number;
  /** Set while the condition is unknown, to the reason, such as "needs the broker to answer". The alert stays open. */
  readonly unconfirmed: string | undefined;
  /**
   * The name of the check that reports this alert's cause. Do not notify the start of an inhibited alert. If its start
   * was notified earlier, it stays open and its end is notified as usual.
   */
  readonly inhibitedBy: string | undefined;
  /** Orders the alerts of one check: the higher, the worse. */
  readonly rank: number;
  /** What is wrong, with the figures of the last evaluation that found the condition true. */
  readonly summary: string;
  /** The likely cause and what to do, for this kind of broker only. */
  readonly advice: string;
  /**
   * Sentences to list under the alert: the alerts that it inhibits and, for a broker that has stopped, the checks that
   * were pending or firing at that moment, with their culprits.
   */
  readonly related: readonly string[];
  /** The clients behind the fault, the worst first. */
  readonly culprits: readonly Culprit[];
  /** The broker is being asked for the culprits. This lasts five seconds at most, and the feed changes when it ends. */
  readonly awaitsCulprits: boolean;
  /** The incident that records this alert, which is served at `/api/incidents/ID`. */
  readonly incidentId: string | undefined;
}

export interface AlertEnd {
  /** Only `resolved` means that the fault was seen to end. `unwatched` is worded "no longer watched". */
  readonly reason: "resolved" | "unwatched" | "deleted";
  /** When the gateway saw the end. */
  readonly timeMs: number;
  /** Set if the condition was unknown just before: the fault ended at an unknown time between this and `timeMs`. */
  readonly lastSeenMs?: number;
  /** A sentence on why it is no longer watched, such as "The check was turned off." */
  readonly detail?: string;
}

/** The alerts of a whole gateway. Every change is saved before the feed shows it. */
export interface AlertFeed {
  /** Rises when an alert fires or ends, or its `labels`, `unconfirmed`, `inhibitedBy` or `awaitsCulprits` change. */
  readonly revision: number;
  /**
   * Every firing alert, with no cap, including unconfirmed and inhibited ones and those restored after a restart. It
   * is the same array for as long as `revision` is the same.
   */
  firing(): readonly Alert[];
  /**
   * How an alert ended. `undefined` means that it must stay open, even if `firing` lacks it: absence from `firing` is
   * never an end. Ends are saved and kept for an hour. An id that the gateway has no record of ends as `unwatched`
   * once its target has been evaluated or is known to be gone.
   */
  endOf(id: string, target: string): AlertEnd | undefined;
}

/** Identifies a subject whatever the order of its labels. It is saved, and compared between gateways. */
export function subjectKey(subject: Labels): string {
  return JSON.stringify(Object.entries(subject).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function alertId({ check, target, subject }: Pick<Alert, "check" | "target" | "subject">): string {
  return `${check} ${target} ${subjectKey(subject)}`;
}

/** Earlier versions made the `team` label part of an alert's id, and their notifiers and incidents saved such ids. */
export function withoutTeam(id: string): string {
  return id.replace(/,\["team","(?:[^"\\]|\\.)*"\]/, "");
}
