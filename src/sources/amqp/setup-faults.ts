/** Tells an operator whose `url` or `type` is wrong what answered there, and what to change. */
import { GatewayError } from "../../model/errors.js";
import type { AmqpConfig } from "./config.js";
import type { HttpClient, HttpReply } from "../../runtime/http/client.js";
import type { Reply } from "../../formats/prometheus/reply.js";
import { withHint } from "./management/api.js";

type BrokerType = AmqpConfig["type"];

const USE_METRICS_PORT = "set `url` to the Prometheus port, 15692 by default";
const START_HINTS: Record<BrokerType, string> = {
  lavinmq: `check that LavinMQ runs (a cluster node opens no port until it has seen a leader), and ${USE_METRICS_PORT}; it answers only on its own host unless metrics_http_bind says otherwise`,
  rabbitmq: `check that RabbitMQ runs and is not in maintenance, run "rabbitmq-plugins enable rabbitmq_prometheus", and ${USE_METRICS_PORT}`,
};

function managementPort(type: BrokerType): GatewayError {
  return new GatewayError("MANAGEMENT_PORT", {
    message:
      type === "lavinmq"
        ? "the url is LavinMQ's management port, where a follower relays the leader's numbers as its own"
        : "the url is RabbitMQ's management port, which has no metrics",
    hint: `${USE_METRICS_PORT}, and put this address under \`management\``,
  });
}

/** The same failure with what to do about it, if it is one that a wrong set-up causes. */
function withSetupHint(error: unknown, type: BrokerType): unknown {
  if (!(error instanceof GatewayError)) return error;
  return withHint(error, {
    CONNECTION_REFUSED: START_HINTS[type],
    NOT_FOUND: `${USE_METRICS_PORT}, with no path`,
    NOT_METRICS: `${USE_METRICS_PORT}, and look for a proxy or login page in between`,
    CONNECTION_FAILED: `${error.hint ? `${error.hint}; ` : ""}if this is the AMQP port, ${USE_METRICS_PORT}`,
  });
}

/** For a reply of `/metrics` that is not the configured broker's. */
export function wrongBroker(reply: Reply, type: BrokerType): GatewayError {
  const other = type === "lavinmq" ? "rabbitmq" : "lavinmq";
  const isOther = [...reply.families.keys()].some((name) => name.startsWith(`${other}_`));
  return new GatewayError("WRONG_BROKER", {
    message: `the reply has ${isOther ? `the metrics of ${other}` : "metrics"}, but none that identify ${type}`,
    hint: isOther ? `set \`type: ${other}\`` : `${USE_METRICS_PORT}; other endpoints belong under \`scrapes\``,
  });
}

/** Recognises a management port, which always wants a login on LavinMQ and has no `/metrics` on RabbitMQ. */
export class PortCheck {
  #cleared = false;

  constructor(
    private readonly client: HttpClient,
    private readonly config: AmqpConfig,
  ) {}

  /** After `/metrics` has failed: the error to report. A port that has worked before is not probed. */
  async explain(error: unknown, signal: AbortSignal, hasWorked: boolean): Promise<unknown> {
    const { type } = this.config;
    // RabbitMQ's answers 404, or 406 where it takes the path for a page of its user interface.
    const typical = type === "lavinmq" ? ["LOGIN_REFUSED"] : ["NOT_FOUND", "HTTP_STATUS"];
    if (error instanceof GatewayError && typical.includes(error.code) && !hasWorked) {
      const api = await this.#askApi(signal).catch(() => undefined);
      const isApi = type === "lavinmq" ? api && isLavinmqManagement(api) : api?.status === 200 || api?.status === 401;
      if (isApi) return managementPort(type);
    }
    return withSetupHint(error, type);
  }

  /** After `/metrics` has answered: throws if that was LavinMQ's management port. */
  async confirm({ headers }: Pick<HttpReply, "headers">, signal: AbortSignal): Promise<void> {
    if (this.#cleared || this.config.type !== "lavinmq" || "lavinmq-version" in headers) return;
    // A proxy before the metrics port can add a login and this header too, so they only give cause to ask.
    if (!("strict-transport-security" in headers) && this.config.username === undefined) return;
    if (isLavinmqManagement(await this.#askApi(signal))) throw managementPort("lavinmq");
    this.#cleared = true;
  }

  async #askApi(signal: AbortSignal): Promise<HttpReply> {
    const reply = await this.client.request({ path: "/api/overview", allow: "any", signal });
    await reply.text();
    return reply;
  }
}

function isLavinmqManagement({ status, headers }: HttpReply): boolean {
  if (status === 200) return String(headers["content-type"]).includes("json");
  // Unlike a proxy's, its refusal comes without a challenge.
  return status === 401 && "strict-transport-security" in headers && !("www-authenticate" in headers);
}
