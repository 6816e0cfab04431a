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

/**
 * The longest delay of the timer that sends scheduled notifications. Their times are wall-clock times, so they are
 * checked at least this often in case the system clock has been changed.
 */
const MAX_TIMER_MS = 60_000;

export interface DispatcherOptions {
  readonly state: SavedState;
  readonly stateDir: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly externalUrl: () => string | undefined;
  readonly peerLogs: () => PeerLogs;
  readonly isSilenced: (alert: Alert, nowMs: number) => boolean;
  /** Returns the next time at which any silence starts or ends. */
  readonly nextSilenceChangeMs: (nowMs: number) => number;
  readonly changesBefore: (alert: Alert) => string[];
  /** Called when a scheduled notification is due. It must call `take` soon. */
  readonly notificationDue: () => void;
}

/** Passes the gateway's alerts to all its notifiers. */
export class Dispatcher {
  readonly #logs: NotificationLogs;
  #notifiers: readonly Notifier[] = [];
  #feed: AlertFeed | undefined;
  #snapshot: { alerts: AlertSnapshot; revision: number; validUntilMs: number } | undefined;
  #reviewedMs = 0;
  #timer: NodeJS.Timeout | undefined;
  #hasTimerFired = false;

  constructor(private readonly options: DispatcherOptions) {
    this.#logs = new NotificationLogs(options.state, options.stateDir, options.log);
  }

  /** Starts and stops notifiers to match the configuration. Notifiers whose settings are unchanged keep running. */
  async configure(configs: readonly NotifierConfig[]): Promise<void> {
    const { clock, log, externalUrl } = this.options;
    const names = namesOf(configs);
    const isUnchanged = ({ options: { config, name, isRemoved } }: Notifier): boolean =>
      !isRemoved && sameConfig(config, configs[names.indexOf(name)]);
    // Changed and removed notifiers are stopped first, so that each has finished writing its record of sent
    // notifications before a new notifier takes that record over.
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
    // A notifier with unchanged settings must be replaced too if its url or key comes from a file that was rewritten.
    await this.#stop((notifier) => !wanted.some((entry) => runningFor(entry) === notifier));
    this.#notifiers = wanted.map((entry) => runningFor(entry) ?? new Notifier({ ...entry, clock, log, externalUrl }));
  }

  /**
   * Passes the current alerts to the notifiers. Call it after every evaluation of the checks. It costs almost nothing
   * while no alert has changed and no notification is due.
   */
  take(feed: AlertFeed): void {
    this.#feed = feed;
    for (const notifier of this.#notifiers) notifier.poll();
    const nowMs = this.options.clock.now();
    // If the system clock was set back, the scheduled notifications lie too far ahead, so they are scheduled anew.
    if (nowMs < this.#reviewedMs) this.#snapshot = undefined;
    if (
      this.#snapshot?.revision !== feed.revision ||
      this.#hasTimerFired ||
      this.#dueMs <= nowMs ||
      this.#notifiers.some((one) => one.needsEveryRound)
    )
      this.review();
  }

  silencesChanged(): void {
    this.#snapshot = undefined;
    this.review();
  }

  /**
   * Lets every notifier queue the notifications that are due. Also call it when another gateway has answered a poll,
   * since that gateway may have sent some of them already.
   */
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
    this.#setTimer(this.#dueMs - nowMs);
  }

  /**
   * The delivery status of the configured notifiers. A notifier that was removed from the configuration and is still
   * sending its last messages is left out, so that its revoked url does not fire the alert `NotifyFailing`.
   */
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

  #setTimer(delayMs: number): void {
    const fire = (): void => {
      this.#hasTimerFired = true;
      this.options.notificationDue();
    };
    clearTimeout(this.#timer);
    this.#hasTimerFired = false;
    if (delayMs < Infinity) this.#timer = setTimeout(fire, Math.min(MAX_TIMER_MS, delayMs)).unref();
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
