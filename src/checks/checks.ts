import { setImmediate } from "node:timers/promises";
import { broker } from "../catalog/broker.js";
import { derived } from "../catalog/checks.js";
import type { Labels, Role } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import { runYielding } from "../runtime/yielding.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { Endpoint, Source } from "../sources/source.js";
import type { Collection } from "../store/collection.js";
import type { Resource } from "../store/resource.js";
import { Alert, type Episode, type KeptEpisode, type Moment } from "./alert.js";
import type { CheckedKind, OwnerSettings, TunedCheck } from "./check.js";
import type { ChecksConfig } from "./config.js";
import { isAlone } from "./departures.js";
import { checksOf, planOf, type Plan } from "./plan.js";
import { QueueWatch } from "./queue-watch.js";
import type { CheckResult } from "./result.js";
import { allResults, subjectResults, type EndpointState, type Setting, type Situation } from "./results.js";
import { SavedTimers } from "./saved.js";
import { View } from "./view.js";
import { fillSummary, formatCount } from "./wording.js";

export interface ChecksOptions {
  /** A broker's type, `scrape`, `host` or `gateway`. */
  kind: string;
  resource: Resource;
  clock: Clock;
  broker: BrokerConfig | undefined;
  /** Read at each evaluation, as `owners` is, since a reload may change it. */
  config: () => ChecksConfig;
  owners?: () => readonly OwnerSettings[];
  endpoints?: () => readonly EndpointState[];
  /** Where timers outlive the process. */
  state?: SavedState;
}

/** A change of role ends every series, and a slow endpoint may take this many rounds to bring its own back. */
const ROLE_CHANGE_ROUNDS = 3;
/** What has not fired is saved this often at most. */
const SAVE_EVERY_MS = 60_000;
/** A table of this many series is judged in steps, between which the event loop turns. */
const STEPS_FROM_SERIES = 50_000;

/** Judges one resource by the table of checks, each round, from what its other sources have committed. */
export class Checks implements Source {
  readonly endpoints: readonly Endpoint[];
  /** Rises whenever something begins, fires, is interrupted or ends. */
  revision = 0;
  readonly #view: View;
  readonly #queues: QueueWatch | undefined;
  readonly #saved: SavedTimers | undefined;
  #plan: Plan | undefined;
  #alerts: readonly Alert[] = [];
  #role: Role = "unknown";
  #roundsInRole = 0;
  #generation = -1;
  #savedMs = -Infinity;
  #growingQueue = "";

