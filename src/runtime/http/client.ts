import { setImmediate } from "node:timers/promises";
import { returnBuffer } from "../../bytes/buffer-pool.js";
import { isLocal } from "../../model/address.js";
import { GatewayError } from "../../model/errors.js";
import { noteSecret } from "../../model/peer-text.js";
import { version } from "../version.js";
import type { PeerConfig } from "../../schema/peer.js";
import { decodedBody, tooLarge } from "./body.js";
import { Connections, tlsFilesStamp } from "./connections.js";
import { credentialHeaders } from "./credentials.js";
import { Exchange, type Headers } from "./exchange.js";
import { bodyError, cancelled, connectionError, isHangUp, statusError, timedOut } from "./failures.js";
import { MAX_REDIRECTS, REDIRECTS, redirectTarget } from "./redirect.js";
import { shownUrl } from "./route.js";

export interface HttpRequest {
  /** Appended to the client's url, query included. */
  path?: string;
  method?: "GET" | "POST";
  /** Names are in lower case. */
  headers?: Record<string, string>;
  body?: Uint8Array | string;
  /** The body holds no credentials, so it may follow a redirect to another origin. */
  publicBody?: boolean;
  /** Aborts the request before the peer's own `timeout` does. */
  signal?: AbortSignal;
  /** Statuses other than 2xx that the caller wants to read. Any other fails with a GatewayError. */
  allow?: readonly number[] | "any";
}

/** Read the body exactly once, in one of the three ways. It is decompressed, and capped at `maxBodyBytes`. */
export interface HttpReply {
  readonly status: number;
  readonly headers: Headers;
  readonly body: AsyncIterable<Uint8Array>;
  text(): Promise<string>;
  json(): Promise<unknown>;
}

export interface HttpOptions {
  maxBodyBytes: number;
  /** The most connections. Default 1. */
  connections?: number;
}

interface Target {
  /** Only its origin counts. */
  readonly url: URL;
  readonly path: string;
}

const targetOf = (url: URL): Target => ({ url, path: url.pathname + url.search });

/** A timer that is set for longer fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;
/** The only headers of a caller's that go to another origin. */
const PUBLIC_HEADERS = new Set(["accept", "content-type", "content-encoding"]);

/**
 * The way to every HTTP peer. Failures are GatewayErrors that name the peer and hold no secret: `CONNECTION_REFUSED`,
 * `CONNECTION_FAILED`, `TIMEOUT`, `TLS_FAILED`, `LOGIN_REFUSED` (401, 403), `NOT_FOUND`, `HTTP_STATUS`,
 * `BODY_TOO_LARGE`, `BODY_CUT_OFF`, `BODY_CORRUPT`, `UNSUPPORTED_ENCODING` and `NOT_JSON`.
 */
export class HttpClient {
  readonly #url: URL;
  /** By origin: the peer's own, and the last few that it redirected to. */
  readonly #connections = new Map<string, Connections>();
  /** Not a Set, whose outgrown tables would keep each request's body alive until the next full garbage collection. */
  readonly #open: Exchange[] = [];
  #tlsStamp = "";
  #closed = false;
  #hasAnswered = false;

  constructor(
    url: string,
    private readonly peer: PeerConfig,
    readonly options: HttpOptions,
  ) {
    this.#url = new URL(url);
    for (const [name, value] of this.#url.searchParams) {
      if (value.length >= 8 || /key|token|secret|pass|auth|sig/i.test(name)) noteSecret(value);
    }
  }

