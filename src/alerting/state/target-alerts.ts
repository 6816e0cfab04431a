import { setImmediate } from "node:timers/promises";
import { broker } from "../../catalog/broker.js";
import { derived } from "../../catalog/checks.js";
import { reasonFor } from "../../catalog/reasons.js";
import type { TunedCheck } from "../../checks/check.js";
import { Evaluator, type Outcome } from "../../checks/evaluator.js";
import type { Plan } from "../../checks/plan.js";
import { checkNamed } from "../../checks/table.js";
import type { CheckedTarget } from "../../checks/target.js";
import type { Verdict } from "../../checks/verdict.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { runYielding } from "../../runtime/yielding.js";
import type { Endpoint, Source } from "../../sources/source.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import { alertId, type AlertEnd } from "./alert.js";
import { listAlerts, type TeamListing } from "./listing.js";
import { CheckAlerts, endOf, type AlertOwner, type Moment } from "./machine.js";
import { MovedQueues, type MovedQueueReports } from "./moved-queues.js";
import type { AlertPlace, OpenAlert } from "./open-alert.js";
import { clearEarlierVersion, fromSaved, loadEarlierVersion, toSaved } from "./saved.js";
import type { SavedAlert, SavedTarget } from "./saved.js";

/** What the alerting code needs to know about a broker, a scrape job, the host or the gateway itself. */
export interface AlertTarget extends CheckedTarget {
  readonly intervalMs: number;
  /**
   * True if service discovery found the target, which may therefore drop out of the list for a moment and come back.
   */
  readonly isDiscovered: boolean;
  /** The target's own saved state. */
  readonly state: SavedState;
}

/** What the alerts of one target need from the store that holds those of all targets. */
export interface TargetHost {
  readonly clock: Clock;
  readonly movedQueues: MovedQueueReports;
  plan(): Plan;
  /** Saves the target's alerts. `document` is `undefined` if only the time of the last evaluation has changed. */
  save(alerts: TargetAlerts, document: SavedTarget | undefined): void;
  /**
   * Called after an evaluation's changes to the alerts have been saved. `concernsFiring` is false if only pending
   * alerts have changed.
   */
  published(alerts: TargetAlerts, concernsFiring: boolean): void;
  /**
   * The cluster that all of this gateway's brokers belong to, if they share one. The gateway's own cluster-wide alerts,
   * such as `PeerSilent`, are labelled with that cluster.
   */
  commonCluster(): string | undefined;
}

/** Pending alerts, and the time of the last evaluation, are saved at most this often. */
const SAVE_EVERY_MS = 60_000;
const END_KEPT_MS = 3_600_000;
/**
 * A pending alert counts as established, and so is worth saving to disk, once this share of its `for` has passed. A
 * busy broker has short-lived pending alerts all the time.
 */
const ESTABLISHED_SHARE = 1 / 4;
/**
 * If one endpoint of a target has at least this many series, the evaluation yields to the event loop between checks.
 */
const YIELD_FROM_SERIES = 50_000;
const MAX_OPEN_AT_START = 5;
/**
 * For a target without alerts, the cluster and the node name are refreshed only once in this many collection cycles.
 */
const LOCATE_EVERY_ROUNDS = 4;
const NO_LISTINGS: readonly TeamListing[] = [];

/**
 * The alerts of one target. This object is kept when a reload or discovery rebuilds the target, so that the alerts
 * continue.
 */
