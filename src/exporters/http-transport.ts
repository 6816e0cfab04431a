import { toProblem, type Problem } from "../model/errors.js";
import { quoterWithout } from "../model/peer-text.js";
import { hiddenParts } from "../model/url-path.js";
import { bytesOf, HttpClient } from "../runtime/http/client.js";
import type { Headers } from "../runtime/http/exchange.js";
import { statusError } from "../runtime/http/failures.js";
import { shownUrl } from "../runtime/http/route.js";
import type { PeerConfig } from "../schema/peer.js";
import { MAX_IN_FLIGHT, type Outcome, type Parcel, type Transport } from "./protocol.js";

export interface Answer {
  /** The url, without credentials. */
  readonly where: string;
  /** Makes the backend's words fit to be shown. They may repeat a token from the url's path. */
  readonly quote: (words: string) => string;
  readonly status: number;
  readonly headers: Headers;
  /** In lower case. */
  readonly contentType: string;
  /** Empty if it was cut off or too large. */
  readonly body: Buffer;
}

/** What is particular to one protocol over HTTP. */
export interface Dialect {
  headers(parcel: Parcel): Record<string, string>;
  /** A 2xx that plainly comes from no backend, such as a login page, never gets here. */
  judge(answer: Answer, parcel: Parcel): Outcome;
}

const MAX_REPLY_BYTES = 4 * 2 ** 20;
const MAX_RETRY_AFTER_MS = 3_600_000;
const NOTHING = Buffer.alloc(0);
const PATH_HINT = "check the path in the exporter's endpoint";

/** VictoriaMetrics, the Collector, nginx and Go's server answer 400 where another status would say what is wrong. */
const WRONG_PATH = /^unsupported path requested/;
const TOO_LARGE = /request body too large|too big data size/;
const WRONG_FORMAT = /json encoding isn't supported|unsupported (contentType|Content-Encoding|compression)/i;
const WRONG_SETTINGS: [pattern: RegExp, hint: string][] = [
  [/HTTP request (to an HTTPS server|was sent to HTTPS port)/, "use https:// in the exporter's endpoint"],
  [/No required SSL certificate|SSL certificate error/, "check tls.cert_file and tls.key_file"],
];

export class HttpTransport implements Transport {
  readonly #client: HttpClient;
  readonly #where: string;
  readonly #quote: Answer["quote"];

  constructor(
    url: URL,
    peer: PeerConfig,
    private readonly dialect: Dialect,
  ) {
    this.#client = new HttpClient(url.href, peer, { maxBodyBytes: MAX_REPLY_BYTES, connections: MAX_IN_FLIGHT });
    this.#where = shownUrl(url);
    this.#quote = quoterWithout(hiddenParts(url.pathname));
  }

  async send(parcel: Parcel): Promise<Outcome> {
    const headers = this.dialect.headers(parcel);
    const reply = await this.#client.request({
      method: "POST",
      headers,
      body: parcel.body,
      publicBody: true,
      allow: "any",
    });
    const { status } = reply;
    const contentType = String(reply.headers["content-type"] ?? "").toLowerCase();
    const empty = status === 204 || reply.headers["content-length"] === "0";
    // The status stands even if the body after it is cut off or too large.
    const body = empty ? NOTHING : await bytesOf(reply.body).catch(() => undefined);
    if (status >= 300 || !isForeign(contentType, body)) {
      const answer = { status, headers: reply.headers, contentType, body: body ?? NOTHING };
      return this.dialect.judge({ where: this.#where, quote: this.#quote, ...answer }, parcel);
    }
    const message = `${this.#where} answered ${status} with a page or a message, as no backend does`;
    const hint = "check the exporter's endpoint, and any proxy or login page in between";
    return { kind: "retry", problem: { code: "NOT_A_BACKEND", message, hint } };
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}

/** Whether the body of a 2xx shows that something else has answered in the backend's place. A bare "OK" does not. */
function isForeign(contentType: string, body: Buffer | undefined): boolean {
  if (!body) return contentType.startsWith("text/");
  const start = body.toString("latin1", 0, 200).trim();
  if (contentType.includes("protobuf")) return false;
  if (start.startsWith("{")) return /^\{\s*"errors?"\s*:\s*("[^"]|\{\s*"|\[\s*["{])/.test(start);
  if (contentType.startsWith("text/")) return !/^($|ok\b|accepted|created|success)/i.test(start);
  return /^(\xef\xbb\xbf)?<[!?a-z]/i.test(start);
}

/**
 * What a status other than 2xx means, in every protocol.
 * @param words What the backend said, uncut.
 * @param formatHint What to change if it does not take the format.
 */
export function judgeFailure({ where, quote, status, headers }: Answer, words: string, formatHint: string): Outcome {
  const { code, message, hint: usualHint } = toProblem(statusError(where, status));
  // What a backend says of a login is likely to quote it.
  const said = words && code !== "LOGIN_REFUSED" ? `${message}: ${quote(words)}` : message;
  const problem = (hint = usualHint, as = code): Problem => ({ code: as, message: said, hint });
  const vague = status === 400 ? words : "";

  if (status === 413 || TOO_LARGE.test(vague)) {
    return { kind: "too_large", problem: problem("raise the backend's limit, or shorten the series' labels") };
  }
  if (status === 404 || status === 405 || WRONG_PATH.test(vague)) {
    return { kind: "retry", problem: problem(PATH_HINT, "NOT_FOUND"), wrongPath: true };
  }
  if (status === 415 || WRONG_FORMAT.test(vague)) return { kind: "retry", problem: problem(formatHint) };
  const settingsHint = WRONG_SETTINGS.find(([pattern]) => pattern.test(vague))?.[1];
  if (settingsHint) return { kind: "retry", problem: problem(settingsHint) };
  if ([401, 403, 407, 408, 429].includes(status) || status >= 500 || status < 400) {
    const afterMs = retryAfterMs(String(headers["retry-after"] ?? ""));
    return { kind: "retry", problem: problem(), afterMs, suspect: status === 500 && afterMs === undefined };
  }
  return { kind: "refused", problem: problem() };
}

function retryAfterMs(header: string): number | undefined {
  const ms = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}