  async request(request: HttpRequest = {}): Promise<HttpReply> {
    const { path = "", allow = [] } = request;
    const deadlineMs = performance.now() + this.peer.timeout;
    // The path is not parsed as a url, which would resolve a vhost or queue that is named "..".
    const appended = this.#url.pathname.replace(/\/$/, "") + path.replace(/[^!-~]+/g, encodeURI);
    let target = path ? { url: this.#url, path: appended } : targetOf(this.#url);
    const where = path ? this.#url.origin + appended.replace(/\?.*/, "") : shownUrl(this.#url);

    for (let redirects = 0; ; redirects++) {
      // undici frees a connection one turn of the event loop after its reply, and would open another meanwhile.
      if (this.#hasAnswered) await setImmediate();
      const exchange = await this.#send(target, request, where, deadlineMs);
      const { status } = exchange;
      if (status < 300) return this.#reply(exchange, where);
      if (!REDIRECTS.has(status) && (allow === "any" || allow.includes(status))) return this.#reply(exchange, where);
      void exchange.return();
      if (!REDIRECTS.has(status)) throw statusError(where, status);
      target = targetOf(redirectTarget(new URL(target.url.origin + target.path), exchange, request, where, redirects));
    }
  }

  /** Ends every request that is under way. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const exchange of [...this.#open]) exchange.abort(cancelled(shownUrl(this.#url)));
    await Promise.all([...this.#connections.values()].map((connections) => connections.destroy()));
  }

  async #send(
    target: Target,
    request: HttpRequest,
    where: string,
    deadlineMs: number,
    again = false,
  ): Promise<Exchange> {
    const { url, path } = target;
    const { method = "GET", body, signal } = request;
    if (this.#closed || signal?.aborted) throw cancelled(where, signal);
    const headers = this.#headers(url, request);
    const connections = this.#connectionsTo(url);
    const openedBefore = connections.opened;
    let kept = false;

    const cancel = (): void => exchange.abort(cancelled(where, signal));
    const timer = setTimeout(
      () => exchange.abort(timedOut(where, this.peer.timeout, exchange.status !== 0)),
      Math.min(MAX_TIMER_MS, Math.max(1, Math.ceil(deadlineMs - performance.now()))),
    );
    const exchange = new Exchange({
      onStart: () => (kept = openedBefore > 0 && connections.opened === openedBefore),
      onEnd: () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", cancel);
        this.#open.splice(this.#open.indexOf(exchange), 1);
      },
    });
    signal?.addEventListener("abort", cancel);
    this.#open.push(exchange);
    const { origin } = url;
    connections.dispatcher.dispatch({ origin, path, method, headers, body }, exchange);

    try {
      await exchange.head();
      this.#hasAnswered = true;
      return exchange;
    } catch (error) {
      const reached = origin === this.#url.origin ? where : shownUrl(url);
      if (again || !kept || !isHangUp(error))
        throw connectionError(reached, error, connections.proxy, this.#hasAnswered);
      // A kept connection had died unnoticed. The others are as old, so the second try gets a new one.
      if (this.#connections.get(origin) === connections) this.#retire(origin);
      return this.#send(target, request, where, deadlineMs, true);
    }
  }

  #headers(url: URL, { headers = {} }: HttpRequest): Record<string, string> {
    return {
      "user-agent": `brokerscope/${version}`,
      // Over loopback, compression only costs both sides CPU.
      ...(!isLocal(url) && { "accept-encoding": "gzip" }),
      ...(url.origin === this.#url.origin
        ? { ...credentialHeaders(this.peer), ...headers }
        : Object.fromEntries(Object.entries(headers).filter(([name]) => PUBLIC_HEADERS.has(name)))),
    };
  }

  #connectionsTo(url: URL): Connections {
    const { tls, timeout } = this.peer;
    const stamp = tlsFilesStamp(tls);
    const current = this.#connections.get(url.origin);
    if (current && stamp === this.#tlsStamp) return current;

    const own = url.origin === this.#url.origin;
    const settings = own ? tls : { ca_file: tls.ca_file, insecure_skip_verify: tls.insecure_skip_verify };
    let fresh;
    try {
      fresh = new Connections(url, settings, this.options.connections ?? 1, timeout);
    } catch (error) {
      // A certificate and its key are not replaced at the same instant. The old pair serves until the new one is whole.
      if (current) return current;
      throw error;
    }
    if (stamp !== this.#tlsStamp || this.#connections.size > MAX_REDIRECTS) {
      for (const origin of this.#connections.keys()) this.#retire(origin);
    }
    this.#tlsStamp = stamp;
    this.#connections.set(url.origin, fresh);
    return fresh;
  }

  /** The requests that are under way there may finish. */
  #retire(origin: string): void {
    this.#connections.get(origin)?.dispatcher.close(() => {});
    this.#connections.delete(origin);
  }

  #reply(exchange: Exchange, where: string): HttpReply {
    const { status, headers } = exchange;
    const body = bodyOf(exchange, where, this.options.maxBodyBytes);
    const text = async (): Promise<string> => new TextDecoder().decode(await bytesOf(body));
    return { status, headers, body, text, json: async () => parseJson(await text(), where) };
  }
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
