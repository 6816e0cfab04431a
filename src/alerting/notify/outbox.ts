import type { Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { GroupState } from "./group.js";
import type { Attempt, Sender } from "./integration.js";
import { mergeNotifications, type Notification } from "./notification.js";
import { leadOf, titleOf } from "./wording.js";

const RETRY_MS = { min: 1000, max: 30_000 };
const MAX_RETRY_AFTER_MS = 10 * 60_000;
/**
 * The most unsent notifications that one alert group keeps while the service is down: the first and the latest two. The
 * notifications in between are merged into a later one.
 */
const MAX_WAITING_PER_GROUP = 3;
const STOP_TIMEOUT_MS = 2000;

export interface OutboxStatus {
  sent: number;
  /**
   * How many of the unsent notifications the service has rejected, for example with status 400. They are still retried.
   */
  refused: number;
  waiting: number;
  lastSuccessMs?: number;
  /** Why the latest attempt failed, or else why a waiting message was refused. */
  error?: Problem;
}

export interface OutboxOptions {
  readonly sender: Sender;
  readonly paceMs: number;
  readonly clock: Clock;
  readonly log: Logger;
  readonly externalUrl: () => string | undefined;
  /** Called when the list of unsent notifications has changed, so that it can be saved. */
  readonly onChange: () => void;
}

/**
 * Sends one notifier's notifications one at a time, in order within each alert group. A notification stays in its alert
 * group's `waiting` list until the service has accepted it.
 */
export class Outbox {
  /**
   * The alert groups that have a notification to send. After a failed attempt an alert group moves to the back, so that
   * it does not hold up the others.
   */
  readonly #queue = new Set<GroupState>();
  /**
   * The periodic resends of firing alerts to Alertmanager or PagerDuty. They are not saved, and new notifications go
   * first.
   */
  readonly #repeats = new Map<GroupState, Notification>();
  /**
   * The alert groups whose last delivery failed. The value is the error if the service rejected the notification
   * itself, as with status 400, and `undefined` for any other failure.
   */
  readonly #failed = new Map<GroupState, Problem | undefined>();
  #sent = 0;
  #lastSuccessMs: number | undefined;
  #error: Problem | undefined;
  #sending: Promise<void> | undefined;
  #pause: { endsAt: number; yieldsToNew: boolean; end: () => void } | undefined;
  #isClosed = false;

  constructor(private readonly options: OutboxOptions) {}

  /** The number of alert groups that have a notification to send. */
  get size(): number {
    return this.#queue.size;
  }

  status(): OutboxStatus {
    const refusals = [...this.#failed.values()].filter((problem) => problem !== undefined);
    const waiting = [...this.#queue].reduce((sum, group) => sum + Math.max(1, group.waiting.length), 0);
    const error = this.#error ?? refusals[0];
    return { sent: this.#sent, refused: refusals.length, waiting, lastSuccessMs: this.#lastSuccessMs, error };
  }

  wasRefused(group: GroupState): boolean {
    return this.#failed.get(group) !== undefined;
  }

  /** Whether a notification of this alert group is queued, and no failure suggests that it will stay undelivered. */
  isDelivering(group: GroupState): boolean {
    return group.waiting.length > 0 && !this.#error && !this.#failed.has(group);
  }

  /** Queues a message. Nothing is sent before the caller's turn of the event loop ends, so the caller can save first. */
  add(group: GroupState, notification: Notification): void {
    const { waiting } = group;
    if (waiting.push(notification) > MAX_WAITING_PER_GROUP)
      waiting.splice(1, 2, mergeNotifications(waiting[1]!, waiting[2]!));
    this.#repeats.delete(group);
    if (this.#pause?.yieldsToNew) this.#pause.end();
    this.resume(group);
  }

  /**
   * Queues a periodic resend of firing alerts. It replaces an earlier resend of the same alerts that is still queued.
   */
  repeat(group: GroupState, notification: Notification): void {
    if (group.waiting.length > 0) return;
    this.#repeats.set(group, notification);
    this.resume(group);
  }

  cancelRepeat(group: GroupState): void {
    if (this.#repeats.delete(group)) this.#requeue(group);
  }

  /** Starts sending an alert group's unsent notifications, such as those loaded from disk after a restart. */
  resume(group: GroupState): void {
    this.#queue.add(group);
    this.#sending ??= Promise.resolve().then(() => this.#sendAll());
  }

  /** Ends the pause between two delivery attempts if the gateway's clock says that its time is up. */
  poll(): void {
    if (this.#pause && this.options.clock.monotonic() >= this.#pause.endsAt) this.#pause.end();
  }

  /** Gives a request that is under way a moment to finish, so that its message is not sent again after a restart. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#pause?.end();
    await waitAtMost(STOP_TIMEOUT_MS, this.#sending);
    await this.options.sender.close();
    await this.#sending;
  }

  async #sendAll(): Promise<void> {
    const { sender, paceMs, clock, externalUrl } = this.options;
    let retryMs = RETRY_MS.min;
    for (let group; !this.#isClosed && (group = this.#nextGroup());) {
      const notification = group.waiting[0] ?? this.#repeats.get(group)!;
      const attempt = await sender.send(notification, { nowMs: clock.now(), externalUrl: externalUrl() });
      if (!attempt.problem) {
        this.#noteDelivery(group, notification);
        retryMs = RETRY_MS.min;
        await this.#sleep(paceMs, false);
      } else if (!this.#isClosed) {
        this.#noteFailure(group, notification, attempt);
        // If the service rejected only this notification, the other notifications are sent without waiting for its
        // retry.
        const hasUntried = [...this.#queue].some((other) => !this.#failed.has(other));
        const pauseMs = Math.max(retryMs, Math.min(MAX_RETRY_AFTER_MS, attempt.retryAfterMs ?? 0));
        await this.#sleep(attempt.isRefusal && hasUntried ? paceMs : pauseMs, !!attempt.isRefusal && !hasUntried);
        retryMs = Math.min(RETRY_MS.max, retryMs * 2);
      }
    }
    this.#sending = undefined;
  }

  /**
   * Chooses the alert group to send next. Critical notifications go first, then other new ones, then retries after an
   * outage, then periodic resends, and last the notifications that the service has rejected.
   */
  #nextGroup(): GroupState | undefined {
    const untried = [...this.#queue].filter((group) => !this.#failed.has(group));
    const news = untried.filter(({ waiting }) => waiting.length > 0);
    const critical = news.find(({ waiting }) => leadOf(waiting[0]!).labels.severity === "critical");
    // While the service is down, periodic resends of firing alerts must not delay the retry of an undelivered
    // notification.
    const retry = [...this.#queue].find((group) => group.waiting.length > 0 && !this.wasRefused(group));
    return critical ?? news[0] ?? retry ?? untried[0] ?? [...this.#queue][0];
  }

  #noteDelivery(group: GroupState, notification: Notification): void {
    if (this.#error) this.options.log.info("notifications are delivered again");
    this.#sent++;
    this.#lastSuccessMs = this.options.clock.now();
    this.#error = undefined;
    this.#failed.delete(group);
    this.#repeats.delete(group);
    const wasWaiting = group.waiting[0] === notification;
    if (wasWaiting) group.waiting.shift();
    this.#requeue(group);
    if (wasWaiting) this.options.onChange();
  }

  #noteFailure(group: GroupState, notification: Notification, attempt: Extract<Attempt, { problem: Problem }>): void {
    const { problem, isRefusal } = attempt;
    const { code, message, hint } = problem;
    const { log, onChange } = this.options;
    if (isRefusal && !this.wasRefused(group))
      log.error({ code, hint }, `"${titleOf(notification)}" was refused, and will be sent again: ${message}`);
    else if (!isRefusal && this.#error?.code !== code) log.error({ code, hint }, `notifications wait: ${message}`);
    this.#error = isRefusal ? undefined : problem;
    this.#failed.set(group, isRefusal ? problem : undefined);
    // Merge a rejected notification into the next one about the same alerts. Otherwise a notification that the service
    // never accepts would block all later ones, including the resolved notification.
    if (isRefusal && group.waiting[0] === notification && group.waiting.length > 1) {
      group.waiting.splice(0, 2, mergeNotifications(notification, group.waiting[1]!));
      onChange();
    }
    this.#requeue(group);
  }

  /** Moves an alert group to the back of the send queue, or removes it if it has no more notifications to send. */
  #requeue(group: GroupState): void {
    this.#queue.delete(group);
    if (group.waiting.length > 0 || this.#repeats.has(group)) this.#queue.add(group);
    else this.#failed.delete(group);
  }

  /** @param yieldsToNew A new message ends the pause early. */
  async #sleep(ms: number, yieldsToNew: boolean): Promise<void> {
    if (ms === 0 || this.#isClosed) return;
    let timer;
    await new Promise<void>((end) => {
      this.#pause = { endsAt: this.options.clock.monotonic() + ms, yieldsToNew, end };
      timer = setTimeout(end, ms);
    });
    clearTimeout(timer);
    this.#pause = undefined;
  }
}