export class TargetAlerts implements AlertOwner {
  readonly place: AlertPlace;
  plan: Plan;
  /** Each check with its open alerts, in the order in which the checks are defined. */
  checks: readonly CheckAlerts[] = [];
  /** The firing alerts as they were last saved. */
  firing: readonly OpenAlert[] = [];
  /**
   * Rises whenever an alert starts, fires or ends, a pending alert is first saved, or an alert's condition becomes
   * unknown or known again.
   */
  revision = 0;
  /** `undefined` while the gateway has no target with this key. */
  evaluator: Evaluator | undefined;
  isEvaluated = false;
  isDiscovered: boolean;
  /** The name that the other nodes of its cluster know the broker by. */
  nodeName: string | undefined;
  intervalMs = 0;
  readonly #isBroker: boolean;
  /** How each recently ended alert ended, by alert id. `expiresAt` is on the monotonic clock. */
  readonly #ends = new Map<string, { end: AlertEnd; expiresAt: number }>();
  #unsavedEnds: [string, AlertEnd][] = [];
  readonly #listings = new Map<CheckAlerts, readonly TeamListing[]>();
  #target: AlertTarget | undefined;
  #moved: MovedQueues | undefined;
  #started: OpenAlert[] = [];
  #openIds: Set<string> | undefined;
  /** A change since the last `#publish` concerns a firing alert. */
  #concernsFiring = false;
  #unsaved: "nothing" | "soon" | "now" = "nothing";
  #savedAt = -Infinity;
  #savedCount = 0;
  #publishedRevision = 0;
  #generation = -1;

