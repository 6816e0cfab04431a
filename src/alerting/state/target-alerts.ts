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
import type { AlertPlace, OpenAlert } from "./open-alert.js";
import { clearEarlierVersion, fromSaved, loadEarlierVersion, toSaved } from "./saved.js";
import type { SavedAlert, SavedTarget } from "./saved.js";

/** A target as the gateway hands it to the alerting. */
export interface AlertTarget extends CheckedTarget {
  readonly intervalMs: number;
  /** Discovery found it, so it may be missing from a list for a moment without having gone for good. */
  readonly isDiscovered: boolean;
  /** The target's own saved state. */
  readonly state: SavedState;
}

/** What the alerts of one target need from the store that holds those of all targets. */
export interface TargetHost {
  readonly clock: Clock;
  plan(): Plan;
  /** @param document `undefined` if only the time of the last evaluation has changed. */
  save(alerts: TargetAlerts, document: SavedTarget | undefined): void;
  /**
   * Called after the changes of a round have been saved.
   * @param concernsFiring False if only pending alerts have changed.
   */
  published(alerts: TargetAlerts, concernsFiring: boolean): void;
  /** The cluster that a fault of the gateway itself, such as a silent peer, is reported for. */
  commonCluster(): string | undefined;
}

/** Pending alerts, and the time of the last evaluation, are saved at most this often. */
const SAVE_EVERY_MS = 60_000;
const END_KEPT_MS = 3_600_000;
/** A pending alert counts as established after this share of its `for`. A busy broker has younger ones all the time. */
const ESTABLISHED_SHARE = 1 / 4;
/** A target with a table of this many series lets the event loop run between two checks. */
const YIELD_FROM_SERIES = 50_000;
const MAX_OPEN_AT_START = 5;
/** A target without alerts looks up its cluster only this often. */
const LOCATE_EVERY_ROUNDS = 4;
const NO_LISTINGS: readonly TeamListing[] = [];

/** The alerts of one target. They outlive the target's own objects, which a reload or discovery may rebuild. */
export class TargetAlerts implements AlertOwner {
  readonly place: AlertPlace;
  plan: Plan;
  /** In the order of the table. */
  checks: readonly CheckAlerts[] = [];
  /** The firing alerts as they were last saved. */
  firing: readonly OpenAlert[] = [];
  /** Rises whenever an alert starts, becomes established, fires, ends, or becomes confirmed or unconfirmed. */
  revision = 0;
  /** `undefined` while the gateway has no target with this key. */
  evaluator: Evaluator | undefined;
  isEvaluated = false;
  isDiscovered: boolean;
  /** The name that the other nodes of its cluster know the broker by. */
  nodeName: string | undefined;
  intervalMs = 0;
  readonly #isBroker: boolean;
  /** By the id of the alert. `expiresAt` is on the monotonic clock. */
  readonly #ends = new Map<string, { end: AlertEnd; expiresAt: number }>();
  #unsavedEnds: [string, AlertEnd][] = [];
  readonly #listings = new Map<CheckAlerts, readonly TeamListing[]>();
  #target: AlertTarget | undefined;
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

  /** There is no open alert, and no end that a notifier might still ask for. */
  get isEmpty(): boolean {
    return this.#ends.size === 0 && !this.hasOpenAlerts;
  }

  /** Starts to evaluate the checks on a target. Returns the source that does so once in each of the target's rounds. */
  attach(target: AlertTarget): Source {
    const { resource, state } = (this.#target = target);
    const { clock } = this.host;
    const evaluator = (this.evaluator = new Evaluator(target, clock, this.evaluator));
    [this.isDiscovered, this.intervalMs, this.#generation] = [target.isDiscovered, target.intervalMs, -1];
    const labels = Object.fromEntries(Object.entries(resource.commonLabels()).filter(([key]) => key !== "broker.role"));
    const { service: job, instance } = resource.identity;
    this.place.labels =
      "broker.node" in labels ? labels : { ...labels, ...(target.kind === "scrape" && { job }), instance };
    // A scrape that takes pushes keeps its resource through a reload, with the series that the checks last wrote.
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

  /** Applies one outcome to every alert, because the gateway has no target with this key now. */
  takeAbsence(outcome: Outcome): void {
    const now = this.#now();
    this.evaluator = this.#target = undefined;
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

  /** The alerts that the status shows, in the order of the table. */
  listed(): OpenAlert[] {
    return this.checks.flatMap((check) => this.listingsOf(check).flatMap(({ listed }) => listed));
  }

  isEstablished({ state, trueSinceAt, lastSeenAt, row }: OpenAlert): boolean {
    return state === "firing" || lastSeenAt - trueSinceAt >= row.forMs * ESTABLISHED_SHARE;
  }

  /** Call it when a saved field of an alert has been changed from outside. */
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
    // The commit just before this has already blocked the event loop for a while.
    return setImmediate().then(() =>
      resource.withTablesLocked(() => runYielding(this.#evaluate(evaluator, out, true))),
    );
  }

  *#evaluate(evaluator: Evaluator, out: Collection, yields: boolean): Generator<void, void> {
    const now = this.#now();
    this.#followPlan();
    evaluator.startRound();
    for (const check of this.checks) {
      if (yields) yield;
      const verdict = check.evaluate(evaluator, now);
      if (check.open.size === 0 && this.#listings.size === 0) continue;
      const { exports } = check.check;
      for (const alert of this.#list(check, verdict)) {
        if (exports && isOwnSeries(exports, alert.subject, evaluator.view.resource, out))
          out.add(exports, alert.value, alert.subject);
      }
    }
    if (yields) yield;
    this.#report(out);
    if (this.#listings.size > 0 || evaluator.view.round % LOCATE_EVERY_ROUNDS === 1) this.#locate();
    this.isEvaluated = true;
    this.#publish(now);
  }

  /** Chooses the alerts of a check that are listed, and completes their summaries. Returns the confirmed ones. */
  #list(check: CheckAlerts, verdict?: Verdict): OpenAlert[] {
    if (check.open.size === 0) this.#listings.delete(check);
    else this.#listings.set(check, listAlerts(check.open.values()));
    const confirmed = this.listingsOf(check).flatMap(({ listed }) => listed.filter(({ cause }) => !cause));
    if (!verdict) return confirmed;
    const { explainedBy } = check.check;
    for (const alert of confirmed) {
      const reason = explainedBy && reasonFor(this.#target!.resource, explainedBy, alert.subject);
      alert.remark += (verdict.remarkOf?.(alert.about) ?? "") + (reason ? `: ${reason}` : "");
    }
    return confirmed;
  }

  /** The first value that is added for a series wins, and two owners' checks may share one. So the 1s come first. */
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

  /** Saves the changes of a round, and only then shows them to notifiers and incidents. */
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

  /** @param isStopping Young pending alerts are saved too. */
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

  /** After a reload, each alert moves to the tuning that now covers its subject, or ends if there is none. */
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

  /** A broker that is down cannot tell its cluster or its name, so the last known ones are kept. */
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

/** A node's fallback alert has no subject to export, and the ledger already exports figures for the deepest queues. */
function isOwnSeries(metric: Metric, subject: Labels, { tables }: Resource, out: Collection): boolean {
  if (Object.keys(subject).length === 0) return false;
  return tables.every((table) => table === out.table || table.value(metric, subject) === undefined);
}
