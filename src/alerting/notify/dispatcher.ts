import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { sameConfig } from "../../schema/compare.js";
import type { Alert, AlertFeed } from "../state/alert.js";
import { namesOf } from "./config.js";
import type { NotifierConfig } from "./integration.js";
import { NotificationLogs } from "./notification-log.js";
import { Notifier, type NotifierOptions, type NotifierStatus } from "./notifier.js";
import type { PeerLogs, SharedLogs } from "./shared-log.js";
import { AlertSnapshot } from "./snapshot.js";

/** The timer for what falls due between rounds waits at most this long, because the wall clock may be set meanwhile. */
const MAX_TIMER_MS = 60_000;

export interface DispatcherOptions {
  readonly state: SavedState;
  readonly stateDir: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly externalUrl: () => string | undefined;
  readonly peerLogs: () => PeerLogs;
  readonly isSilenced: (alert: Alert, nowMs: number) => boolean;
  /** When the next silence starts or ends. */
  readonly nextSilenceChangeMs: (nowMs: number) => number;
  readonly changesBefore: (alert: Alert) => string[];
}

/** Passes the gateway's alerts to all its notifiers. */
export class Dispatcher {
  readonly #logs: NotificationLogs;
  #notifiers: readonly Notifier[] = [];
  #feed: AlertFeed | undefined;
  #snapshot: { alerts: AlertSnapshot; revision: number; validUntilMs: number } | undefined;
  #reviewedMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly options: DispatcherOptions) {
    this.#logs = new NotificationLogs(options.state, options.stateDir, options.log);
  }

  /** Notifiers whose settings are unchanged keep running. */
  async configure(configs: readonly NotifierConfig[]): Promise<void> {
    const { clock, log, externalUrl } = this.options;
    const names = namesOf(configs);
    const isUnchanged = ({ options: { config, name, isRemoved } }: Notifier): boolean =>
      !isRemoved && sameConfig(config, configs[names.indexOf(name)]);
    // The others are stopped first, so that their logs are final when they change hands.
    await this.#stop((notifier) => !isUnchanged(notifier));

    const { configured, removed } = this.#logs.assign(configs, names);
    const wanted: Pick<NotifierOptions, "config" | "name" | "notificationLog" | "isRemoved">[] = [
      ...configured.map((one, at) => ({
        config: configs[at]!,
        name: names[at]!,
        notificationLog: one,
        isRemoved: false,
      })),
      ...removed.map(({ log: one, config }) => ({
        config,
        name: one.saved.name,
        notificationLog: one,
        isRemoved: true,
      })),
    ];
    const runningFor = (entry: (typeof wanted)[number]): Notifier | undefined =>
      this.#notifiers.find(
        ({ options }) =>
          options.notificationLog === entry.notificationLog && options.name === entry.name && !entry.isRemoved,
      );
    // An unchanged entry has another destination if its url or key comes from a file that was rewritten.
    await this.#stop((notifier) => !wanted.some((entry) => runningFor(entry) === notifier));
    this.#notifiers = wanted.map((entry) => runningFor(entry) ?? new Notifier({ ...entry, clock, log, externalUrl }));
  }

  /** Call it after every round. It costs almost nothing while no alert has changed and no message is due. */
  take(feed: AlertFeed): void {
    this.#feed = feed;
    for (const notifier of this.#notifiers) notifier.poll();
    const nowMs = this.options.clock.now();
    // After the clock was set back, the planned times lie too far ahead.
    if (nowMs < this.#reviewedMs) this.#snapshot = undefined;
    if (
      this.#snapshot?.revision !== feed.revision ||
      this.#dueMs <= nowMs ||
      this.#notifiers.some((one) => one.needsEveryRound)
    )
      this.review();
  }

  silencesChanged(): void {
    this.#snapshot = undefined;
    this.review();
  }

  /** Lets every notifier queue what is due. Call it when a peer has answered. */
  review(): void {
    const feed = this.#feed;
    if (!feed || this.#notifiers.length === 0) return;
    const { clock, peerLogs, isSilenced, nextSilenceChangeMs, changesBefore } = this.options;
    const nowMs = (this.#reviewedMs = clock.now());
    if (this.#snapshot?.revision !== feed.revision || nowMs >= this.#snapshot.validUntilMs) {
      const alerts = new AlertSnapshot({ feed, changesBefore, isSilenced: (alert) => isSilenced(alert, nowMs) });
      this.#snapshot = { alerts, revision: feed.revision, validUntilMs: nextSilenceChangeMs(nowMs) };
    }
    const peers = peerLogs();
    for (const notifier of this.#notifiers) {
      const siblings = this.#notifiers.filter(
        (other) => other !== notifier && other.destination === notifier.destination,
      );
      notifier.review(this.#snapshot.alerts, peers, siblings);
    }
    for (const finished of this.#notifiers.filter(({ isFinished }) => isFinished)) {
      this.#logs.discard(finished.options.notificationLog);
      void this.#stop((notifier) => notifier === finished);
    }
    clearTimeout(this.#timer);
    if (this.#dueMs < Infinity)
      this.#timer = setTimeout(() => this.review(), Math.min(MAX_TIMER_MS, this.#dueMs - nowMs)).unref();
  }

  /** Removed notifiers are left out, so that a revoked address does not fire `NotifyFailing`. */
  status(): NotifierStatus[] {
    return this.#notifiers.filter(({ options }) => !options.isRemoved).map((notifier) => notifier.status());
  }

  sharedLogs(): SharedLogs {
    return this.#notifiers.map((notifier) => notifier.sharedLog());
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.#stop(() => true);
  }

  get #dueMs(): number {
    return Math.min(this.#snapshot?.validUntilMs ?? Infinity, ...this.#notifiers.map(({ dueMs }) => dueMs));
  }

  async #stop(isLeaving: (notifier: Notifier) => boolean): Promise<void> {
    const leaving = this.#notifiers.filter(isLeaving);
    this.#notifiers = this.#notifiers.filter((notifier) => !leaving.includes(notifier));
    await Promise.all(leaving.map((notifier) => notifier.close()));
  }
}
