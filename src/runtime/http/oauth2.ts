/** Fetches OAuth 2.0 access tokens, caches them, and renews them before they expire. */
import { createPrivateKey, randomUUID } from "node:crypto";
import { OAuth2Client, OAuth2HttpError } from "@badgateway/oauth2-client";
import * as z from "zod";
import { GatewayError, toProblem } from "../../model/errors.js";
import { noteSecret } from "../../model/remote-text.js";
import { readText } from "../../schema/files.js";
import { JWT_BEARER, type Oauth2Config } from "../../schema/login.js";
import type { Secret } from "../../schema/secret.js";
import type { Clock } from "../clock.js";
import { waitAtMost } from "../waiting.js";
import type { Login } from "./credentials.js";
import { shownUrl } from "./route.js";

/** The HTTP client for the token endpoint. */
export interface TokenEndpoint {
  post(headers: Record<string, string>, body: string): Promise<{ status: number; text(): Promise<string> }>;
  close(): Promise<void>;
}

interface Token {
  readonly authorization: string;
  readonly value: string;
  readonly expiresAtMs: number;
  renewAtMs: number;
}

type ClientAuth = NonNullable<Oauth2Config["client_auth"]>;

const RENEW_EARLY_MS = 300_000;
/** While the old token is still valid, a request waits no longer than this for a slow identity provider. */
const RENEWAL_WAIT_MS = 1000;
/** A server that refuses every token causes at most one token request in this time. */
const REFUSAL_COOLDOWN_MS = 5000;
/** The lifetime of a token that comes without `expires_in`. If it expires sooner, the server's 401 renews it. */
const DEFAULT_LIFETIME_SECONDS = 3600;
const ASSERTION_LIFETIME = "5m";

const grant = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  expires_in: z.coerce.number().positive().catch(DEFAULT_LIFETIME_SECONDS),
});
/** Only RFC 6749's error codes are shown, because a provider's free text may quote the secret. */
const STANDARD_ERROR = /^(?:invalid_(?:request|client|grant|scope)|unauthorized_client|unsupported_grant_type)$/;

/** All targets found by one discovery entry have the same `oauth2` configuration object, and so share one token. */
const sources = new WeakMap<Oauth2Config, TokenSource>();

export function oauth2Login(config: Oauth2Config, connect: () => TokenEndpoint, clock: Clock): Login {
  const source = sources.get(config) ?? new TokenSource(config, connect, clock);
  sources.set(config, source);
  source.users++;
  return {
    authorize: async ({ headers }) => ({ ...headers, authorization: await source.authorization() }),
    refused: ({ authorization }) => source.discard(authorization),
    close: async () => (--source.users === 0 ? source.cancelRequest() : undefined),
  };
}

class TokenSource {
  users = 0;
  #token: Token | undefined;
  #renewal: Promise<Token> | undefined;
  #endpoint: TokenEndpoint | undefined;
  #discardedAtMs = -Infinity;
  /** How the provider last accepted the client's id and secret. */
  #clientAuth: ClientAuth = "basic";

  constructor(
    private readonly config: Oauth2Config,
    private readonly connect: () => TokenEndpoint,
    private readonly clock: Clock,
  ) {}

