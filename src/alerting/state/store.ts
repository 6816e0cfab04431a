import * as z from "zod";
import { TARGET_AWAY } from "../../checks/evaluator.js";
import { planOf, type ChecksSections, type Plan } from "../../checks/plan.js";
import type { CheckResult } from "../../checks/result.js";
import type { Clock } from "../../runtime/clock.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import type { Source } from "../../sources/source.js";
import { withoutTeam, type AlertEnd, type AlertFeed } from "./alert.js";
import { inhibit, isNodeNamed, type RemoteTarget } from "./inhibition.js";
import type { MovedQueueReports } from "./moved-queues.js";
import type { OpenAlert } from "./open-alert.js";
import { resultsOf, type WantedResults } from "./results.js";
import { loadTarget, saveTarget, type SavedTarget } from "./saved.js";
import { TargetAlerts, type AlertTarget, type TargetHost } from "./target-alerts.js";

export interface StoreOptions {
  readonly clock: Clock;
  readonly state: { folder(path: string): SavedState; forget(path: string): void };
  /**
   * Returns the current configuration. It is called before each evaluation, since a reload may replace the
   * configuration.
   */
  readonly config: () => ChecksSections & { readonly discovery: readonly unknown[] };
}

/** The alerts of a discovered target stay open for this long after discovery has stopped listing it. */
export const DISCOVERY_GRACE_MS = 5 * 60_000;

const FOLDER = "alerts";
const GONE = { is: "unwatched", detail: "Discovery no longer lists its target." } as const;
const REMOVED = { is: "unwatched", detail: "Its target was removed from the configuration." } as const;

/** The alerts of all the gateway's targets. */
export class AlertStore implements AlertFeed {
  readonly movedQueues: MovedQueueReports = { own: new Map(), remote: [] };
  readonly #targets = new Map<string, TargetAlerts>();
  /** The targets that have a pending or firing alert. */
  readonly #active = new Set<TargetAlerts>();
  /** The targets that a reload or discovery has removed, each with the monotonic time of its removal. */
  readonly #absent = new Map<TargetAlerts, number>();
  /** The keys of the targets whose alerts are saved on disk. */
  readonly #savedKeys: Set<string>;
  readonly #index: SavedState;
  readonly #host: TargetHost;
  readonly #startedAt: number;
  #remote: readonly RemoteTarget[] = [];
  #hasTargets = false;
  #revision = 0;
  #firing: readonly OpenAlert[] | undefined;
  /** When inhibition has to be worked out again, on the monotonic clock. */
  #inhibitAt = Infinity;

