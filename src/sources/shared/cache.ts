import type { Clock } from "../../runtime/clock.js";

/** An answer that serves for a while, since asking is work for the broker. */
export class Cache<Answer> {
  #kept: { answer: Answer; term: unknown; untilMs: number } | undefined;
  #asking: Promise<Answer> | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly reuseMs: (answer: Answer) => number,
  ) {}

  /** `undefined` before the first answer, and after a failure. */
  get latest(): Answer | undefined {
    return this.#kept?.answer;
  }

  /** @param term What the answer depends on. When that changes, it is void. */
  holds(term?: unknown): boolean {
    const kept = this.#kept;
    return kept !== undefined && kept.term === term && this.clock.monotonic() < kept.untilMs;
  }

  async get(ask: () => Promise<Answer>, term?: unknown): Promise<Answer> {
    return this.holds(term) ? this.#kept!.answer : (this.#asking ??= this.#renew(ask, term));
  }

  async #renew(ask: () => Promise<Answer>, term: unknown): Promise<Answer> {
    const startedMs = this.clock.monotonic();
    try {
      const answer = await ask();
      this.#kept = { answer, term, untilMs: startedMs + this.reuseMs(answer) };
      return answer;
    } catch (error) {
      this.#kept = undefined;
      throw error;
    } finally {
      this.#asking = undefined;
    }
  }
}
