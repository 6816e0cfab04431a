import type { Labels } from "../../model/metric.js";
import { globMatcher } from "../../model/patterns.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { Alert } from "../state/alert.js";
import { AlertGroup, type GroupState } from "./group.js";
import type { Integration, NotifierConfig } from "./integration.js";
import type { NotificationLog } from "./notification-log.js";
import { Outbox, type OutboxStatus } from "./outbox.js";
import type { PeerLogs, SharedGroup, SharedLogs } from "./shared-log.js";
import { groupKeyOf, type AlertSnapshot } from "./snapshot.js";
import { integrationOf } from "./table.js";

/** While more groups than this wait, deliveries are saved in batches. A kill may then repeat the last few messages. */
const MAX_GROUPS_SAVED_SINGLY = 20;
const BATCH_SAVE_DELAY_MS = 200;
/** A removed notifier's address may have been revoked, so its messages are given up after failing for this long. */
const REMOVED_RETRY_MS = 24 * 3_600_000;

export interface NotifierStatus extends OutboxStatus {
  name: string;
  type: string;
}

export interface NotifierOptions {
  readonly config: NotifierConfig;
  readonly name: string;
  readonly notificationLog: NotificationLog;
  /** The notifier has left the configuration. It starts no alert, and only sends the ends that it owes. */
  readonly isRemoved: boolean;
  readonly clock: Clock;
  readonly log: Logger;
  readonly externalUrl: () => string | undefined;
}

/** One entry under `notify`, with its groups and its outbox. */
export class Notifier {
  /** When `review` has something to do even if nothing changes. */
  dueMs = 0;
  /** Something may fall due without a change of the feed's revision, so `review` must be called after every round. */
  needsEveryRound = false;
  readonly #integration: Integration;
  readonly #outbox: Outbox;
  readonly #matches: (labels: Labels) => boolean;
  readonly #groups: Map<string, AlertGroup>;
  #repeatedMs: number;
  #saveTimer: NodeJS.Timeout | undefined;

  constructor(readonly options: NotifierOptions) {
    const { config, name, clock, externalUrl, notificationLog, isRemoved } = options;
    const log = options.log.child({ notifier: name });
    const integration = (this.#integration = integrationOf(config));
    const sender = integration.createSender(config, { clock, log });
    const paceMs = integration.paceMs ?? 0;
    this.#outbox = new Outbox({ sender, paceMs, clock, log, externalUrl, onChange: () => this.#saveDelivery() });
    this.#matches = isRemoved ? () => false : matcherOf(config, integration);
    // Alertmanager may be about to drop what it has, so it gets a repeat right after a start.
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

  /** A removed notifier has sent all the ends that it owed, or has tried for long enough. */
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
    const groups = [...this.#groups].map(([key, group]) => [key, group.shared()] as const);
    return { destination: this.destination, groups: Object.fromEntries(groups) };
  }

  sharedGroup(key: string): SharedGroup | undefined {
    return this.#groups.get(key)?.shared();
  }

  poll(): void {
    this.#outbox.poll();
  }

  /**
   * Queues the messages that are due, and saves the log before any of them is sent.
   * @param siblings The gateway's other notifiers with the same destination.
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
    // A start that the destination has refused was not delivered, so no end is owed for it.
    for (const [key, { state }] of this.#groups)
      if (this.#outbox.wasRefused(state) && state.waiting[0]?.kind === "started" && state.waiting[0].ended.length === 0)
        this.#groups.delete(key);
    this.#save();
  }

  /** The alerts that this notifier may start, by group. Creates the groups that are new. */
  #candidates(snapshot: AlertSnapshot): Map<string, Alert[]> {
    // An alert stays in the group in which it was notified, even if a reload changes its severity or its cluster.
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
      // Alertmanager drops whatever is not repeated. A page is reopened only for a fault that is confirmed and unsilenced.
      const isWanted = ({ state, hasConfirmedAlerts }: AlertGroup): boolean =>
        groupsAlerts ??
        (hasConfirmedAlerts && !this.options.isRemoved && state.entries.some((entry) => !entry.wasSilenced));
      for (const group of open.filter(isWanted)) this.#outbox.repeat(group.state, group.repetition(snapshot, nowMs));
    }
    this.dueMs = Math.min(this.dueMs, this.#repeatedMs + repeatMs);
  }

  #saveDelivery(): void {
    if (this.#outbox.size <= MAX_GROUPS_SAVED_SINGLY) this.#save();
    else this.#saveTimer ??= setTimeout(() => this.#save(), BATCH_SAVE_DELAY_MS);
  }

  #save(): void {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = undefined;
    this.options.notificationLog.save([...this.#groups.values()].map(({ state }) => state));
  }
}

/** How long a gateway leaves a group's message to the peers whose turn comes before its own. */
function turnWaitMs(
  { key, isClusterWide }: GroupState,
  peers: readonly { goesFirst: boolean; logs: SharedLogs }[],
  { isStarting, turnMs }: PeerLogs,
): number {
  // A peer may have delivered the message, or have a silence for it.
  if (isStarting) return Infinity;
  const ahead = peers.filter(({ goesFirst }) => goesFirst);
  const aware = ahead.filter(({ logs }) => logs.some(({ groups }) => groups[key]));
  // The peers that have not noticed a fault of the whole cluster yet get one turn together.
  return Math.max(aware.length, isClusterWide ? Math.min(1, ahead.length) : 0) * turnMs;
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