  /**
   * Restores the alerts that were open when the gateway stopped. Their conditions count as unknown until the first
   * evaluation.
   */
  constructor(private readonly options: StoreOptions) {
    this.#startedAt = options.clock.monotonic();
    this.#host = this.#createHost();
    this.#index = options.state.folder(FOLDER);
    this.#savedKeys = new Set(this.#index.load("targets", z.array(z.string())));
    for (const key of [...this.#savedKeys]) {
      const saved = loadTarget(options.state.folder(folderOf(key)));
      if (saved) this.#targets.set(key, new TargetAlerts(key, saved, this.#host));
    }
  }

  get revision(): number {
    this.#inhibitIfDue();
    return this.#revision;
  }

  firing(): readonly OpenAlert[] {
    this.#inhibitIfDue();
    return (this.#firing ??= [...this.#active].flatMap(({ firing }) => firing));
  }

  endOf(id: string, key: string): AlertEnd | undefined {
    const { clock, config } = this.options;
    const target = this.#targets.get(key);
    const current = target?.knows(id) ? id : withoutTeam(id);
    if (target?.knows(current)) return target.endOf(current);
    const isExpected = config().discovery.length > 0 && clock.monotonic() - this.#startedAt < DISCOVERY_GRACE_MS;
    const isAwaited = target?.evaluator ? !target.isEvaluated : !this.#hasTargets || isExpected;
    return isAwaited ? undefined : { reason: "unwatched", timeMs: clock.now() };
  }

  /**
   * Returns a `Source` that makes no request, but evaluates a target's checks in each collection cycle. Add it after
   * the target's other sources, whose series it reads.
   */
  attach(target: AlertTarget): Source {
    const { kind, resource, broker, isDiscovered } = target;
    const blank = { kind, isBroker: broker !== undefined, isDiscovered, labels: {}, alerts: [], ends: [] };
    const alerts = this.#targets.get(resource.key) ?? new TargetAlerts(resource.key, blank, this.#host);
    this.#targets.set(resource.key, alerts);
    this.#absent.delete(alerts);
    return alerts.attach({ ...target, isAway: (key) => this.#isInGrace(this.#targets.get(key)) });
  }

  /**
   * Sets which targets the gateway now watches. The alerts of any other target end: at once if it was configured, and
   * after a grace period if it was discovered.
   */
  retain(keys: ReadonlySet<string>): void {
    this.#hasTargets = true;
    for (const [key, target] of this.#targets) {
      if (!keys.has(key) && !this.#absent.has(target)) this.#absent.set(target, this.options.clock.monotonic());
    }
    this.expire();
  }

  /** Ends the alerts of removed targets whose grace period is over. Call this in every collection cycle. */
  expire(): void {
    for (const target of this.#absent.keys()) {
      const isInGrace = this.#isInGrace(target);
      target.takeAbsence(isInGrace ? TARGET_AWAY : target.isDiscovered ? GONE : REMOVED);
      if (isInGrace || !target.isEmpty) continue;
      this.#absent.delete(target);
      this.#targets.delete(target.place.key);
    }
  }

  /** Stores the alerts of other gateways, which may inhibit this gateway's alerts. */
  setRemote(remote: readonly RemoteTarget[]): void {
    this.#remote = remote;
    if (this.#active.size > 0) this.#inhibitAt = -Infinity;
  }

  target(key: string): TargetAlerts | undefined {
    return this.#targets.get(key);
  }

  /**
   * The check results of one target. A target that discovery has stopped listing has no entry in the status, so its
   * alerts are added to the results of the gateway's own checks.
   */
  results(key: string, wanted?: WantedResults): CheckResult[] {
    this.#inhibitIfDue();
    const target = this.#targets.get(key);
    if (target?.place.kind !== "gateway") return target ? resultsOf(target, wanted) : [];
    const ofAbsent = [...this.#absent.keys()].flatMap((absent) =>
      resultsOf(absent)
        .filter(({ interrupted }) => interrupted)
        .map((result) => ({ ...result, labels: { ...result.labels, source: absent.place.key } })),
    );
    return [...resultsOf(target, wanted), ...ofAbsent];
  }

  /**
   * Call this after changing the list of clients that cause an alert, so that the change is saved and notifiers see it.
   */
  culpritsChanged(target: TargetAlerts): void {
    this.#revision++;
    this.#firing = undefined;
    target.saveSoon();
  }

  #isInGrace(target: TargetAlerts | undefined): boolean {
    const { clock, config } = this.options;
    if (!target?.isDiscovered || config().discovery.length === 0) return false;
    return clock.monotonic() - (this.#absent.get(target) ?? -Infinity) < DISCOVERY_GRACE_MS;
  }

  #createHost(): TargetHost {
    return {
      clock: this.options.clock,
      movedQueues: this.movedQueues,
      plan: (): Plan => planOf(this.options.config()),
      save: (target, document) => this.#save(target, document),
      published: (target, concernsFiring) => {
        if (target.hasOpenAlerts) this.#active.add(target);
        else this.#active.delete(target);
        this.#inhibitAt = -Infinity;
        if (!concernsFiring) return;
        this.#revision++;
        this.#firing = undefined;
      },
      commonCluster: () => {
        const brokers = [...this.#targets.values()].filter(({ evaluator }) => evaluator?.target.broker);
        const clusters = new Set(brokers.map(({ place }) => place.cluster));
        return clusters.size === 1 ? [...clusters][0] : undefined;
      },
    };
  }

  /**
   * Saves a target's alerts. The target's key is added to the saved list of keys before its file is written, and
   * removed after the file is deleted, so that a crash cannot leave a file that is never read.
   */
  #save({ place: { key } }: TargetAlerts, document: SavedTarget | undefined): void {
    const { state, clock } = this.options;
    if (document && document.alerts.length + document.ends.length === 0) {
      if (!this.#savedKeys.has(key)) return;
      state.forget(folderOf(key));
      this.#savedKeys.delete(key);
      return this.#index.save("targets", [...this.#savedKeys]);
    }
    if (!this.#savedKeys.has(key)) this.#index.save("targets", [...this.#savedKeys.add(key)]);
    saveTarget(state.folder(folderOf(key)), document, clock.now());
  }

  #inhibitIfDue(): void {
    if (this.#inhibitAt === Infinity) return;
    const nowAt = this.options.clock.monotonic();
    if (nowAt < this.#inhibitAt) return;
    const keyOfNode = (name: string, cluster: string | undefined): string | undefined =>
      [...this.#targets.values()].find(
        ({ place, nodeName }) =>
          (place.cluster ?? cluster) === cluster &&
          place.kind !== "host" &&
          isNodeNamed({ node: place.labels["broker.node"], nodeName }, name),
      )?.place.key;
    const { changed, dueAt } = inhibit({ targets: [...this.#active], remote: this.#remote, keyOfNode, nowAt });
    this.#inhibitAt = dueAt;
    for (const target of changed) if (target.firing.length > 0) target.saveNow();
    if (changed.size === 0) return;
    this.#revision++;
    this.#firing = undefined;
  }
}

function folderOf(key: string): string {
  return `${FOLDER}/${encodeURIComponent(key)}`;
}
