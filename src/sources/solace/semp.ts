import type { SolaceConfig } from "./config.js";
import { HttpClient, type HttpReply } from "../../runtime/http/client.js";
import type { SourceContext } from "../source.js";
import { OauthTokens } from "./oauth.js";
import { Pacer, type Priority } from "./pacer.js";
import { readReply, type Reply } from "./reply.js";
import type { Request } from "./requests.js";
import type { Harvest } from "./xml.js";

/** The one connection to a broker's SEMP port. Each login writes a line to the broker's event log. */
export class Semp {
  readonly #http: HttpClient;
  readonly #path: string;
  readonly #pacer: Pacer;
  readonly #tokens: OauthTokens | undefined;

  constructor(config: SolaceConfig, { settings, clock }: SourceContext) {
    this.#http = new HttpClient(config.url, config, { maxBodyBytes: settings.limits.max_body_size });
    this.#path = new URL(config.url).pathname.endsWith("/SEMP") ? "" : "/SEMP";
    this.#pacer = new Pacer(1000 / config.requests_per_second);
    this.#tokens = config.oauth && new OauthTokens(config.oauth, clock);
  }

  /** Rejects with a `Refusal` if the broker says no. */
  async send(request: Request, priority: Priority, signal: AbortSignal, objects?: Harvest): Promise<Reply> {
    for (let mayRenew = this.#tokens !== undefined; ; mayRenew = false) {
      const reply = await this.#pacer.inTurn(priority, signal, async () => {
        const answer = await this.#post(request.body, signal, mayRenew ? [401] : []);
        if (answer.status !== 401) return readReply(answer.body, request, objects);
        await answer.text();
        // A token can be revoked before its time, so one new token is tried.
        this.#tokens?.forget();
        return undefined;
      });
      if (reply) return reply;
    }
  }

  close(): Promise<unknown> {
    return Promise.all([this.#http.close(), this.#tokens?.close()]);
  }

  async #post(body: string, signal: AbortSignal, allow: number[]): Promise<HttpReply> {
    const authorization = await this.#tokens?.authorization(signal);
    const headers = { "content-type": "application/xml", ...(authorization && { authorization }) };
    return this.#http.request({ method: "POST", path: this.#path, headers, body, signal, allow });
  }
}
