import * as z from "zod";
import type { Clock } from "../../../runtime/clock.js";
import { GatewayError } from "../../../model/errors.js";
import { noteSecret } from "../../../model/peer-text.js";
import type { OauthConfig } from "./config.js";
import { HttpClient } from "../../../runtime/http/client.js";

const RENEW_EARLY_MS = 300_000;
/** For a provider that gives no lifetime. A token that ends sooner is renewed when the broker refuses it. */
const ASSUMED_LIFE_SECONDS = 3600;
const MAX_REPLY_BYTES = 1024 * 1024;

const grant = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  expires_in: z.coerce.number().positive().catch(ASSUMED_LIFE_SECONDS),
});
/** Only the standard codes are repeated, since a provider's free text may quote the request. */
const denial = z.object({
  error: z.enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
  ]),
});

/** Bearer tokens from the OAuth client credentials grant. */
export class OauthTokens {
  readonly #http: HttpClient;
  #held: { token: string; header: string; renewAtMs: number; endsAtMs: number } | undefined;

  constructor(
    private readonly config: OauthConfig,
    private readonly clock: Clock,
  ) {
    const { token_url, tls, timeout } = config;
    this.#http = new HttpClient(token_url, { headers: {}, tls, timeout }, { maxBodyBytes: MAX_REPLY_BYTES });
  }

  /** The value of the Authorization header. */
  async authorization(signal: AbortSignal): Promise<string> {
    const held = this.#held;
    if (held) noteSecret(held.token);
    if (held && this.clock.monotonic() < held.renewAtMs) return held.header;
    try {
      return await this.#renew(signal);
    } catch (error) {
      // An outage of the provider costs nothing while the old token lasts.
      const now = this.clock.monotonic();
      if (!held || now >= held.endsAtMs) throw error;
      held.renewAtMs = (now + held.endsAtMs) / 2;
      return held.header;
    }
  }

  /** The broker refused the token. */
  forget(): void {
    this.#held = undefined;
  }

  close(): Promise<void> {
    return this.#http.close();
  }

  async #renew(signal: AbortSignal): Promise<string> {
    const { client_id, client_secret, client_auth, scope, issuer, token_url } = this.config;
    const askedAtMs = this.clock.monotonic();
    const form = new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) });
    const headers: Record<string, string> = {
      "content-type": "application/x-www-form-urlencoded",
      accept: "application/json",
    };
    if (client_auth === "body") {
      form.set("client_id", client_id);
      form.set("client_secret", client_secret.reveal());
    } else {
      // RFC 6749, 2.3.1: both are URL-encoded first.
      const login = btoa([client_id, client_secret.reveal()].map(encodeURIComponent).join(":"));
      headers.authorization = `Basic ${noteSecret(login)}`;
    }
    const reply = await this.#http.request({ method: "POST", headers, body: String(form), signal, allow: [400, 401] });
    const body = await reply.json().catch((error: unknown) => {
      if (reply.status < 300) throw error;
    });
    const { data } = grant.safeParse(body);
    if (!data || reply.status >= 300) {
      const why = denial.safeParse(body).data?.error ?? "no access_token";
      throw new GatewayError("OAUTH_FAILED", {
        message: `${new URL(token_url).origin} gave no token: status ${reply.status}, ${why}`,
        hint: "check client_id, client_secret, client_auth and scope under oauth",
      });
    }
    const profile = issuer ? `~${Buffer.from(issuer).toString("base64").replace(/=+$/, "")}~` : "";
    const lifeMs = data.expires_in * 1000;
    const endsAtMs = askedAtMs + lifeMs;
    const renewAtMs = endsAtMs - Math.min(RENEW_EARLY_MS, lifeMs / 2);
    this.#held = {
      token: data.access_token,
      header: `Bearer ${profile}${noteSecret(data.access_token)}`,
      renewAtMs,
      endsAtMs,
    };
    return this.#held.header;
  }
}
