import { setTimeout as sleep } from "node:timers/promises";
import type { Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { Courier } from "./courier.js";
import type { Notice } from "./notice.js";
import { leadOf, titleOf } from "./wording.js";

const RETRY_MS = { least: 1000, most: 30_000 };
const LONGEST_RETRY_AFTER_MS = 10 * 60_000;
/** After an outage, a group tells how it began and how it stands now. What lay between is left out. */
const MAX_OF_A_GROUP = 3;
const STOP_TIMEOUT_MS = 2000;

export interface OutboxStatus {
  sent: number;
  /** Messages that the service refused for good. */
  refused: number;
  waiting: number;
  lastSuccessMs?: number;
  /** Of the latest attempt. */
  error?: Problem;
}

/** The notices that one service has yet to take. They leave one at a time, and those of a group in order. */
export class Outbox {
  /** By group. One that fails goes to the back, so that it holds up no other. */
  readonly #waiting = new Map<string, Notice[]>();
  readonly #failing = new Set<string>();
  readonly #tally: Omit<OutboxStatus, "waiting"> = { sent: 0, refused: 0 };
  readonly #stopping = new AbortController();
  #sending: Promise<void> | undefined;

  /** @param changed Called when a notice has left. */
  constructor(
    private readonly courier: Courier,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly changed: () => void,
  ) {}

  get notices(): Notice[] {
    return [...this.#waiting.values()].flat();
  }

  has(group: string): boolean {
    return this.#waiting.has(group);
  }

  status(): OutboxStatus {
    return { ...this.#tally, waiting: this.notices.length };
  }

  add(notice: Notice): void {
    const line = this.#waiting.get(notice.group) ?? [];
    if (line.push(notice) > MAX_OF_A_GROUP) line.splice(1, 1);
    this.#waiting.set(notice.group, line);
    // A turn later, so that the most urgent of those that are added together goes first.
    this.#sending ??= Promise.resolve().then(() => this.#send());
  }

  /** A request that is under way gets a moment, so that its notice is not sent again after a restart. */
  async close(): Promise<void> {
    this.#stopping.abort();
    await waitAtMost(STOP_TIMEOUT_MS, this.#sending);
    await this.courier.address.close();
    await this.#sending;
  }

  async #send(): Promise<void> {
    const { signal } = this.#stopping;
    let retryMs = RETRY_MS.least;
    for (let notice; !signal.aborted && (notice = this.#next());) {
      const attempt = await this.courier.deliver(notice);
      let pauseMs = this.courier.service.paceMs ?? 0;
      if (!attempt.problem) this.#succeeded();
      else if (!signal.aborted) this.#failed(notice, attempt.problem, attempt.isFinal);
      if (attempt.problem && !attempt.isFinal) {
        this.#postpone(notice);
        pauseMs = Math.max(retryMs, Math.min(LONGEST_RETRY_AFTER_MS, attempt.retryAfterMs ?? 0));
        retryMs = Math.min(RETRY_MS.most, retryMs * 2);
      } else {
        this.#remove(notice);
        retryMs = RETRY_MS.least;
      }
      if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
    this.#sending = undefined;
  }

  #next(): Notice | undefined {
    const firsts = [...this.#waiting.values()].map((line) => line[0]!);
    const untried = firsts.filter(({ group }) => !this.#failing.has(group));
    return untried.find((notice) => leadOf(notice).labels.severity === "critical") ?? untried[0] ?? firsts[0];
  }

  #postpone({ group }: Notice): void {
    const line = this.#waiting.get(group)!;
    this.#waiting.delete(group);
    this.#waiting.set(group, line);
    this.#failing.add(group);
  }

  #remove({ group }: Notice): void {
    const line = this.#waiting.get(group)!;
    line.shift();
    if (line.length === 0) this.#waiting.delete(group);
    this.#failing.delete(group);
    this.changed();
  }

  #succeeded(): void {
    if (this.#tally.error) this.log.info("notifications are delivered again");
    Object.assign(this.#tally, { sent: this.#tally.sent + 1, lastSuccessMs: this.clock.now(), error: undefined });
  }

  #failed(notice: Notice, problem: Problem, isFinal = false): void {
    const { code, message, hint } = problem;
    if (isFinal) {
      this.#tally.refused++;
      this.log.error({ code, hint }, `"${titleOf(notice)}" was not told: ${message}`);
    } else if (this.#tally.error?.code !== code) this.log.error({ code, hint }, `notifications wait: ${message}`);
    this.#tally.error = problem;
  }
}
