import { broker } from "../catalog/broker.js";
import { derived } from "../catalog/checks.js";
import { reasonFor } from "../catalog/reasons.js";
import type { Labels, Role } from "../model/metric.js";
import { TEAM } from "../process/owners.js";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/saved-state.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { Endpoint, Source } from "../sources/source.js";
import type { Collection } from "../store/collection.js";
import type { Resource } from "../store/resource.js";
import { Alert, type Episode, type KeptEpisode, type Moment } from "./alert.js";
import type { CheckedKind, OwnerSettings } from "./check.js";
import type { ChecksConfig } from "./config.js";
import { isAlone } from "./departures.js";
import { checksOf, planOf, type Plan } from "./plan.js";
import { QueueWatch } from "./queue-watch.js";
import type { CheckResult } from "./result.js";
import { SavedTimers } from "./saved.js";
import { whyUnjudged, type EndpointState } from "./unjudged.js";
import { View } from "./view.js";
import { fillSummary, formatCount, formatValue } from "./wording.js";
import { MAX_SUBJECTS } from "./worst.js";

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
    const silent = this.#silentEndpoints();
    const alerts = this.#alerts.filter(({ applies }) => applies);
    const holding = new Set(alerts.filter(({ shown }) => shown.length > 0).map(({ check }) => check.name));
    return alerts.flatMap((alert, at): CheckResult | CheckResult[] => {
      const { name, severity, advice } = alert.check;
      // Owners that tune a check each have an alert of that name.
      if (holding.has(name) || alerts[at - 1]?.check.name === name) return this.#resultsOf(alert);
      if (!alert.lacks) return { alert: name, severity, state: "passing", labels: {}, summary: "", advice };
      return { alert: name, severity, state: "unjudged", labels: {}, ...this.#whyUnjudged(alert, silent), advice };
    });
  }

  /** Only the results that are pending, firing or interrupted. */
  holding(): CheckResult[] {
    return this.#alerts.filter(({ episodes }) => episodes.length > 0).flatMap((alert) => this.#resultsOf(alert));
  }

  /** Seconds until a queue is empty, if it is shrinking. */
  drainTime(queue: Labels): number | undefined {
    return this.#queues?.drainTime(queue);
  }

  close(): void {
    if (this.#plan) this.#save(true);
  }

  #evaluate(out: Collection): void {
    const { resource } = this.options;
    const [view, now] = [this.#view, this.#now()];
    this.#followConfig();
    this.#roundsInRole = resource.role === this.#role ? this.#roundsInRole + 1 : 0;
    this.#role = resource.role;
    view.advance(now.monotonicMs);
    this.#queues?.update(view);

    let mustSave = now.monotonicMs - this.#savedMs >= SAVE_EVERY_MS;
    const stuck: Labels[] = [];
    for (const alert of this.#alerts) {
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
    if (hasEpisodes && !isExcepted && this.#roundsInRole < ROLE_CHANGE_ROUNDS) return false;
    const changed = alert.take(verdict, now);
    const isUnmanaged = this.#settingOf(alert) === "management" && !this.#isSet("management");
    if (!isExcepted && isUnmanaged && !alert.hadInput) return alert.clear() || changed;
    // What is optional has gone for good, unless what tells of it has only fallen silent.
    if (!isExcepted && (!optional || (hasEpisodes && this.#silentEndpoints().length > 0))) return changed;
    alert.applies = !isExcepted && isUnmanaged;
    return alert.clear() || changed;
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
      if (kept.length > 0) alert.resume(kept, now);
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

  #resultsOf(alert: Alert): CheckResult[] {
    const { name, severity, advice, forMs } = alert.check;
    const why = alert.lacks && this.#whyUnjudged(alert, this.#silentEndpoints());
    const worstFirst = alert.check.perQueue ? alert.shown.toSorted((a, b) => b.value - a.value) : alert.shown;
    return worstFirst.map((episode, at) => {
      const { subject, since, firing } = episode;
      const team = this.#plan!.teamOf(subject.labels);
      const labels = team ? { ...subject.labels, [TEAM]: team } : subject.labels;
      const common = { alert: name, severity, labels, sinceMs: since.wallMs, advice };
      if (why) return { ...common, state: "unjudged", interrupted: true, ...why };
      return {
        ...common,
        state: firing ? "firing" : "pending",
        firesAtMs: firing ? undefined : since.wallMs + forMs,
        omitted: at === 0 && alert.omitted > 0 ? alert.omitted : undefined,
        summary: this.#summaryOf(alert, episode, at < MAX_SUBJECTS),
      };
    });
  }

  #summaryOf({ check }: Alert, { subject: { labels }, value, remark = "" }: Episode, withReason: boolean): string {
    const { summary, unit, explainedBy, namesGrowingQueue } = check;
    const reason = withReason && explainedBy && reasonFor(this.options.resource, explainedBy, labels);
    const ending = reason ? `: ${reason}` : namesGrowingQueue ? this.#growingQueue : "";
    return fillSummary(summary, labels, formatValue(value, unit)) + remark + ending;
  }

  #nameGrowingQueue(): string {
    const queue = this.#queues?.fastestGrowing(this.#view);
    if (!queue) return "";
    const pace = formatCount(queue.perSecond * 60);
    return fillSummary("; queue {queue}[ ({queue_type})] in vhost {vhost} gains {value} a minute", queue.labels, pace);
  }

  #whyUnjudged(alert: Alert, silent: readonly EndpointState[]): ReturnType<typeof whyUnjudged> {
    const setting = this.#settingOf(alert);
    return whyUnjudged(alert, {
      isDown: this.options.resource.value(broker.up) === 0,
      isRoleNew: this.#roundsInRole < ROLE_CHANGE_ROUNDS && this.#view.round > ROLE_CHANGE_ROUNDS,
      silent,
      setting,
      isSet: setting !== undefined && this.#isSet(setting),
    });
  }

  #settingOf({ check }: Alert): string | undefined {
    return check.settings?.[this.options.kind as CheckedKind];
  }

  #isSet(setting: string): boolean {
    return Boolean(this.options.broker?.[setting as keyof BrokerConfig]);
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
