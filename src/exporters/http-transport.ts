import { toProblem, type Problem } from "../model/errors.js";
import { quoterWithout } from "../model/remote-text.js";
import { hiddenParts } from "../model/url-path.js";
import { bytesOf, HttpClient } from "../runtime/http/client.js";
import type { Headers } from "../runtime/http/exchange.js";
import { statusError } from "../runtime/http/failures.js";
import { shownUrl } from "../runtime/http/route.js";
import type { RemoteConfig } from "../schema/remote.js";
import { MAX_IN_FLIGHT, type Outcome, type StoredPayload, type Transport } from "./protocol.js";

export interface BackendReply {
  /** The url, without credentials. */
  readonly where: string;
  /** Makes text from the backend safe to log. It masks any token from the url's path that the text repeats. */
  readonly quote: (text: string) => string;
  readonly status: number;
  readonly headers: Headers;
  /** The Content-Type header, in lower case. */
  readonly contentType: string;
  /** Empty if the body was cut off or too large. */
  readonly body: Buffer;
}

/** The parts of sending over HTTP that differ between protocols. */
export interface Dialect {
  headers(payload: StoredPayload): Record<string, string>;
  /** Interprets a reply. It is not called for a 2xx that clearly does not come from a backend, such as a login page. */
  outcomeOf(backendReply: BackendReply, payload: StoredPayload): Outcome;
}

const MAX_REPLY_BYTES = 4 * 2 ** 20;
const MAX_RETRY_AFTER_MS = 3_600_000;
const NOTHING = Buffer.alloc(0);
const PATH_HINT = "check the path in the exporter's endpoint";

/**
 * VictoriaMetrics, the Collector, nginx and Go's HTTP server answer 400 for some faults that are not about the data,
 * such as a wrong path or a body that is too large. These patterns recognise those faults by the reply's text.
 */
const WRONG_PATH = /^unsupported path requested/;
const TOO_LARGE = /request body too large|too big data size/;
const WRONG_FORMAT = /json encoding isn't supported|unsupported (contentType|Content-Encoding|compression)/i;
const WRONG_SETTINGS: [pattern: RegExp, hint: string][] = [
  [/HTTP request (to an HTTPS server|was sent to HTTPS port)/, "use https:// in the exporter's endpoint"],
  [/No required SSL certificate|SSL certificate error/, "check tls.cert_file and tls.key_file"],
];

/** The texts with which Prometheus and Mimir refuse single samples. Prometheus then refuses the whole request. */
const REFUSED_TIME = /out of bounds|too.far.in.(the.)?future/;
const REFUSED_SERIES = /out.of.order|too.old|duplicate sample/;
/**
 * Recognises the 429 that Mimir sends when a tenant is at its series limit. Mimir has then stored the samples of the
 * existing series, so a retry is of no use.
 */
const SERIES_LIMIT = { code: "err-mimir-max-active-series", rejected: /(\d+) series were rejected/ };

export class HttpTransport implements Transport {
  readonly #client: HttpClient;
  readonly #where: string;
  readonly #quote: BackendReply["quote"];

  constructor(
    url: URL,
    peer: RemoteConfig,
    private readonly dialect: Dialect,
  ) {
    this.#client = new HttpClient(url.href, peer, { maxBodyBytes: MAX_REPLY_BYTES, connections: MAX_IN_FLIGHT });
    this.#where = shownUrl(url);
    this.#quote = quoterWithout(hiddenParts(url.pathname));
  }

  async send(payload: StoredPayload): Promise<Outcome> {
    const headers = this.dialect.headers(payload);
    const reply = await this.#client.request({
      method: "POST",
      headers,
      body: payload.body,
      publicBody: true,
      allow: "any",
    });
    const { status } = reply;
    const contentType = String(reply.headers["content-type"] ?? "").toLowerCase();
    const empty = status === 204 || reply.headers["content-length"] === "0";
    // The reply's status counts even if its body is cut off or too large.
    const body = empty ? NOTHING : await bytesOf(reply.body).catch(() => undefined);
    if (status >= 300 || !isNotFromBackend(status, contentType, body)) {
      const backendReply = { status, headers: reply.headers, contentType, body: body ?? NOTHING };
      return this.dialect.outcomeOf({ where: this.#where, quote: this.#quote, ...backendReply }, payload);
    }
    const message = `${this.#where} answered ${status} with a page or a message, as no backend does`;
    const hint = "check the exporter's endpoint, and any proxy or login page in between";
    return { kind: "retry", problem: { code: "NOT_A_BACKEND", message, hint } };
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}

/**
 * Whether the body of a 2xx reply shows that a proxy or a login page has answered in place of the backend. A bare "OK"
 * is assumed to come from the backend.
 */
function isNotFromBackend(status: number, contentType: string, body: Buffer | undefined): boolean {
  // Mimir answers the standby of a high-availability pair with 202 and a line of text. No login page has that status.
  if (status === 202 && !contentType.includes("html")) return false;
  if (!body) return contentType.startsWith("text/");
  const start = body.toString("latin1", 0, 200).trim();
  if (contentType.includes("protobuf")) return false;
  if (start.startsWith("{")) return /^\{\s*"errors?"\s*:\s*("[^"]|\{\s*"|\[\s*["{])/.test(start);
  if (contentType.startsWith("text/")) return !/^($|ok\b|accepted|created|success)/i.test(start);
  return /^(\xef\xbb\xbf)?<[!?a-z]/i.test(start);
}

/**
 * What a status other than 2xx means, in every protocol.
 * @param text The full text of the backend's reply.
 * @param formatHint The advice to log if the backend does not accept the request's format.
 */
export function outcomeOfFailure(
  { where, quote, status, headers }: BackendReply,
  text: string,
  formatHint: string,
): Outcome {
  const { code, message, hint: usualHint } = toProblem(statusError(where, status));
  // The backend's message about a login may quote the credentials, so it is left out.
  const said = text && code !== "LOGIN_REFUSED" ? `${message}: ${quote(text)}` : message;
  const problem = (hint = usualHint, as = code): Problem => ({ code: as, message: said, hint });
  const badRequestText = status === 400 ? text : "";

  if (status === 413 || TOO_LARGE.test(badRequestText)) {
    return { kind: "too_large", problem: problem("raise the backend's limit, or shorten the series' labels") };
  }
  if (status === 404 || status === 405 || WRONG_PATH.test(badRequestText)) {
    return { kind: "retry", problem: problem(PATH_HINT, "NOT_FOUND"), wrongPath: true };
  }
  if (status === 415 || WRONG_FORMAT.test(badRequestText)) return { kind: "retry", problem: problem(formatHint) };
  const settingsHint = WRONG_SETTINGS.find(([pattern]) => pattern.test(badRequestText))?.[1];
  if (settingsHint) return { kind: "retry", problem: problem(settingsHint) };
  if (status === 429 && text.includes(SERIES_LIMIT.code)) {
    return { kind: "accepted", rejected: Number(SERIES_LIMIT.rejected.exec(text)?.[1] ?? Infinity), warning: said };
  }
  if ([401, 403, 407, 408, 429].includes(status) || status >= 500 || status < 400) {
    const afterMs = retryAfterMs(String(headers["retry-after"] ?? ""));
    return { kind: "retry", problem: problem(), afterMs, suspect: status === 500 && afterMs === undefined };
  }
  const cause = REFUSED_TIME.test(text) ? "time" : REFUSED_SERIES.test(text) ? "series" : undefined;
  return { kind: "refused", problem: problem(), cause };
}

function retryAfterMs(header: string): number | undefined {
  const ms = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}
