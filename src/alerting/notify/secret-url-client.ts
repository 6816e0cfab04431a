import { GatewayError, toProblem } from "../../model/errors.js";
import { noteSecret, quoted } from "../../model/remote-text.js";
import { HttpClient } from "../../runtime/http/client.js";
import type { RemoteConfig } from "../../schema/remote.js";
import type { Secret } from "../../schema/secret.js";
import { secret, url } from "../../schema/values.js";
import { revealUrl } from "./integration.js";

const MAX_REPLY_BYTES = 1 << 20;
/**
 * Path segments and query values of at least this length are treated as secrets and masked in logs. A shorter one is
 * usually a word such as `services`, and masking it would garble unrelated text.
 */
const MIN_TOKEN_LENGTH = 16;

/** A url that lets anyone who knows it post, and is therefore never shown. */
export const secretUrl = secret.refine(
  (value) => /^https?:\/\//i.test(value.reveal()) && url.safeParse(value.reveal()).success,
  "expected a url that starts with http:// or https:// and holds no login",
);

export interface ServiceReply {
  status: number;
  /** The body, shortened and without secrets. */
  text: string;
  retryAfterMs?: number;
  /** The time in the reply's `Date` header. */
  dateMs?: number;
}

/**
 * Requests a url of which only the origin may appear in errors and logs. The url is read for each request, since one
 * that comes from a file may change.
 */
export class SecretUrlClient {
  #client: { base: string; http: HttpClient } | undefined;

  /** @param path Appended to the url, unless the url already ends with it. */
  constructor(
    private readonly config: RemoteConfig & { url: string | Secret },
    private readonly path = "",
  ) {}

  /** Posts `body` as JSON, or sends a GET if there is none. Resolves for every HTTP status. */
  async request(body?: unknown): Promise<ServiceReply> {
    const { origin, pathname, search, searchParams } = new URL(revealUrl(this.config.url));
    for (const part of [...pathname.split("/"), ...searchParams.values()]) {
      if (part.length >= MIN_TOKEN_LENGTH) noteSecret(part);
    }
    const bare = pathname.replace(/\/$/, "");
    const masked = (text: string): string =>
      quoted([bare, search].reduce((rest, part) => (part ? rest.replaceAll(part, `${part[0]}***`) : rest), text));
    // HttpClient adds the query of its url to every request, and masks the query's values.
    const base = origin + search;
    if (this.#client?.base !== base) {
      void this.close();
      this.#client = { base, http: new HttpClient(base, this.config, { maxBodyBytes: MAX_REPLY_BYTES }) };
    }
    try {
      const reply = await this.#client.http.request({
        path: this.path && !bare.endsWith(this.path) ? bare + this.path : pathname,
        allow: "any",
        ...(body !== undefined && {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: JSON.stringify(body),
        }),
      });
      return {
        status: reply.status,
        text: masked(await reply.text()),
        retryAfterMs: Number(reply.headers["retry-after"]) * 1000 || undefined,
        dateMs: Date.parse(String(reply.headers.date)) || undefined,
      };
    } catch (error) {
      const { code, message, hint } = toProblem(error);
      throw new GatewayError(code, { message: masked(message), hint });
    }
  }

  async close(): Promise<void> {
    await this.#client?.http.close();
  }
}

export function describeReply({ status, text }: ServiceReply): string {
  return `answered ${status}${text && `: ${text}`}`;
}
