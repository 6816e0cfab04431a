import { describeCulprit } from "../../model/culprit.js";
import { printable } from "../../model/remote-text.js";
import type { Alert, AlertEnd, AlertFeed } from "../state/alert.js";
import { notifiedLabels } from "../state/notified-labels.js";
import type { NotifiedAlert } from "./notification.js";

const MAX_CULPRITS = 3;
const MAX_RELATED = 5;

export interface SnapshotSources {
  readonly feed: AlertFeed;
  readonly isSilenced: (alert: Alert) => boolean;
  /** Returns sentences on what changed for the alert's queue, exchange or node shortly before the fault. */
  readonly changesBefore: (alert: Alert) => string[];
}

/**
 * The firing alerts, indexed once for all notifiers. A new snapshot is needed whenever an alert or a silence changes.
 */
export class AlertSnapshot {
  /** The alerts that are neither inhibited nor silenced, grouped by check, severity and broker or cluster. */
  readonly notifiable = new Map<string, Alert[]>();
  readonly #byId = new Map<string, Alert>();

  constructor(private readonly sources: SnapshotSources) {
    let previous: Alert | undefined;
    let group: Alert[] = [];
    for (const alert of sources.feed.firing()) {
      this.#byId.set(alert.id, alert);
      if (alert.inhibitedBy !== undefined || sources.isSilenced(alert)) continue;
      // Consecutive alerts usually have the same check, severity and broker, so the grouping key is built only when
      // those differ.
      if (!previous || !inSameGroup(previous, alert)) {
        const key = groupKeyOf(alert);
        this.notifiable.set(key, (group = this.notifiable.get(key) ?? []));
      }
      group.push(alert);
      previous = alert;
    }
  }

  find(id: string): Alert | undefined {
    return this.#byId.get(id);
  }

  endOf(id: string, target: string): AlertEnd | undefined {
    return this.sources.feed.endOf(id, target);
  }

  isSilenced(alert: Alert): boolean {
    return this.sources.isSilenced(alert);
  }

  /** The last part of an alert's id, which identifies the queue or other object that the alert is about. */
  keyOf({ id, check, target }: Alert): string {
    return id.slice(check.length + target.length + 2);
  }

  /**
   * Builds one alert of a notification. For a fault of the whole cluster, it combines the alerts of all the nodes that
   * report it.
   */
  describe(alerts: readonly Alert[]): NotifiedAlert {
    const lead = alerts.find(({ unconfirmed }) => unconfirmed === undefined) ?? alerts[0]!;
    const culprits = new Set(alerts.flatMap((alert) => alert.culprits.map(describeCulprit)));
    return {
      key: this.keyOf(lead),
      labels: notifiedLabels(lead),
      sinceMs: Math.min(...alerts.map(({ startsAtMs }) => startsAtMs)),
      summary: printable(lead.summary),
      advice: lead.advice,
      culprits: [...culprits].slice(0, MAX_CULPRITS).map(printable),
      related: lead.related.slice(0, MAX_RELATED).map(printable),
      changes: this.sources.changesBefore(lead).map(printable),
      nodes: lead.cluster === undefined ? undefined : alerts.flatMap(({ labels }) => labels.broker_node ?? []),
      isClusterUnnamed: (lead.cluster !== undefined && lead.labels.broker_cluster === undefined) || undefined,
      unconfirmed: lead.unconfirmed,
      incidentId: lead.incidentId,
    };
  }
}

/**
 * The key by which alerts are grouped into one notification. Do not change its format: PagerDuty's `dedup_key` is
 * derived from it, so PagerDuty alerts that are open during an upgrade would never be resolved.
 */
export function groupKeyOf({ check, severity, cluster, target }: Alert): string {
  return `${check} ${severity} ${cluster === undefined ? target : `cluster ${cluster}`}`;
}

function inSameGroup(a: Alert, b: Alert): boolean {
  return a.check === b.check && a.severity === b.severity && a.target === b.target && a.cluster === b.cluster;
}
