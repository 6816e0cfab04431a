import { toProblem } from "../../model/errors.js";
import { quoted } from "../../model/peer-text.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { Source } from "../../sources/source.js";
import type { OpenAlert } from "../state/open-alert.js";

/** How long a notification or `doctor` waits for the broker to name the culprits. */
export const CULPRIT_TIMEOUT_MS = 5000;
/** The broker is asked about this many alerts of each check and team. */
const MAX_ALERTS = 10;
/** While the same alerts stay open, the time between two requests doubles from `min` to `max`. */
const BACKOFF_MS = { min: 5000, max: 60_000 };
/** After a request, the broker is left alone for this many times as long as it took to answer. */
const COOLDOWN_FACTOR = 20;

/** Asks one broker which clients are behind its open alerts, and writes the answers into those alerts. */
export class Inquirer {
  /** The alerts to ask about. An alert is asked about again when it fires, so that its notification is up to date. */
  #questions = new Map<OpenAlert, { readonly state: OpenAlert["state"]; isAnswered: boolean }>();
  #request: Promise<void> | undefined;
  #backoffMs = BACKOFF_MS.min;
  #dueAt = 0;
  #cooldownUntil = 0;
  #hasFailed = false;
  readonly #stopping = new AbortController();

  /** @param changed Called when an answer has come, or is no longer waited for. */
  constructor(
    private readonly source: Source,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly changed: () => void,
  ) {}

  /** @param alerts The open alerts, with the worst of each check and team first. */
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

  /** Never rejects. */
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