  /** The value for the `Authorization` header. */
  async authorization(): Promise<string> {
    const old = this.#token;
    const nowMs = this.clock.monotonic();
    if (old && nowMs >= old.renewAtMs && nowMs < old.expiresAtMs) {
      // If the provider is down, keep using the old token, and try again halfway to its expiry.
      old.renewAtMs = (nowMs + old.expiresAtMs) / 2;
      await waitAtMost(RENEWAL_WAIT_MS, Promise.allSettled([this.#renew()]));
    }
    const current = this.#token;
    const token = current && this.clock.monotonic() < current.expiresAtMs ? current : await this.#renew();
    noteSecret(token.value);
    return token.authorization;
  }

  /** Forgets a token that a server refused, as it may have been revoked. Returns whether the next one will differ. */
  discard(authorization: string | undefined): boolean {
    if (this.#token?.authorization !== authorization) return true;
    if (this.clock.monotonic() - this.#discardedAtMs < REFUSAL_COOLDOWN_MS) return false;
    this.#discardedAtMs = this.clock.monotonic();
    this.#token = undefined;
    return true;
  }

  async cancelRequest(): Promise<void> {
    await this.#endpoint?.close();
  }

  #renew(): Promise<Token> {
    return (this.#renewal ??= this.#fetchToken().finally(() => (this.#renewal = undefined)));
  }

  async #fetchToken(): Promise<Token> {
    const askedAtMs = this.clock.monotonic();
    const endpoint = (this.#endpoint = this.connect());
    try {
      const { data } = grant.safeParse(await this.#requestWithEitherAuth(endpoint));
      if (!data) throw new Error("its reply has no access_token");
      const lifetimeMs = data.expires_in * 1000;
      return (this.#token = {
        value: data.access_token,
        authorization: `Bearer ${this.config.tokenPrefix ?? ""}${data.access_token}`,
        expiresAtMs: askedAtMs + lifetimeMs,
        renewAtMs: askedAtMs + lifetimeMs - Math.min(RENEW_EARLY_MS, lifetimeMs / 2),
      });
    } catch (error) {
      throw failure(this.config, error);
    } finally {
      await endpoint.close();
    }
  }

  /** Like Prometheus, tries basic authentication and then the request body, since providers differ in which they take. */
  async #requestWithEitherAuth(endpoint: TokenEndpoint): Promise<unknown> {
    const first = this.config.client_auth ?? this.#clientAuth;
    try {
      return await this.#request(endpoint, first);
    } catch (error) {
      const isRefusal = error instanceof OAuth2HttpError && error.httpCode < 500 && error.httpCode !== 429;
      if (!isRefusal || this.config.client_auth || this.config.grant_type === JWT_BEARER) throw error;
      const second = first === "basic" ? "body" : "basic";
      const reply = await this.#request(endpoint, second);
      this.#clientAuth = second;
      return reply;
    }
  }

  async #request(endpoint: TokenEndpoint, clientAuth: ClientAuth): Promise<unknown> {
    const { config } = this;
    // RFC 6749, section 2.3.1: the id and secret are percent-encoded for basic authentication. The library's strict mode
    // would also encode "-" and "_", which Prometheus does not, and which some providers do not decode.
    const secret = secretOf(config.client_secret, config.client_secret_file);
    const encode = secret && clientAuth === "basic" ? encodeURIComponent : String;
    const client = new OAuth2Client({
      tokenEndpoint: config.token_url,
      clientId: encode(config.client_id),
      clientSecret: secret && encode(secret),
      authenticationMethod: clientAuth === "basic" ? "client_secret_basic_interop" : "client_secret_post",
      fetch: (_url, init) => postThrough(endpoint, init!),
    });
    const form = {
      grant_type: config.grant_type,
      ...(config.scopes.length > 0 && { scope: config.scopes.join(" ") }),
      ...(config.grant_type === JWT_BEARER && { assertion: await signedAssertion(config) }),
      ...config.endpoint_params,
    };
    for (const [name, value] of Object.entries(form)) if (/password|secret|assertion$/.test(name)) noteSecret(value);
    // The library's types list fewer grants than it can send.
    return client.request("tokenEndpoint", form as { grant_type: "client_credentials" });
  }
}

/** Sends the library's request with the gateway's own client, so that `tls_config` and proxy variables apply. */
async function postThrough(endpoint: TokenEndpoint, { headers, body }: RequestInit): Promise<Response> {
  const sent = Object.fromEntries(new Headers(headers));
  noteSecret(sent.authorization?.slice("Basic ".length) ?? "");
  const reply = await endpoint.post(sent, body as string);
  const text = await reply.text();
  // The body decides the format, because some providers send JSON as text/plain, and a few send a form.
  const fields = /^\s*\{/.test(text) ? text : JSON.stringify(Object.fromEntries(new URLSearchParams(text)));
  return new Response(fields, { status: reply.status, headers: { "content-type": "application/json" } });
}

/** The JWT that RFC 7523 sends in place of a client secret. */
async function signedAssertion(config: Oauth2Config): Promise<string> {
  const { SignJWT } = await import("jose/jwt/sign");
  const key = createPrivateKey(secretOf(config.client_certificate_key, config.client_certificate_key_file)!);
  const claims = {
    iss: config.iss ?? config.client_id,
    sub: config.client_id,
    aud: config.audience ?? config.token_url,
    jti: randomUUID(),
    ...(config.scopes.length > 0 && { scope: config.scopes.join(" ") }),
    ...config.claims,
  };
  return new SignJWT(claims)
    .setProtectedHeader({ alg: config.signature_algorithm, typ: "JWT", kid: config.client_certificate_key_id })
    .setIssuedAt()
    .setExpirationTime(ASSERTION_LIFETIME)
    .sign(key);
}

function secretOf(value: Secret | undefined, file: string | undefined): string | undefined {
  return file === undefined ? value?.reveal() : noteSecret(readText(file).trim());
}

function failure({ token_url }: Oauth2Config, error: unknown): GatewayError {
  const reason =
    error instanceof OAuth2HttpError
      ? `status ${error.httpCode}${STANDARD_ERROR.test(error.oauth2Code) ? `, ${error.oauth2Code}` : ""}`
      : error instanceof SyntaxError
        ? "its reply is not valid JSON"
        : toProblem(error).message;
  return new GatewayError("OAUTH_FAILED", {
    message: `${shownUrl(token_url)} gave no OAuth token: ${reason}`,
    hint: error instanceof GatewayError ? error.hint : "check token_url, client_id, the client's secret and the scopes",
  });
}
