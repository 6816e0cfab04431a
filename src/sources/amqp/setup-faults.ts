/** Errors for a wrong `url` or `type`. Each says what answered at that url, and which setting to change. */
import type { Reply } from "../prometheus/reply.js";
import { GatewayError } from "../../model/errors.js";
import type { HttpClient, HttpReply } from "../../runtime/http/client.js";
import type { AmqpConfig } from "./config.js";
import type { MetricsDialect } from "./dialect.js";
import { withHint } from "../shared/hints.js";

const USE_METRICS_PORT = "set `url` to the Prometheus port, 15692 by default";
/** Both brokers start the names of their metrics with their `type`. */
const IDENTIFYING = /^(\w{1,20}mq)_(?:identity_info|gc_heap_size_bytes)$/;

/** The error for a reply of `/metrics` that is not from the configured type of broker. */
export function wrongBroker(reply: Reply, type: string): GatewayError {
  const other = [...reply.families.keys()]
    .map((name) => IDENTIFYING.exec(name)?.[1])
    .find((prefix) => prefix !== undefined && prefix !== type);
  return new GatewayError("WRONG_BROKER", {
    message: `the reply has ${other ? `the metrics of ${other}` : "metrics"}, but none that identify ${type}`,
    hint: other ? `set \`type: ${other}\`` : `${USE_METRICS_PORT}; other endpoints belong under \`scrapes\``,
  });
}

/** Recognises a management port that has been given as `url`. */
export class PortCheck {
  #cleared = false;

  constructor(
    private readonly client: HttpClient,
    private readonly config: AmqpConfig,
    private readonly ports: MetricsDialect["ports"],
  ) {}

  /**
   * Returns the error to report after a request for `/metrics` has failed. A url that has worked before is not probed.
   */
  async explain(error: unknown, signal: AbortSignal, hasWorked: boolean): Promise<unknown> {
    const { ports } = this;
    if (!(error instanceof GatewayError) || this.config.hosted) return error;
    if (ports.managementFailures.includes(error.code) && !hasWorked) {
      if (await this.#isManagement(signal).catch(() => false)) return this.#managementPort();
    }
    return withHint(error, {
      CONNECTION_REFUSED: `${ports.startHint}, and ${USE_METRICS_PORT}`,
      NOT_FOUND: `${USE_METRICS_PORT}, with no path or with the full path of its metrics`,
      NOT_METRICS: `${USE_METRICS_PORT}, and look for a proxy or login page in between`,
      CONNECTION_FAILED: `${error.hint ? `${error.hint}; ` : ""}if this is the AMQP port, ${USE_METRICS_PORT}`,
    });
  }

  /** Called after `/metrics` has answered. Throws if the answer came from the management port. */
  async confirm(headers: HttpReply["headers"], signal: AbortSignal): Promise<void> {
    const { config } = this;
    if (this.#cleared || config.hosted || !this.ports.mayBeManagement?.(headers, config.username !== undefined)) return;
    if (await this.#isManagement(signal)) throw this.#managementPort();
    this.#cleared = true;
  }

  async #isManagement(signal: AbortSignal): Promise<boolean> {
    const reply = await this.client.request({ path: "/api/overview", allow: "any", signal });
    await reply.text();
    return this.ports.isManagement(reply);
  }

  #managementPort(): GatewayError {
    return new GatewayError("MANAGEMENT_PORT", {
      message: `the url is ${this.ports.managementFault}`,
      hint: `put this address under \`management\`, and ${USE_METRICS_PORT}, or to false if only this port can be reached`,
    });
  }
}
