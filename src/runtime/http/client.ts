import { setImmediate } from "node:timers/promises";
import { returnBuffer } from "../../bytes/buffer-pool.js";
import { isLocal } from "../../model/address.js";
import { GatewayError } from "../../model/errors.js";
import { noteSecret } from "../../model/remote-text.js";
import { shownPath } from "../../model/url-path.js";
import { systemClock, type Clock } from "../clock.js";
import { version } from "../version.js";
import type { RemoteConfig } from "../../schema/remote.js";
import { decodedBody, tooLarge } from "./body.js";
import { Connections, tlsFilesVersion } from "./connections.js";
import { credentialHeaders, NO_CREDENTIALS, type Login } from "./credentials.js";
import { Exchange, type Headers } from "./exchange.js";
import { bodyError, cancelled, connectionError, isHangUp, statusError, timedOut } from "./failures.js";
import type { TokenEndpoint } from "./oauth2.js";
import { MAX_REDIRECTS, REDIRECTS, redirectTarget } from "./redirect.js";
import { secretParameters, shownUrl } from "./route.js";

export interface HttpRequest {
  /** The path and query to append to the client's url. This path is shown in errors, so it must hold no secret. */
  path?: string;
  method?: "GET" | "POST" | "DELETE";
  /** Header names must be in lower case. */
  headers?: Record<string, string>;
  body?: Uint8Array | string;
  /** The body holds no credentials, so it may follow a redirect to another origin. */
  publicBody?: boolean;
  /** Aborts the request earlier than the configured `timeout` would. */
  signal?: AbortSignal;
  /** Statuses other than 2xx that the caller wants to read. Any other fails with a GatewayError. */
  allow?: readonly number[] | "any";
}

/** Read the body exactly once, with `body`, `text` or `json`. It is decompressed, and limited to `maxBodyBytes`. */
export interface HttpReply {
  readonly status: number;
  readonly headers: Headers;
  readonly body: AsyncIterable<Uint8Array>;
  text(): Promise<string>;
  json(): Promise<unknown>;
}

export interface HttpOptions {
  maxBodyBytes: number;
  /** How many connections may be open at once. Default 1. */
  connections?: number;
  /** Decides when an OAuth token is renewed. Default: the system's clock. */
  clock?: Clock;
}

interface Location {
  /** Only the origin of this url is used. */
  readonly url: URL;
  readonly path: string;
}

const locationOf = (url: URL): Location => ({ url, path: url.pathname + url.search });

/** Node.js fires a timer at once if its delay is longer than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const MAX_TOKEN_REPLY_BYTES = 1 << 20;
/** The only request headers that are kept when a redirect leads to another origin. */
const PUBLIC_HEADERS = new Set(["accept", "content-type", "content-encoding"]);

/**
 * The client for every HTTP/1 request. Failures are GatewayErrors that name the server and hold no secret:
 * `CONNECTION_REFUSED`, `CONNECTION_FAILED`, `TIMEOUT`, `TLS_FAILED`, `LOGIN_REFUSED` (401, 403), `OAUTH_FAILED`,
 * `SIGNING_FAILED`, `NOT_FOUND`, `HTTP_STATUS`, `BODY_TOO_LARGE`, `BODY_CUT_OFF`, `BODY_CORRUPT`, `UNSUPPORTED_ENCODING`
 * and `NOT_JSON`.
 */
export class HttpClient {
  readonly #url: URL;
  /** The connections to each origin: the configured origin, and the last few that it redirected to. */
  readonly #connections = new Map<string, Connections>();
  /**
   * The requests in progress. A Set would keep each request's body in its old hash tables until a full garbage
   * collection.
   */
  readonly #open: Exchange[] = [];
  #login: Promise<Login> | undefined;
  #tlsVersion = "";
  #closed = false;
  #hasAnswered = false;

