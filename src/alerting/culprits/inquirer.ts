import type { Culprit, Inquiry } from "../../model/culprit.js";
import { toProblem } from "../../model/errors.js";
import { printable, quoted } from "../../model/peer-text.js";
import { TEAM } from "../../process/owners.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { Source } from "../../sources/source.js";
import type { CheckResult } from "../../checks/result.js";
import { checkNamed } from "../../checks/table.js";
import { keyOf } from "../../checks/vector.js";

/** How long a notification or `doctor` waits for the names. */
export const CULPRIT_TIMEOUT_MS = 5000;
const MAX_SUBJECTS = 10;
const MAX_CULPRITS = 5;
const LONGEST_NAME = 200;
/** An answer is renewed after a pause that doubles from the first of these to the second. */
const PAUSE_MS = { least: 5000, most: 60_000 };
/** A broker that is slow to answer is left alone for this many times as long. */
const SLOW_SPACING = 20;

type Answer = Pick<CheckResult, "culprits" | "culpritsError">;

interface Question {
  readonly inquiry: Inquiry;
  /** A question is put again when its check starts to fire, so that what is told is fresh. */
  readonly firing: boolean;
  readonly earlier?: Answer;
  answer?: Answer;
}

/** Asks one broker for the clients behind its checks, while they are pending or firing. */
export class Inquirer {
  #questions = new Map<string, Question>();
  #asking: Promise<void> | undefined;
  #isPatient = false;
  #pauseMs = PAUSE_MS.least;
  #dueAt = 0;
  #restsUntil = 0;
  #hasFailed = false;
  readonly #stopping = new AbortController();

  /** @param changed Called when an answer has come, or is no longer waited for. */
  constructor(
    private readonly source: Source,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly changed: () => void,
  ) {}

  /** Takes the results that hold now, the worst of each check first. */
  follow(results: readonly CheckResult[]): void {
    const questions = new Map<string, Question>();
    const counts = new Map<string, number>();
    const byState = (state: CheckResult["state"]): CheckResult[] => results.filter((result) => result.state === state);
    for (const result of [...byState("firing"), ...byState("pending")]) {
      const inquiry = inquiryOf(result);
      const count = counts.get(result.alert) ?? 0;
      if (!inquiry || count === MAX_SUBJECTS) continue;
      counts.set(result.alert, count + 1);
      const key = questionKey(result);
      const known = this.#questions.get(key);
      const firing = result.state === "firing";
      if (known?.firing === firing) questions.set(key, known);
      else {
        questions.set(key, { inquiry, firing, earlier: known?.answer });
        this.#pauseMs = PAUSE_MS.least;
        this.#dueAt = 0;
      }
    }
    this.#questions = questions;
  }

  /** Asks, if there is something to ask and it is time to. Resolves with the answer, or when patience has run out. */
  ask(): Promise<void> | undefined {
    if (this.#questions.size === 0 || this.#asking) return undefined;
    if (this.clock.monotonic() < Math.max(this.#dueAt, this.#restsUntil)) return undefined;
    this.#isPatient = true;
    this.#asking = this.#put([...this.#questions.values()]).then(() => {
      this.#asking = undefined;
      this.#isPatient = false;
      this.changed();
    });
    return waitAtMost(CULPRIT_TIMEOUT_MS, this.#asking).then(() => {
      if (!this.#isPatient) return;
      this.#isPatient = false;
      this.changed();
    });
  }

  answerTo(result: CheckResult): Answer | undefined {
    const question = this.#questions.get(questionKey(result));
    return question?.answer ?? question?.earlier;
  }

  isAwaited(result: CheckResult): boolean {
    const question = this.#questions.get(questionKey(result));
    return this.#isPatient && question !== undefined && !question.answer;
  }

  close(): void {
    this.#stopping.abort();
  }

  /** Never rejects. */
  async #put(questions: readonly Question[]): Promise<void> {
    const { signal } = this.#stopping;
    const startedAt = this.clock.monotonic();
    this.#dueAt = startedAt + this.#pauseMs;
    this.#pauseMs = Math.min(PAUSE_MS.most, this.#pauseMs * 2);
    try {
      const inquiries = questions.map(({ inquiry }) => inquiry);
      const answers = await this.source.culprits!(inquiries, signal);
      questions.forEach((question, index) => {
        question.answer = { culprits: (answers[index] ?? []).slice(0, MAX_CULPRITS).map(asText) };
      });
      this.#hasFailed = false;
    } catch (error) {
      const { code, message, hint } = toProblem(error);
      const culpritsError = quoted(message);
      for (const question of questions) question.answer = { ...(question.answer ?? question.earlier), culpritsError };
      if (!this.#hasFailed && !signal.aborted) this.log.warn({ code, hint }, `no culprit is named: ${culpritsError}`);
      this.#hasFailed = true;
    }
    const now = this.clock.monotonic();
    this.#restsUntil = now + Math.min(PAUSE_MS.most, (now - startedAt) * SLOW_SPACING);
  }
}

function questionKey({ alert, labels }: CheckResult): string {
  return `${alert} ${keyOf(labels)}`;
}

function inquiryOf({ alert, labels }: CheckResult): Inquiry | undefined {
  const suspicion = checkNamed(alert)?.suspects;
  const subject = Object.entries(labels).filter(([key]) => key !== TEAM);
  return suspicion && { suspicion, labels: Object.fromEntries(subject) };
}

function asText({ name, user, address, ...figures }: Culprit): Culprit {
  const shown = (text: string): string => printable(quoted(text, LONGEST_NAME));
  return {
    name: shown(name),
    ...(user !== undefined && { user: shown(user) }),
    ...(address !== undefined && { address: shown(address) }),
    ...figures,
  };
}
