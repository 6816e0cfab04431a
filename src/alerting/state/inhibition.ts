/** Decides which alerts only repeat the cause that another alert reports, so that one cause makes one notification. */
import type { Labels } from "../../model/metric.js";
import type { OpenAlert } from "./open-alert.js";
import type { TargetAlerts } from "./target-alerts.js";

/** A broker that another gateway watches, as that gateway last reported it. */
export interface RemoteTarget {
  readonly key: string;
  readonly cluster: string | undefined;
  /**
   * The broker's `broker.node` label. The next field is the name that the other nodes of its cluster know the broker
   * by.
   */
  readonly node: string | undefined;
  readonly nodeName: string | undefined;
  /** The url of the gateway that watches this broker. */
  readonly gateway: string;
  /** The broker's pending and firing alerts. Empty while the gateway that watches the broker does not answer. */
  readonly alerts: readonly { readonly check: string; readonly subject: Labels; readonly isFiring: boolean }[];
}

/** An open alert that may inhibit other alerts. */
interface Inhibitor {
  readonly check: string;
  readonly subject: Labels;
  readonly isFiring: boolean;
  /** The key of the target that the alert is about. */
  readonly about: string;
  readonly cluster: string | undefined;
  /** `undefined` for an alert of another gateway. */
  readonly alert?: OpenAlert;
}

/**
 * If an inhibiting alert has one of these labels, it inhibits only alerts with the same value, like `equal` in
 * Alertmanager's inhibition rules.
 */
const MATCHED_LABELS = ["vhost", "queue", "queue_type", "exchange", "user", "limit", "disk", "link", "kind"];
/**
 * After the inhibiting alert has ended, an alert stays inhibited for its own `for`, and for at least this many
 * collection intervals, so that it has time to clear too.
 */
const MIN_RECOVERY_ROUNDS = 3;

export interface InhibitionInput {
  /** The targets that have open alerts. */
  readonly targets: readonly TargetAlerts[];
  readonly remote: readonly RemoteTarget[];
  /** Finds the key of the broker, among those that this gateway watches, that has this node name in this cluster. */
  readonly keyOfNode: (nodeName: string, cluster: string | undefined) => string | undefined;
  readonly nowAt: number;
}

/**
 * Sets `inhibitedBy` and `inhibits` on every open alert. Returns the targets in which `inhibitedBy` has changed, and
 * the monotonic time at which the next inhibition runs out.
 */
export function inhibit(input: InhibitionInput): { changed: Set<TargetAlerts>; dueAt: number } {
  const { targets, nowAt } = input;
  const causes = new Causes(input);
  const inhibited = new Map<OpenAlert, OpenAlert[]>();
  const changed = new Set<TargetAlerts>();
  let dueAt = Infinity;
  for (const target of targets) {
    for (const { check, open } of target.checks) {
      if (!check.inhibitedBy && !check.inhibitedInCluster) continue;
      const recoveryMs = Math.max(check.forMs, MIN_RECOVERY_ROUNDS * target.intervalMs);
      for (const alert of open.values()) {
        const before = alert.inhibitedBy;
        const cause = causes.of(alert);
        if (cause) {
          alert.inhibitedBy = cause.check;
          // Only a firing inhibitor starts the recovery period. A pending one may come and go, and must not suppress
          // the alert in between.
          if (cause.isFiring) alert.inhibitedUntil = Infinity;
          if (cause.alert) append(inhibited, cause.alert, alert);
        } else if (before) {
          if (alert.inhibitedUntil === Infinity) alert.inhibitedUntil = nowAt + recoveryMs;
          if (alert.inhibitedUntil > nowAt) dueAt = Math.min(dueAt, alert.inhibitedUntil);
          else if (!alert.cause) alert.inhibitedBy = undefined;
        }
        if (alert.inhibitedBy !== before) changed.add(target);
      }
    }
  }
  for (const alert of causes.local) alert.inhibits = inhibited.get(alert) ?? [];
  return { changed, dueAt };
}

class Causes {
  readonly local: OpenAlert[] = [];
  /** The alerts that may inhibit others, by the name of their check. */
  readonly #byCheck = new Map<string, Inhibitor[]>();
  /** The alerts that may inhibit others, by check, target and queue (see `indexKey`). */
  readonly #index = new Map<string, Inhibitor[]>();

