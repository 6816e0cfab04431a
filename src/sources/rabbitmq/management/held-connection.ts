import { HttpClient } from "../../../runtime/http/client.js";
import type { ManagementConfig } from "../../amqp/config.js";
import { Call, type CostModel } from "../../shared/json-api.js";

/** RabbitMQ closes an HTTP connection that has been idle for five seconds. */
const PING_EVERY_MS = 3000;
/** A small static file, which RabbitMQ serves without checking a password. */
const PING_PATH = "/favicon.ico";

/**
 * A connection to the management API that is kept from going idle. A drained node accepts no new connection, but still
 * answers on an open one, so this is how a gateway that sees no other node can tell a drain from a failure.
 */
export class HeldConnection {
  #client: HttpClient | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isPinging = false;
  #isClosed = false;

  constructor(
    private readonly config: ManagementConfig,
    private readonly costs: CostModel,
    private readonly maxBodyBytes: number,
  ) {}

  /** Starts or stops keeping the connection open. */
  hold(isWanted: boolean): void {
    if (isWanted && !this.#isClosed) this.#timer ??= setInterval(() => void this.#ping(), PING_EVERY_MS).unref();
    else this.#timer = void clearInterval(this.#timer);
  }

  /** A copy of a `Call` whose requests use this connection, or `undefined` if no connection is held. */
  callLike({ signal, account }: Call): Call | undefined {
    const client = this.#timer && this.#client;
    return client && new Call({ costs: this.costs, request: (request) => client.request(request) }, signal, account);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.hold(false);
    await this.#client?.close();
  }

  async #ping(): Promise<void> {
    if (this.#isPinging) return;
    this.#isPinging = true;
    const { config, maxBodyBytes } = this;
    try {
      this.#client ??= new HttpClient(config.url, config, { maxBodyBytes });
      await (await this.#client.request({ path: PING_PATH, allow: "any" })).text();
    } catch {
      // The collections report a node that does not answer.
    } finally {
      this.#isPinging = false;
    }
  }
}