  constructor(
    url: string,
    private readonly remote: RemoteConfig,
    readonly options: HttpOptions,
  ) {
    this.#url = new URL(url);
    for (const value of secretParameters(this.#url)) noteSecret(value);
  }

  async request(request: HttpRequest = {}): Promise<HttpReply> {
    const { path = "", allow = [] } = request;
    const deadlineMs = performance.now() + this.remote.timeout;
    // The path is not parsed as a url, because that would treat a vhost or queue named ".." as a parent folder.
    const [base, appended] = [this.#url.pathname.replace(/\/$/, ""), path.replace(/[^!-~]+/g, encodeURI)];
    const query = this.#url.search && (appended.includes("?") ? `&${this.#url.search.slice(1)}` : this.#url.search);
    let location = path ? { url: this.#url, path: base + appended + query } : locationOf(this.#url);
    const where = path ? this.#url.origin + shownPath(base) + appended.replace(/\?.*/, "") : shownUrl(this.#url);

    for (let redirects = 0; ; redirects++) {
      // undici marks a connection as free one turn of the event loop after its reply. Wait, or a second one would be
      // opened.
      if (this.#hasAnswered) await setImmediate();
      const exchange = await this.#sendWithLogin(location, request, where, deadlineMs);
      const { status } = exchange;
      if (status < 300) return this.#reply(exchange, where);
      if (!REDIRECTS.has(status) && (allow === "any" || allow.includes(status))) return this.#reply(exchange, where);
      void exchange.return();
      if (!REDIRECTS.has(status)) throw statusError(where, status);
      location = locationOf(
        redirectTarget(new URL(location.url.origin + location.path), exchange, request, where, redirects),
      );
    }
  }

  /** Aborts every request in progress, and closes the connections. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const exchange of [...this.#open]) exchange.abort(cancelled(shownUrl(this.#url)));
    await Promise.all([...this.#connections.values()].map((connections) => connections.destroy()));
    await (await this.#login)?.close?.();
  }

  /** After a 401, the request is sent once more if the login can renew its token. */
  async #sendWithLogin(location: Location, request: HttpRequest, where: string, deadlineMs: number): Promise<Exchange> {
    const { url, path } = location;
    const plain = this.#headers(url, request);
    const isOwnOrigin = url.origin === this.#url.origin && !this.#closed;
    const login = isOwnOrigin && (await (this.#login ??= openLogin(this.remote, this.options.clock)));
    if (!login) return this.#send(location, { ...request, headers: plain }, where, deadlineMs);

    const outgoing = { method: request.method ?? "GET", host: url.host, path, headers: plain, body: request.body };
    for (let mayRenew = true; ; mayRenew = false) {
      const headers = await untilAborted(login.authorize(outgoing), request.signal, where);
      const exchange = await this.#send(location, { ...request, headers }, where, deadlineMs);
      if (exchange.status !== 401 || !mayRenew || !login.refused?.(headers)) return exchange;
      void exchange.return();
    }
  }

  async #send(
    location: Location,
    request: HttpRequest,
    where: string,
    deadlineMs: number,
    isRetry = false,
  ): Promise<Exchange> {
    const { url, path } = location;
    const { method = "GET", headers, body, signal } = request;
    if (this.#closed || signal?.aborted) throw cancelled(where, signal);
    const connections = this.#connectionsTo(url);
    const connection = connections.choose();
    const openedBefore = connection.opened;
    let wasKeptAlive = false;

    const cancel = (): void => exchange.abort(cancelled(where, signal));
    const timer = setTimeout(
      () => exchange.abort(timedOut(where, this.remote.timeout, exchange.status !== 0)),
      Math.min(MAX_TIMER_MS, Math.max(1, Math.ceil(deadlineMs - performance.now()))),
    );
    const exchange = new Exchange({
      onStart: () => (wasKeptAlive = openedBefore > 0 && connection.opened === openedBefore),
      onEnd: () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", cancel);
        this.#open.splice(this.#open.indexOf(exchange), 1);
      },
    });
    signal?.addEventListener("abort", cancel);
    this.#open.push(exchange);
    const { origin } = url;
    connection.dispatcher.dispatch({ origin, path, method, headers, body }, exchange);

    try {
      await exchange.head();
      this.#hasAnswered = true;
      return exchange;
    } catch (error) {
      const reached = origin === this.#url.origin ? where : shownUrl(url);
      if (isRetry || !wasKeptAlive || !isHangUp(error))
        throw connectionError(reached, error, connections.proxy, this.#hasAnswered);
      // A kept-alive connection had died unnoticed. The others are just as old, so the retry uses a new connection.
      if (this.#connections.get(origin) === connections) this.#retire(origin);
      return this.#send(location, request, where, deadlineMs, true);
    }
  }

  #headers(url: URL, { headers = {} }: HttpRequest): Record<string, string> {
    return {
      "user-agent": `brokerscope/${version}`,
      // Over loopback, compression only costs both sides CPU.
      ...(!isLocal(url) && { "accept-encoding": "gzip" }),
      ...(url.origin === this.#url.origin
        ? { ...credentialHeaders(this.remote), ...headers }
        : Object.fromEntries(Object.entries(headers).filter(([name]) => PUBLIC_HEADERS.has(name)))),
    };
  }

  #connectionsTo(url: URL): Connections {
    const { tls, timeout } = this.remote;
    const tlsVersion = tlsFilesVersion(tls);
    const current = this.#connections.get(url.origin);
    if (current && tlsVersion === this.#tlsVersion) return current;

    const own = url.origin === this.#url.origin;
    const settings = own ? tls : { ca_file: tls.ca_file, insecure_skip_verify: tls.insecure_skip_verify };
    let fresh;
    try {
      fresh = new Connections(url, settings, this.options.connections ?? 1, timeout);
    } catch (error) {
      // A certificate and its key are not replaced at the same instant. Keep the old pair until the new files match.
      if (current) return current;
      throw error;
    }
    if (tlsVersion !== this.#tlsVersion || this.#connections.size > MAX_REDIRECTS) {
      for (const origin of this.#connections.keys()) this.#retire(origin);
    }
    this.#tlsVersion = tlsVersion;
    this.#connections.set(url.origin, fresh);
    return fresh;
  }

  /** Closes the connections to an origin once their requests have finished. */
  #retire(origin: string): void {
    this.#connections.get(origin)?.closeWhenIdle();
    this.#connections.delete(origin);
  }

  #reply(exchange: Exchange, where: string): HttpReply {
    const { status, headers } = exchange;
    const body = bodyOf(exchange, where, this.options.maxBodyBytes);
    const text = async (): Promise<string> => new TextDecoder().decode(await bytesOf(body));
    return { status, headers, body, text, json: async () => parseJson(await text(), where) };
  }
}

/**
 * Sets up `oauth2` or `sigv4` authentication for a server, if either is configured. Their libraries are loaded only
 * here.
 */
export function openLogin({ oauth2, sigv4 }: RemoteConfig, clock = systemClock): Promise<Login> | undefined {
  if (sigv4) return import("./sigv4.js").then(({ sigv4Login }) => sigv4Login(sigv4));
  if (!oauth2) return undefined;
  const connect = (): TokenEndpoint => {
    const remote = { ...NO_CREDENTIALS, tls: oauth2.tls_config, timeout: oauth2.timeout };
    const client = new HttpClient(oauth2.token_url, remote, { maxBodyBytes: MAX_TOKEN_REPLY_BYTES });
    return {
      post: (headers, body) => client.request({ method: "POST", headers, body, allow: "any" }),
      close: () => client.close(),
    };
  };
  return import("./oauth2.js").then(({ oauth2Login }) => oauth2Login(oauth2, connect, clock));
}

/** Stops waiting for `work` when the signal aborts. The work goes on, because other requests may wait for it too. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined, where: string): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(cancelled(where, signal));
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

async function* bodyOf(exchange: Exchange, where: string, maxBodyBytes: number): AsyncGenerator<Uint8Array> {
  try {
    if (Number(exchange.headers["content-length"]) > maxBodyBytes) throw tooLarge(maxBodyBytes);
    yield* decodedBody(exchange, exchange.headers["content-encoding"], maxBodyBytes);
  } catch (error) {
    throw bodyError(where, error);
  } finally {
    void exchange.return();
  }
}

export async function bytesOf(body: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const chunks = [];
  for await (const chunk of body) chunks.push(chunk);
  const whole = Buffer.concat(chunks);
  for (const { buffer } of chunks) returnBuffer(buffer);
  return whole;
}

function parseJson(text: string, where: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the body, which may hold anything.
    throw new GatewayError("NOT_JSON", {
      message: `${where} answered with ${/^\s*</.test(text) ? "HTML or XML in place of" : "something that is not"} JSON`,
      hint: "check the url's port and path, and any proxy or login page in between",
    });
  }
}