  constructor(private readonly options: ChecksOptions) {
    const { kind, resource, clock, broker, state } = options;
    this.#view = new View(resource);
    this.#queues = broker && QueueWatch.of(this.#view);
    const endpoint = { name: "checks", derived: true, collect: (out: Collection) => this.#evaluate(out) };
    this.endpoints = checksOf(kind, broker !== undefined).length > 0 ? [endpoint] : [];
    if (!state || this.endpoints.length === 0) return;

    this.#saved = new SavedTimers(state, clock.now() - clock.monotonic());
    const { episodes, standing } = this.#saved.load();
    if (this.#queues) this.#queues.standing = standing;
    if (episodes.length > 0) this.#followConfig(episodes);
  }

  /** In the order of the table: one result for each subject, or a single one for a check that has none. */
  results(): CheckResult[] {
    return this.#plan ? allResults(this.#alerts, this.#situation()) : [];
  }

  /** Only the results that are pending, firing or interrupted. */
  holding(): CheckResult[] {
    const alerts = this.#alerts.filter(({ episodes }) => episodes.length > 0);
    const situation = alerts.length > 0 ? this.#situation() : undefined;
    return alerts.flatMap((alert) => subjectResults(alert, situation!));
  }

  /** Seconds until a queue is empty, if it is shrinking. */
  drainTime(queue: Labels): number | undefined {
    return this.#queues?.drainTime(queue);
  }

  close(): void {
    if (this.#plan) this.#save(true);
  }

  #evaluate(out: Collection): void | Promise<void> {
    const { resource } = this.options;
    const isLarge = resource.tables.some(({ live }) => live.length >= STEPS_FROM_SERIES);
    // The commit before has just had its own long pause.
    if (isLarge) return setImmediate().then(() => resource.withTablesLocked(() => runYielding(this.#steps(out, true))));
    this.#steps(out, false).next();
  }

  *#steps(out: Collection, isLarge: boolean): Generator<void, void> {
    const { resource } = this.options;
    const [view, now, plan] = [this.#view, this.#now(), this.#plan];
    this.#followConfig();
    // Alerts that a reload has made anew would show as interrupted until they are judged.
    const pauses = isLarge && (!plan || plan === this.#plan);
    this.#roundsInRole = resource.role === this.#role ? this.#roundsInRole + 1 : 0;
    this.#role = resource.role;
    view.advance(now.monotonicMs);
    this.#queues?.update(view);

    let mustSave = now.monotonicMs - this.#savedMs >= SAVE_EVERY_MS;
    const stuck: Labels[] = [];
    for (const alert of this.#alerts) {
      if (pauses) yield;
      const { episodes, check } = alert;
      const firedBefore = episodes.length > 0 ? firingIn(episodes) : 0;
      if (this.#judge(alert, now)) {
        this.revision++;
        mustSave ||= firingIn(alert.episodes) !== firedBefore;
      }
      if (alert.lacks || alert.episodes.length === 0) continue;
      if (check.namesGrowingQueue && alert.shown.length > 0) this.#growingQueue = this.#nameGrowingQueue();
      if (!check.exports) continue;
      for (const { subject, value } of alert.episodes) out.add(check.exports, value, subject.labels);
      if (check.exports === derived.queueStuckTime) stuck.push(...alert.episodes.map(({ subject }) => subject.labels));
    }
    this.#report(out);
    if (pauses) yield;
    this.#queues?.report(view, out, stuck);
    if (mustSave) this.#save(false);
  }

  /** Returns whether more than its figures have changed. */
  #judge(alert: Alert, now: Moment): boolean {
    const { condition, exceptRoles, optional } = alert.check;
    const verdict = condition.judge(this.#view, alert.episodes);
    alert.applies = true;
    if (verdict.lacks !== "input") return alert.take(verdict, now);

    const isExcepted = exceptRoles?.includes(isAlone(this.#view) ? "standalone" : this.#role) ?? false;
    const hasEpisodes = alert.episodes.length > 0;
    if (hasEpisodes && !isExcepted && this.#roundsInRole < ROLE_CHANGE_ROUNDS) {
      if (!alert.hadInput) alert.lacks = "input";
      return false;
    }
    const changed = alert.take(verdict, now);
    const setting = this.#settingOf(alert.check);
    const isUnmanaged = setting?.key === "management" && !setting.isSet;
    if (hasEpisodes && !isExcepted && this.#silentEndpoints().length > 0) return changed;
    // Every endpoint answers. So a link has been deleted, or `management` has been taken away since the last run.
    const isGone = isExcepted || optional || (isUnmanaged && !alert.hadInput);
    alert.applies = !isExcepted && (!optional || isUnmanaged);
    return (isGone && alert.clear()) || changed;
  }

  /** The first value of a series wins, and two owners' alerts may share one. So those that fire come first. */
  #report(out: Collection): void {
    const isRenumbered = out.table.generation !== this.#generation;
    this.#generation = out.table.generation;
    for (const alert of this.#alerts) {
      const { name, severity } = alert.check;
      if (isRenumbered) alert.labelSet = -1;
      if (alert.applies && alert.labelSet < 0) alert.labelSet = out.labelSet({ alert: name, severity });
      for (const { firing, subject } of alert.episodes) {
        if (!firing || alert.lacks) continue;
        out.add(broker.alert, 1, alert.labelSet);
        if (subject.key) out.add(derived.alertSubject, 1, { ...subject.labels, alert: name, severity });
      }
    }
    for (const { applies, lacks, labelSet } of this.#alerts) {
      if (applies) out.add(lacks ? derived.alertUnjudged : broker.alert, lacks ? 1 : 0, labelSet);
    }
  }

  /** A check that a reload tunes keeps its timers. */
  #followConfig(restored?: readonly KeptEpisode[]): void {
    const { kind, broker, config, owners } = this.options;
    const plan = planOf(config(), owners?.());
    if (plan === this.#plan) return;
    const [earlier, now] = [this.#alerts, this.#now()];
    const kept = restored ?? earlier.flatMap((alert) => alert.keep(true));
    this.#plan = plan;
    this.#alerts = plan.checksOf(kind, broker !== undefined).map((check) => {
      const alert = new Alert(check);
      if (kept.length > 0) alert.resume(kept, now, restored !== undefined);
      alert.hadInput = earlier.some((known) => known.hadInput && known.check.name === check.name);
      return alert;
    });
    if (kept.length > 0) this.revision++;
  }

  #save(all: boolean): void {
    this.#savedMs = this.#view.nowMs;
    this.#saved?.save({
      episodes: this.#alerts.flatMap((alert) => alert.keep(all)),
      standing: this.#queues?.standing ?? [],
    });
  }

  #nameGrowingQueue(): string {
    const queue = this.#queues?.fastestGrowing(this.#view);
    if (!queue) return "";
    const pace = formatCount(queue.perSecond * 60);
    return fillSummary("; queue {queue}[ ({queue_type})] in vhost {vhost} gains {value} a minute", queue.labels, pace);
  }

  #situation(): Situation {
    return {
      resource: this.options.resource,
      plan: this.#plan!,
      silent: this.#silentEndpoints(),
      isRoleNew: this.#roundsInRole < ROLE_CHANGE_ROUNDS && this.#view.round > ROLE_CHANGE_ROUNDS,
      growingQueue: this.#growingQueue,
      settingOf: (check) => this.#settingOf(check),
    };
  }

  #settingOf({ settings }: TunedCheck): Setting | undefined {
    const { kind, broker } = this.options;
    const key = settings?.[kind as CheckedKind];
    return key ? { key, isSet: Boolean(broker?.[key as keyof BrokerConfig]) } : undefined;
  }

  #silentEndpoints(): EndpointState[] {
    return this.options.endpoints?.().filter(({ ok, derived }) => !ok && !derived) ?? [];
  }

  #now(): Moment {
    const { clock } = this.options;
    return { monotonicMs: clock.monotonic(), wallMs: clock.now() };
  }
}

function firingIn(episodes: readonly Episode[]): number {
  return episodes.reduce((count, { firing }) => count + Number(firing), 0);
}
