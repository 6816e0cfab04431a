import { toProblem } from "../../model/errors.js";
import { quoted } from "../../model/remote-text.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { Source } from "../../sources/source.js";
import type { OpenAlert } from "../state/open-alert.js";

/** How long a notification or `doctor` waits for the broker to say which clients cause an alert. */
export const CULPRIT_TIMEOUT_MS = 5000;
/** For each check and team, the broker is asked for the responsible clients of at most this many alerts. */
const MAX_ALERTS = 10;
/** While the same alerts stay open, the time between two requests doubles from `min` to `max`. */
const BACKOFF_MS = { min: 5000, max: 60_000 };
/**
 * After a request, the next one waits for this many times as long as the broker took to answer, so that a slow broker
 * is asked less often.
 */
const COOLDOWN_FACTOR = 20;

/** Asks one broker which clients are behind its open alerts, and writes the answers into those alerts. */
export class Inquirer {
  /**
   * The alerts whose responsible clients are looked up. The lookup is repeated when a pending alert fires, so that its
   * notification is up to date.
   */
  #questions = new Map<OpenAlert, { readonly state: OpenAlert["state"]; isAnswered: boolean }>();
  #request: Promise<void> | undefined;
  #backoffMs = BACKOFF_MS.min;
  #dueAt = 0;
  #cooldownUntil = 0;
  #hasFailed = false;
  readonly #stopping = new AbortController();

  /** @param changed Called when the broker has answered, or when the wait for its answer has timed out. */
  constructor(
    private readonly source: Pick<Source, "culprits">,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly changed: () => void,
  ) {}

  /**
   * Chooses the alerts to ask the broker about. `alerts` are the open alerts, with the worst of each check and team
   * first.
   */
  follow(alerts: readonly OpenAlert[]): void {
    const before = this.#questions;
    const counts = new Map<string, number>();
    this.#questions = new Map();
    for (const alert of alerts) {
      const { row, team, state, cause } = alert;
      const count = counts.get(`${row.name} ${team}`) ?? 0;
      if (!row.suspects || cause || count === MAX_ALERTS) continue;
      counts.set(`${row.name} ${team}`, count + 1);
      const known = before.get(alert);
      this.#questions.set(alert, known?.state === state ? known : { state, isAnswered: false });
      if (known?.state !== state) [this.#backoffMs, this.#dueAt] = [BACKOFF_MS.min, 0];
    }
  }

  /** Sends a request if one is due. Resolves when the answer has come, or after `CULPRIT_TIMEOUT_MS`. */
  ask(): Promise<void> | undefined {
    if (this.#questions.size === 0 || this.#request) return undefined;
    if (this.clock.monotonic() < Math.max(this.#dueAt, this.#cooldownUntil)) return undefined;
    const awaited = [...this.#questions].flatMap(([alert, { isAnswered }]) => (isAnswered ? [] : alert));
    for (const alert of awaited) alert.awaitsCulprits = true;
    const stopWaiting = (): void => {
      for (const alert of awaited.splice(0)) alert.awaitsCulprits = false;
      this.changed();
    };
    this.#request = this.#send().then(() => {
      this.#request = undefined;
      stopWaiting();
    });
    return waitAtMost(CULPRIT_TIMEOUT_MS, this.#request).then(() => (awaited.length > 0 ? stopWaiting() : undefined));
  }

  close(): void {
    this.#stopping.abort();
  }

  /**
   * Asks the broker and stores the clients that it names in the alerts. Never rejects: an error is logged and stored in
   * the alerts.
   */
  async #send(): Promise<void> {
    const { signal } = this.#stopping;
    const questions = [...this.#questions];
    const startedAt = this.clock.monotonic();
    this.#dueAt = startedAt + this.#backoffMs;
    this.#backoffMs = Math.min(BACKOFF_MS.max, this.#backoffMs * 2);
    try {
      const inquiries = questions.map(([{ row, subject }]) => ({ suspicion: row.suspects!, labels: subject }));
      const answers = await this.source.culprits!(inquiries, signal);
      questions.forEach(([alert], index) => alert.setCulprits(answers[index] ?? []));
      this.#hasFailed = false;
    } catch (error) {
      const { code, message, hint } = toProblem(error);
      const text = quoted(message);
      if (!signal.aborted) for (const [alert] of questions) alert.culpritsError = text;
      if (!this.#hasFailed && !signal.aborted) this.log.warn({ code, hint }, `no culprit is named: ${text}`);
      this.#hasFailed = true;
    }
    for (const [, question] of questions) question.isAnswered = true;
    const now = this.clock.monotonic();
    this.#cooldownUntil = now + Math.min(BACKOFF_MS.max, (now - startedAt) * COOLDOWN_FACTOR);
  }
}