  constructor(private readonly input: InhibitionInput) {
    const checks = input.targets.flatMap((target) => target.checks.filter(({ open }) => open.size > 0));
    const wanted = new Set(
      checks.flatMap(({ check }) => [check.inhibitedBy ?? [], check.inhibitedInCluster ?? []].flat()),
    );
    for (const { check, open } of checks) {
      if (!wanted.has(check.name)) {
        for (const alert of open.values()) if (alert.inhibits.length > 0) alert.inhibits = [];
        continue;
      }
      for (const alert of open.values()) {
        const { subject, state, cause, target, place } = alert;
        this.local.push(alert);
        // An alert that cannot be evaluated at present still inhibits others if it is firing. The exception is an alert
        // about another node, because the reporting node may be down and unable to withdraw it.
        if (!cause || (state === "firing" && subject.peer === undefined))
          this.#add(
            { check: check.name, subject, isFiring: state === "firing", cluster: place.cluster, alert },
            target,
          );
      }
    }
    for (const { key, cluster, alerts } of input.remote) {
      for (const alert of alerts) if (wanted.has(alert.check)) this.#add({ ...alert, cluster }, key);
    }
  }

  of(alert: OpenAlert): Inhibitor | undefined {
    const { inhibitedBy = [], inhibitedInCluster = [], valueCountsNodes } = alert.row;
    const { subject, place } = alert;
    const matches = (cause: Inhibitor): boolean =>
      MATCHED_LABELS.every((label) => cause.subject[label] === undefined || cause.subject[label] === subject[label]);
    for (const about of this.#targetsOf(subject, place.key, place.cluster)) {
      for (const check of inhibitedBy) {
        const forSubject = subject.queue === undefined ? undefined : this.#index.get(indexKey(check, about, subject));
        const cause = forSubject?.find(matches) ?? this.#index.get(indexKey(check, about, {}))?.find(matches);
        if (cause) return cause;
      }
    }
    if (place.cluster === undefined) return undefined;
    const inCluster = inhibitedInCluster
      .flatMap((check) => this.#byCheck.get(check) ?? [])
      .filter(({ cluster }) => cluster === place.cluster);
    const nodes = new Set(inCluster.map(({ about }) => about));
    return nodes.size >= (valueCountsNodes ? alert.value : 1) ? inCluster[0] : undefined;
  }

  #add(cause: Omit<Inhibitor, "about">, target: string): void {
    const [about = cause.subject.peer!] = this.#targetsOf(cause.subject, target, cause.cluster);
    const inhibitor = { ...cause, about };
    append(this.#byCheck, cause.check, inhibitor);
    append(this.#index, indexKey(cause.check, about, cause.subject), inhibitor);
  }

  /**
   * The keys of the targets that an alert is about. The gateway's own alerts name a target in `source`. A `peer` label
   * names another node of the cluster, or another gateway, which stands for the brokers that it watches.
   */
  #targetsOf({ source, peer }: Labels, own: string, cluster: string | undefined): string[] {
    if (peer === undefined) return [source ?? own];
    const { remote, keyOfNode } = this.input;
    const local = keyOfNode(peer, cluster);
    if (local) return [local];
    const isNamed = (other: RemoteTarget): boolean => other.cluster === cluster && isNodeNamed(other, peer);
    return remote.filter((other) => other.gateway === peer || isNamed(other)).map(({ key }) => key);
  }
}

/**
 * Whether a broker is the cluster node called `name`. If the broker has not reported its node name, `rabbit@mq-1` is
 * taken to be the broker whose `broker.node` label is `mq-1`.
 */
export function isNodeNamed({ node, nodeName }: Pick<RemoteTarget, "node" | "nodeName">, name: string): boolean {
  return nodeName === undefined ? node === name || node === name.split("@")[1] : nodeName === name;
}

function indexKey(check: string, about: string, { queue = "" }: Labels): string {
  return `${check} ${about} ${queue}`;
}

function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  if (!lists.get(key)?.push(value)) lists.set(key, [value]);
}
