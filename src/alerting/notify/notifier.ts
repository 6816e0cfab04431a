import type { Labels } from "../../model/metric.js";
import { globMatcher } from "../../model/patterns.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { Pacer } from "../../runtime/pacer.js";
import type { Alert } from "../state/alert.js";
import { AlertGroup, type GroupState } from "./group.js";
import type { Integration, NotifierConfig } from "./integration.js";
import type { NotificationLog } from "./notification-log.js";
import { Outbox, type OutboxStatus } from "./outbox.js";
import type { PeerLogs, SharedGroup, SharedLogs } from "./shared-log.js";
import { groupKeyOf, type AlertSnapshot } from "./snapshot.js";
import { integrationOf } from "./table.js";
import { Claim, turnWaitMs } from "./turns.js";

/**
 * Each delivery is normally saved to disk at once, by writing all alert groups. While more groups than this have unsent
 * notifications, or exist, deliveries are saved in batches, so a gateway that is killed may send the last ones again.
 */
const MAX_GROUPS_SAVED_SINGLY = { unsent: 20, all: 100 };
const BATCH_SAVE_DELAY_MS = 200;
/**
 * How long a notifier that was removed from the configuration retries its last messages. Its url may have been revoked.
 */
const REMOVED_RETRY_MS = 24 * 3_600_000;

export interface NotifierStatus extends OutboxStatus {
  name: string;
  type: string;
}

export interface NotifierOptions {
  readonly config: NotifierConfig;
  readonly name: string;
  readonly notificationLog: NotificationLog;
  /**
   * The notifier was removed from the configuration. It notifies no new alerts, and only reports when the alerts that
   * it has already notified end.
   */
  readonly isRemoved: boolean;
  readonly clock: Clock;
  readonly log: Logger;
  readonly externalUrl: () => string | undefined;
}

/**
 * One notifier from the `notify` list in the configuration. It decides which notifications are due and queues them for
 * sending.
 */
export class Notifier {
  /** The time at which `review` must be called again even if no alert changes. */
  dueMs = 0;
  /**
   * A notification may become due although no alert has changed, so `review` must be called after every evaluation of
   * the checks.
   */
  needsEveryRound = false;
  readonly #integration: Integration;
  readonly #outbox: Outbox;
  readonly #matches: (labels: Labels) => boolean;
  readonly #groups: Map<string, AlertGroup>;
  /** The claims to the notifications that are due but held back, by the key of their alert group. */
  #claims = new Map<string, Claim>();
  #repeatedMs: number;
  #saveTimer: NodeJS.Timeout | undefined;
  readonly #savePacer = new Pacer();

