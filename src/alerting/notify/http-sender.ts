import { toProblem } from "../../model/errors.js";
import type { RemoteConfig } from "../../schema/remote.js";
import type { Attempt, NotifierConfig, SendContext, Sender } from "./integration.js";
import type { Notification } from "./notification.js";
import { describeReply, SecretUrlClient, type ServiceReply } from "./secret-url-client.js";

/**
 * These HTTP statuses mean that the service rejects the content of one notification and may accept others. Any other
 * failure is assumed to affect every notification.
 */
const REFUSAL_STATUSES = [400, 413, 422];

/** Describes the HTTP request and reply of one notification service, such as Slack or PagerDuty. */
export interface HttpFormat {
  /** Appended to the url, unless the url already ends with it. */
  readonly path?: string;
  /**
   * Whether a 2xx reply in HTML counts as success. By default it is a failure, because it usually comes from a proxy or
   * a login form and not from the service.
   */
  readonly mayAnswerHtml?: boolean;
  /** The JSON to post. */
  body(notification: Notification, context: SendContext): unknown;
  /** For a service that reports failures in the text of a 2xx reply: the status that the text stands for. */
  statusInText?(text: string): number | undefined;
}

/** Posts each message as JSON. */
export class HttpSender implements Sender {
  /** The reply to the latest request that was answered. */
  lastReply: ServiceReply | undefined;
  readonly #client: SecretUrlClient;

  constructor(
    private readonly config: NotifierConfig & RemoteConfig,
    private readonly format: HttpFormat,
  ) {
    this.#client = new SecretUrlClient(config, format.path);
  }

  async send(notification: Notification, context: SendContext): Promise<Attempt> {
    try {
      this.lastReply = await this.#client.request(this.format.body(notification, context));
      return this.#outcomeOf(this.lastReply);
    } catch (error) {
      return { problem: toProblem(error) };
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #outcomeOf(reply: ServiceReply): Attempt {
    const { text, retryAfterMs } = reply;
    const status = (reply.status < 300 && this.format.statusInText?.(text)) || reply.status;
    if (status < 300 && (this.format.mayAnswerHtml || !text.startsWith("<"))) return { answer: describeReply(reply) };
    const hint =
      status < 300
        ? "the answer is a web page: check the url, and any proxy or login page in between"
        : status === 429 || status >= 500
          ? "see the service's status page or its log"
          : "check the notifier's url, key and login";
    const problem = { code: "NOTIFY_REFUSED", message: `${this.config.type} ${describeReply(reply)}`, hint };
    return { problem, isRefusal: REFUSAL_STATUSES.includes(status), retryAfterMs };
  }
}