  constructor(
    key: string,
    saved: SavedTarget,
    private readonly host: TargetHost,
  ) {
    const { kind, labels, cluster } = saved;
    this.place = { key, kind, labels, cluster };
    [this.#isBroker, this.isDiscovered, this.nodeName] = [saved.isBroker, saved.isDiscovered, saved.nodeName];
    this.plan = host.plan();
    this.checks = this.#checksOfPlan();
    for (const [id, end] of saved.ends) this.#keepEnd(id, end);
    this.#restore(saved.alerts);
  }

  get hasOpenAlerts(): boolean {
    return this.checks.some(({ open }) => open.size > 0);
  }

  /** True if the target has no open alert, and no recently ended alert that a notifier might still ask about. */
  get isEmpty(): boolean {
    return this.#ends.size === 0 && !this.hasOpenAlerts;
  }

  /**
   * Starts to evaluate the checks on a target. Returns a `Source` that runs the evaluation once in each of the target's
   * collection cycles.
   */
  attach(target: AlertTarget): Source {
    const { resource, state } = (this.#target = target);
    const { clock } = this.host;
    const evaluator = (this.evaluator = new Evaluator(target, clock, this.evaluator));
    [this.isDiscovered, this.intervalMs, this.#generation] = [target.isDiscovered, target.intervalMs, -1];
    const labels = Object.fromEntries(Object.entries(resource.commonLabels()).filter(([key]) => key !== "broker.role"));
    const { service: job, instance } = resource.identity;
    this.place.labels =
      "broker.node" in labels ? labels : { ...labels, ...(target.kind === "scrape" && { job }), instance };
    // A scrape target that also accepts pushed metrics keeps its stored series through a reload, so the alert series
    // from before the reload are ended here.
    const outdated = resource.tables.filter(({ name, live }) => name === "checks" && live.length > 0);
    if (outdated.length > 0) void resource.transact(() => ({ end: outdated }));
    this.#followPlan(true);
    const earlier = loadEarlierVersion(state);
    if (earlier.length > 0) {
      this.#unsaved = "now";
      this.#restore(earlier);
      clearEarlierVersion(state);
    }
    const collect = (out: Collection): void | Promise<void> => this.#collect(evaluator, out);
    const endpoints: Endpoint[] = this.checks.length > 0 ? [{ name: "checks", derived: true, collect }] : [];
    return { endpoints, close: () => this.#save(true) };
  }

  /**
   * Gives every open alert the same evaluation result, unknown or no longer watched, because a reload or discovery has
   * removed the target.
   */
  takeAbsence(outcome: Outcome): void {
    const now = this.#now();
    this.evaluator = this.#target = this.#moved = undefined;
    this.host.movedQueues.own.delete(this.place.key);
    this.#followPlan();
    for (const check of this.checks) check.takeForAll(outcome, now);
    this.#publish(now);
  }

  /** Whether an alert with this id is open or has ended lately. */
  knows(id: string): boolean {
    if (this.#ends.has(id)) return true;
    this.#openIds ??= new Set(this.checks.flatMap(({ open }) => [...open.values()].map((alert) => alert.id)));
    return this.#openIds.has(id) || this.#unsavedEnds.some(([unsaved]) => unsaved === id);
  }

  endOf(id: string): AlertEnd | undefined {
    return this.#ends.get(id)?.end;
  }

  listingsOf(check: CheckAlerts): readonly TeamListing[] {
    return this.#listings.get(check) ?? NO_LISTINGS;
  }

  /** The worst alerts of each check, which the status shows, in the order in which the checks are defined. */
  listed(): OpenAlert[] {
    return this.checks.flatMap((check) => this.listingsOf(check).flatMap(({ listed }) => listed));
  }

  isEstablished({ state, trueSinceAt, lastSeenAt, row }: OpenAlert): boolean {
    return state === "firing" || lastSeenAt - trueSinceAt >= row.forMs * ESTABLISHED_SHARE;
  }

  /**
   * Has the alerts written at the next periodic save. Call this after other code has changed a saved field of an alert.
   */
  saveSoon(): void {
    if (this.#unsaved === "nothing") this.#unsaved = "soon";
  }

  saveNow(): void {
    this.#unsaved = "now";
    if (this.#unsavedEnds.length === 0) this.#save(false);
  }

  changed(alert: OpenAlert, change: Parameters<AlertOwner["changed"]>[1]): void {
    this.#noteChange(alert.state === "firing");
    if (change === "started" && alert.row.recordsOpenAlerts) this.#started.push(alert);
    if (typeof change === "object") this.#unsavedEnds.push([alert.id, change]);
    if (change === "fired" || typeof change === "object") this.#unsaved = "now";
    else if (this.isEstablished(alert)) this.saveSoon();
  }

  #noteChange(concernsFiring: boolean): void {
    this.revision++;
    this.#openIds = undefined;
    this.#concernsFiring ||= concernsFiring;
  }

  #collect(evaluator: Evaluator, out: Collection): void | Promise<void> {
    const { resource } = evaluator.target;
    const isLarge = resource.tables.some(({ live }) => live.length >= YIELD_FROM_SERIES);
    if (!isLarge) return void this.#evaluate(evaluator, out, false).next();
    // Storing this large collection has just blocked the event loop for a while, so other work gets a turn first.
    return setImmediate().then(() =>
      resource.withTablesLocked(() => runYielding(this.#evaluate(evaluator, out, true))),
    );
  }

  *#evaluate(evaluator: Evaluator, out: Collection, yields: boolean): Generator<void, void> {
    const now = this.#now();
    this.#followPlan();
    evaluator.startRound();
    const moved = (this.#moved = this.#movedQueues(evaluator));
    for (const check of this.checks) {
      if (yields) yield;
      const verdict = check.evaluate(evaluator, now, moved);
      if (check.open.size === 0 && this.#listings.size === 0) continue;
      const { exports } = check.check;
      for (const alert of this.#list(check, verdict)) {
        if (exports && isOwnSeries(exports, alert.subject, evaluator.view.resource, out))
          out.add(exports, alert.value, alert.subject);
      }
    }
    moved?.publish();
    if (yields) yield;
    this.#report(out);
    if (this.#listings.size > 0 || evaluator.view.round % LOCATE_EVERY_ROUNDS === 1) this.#locate();
    this.isEvaluated = true;
    this.#publish(now);
  }

  #movedQueues(evaluator: Evaluator): MovedQueues | undefined {
    const { place, host } = this;
    if (place.kind === "rabbitmq" && place.cluster !== undefined)
      return new MovedQueues(place, evaluator, host.movedQueues, this.#moved);
    host.movedQueues.own.delete(place.key);
    return undefined;
  }

  /**
   * Chooses the worst alerts of a check, which the status and the metrics show, and adds details to their summaries.
   * Returns the chosen alerts whose condition this target shows to be true.
   */
  #list(check: CheckAlerts, verdict?: Verdict): OpenAlert[] {
    if (check.open.size === 0) this.#listings.delete(check);
    else this.#listings.set(check, listAlerts(check.open.values()));
    const confirmed = this.listingsOf(check).flatMap(({ listed }) =>
      listed.filter(({ cause, isQueueAway }) => !cause && !isQueueAway),
    );
    if (!verdict) return confirmed;
    const { explainedBy } = check.check;
    for (const alert of confirmed) {
      const reason = explainedBy && reasonFor(this.#target!.resource, explainedBy, alert.subject);
      alert.remark += (verdict.remarkOf?.(alert.about) ?? "") + (reason ? `: ${reason}` : "");
    }
    return confirmed;
  }

  /**
   * Writes `broker.alert` and its related metrics. A check that is configured separately for two teams has one series,
   * and the first value written wins, so all 1s are written before any 0.
   */
  #report(out: Collection): void {
    const isRenumbered = out.table.generation !== this.#generation;
    this.#generation = out.table.generation;
    for (const check of this.checks) {
      const { name, severity } = check.check;
      if (isRenumbered) check.labelSet = -1;
      if (check.applies && check.labelSet < 0) check.labelSet = out.labelSet({ alert: name, severity });
      if (check.open.size === 0) continue;
      for (const { state, about } of this.listingsOf(check).flatMap(({ listed }) => listed)) {
        if (state !== "firing") continue;
        out.add(broker.alert, 1, check.labelSet);
        if (about.key) out.add(derived.alertSubject, 1, { ...about.labels, alert: name, severity });
      }
    }
    for (const { applies, unknown, labelSet } of this.checks) {
      if (applies && unknown) out.add(derived.alertUnjudged, 1, labelSet);
      if (applies && (!unknown || unknown.about)) out.add(broker.alert, 0, labelSet);
    }
  }

  /** Saves an evaluation's changes to the alerts, and only then shows them to notifiers and incidents. */
  #publish(now: Moment): void {
    if (this.revision !== this.#publishedRevision && !this.evaluator)
      for (const check of this.checks) this.#list(check);
    for (const alert of this.#started.splice(0)) alert.openAtStart = this.#describeOthers(alert);
    const hasChanged = this.revision !== this.#publishedRevision;
    const concernsFiring = this.#concernsFiring;
    this.#concernsFiring = false;
    if (concernsFiring) {
      const all = this.checks.flatMap(({ open }) => (open.size > 0 ? [...open.values()] : []));
      this.firing = all.filter(({ state }) => state === "firing");
      for (const [id, end] of this.#unsavedEnds.splice(0)) this.#keepEnd(id, end);
      if (this.#ends.size > 0) for (const { id } of this.firing) this.#ends.delete(id);
    }
    if (this.#unsaved === "now" || now.monotonicMs - this.#savedAt >= SAVE_EVERY_MS) this.#save(false);
    this.#publishedRevision = this.revision;
    if (hasChanged) this.host.published(this, concernsFiring);
  }

  #describeOthers({ row, check }: OpenAlert): string[] {
    const isFault = (other: OpenAlert): boolean =>
      other.row !== row &&
      !other.row.inhibitedBy?.includes(check) &&
      (!other.row.fluctuates || this.isEstablished(other));
    const worstOfEach = this.checks.flatMap((each) => this.listingsOf(each)[0]?.listed[0] ?? []).filter(isFault);
    return worstOfEach.slice(0, MAX_OPEN_AT_START).map((other) => other.asEarlierFault);
  }

  /**
   * Saves the open alerts. Pending alerts in the first quarter of their `for` are included only if `isStopping` is
   * true.
   */
  #save(isStopping: boolean): void {
    const now = this.#now();
    this.#savedAt = now.monotonicMs;
    for (const [id, { expiresAt }] of this.#ends) {
      if (expiresAt > now.monotonicMs) continue;
      this.#ends.delete(id);
      this.saveSoon();
    }
    const alerts = this.checks.flatMap(({ open }) =>
      open.size > 0 ? [...open.values()].filter((alert) => isStopping || this.isEstablished(alert)) : [],
    );
    const hasChanged = this.#unsaved !== "nothing" || alerts.length !== this.#savedCount;
    if (alerts.length > this.#savedCount) this.revision++;
    [this.#unsaved, this.#savedCount] = ["nothing", alerts.length];
    if (!hasChanged && alerts.length === 0) return;
    const { kind, labels, cluster } = this.place;
    const { isDiscovered, nodeName } = this;
    const document = (): SavedTarget => ({
      ...{ kind, labels, cluster, isDiscovered, nodeName, isBroker: this.#isBroker },
      alerts: alerts.map((alert) => toSaved(alert, now)),
      ends: [...this.#ends].map(([id, { end }]) => [id, end]),
    });
    this.host.save(this, hasChanged || isStopping ? document() : undefined);
  }

  #keepEnd(id: string, end: AlertEnd): void {
    this.#ends.set(id, { end, expiresAt: this.host.clock.monotonic() + END_KEPT_MS });
  }

  #restore(saved: readonly SavedAlert[]): void {
    const now = this.#now();
    for (const one of saved) {
      const check = this.#checkWatching(one.check, one.subject);
      if (check) check.restore(fromSaved(one, check.check, this.place, now), now);
      else if (one.pendingSinceMs === undefined) {
        const end = { reason: "unwatched", timeMs: now.wallMs, detail: this.#whyUnwatched(one.check) } as const;
        this.#unsavedEnds.push([alertId({ ...one, target: this.place.key }), end]);
        this.#unsaved = "now";
      }
    }
    if (saved.length === 0) return;
    for (const check of this.checks) this.#list(check);
    this.#noteChange(true);
    this.#savedCount = saved.length;
    if (this.#unsaved === "nothing") this.#savedAt = now.monotonicMs;
    this.#publish(now);
  }

  /**
   * Applies a reloaded configuration. Each open alert continues under the settings that now apply to its queue or other
   * object, or ends if its check is now off or excludes that object.
   */
  #followPlan(hasNewLabels = false): void {
    const plan = this.host.plan();
    if (plan === this.plan && !hasNewLabels) return;
    const alerts = this.checks.flatMap(({ open }) => [...open.values()]);
    this.plan = plan;
    this.checks = this.#checksOfPlan();
    this.#listings.clear();
    for (const alert of alerts) {
      const check = this.#checkWatching(alert.check, alert.subject);
      const end = { reason: "unwatched", detail: check ? "" : this.#whyUnwatched(alert.check) } as const;
      if (check) check.adopt(alert);
      else this.changed(alert, alert.state === "firing" ? endOf(alert, end, this.#now()) : "dropped");
    }
    if (alerts.length === 0) return;
    for (const check of this.checks) this.#list(check);
    this.#noteChange(true);
    this.saveSoon();
  }

  #checksOfPlan(): CheckAlerts[] {
    return this.plan.checksOf(this.place.kind, this.#isBroker).map((check: TunedCheck) => new CheckAlerts(check, this));
  }

  #checkWatching(name: string, subject: Labels): CheckAlerts | undefined {
    return this.checks.find(({ check }) => check.name === name && check.watches(subject));
  }

  #whyUnwatched(name: string): string {
    if (this.checks.some(({ check }) => check.name === name))
      return "The configuration now excludes it from the check.";
    return checkNamed(name) ? "The check was turned off." : "The check was removed.";
  }

  /**
   * Refreshes the target's cluster and node name. A broker that is down cannot report them, so the last known values
   * are kept.
   */
  #locate(): void {
    const { resource, details } = this.#target!;
    const { place } = this;
    const before = place.cluster;
    if (this.#isBroker) {
      const { clusterId, nodeName } = details();
      const reported = resource.role === "standalone" ? undefined : (clusterId ?? before);
      place.cluster = place.labels["broker.cluster"] ?? reported;
      this.nodeName = nodeName ?? this.nodeName;
    } else if (place.kind === "gateway") place.cluster = this.host.commonCluster();
    if (place.cluster !== before && this.hasOpenAlerts) this.#noteChange(true);
  }

  #now(): Moment {
    const { clock } = this.host;
    return { monotonicMs: clock.monotonic(), wallMs: clock.now() };
  }
}

/**
 * Whether the checks should export an alert's value as this series. They do not for an alert about the whole node,
 * which has no labels to export, or if the series already exists, as it does for the deepest queues.
 */
function isOwnSeries(metric: Metric, subject: Labels, { tables }: Resource, out: Collection): boolean {
  if (Object.keys(subject).length === 0) return false;
  return tables.every((table) => table === out.table || table.value(metric, subject) === undefined);
}
