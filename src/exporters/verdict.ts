/** What a backend's answer means for the request. */
import { ProtobufReader } from "../bytes/protobuf.js";
import { toProblem, type Problem } from "../model/errors.js";
import { statusError } from "../runtime/http/failures.js";

export type Verdict =
  | { readonly kind: "accepted"; readonly rejected: number; readonly remark: string }
  /** The data is kept. `wrongPath` says that nothing is behind the url. */
  | { readonly kind: "retry"; readonly problem: Problem; readonly afterMs?: number; readonly wrongPath?: boolean }
  | { readonly kind: "too_large" | "refused"; readonly problem: Problem };

export interface Answer {
  readonly where: string;
  readonly status: number;
  readonly contentType: string;
  readonly retryAfter: string;
  readonly body: Buffer;
  /** Makes the backend's words fit for a log. */
  readonly quote: (text: string) => string;
}

const PATH_HINT = "check the exporter's endpoint; docs/backends.md has each backend's path";
const FORMAT_HINT = "set the exporter's protocol to http/protobuf and its compression to gzip";
const MAX_RETRY_AFTER_MS = 3_600_000;

/** VictoriaMetrics, the Collector, nginx and Go's server answer 400 where another status would say what is wrong. */
const WRONG_PATH = /^unsupported path requested/;
const TOO_LARGE = /request body too large|too big data size/;
const WRONG_SETTINGS: [pattern: RegExp, hint: string][] = [
  [/json encoding isn't supported|unsupported (contentType|Content-Encoding|compression)/i, FORMAT_HINT],
  [/HTTP request (to an HTTPS server|was sent to HTTPS port)/, "use https:// in the exporter's endpoint"],
  [/No required SSL certificate|SSL certificate error/, "check tls.cert_file and tls.key_file"],
];

export function judge(answer: Answer): Verdict {
  const { status } = answer;
  const { rejected, words } = readBody(answer);
  const remark = words && answer.quote(words);
  if (status < 300) return { kind: "accepted", rejected, remark };

  const { code, message, hint: usualHint } = toProblem(statusError(answer.where, status));
  // What a backend says of a login is likely to quote it.
  const said = remark && code !== "LOGIN_REFUSED" ? `${message}: ${remark}` : message;
  const problem = (hint = usualHint, as = code): Problem => ({ code: as, message: said, hint });
  const vague = status === 400 ? words : "";

  if (status === 413 || TOO_LARGE.test(vague)) {
    return { kind: "too_large", problem: problem("raise the backend's limit, or shorten the series' labels") };
  }
  if (status === 404 || status === 405 || WRONG_PATH.test(vague)) {
    return { kind: "retry", problem: problem(PATH_HINT, "NOT_FOUND"), wrongPath: true };
  }
  const settingsHint = status === 415 ? FORMAT_HINT : WRONG_SETTINGS.find(([pattern]) => pattern.test(vague))?.[1];
  if (settingsHint) return { kind: "retry", problem: problem(settingsHint) };
  if ([401, 403, 407, 408, 429].includes(status) || status > 501 || status < 400) {
    return { kind: "retry", problem: problem(), afterMs: retryAfterMs(answer.retryAfter) };
  }
  return { kind: "refused", problem: problem("see docs/backends.md for what this backend needs") };
}

function retryAfterMs(header: string): number | undefined {
  const ms = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}

/** A success may hold a partial success, and a failure a google.rpc.Status or any text. */
function readBody({ status, contentType, body }: Answer): { rejected: number; words: string } {
  const success = status < 300;
  if (body.length === 0) return { rejected: 0, words: "" };
  try {
    if (contentType.includes("json")) return fromJson(body, success);
    if (contentType.includes("protobuf") || (success && !contentType.startsWith("text/"))) {
      return fromProtobuf(body, success);
    }
  } catch {
    // The body is not what its type says, so it is read as text.
  }
  if (!success) return { rejected: 0, words: body.toString("utf8", 0, 4096) };
  const page = contentType.startsWith("text/html") && /^\s*</.test(body.toString("latin1", 0, 100));
  return { rejected: 0, words: page ? "an HTML page, so the endpoint may not be an OTLP receiver" : "" };
}

function fromJson(body: Buffer, success: boolean): { rejected: number; words: string } {
  const { partialSuccess, message } = JSON.parse(body.toString()) as {
    partialSuccess?: Record<string, unknown>;
    message?: unknown;
  };
  const words = success ? partialSuccess?.errorMessage : (message ?? body.toString());
  const rejected = Number(partialSuccess?.rejectedDataPoints ?? partialSuccess?.rejectedLogRecords);
  return { rejected: rejected > 0 ? rejected : 0, words: typeof words === "string" ? words : "" };
}

/** A partial success is field 1 of the response. It and a Status both have a number in field 1 and words in field 2. */
function fromProtobuf(body: Buffer, success: boolean): { rejected: number; words: string } {
  const found = { rejected: 0, words: "" };
  let fields = new ProtobufReader(body);
  if (success && !(fields.next() && fields.field === 1)) return found;
  if (success) fields = fields.message();
  while (fields.next()) {
    if (fields.field === 1) found.rejected = fields.value;
    if (fields.field === 2) found.words = fields.string();
  }
  return found;
}
