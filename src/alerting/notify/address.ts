import { GatewayError, toProblem } from "../../model/errors.js";
import { noteSecret, quoted } from "../../model/peer-text.js";
import { HttpClient } from "../../runtime/http/client.js";
import type { PeerConfig } from "../../schema/peer.js";
import type { Secret } from "../../schema/secret.js";

const MAX_REPLY_BYTES = 1 << 20;
/** A shorter part of a url is a word such as `services` or a version, and would be struck from unrelated text. */
const SHORTEST_TOKEN = 16;

export interface Answer {
  status: number;
  /** Fit to be shown. */
  text: string;
  retryAfterMs?: number;
}

/** A url of which nothing but the origin is ever shown. One that comes from a file may change between requests. */
export class Address {
  #client: { base: string; http: HttpClient } | undefined;

  /** @param path Appended to the url unless it is there. */
  constructor(
    private readonly peer: PeerConfig & { url: string | Secret },
    private readonly path = "",
  ) {}

  get url(): string {
    const { url } = this.peer;
    return typeof url === "string" ? url : url.reveal();
  }

  /** Posts `body` as JSON, or else sends a GET. Any status is an answer. */
  async ask(body?: unknown): Promise<Answer> {
    const { origin, pathname, search, searchParams } = new URL(this.url);
    for (const part of [...pathname.split("/"), ...searchParams.values()]) {
      if (part.length >= SHORTEST_TOKEN) noteSecret(part);
    }
    const bare = pathname.replace(/\/$/, "");
    const hidden = (text: string): string =>
      quoted([bare, search].reduce((rest, part) => (part ? rest.replaceAll(part, `${part[0]}***`) : rest), text));
    // The client notes the secrets in its url's query.
    const base = origin + search;
    if (this.#client?.base !== base) {
      void this.close();
      this.#client = { base, http: new HttpClient(base, this.peer, { maxBodyBytes: MAX_REPLY_BYTES }) };
    }
    try {
      const reply = await this.#client.http.request({
        path: (this.path && !bare.endsWith(this.path) ? bare + this.path : pathname) + search,
        allow: "any",
        ...(body !== undefined && {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: JSON.stringify(body),
        }),
      });
      const retryAfterMs = Number(reply.headers["retry-after"]) * 1000 || undefined;
      return { status: reply.status, text: hidden(await reply.text()), retryAfterMs };
    } catch (error) {
      const { code, message, hint } = toProblem(error);
      throw new GatewayError(code, { message: hidden(message), hint });
    }
  }

  async close(): Promise<void> {
    await this.#client?.http.close();
  }
}

export function describeAnswer({ status, text }: Answer): string {
  return `answered ${status}${text && `: ${text}`}`;
}