  constructor(readonly options: NotifierOptions) {
    const { config, name, clock, externalUrl, notificationLog, isRemoved } = options;
    const log = options.log.child({ notifier: name });
    const integration = (this.#integration = integrationOf(config));
    const sender = integration.createSender(config, { clock, log });
    const paceMs = integration.paceMs ?? 0;
    this.#outbox = new Outbox({ sender, paceMs, clock, log, externalUrl, onChange: () => this.#saveDelivery() });
    this.#matches = isRemoved ? () => false : matcherOf(config, integration);
    // Alertmanager resolves alerts that are not resent in time, so they are resent right after the gateway starts.
    this.#repeatedMs = integration.groupsAlerts ? 0 : clock.now();
    this.#groups = new Map(notificationLog.groups.map((state) => [state.key, new AlertGroup(state)]));
    for (const state of notificationLog.groups) {
      if (isRemoved) state.waiting = state.waiting.filter(({ kind }) => kind !== "started");
      if (state.waiting.length > 0) this.#outbox.resume(state);
    }
  }

  get destination(): string {
    return this.options.notificationLog.destination;
  }

  /**
   * Whether a notifier that was removed from the configuration can be stopped: all its alerts have ended, and its last
   * messages were delivered or have been retried for long enough.
   */
  get isFinished(): boolean {
    const giveUpBeforeMs = this.options.clock.now() - REMOVED_RETRY_MS;
    const isOwed = ({ entries, waiting }: GroupState): boolean =>
      entries.length > 0 || waiting.some(({ timeMs }) => timeMs > giveUpBeforeMs);
    return this.options.isRemoved && ![...this.#groups.values()].some(({ state }) => isOwed(state));
  }

  status(): NotifierStatus {
    return { name: this.options.name, type: this.options.config.type, ...this.#outbox.status() };
  }

  sharedLog(): SharedLogs[number] {
    const groups = [...this.#groups].map(([key, group]) => {
      const isSending = this.#claims.get(key)?.isShown || this.#outbox.isDelivering(group.state);
      return [key, { ...group.shared(), ...(isSending && { isSending }) }] as const;
    });
    return { destination: this.destination, groups: Object.fromEntries(groups) };
  }

  sharedGroup(key: string): SharedGroup | undefined {
    return this.#groups.get(key)?.shared();
  }

  poll(): void {
    this.#outbox.poll();
  }

  /**
   * Queues the notifications that are due, and saves them to disk before any of them is sent.
   * @param siblings The gateway's other notifiers with the same url and recipients.
   */
  review(snapshot: AlertSnapshot, peerLogs: PeerLogs, siblings: readonly Notifier[]): void {
    const nowMs = this.options.clock.now();
    const { groupsAlerts = false, keepsPages = false } = this.#integration;
    const candidates = this.#candidates(snapshot);
    const peers = peerLogs.answering
      .map(({ goesFirst, logs }) => ({ goesFirst, logs: logs.filter((log) => log.destination === this.destination) }))
      .filter(({ logs }) => logs.length > 0);

    this.dueMs = Infinity;
    this.needsEveryRound = this.options.isRemoved || peerLogs.isStarting;
    const earlierClaims = this.#claims;
    this.#claims = new Map();
    let isDirty = false;
    for (const [key, group] of this.#groups) {
      const { state } = group;
      const shared = peers.flatMap(({ logs }) => logs.flatMap(({ groups }) => groups[key] ?? []));
      const outcome = group.review({
        nowMs,
        snapshot,
        candidates: candidates.get(key) ?? [],
        peers: shared,
        turnWaitMs: groupsAlerts ? 0 : turnWaitMs(state, peers, peerLogs),
        claim: () => {
          const claim = earlierClaims.get(key) ?? new Claim(key);
          const heldUntilMs = groupsAlerts ? nowMs : claim.heldUntilMs(peers, peerLogs, nowMs);
          if (nowMs < heldUntilMs) this.#claims.set(key, claim);
          return heldUntilMs;
        },
        pageSharers: keepsPages ? [...shared, ...siblings.flatMap((other) => other.sharedGroup(key) ?? [])] : [],
        isImmediate: groupsAlerts,
      });
      if (typeof outcome === "number") this.dueMs = Math.min(this.dueMs, outcome);
      else this.#outbox.add(state, outcome);
      if (state.entries.length === 0) this.#outbox.cancelRepeat(state);
      this.needsEveryRound ||= group.hasUnaccountedMembers || (keepsPages && siblings.length > 0);
      isDirty ||= group.isDirty;
      group.isDirty = false;
      if (!candidates.has(key) && group.isFinished(nowMs)) this.#groups.delete(key);
    }
    if (isDirty) this.#save();
    this.#repeat(snapshot, nowMs);
  }

  async close(): Promise<void> {
    await this.#outbox.close();
    // If the service rejected the first firing notification, it never learned of those alerts, so they need no resolved
    // notification and are forgotten.
    for (const [key, { state }] of this.#groups)
      if (this.#outbox.wasRefused(state) && state.waiting[0]?.kind === "started" && state.waiting[0].ended.length === 0)
        this.#groups.delete(key);
    this.#save();
  }

  /**
   * The firing alerts that this notifier's `match` selects, by the key of their alert group. Creates any alert group
   * that does not exist yet.
   */
  #candidates(snapshot: AlertSnapshot): Map<string, Alert[]> {
    // An alert stays in the alert group in which it was first notified, even if a reload changes its severity or
    // cluster.
    const moved = new Set<Alert>();
    for (const [key, { state }] of this.#groups) {
      for (const { id } of state.entries.flatMap(({ members }) => members)) {
        const alert = snapshot.find(id);
        if (alert && groupKeyOf(alert) !== key) moved.add(alert);
      }
    }

    const candidates = new Map<string, Alert[]>();
    for (const [key, alerts] of snapshot.notifiable) {
      const own = alerts.filter((alert) => this.#matches(alert.labels) && (moved.size === 0 || !moved.has(alert)));
      if (own.length === 0) continue;
      candidates.set(key, own);
      if (!this.#groups.has(key)) this.#groups.set(key, AlertGroup.create(key, own[0]!.cluster !== undefined));
    }
    return candidates;
  }

  #repeat(snapshot: AlertSnapshot, nowMs: number): void {
    const { repeatMs, groupsAlerts } = this.#integration;
    if (repeatMs === undefined) return;
    const open = [...this.#groups.values()].filter(({ state }) => state.entries.length > 0);
    if (open.length === 0) return void (this.#repeatedMs = Infinity);
    if (this.#repeatedMs === Infinity) this.#repeatedMs = nowMs;
    if (Math.abs(nowMs - this.#repeatedMs) >= repeatMs) {
      this.#repeatedMs = nowMs;
      // Alertmanager resolves any alert that is not resent, so it gets all open alerts. Resending to PagerDuty can
      // reopen an incident, so it is done only for alerts that are seen firing and are not silenced.
      const isWanted = ({ state, hasConfirmedAlerts }: AlertGroup): boolean =>
        groupsAlerts ??
        (hasConfirmedAlerts && !this.options.isRemoved && state.entries.some((entry) => !entry.wasSilenced));
      for (const group of open.filter(isWanted)) this.#outbox.repeat(group.state, group.repetition(snapshot, nowMs));
    }
    this.dueMs = Math.min(this.dueMs, this.#repeatedMs + repeatMs);
  }

  #saveDelivery(): void {
    const { unsent, all } = MAX_GROUPS_SAVED_SINGLY;
    if (this.#outbox.size <= unsent && this.#groups.size <= all) this.#save();
    else this.#saveTimer ??= setTimeout(() => this.#save(), Math.max(BATCH_SAVE_DELAY_MS, this.#savePacer.waitMs));
  }

  #save(): void {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = undefined;
    this.#savePacer.run(() => this.options.notificationLog.save([...this.#groups.values()].map(({ state }) => state)));
  }
}

/** Whether a notifier wants alerts with these labels. The answer is cached for each `labels` object. */
function matcherOf({ match }: NotifierConfig, { notices }: Integration): (labels: Labels) => boolean {
  const tests = Object.entries(match).map(([name, globs]) => [prometheusLabelName(name), globMatcher(globs)] as const);
  const wantsNotices =
    notices === undefined || (notices === "on request" && ("severity" in match || "alertname" in match));
  const cache = new WeakMap<Labels, boolean>();
  return (labels) => {
    if (labels.severity === "notice" && !wantsNotices) return false;
    if (tests.length === 0) return true;
    let matches = cache.get(labels);
    if (matches === undefined) cache.set(labels, (matches = tests.every(([name, test]) => test(labels[name] ?? ""))));
    return matches;
  };
}
