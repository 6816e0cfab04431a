import { toProblem, type Problem } from "../../model/errors.js";
import type { Logger } from "../../runtime/log.js";
import { Address, describeAnswer } from "./address.js";
import type { HeartbeatConfig } from "./config.js";

/** Asks a url at intervals while the gateway judges, so that a service outside notices when it stops. */
export class Heartbeat {
  readonly #address: Address;
  #timer: NodeJS.Timeout | undefined;
  #lastRoundAt = 0;
  #isAsking = false;
  #isClosed = false;
  #problem: Problem | undefined;

  /** @param staleMs The beat stops when no round has been judged for this long. */
  constructor(
    private readonly config: HeartbeatConfig,
    private readonly staleMs: number,
    private readonly log: Logger,
  ) {
    this.#address = new Address(config);
  }

  /** A round has been judged. The first starts the beat. */
  pulse(): void {
    this.#lastRoundAt = performance.now();
    if (this.#timer) return;
    this.#timer = setInterval(() => void this.#beat(), this.config.interval).unref();
    void this.#beat();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    await this.#address.close();
  }

  async #beat(): Promise<void> {
    if (this.#isAsking || performance.now() - this.#lastRoundAt > this.staleMs) return;
    this.#isAsking = true;
    const problem = await this.#address
      .ask()
      .then(
        (answer): Problem | undefined =>
          answer.status < 300
            ? undefined
            : { code: "NOTIFY_REFUSED", message: `it ${describeAnswer(answer)}`, hint: "check heartbeat.url" },
        toProblem,
      );
    this.#isAsking = false;
    if (this.#isClosed || problem?.code === this.#problem?.code) return;
    this.#problem = problem;
    if (problem) this.log.error({ code: problem.code, hint: problem.hint }, `the heartbeat fails: ${problem.message}`);
    else this.log.info("the heartbeat works again");
  }
}
