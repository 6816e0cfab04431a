import { toProblem, type Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import { Address, describeAnswer } from "./address.js";
import type { Notice } from "./notice.js";
import type { NotifierConfig, Service } from "./service.js";
import { services } from "./table.js";

/** The service objects to the message itself. A wrong url or login, on the other hand, may be put right. */
const FINAL_STATUSES = [400, 413, 422];

export type Attempt =
  { answer: string; problem?: undefined } | { problem: Problem; isFinal?: boolean; retryAfterMs?: number };

/** Hands notices to one service, and says what became of each. */
export class Courier {
  readonly service: Service;
  readonly address: Address;

  constructor(
    readonly config: NotifierConfig,
    private readonly clock: Clock,
  ) {
    this.service = services.find(({ type }) => type === config.type)!;
    this.address = new Address(config, this.service.path);
  }

  /** Never rejects. */
  async deliver(notice: Notice): Promise<Attempt> {
    const { service } = this;
    try {
      const answer = await this.address.ask(service.body(notice, this.config, this.clock.now()));
      const { status, text, retryAfterMs } = answer;
      if (status < 300 && (service.answersFreely || !text.startsWith("<"))) return { answer: describeAnswer(answer) };
      const hint =
        status < 300
          ? "that is a web page: check the url, and any proxy or login page in between"
          : status === 429 || status >= 500
            ? "see the service's status or log"
            : "check the notifier's url, key and login";
      const problem = { code: "NOTIFY_REFUSED", message: `${service.type} ${describeAnswer(answer)}`, hint };
      return { problem, isFinal: FINAL_STATUSES.includes(status), retryAfterMs };
    } catch (error) {
      return { problem: toProblem(error) };
    }
  }
}
