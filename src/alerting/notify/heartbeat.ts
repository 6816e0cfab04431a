import { toProblem, type Problem } from "../../model/errors.js";
import type { Logger } from "../../runtime/log.js";
import type { HeartbeatConfig } from "./config.js";
import { describeReply, SecretUrlClient, type ServiceReply } from "./secret-url-client.js";

/** Requests a url at intervals while the gateway evaluates its checks, so that an outside service notices when it stops. */
export class Heartbeat {
  readonly #client: SecretUrlClient;
  #timer: NodeJS.Timeout | undefined;
  #lastRoundAt = 0;
  #isRequesting = false;
  #isClosed = false;
  #problem: Problem | undefined;

  /** @param staleMs The heartbeat requests stop when the gateway has not evaluated its checks for this long. */
  constructor(
    private readonly config: HeartbeatConfig,
    private readonly staleMs: number,
    private readonly log: Logger,
  ) {
    this.#client = new SecretUrlClient(config);
  }

  /** Notes that the gateway has evaluated its checks. The first call starts the heartbeat requests. */
  pulse(): void {
    this.#lastRoundAt = performance.now();
    if (this.#timer) return;
    this.#timer = setInterval(() => void this.#request(), this.config.interval).unref();
    void this.#request();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    await this.#client.close();
  }

  async #request(): Promise<void> {
    if (this.#isRequesting || performance.now() - this.#lastRoundAt > this.staleMs) return;
    this.#isRequesting = true;
    const problem = await this.#client.request().then(problemOf, toProblem);
    this.#isRequesting = false;
    if (this.#isClosed || problem?.code === this.#problem?.code) return;
    this.#problem = problem;
    if (problem) this.log.error({ code: problem.code, hint: problem.hint }, `the heartbeat fails: ${problem.message}`);
    else this.log.info("the heartbeat works again");
  }
}

function problemOf(reply: ServiceReply): Problem | undefined {
  if (reply.status < 300) return undefined;
  return { code: "NOTIFY_REFUSED", message: `the service ${describeReply(reply)}`, hint: "check heartbeat.url" };
}
