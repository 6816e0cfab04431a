import { gunzipSync } from "node:zlib";
import { CONTENT_TYPE, EXPORT_PATHS, unframe } from "../../formats/grpc/frame.js";
import type { Status } from "../../formats/grpc/status.js";
import { messageFromProtobuf, type ReplyMessage } from "../../formats/otlp/reply.js";
import type { Signal } from "../../formats/payload.js";
import { toProblem, type Problem } from "../../model/errors.js";
import { quoted } from "../../model/remote-text.js";
import { statusError } from "../../runtime/http/failures.js";
import type { RemoteConfig } from "../../schema/remote.js";
import { outcomeOfFailure } from "../http-transport.js";
import type { Outcome, StoredPayload, Transport } from "../protocol.js";
import { Channel, MAX_REPLY_BYTES, type Reply } from "./channel.js";

const MAX_RETRY_AFTER_MS = 3_600_000;
const PORT_HINT = "check that the exporter's endpoint is the backend's port for OTLP over gRPC";
/**
 * How the gRPC servers of Go, Java, C and JavaScript say that a message is too large. The status code alone does not
 * tell, since quotas and rate limits use it too.
 */
const TOO_LARGE = /larger than|exceeds (the )?max|too (large|big)/i;

export class GrpcTransport implements Transport {
  readonly #channel: Channel;

  constructor(
    private readonly url: URL,
    private readonly signal: Signal,
    peer: RemoteConfig,
    private readonly compressionOf: (format: number) => string,
  ) {
    this.#channel = new Channel(url, peer);
  }

  async send({ body, format }: StoredPayload): Promise<Outcome> {
    const compression = this.compressionOf(format);
    const reply = await this.#channel.call(
      EXPORT_PATHS[this.signal],
      body,
      compression === "none" ? undefined : compression,
    );
    const where = this.url.origin;
    if (!reply.status) return outcomeWithoutStatus(where, reply);
    if (reply.status.code !== "OK") return outcomeOfStatus(where, reply.status);
    const { rejected, text } = replyMessageOf(reply.body);
    return { kind: "accepted", rejected, warning: text && quoted(text) };
  }

  close(): Promise<void> {
    return Promise.resolve(this.#channel.close());
  }
}

function replyMessageOf(body: Buffer): ReplyMessage {
  try {
    const { message, compressed } = unframe(body);
    return messageFromProtobuf(compressed ? gunzipSync(message, { maxOutputLength: MAX_REPLY_BYTES }) : message, true);
  } catch {
    // The status was OK, so the data is delivered even though the reply cannot be read.
    return { rejected: 0, text: "" };
  }
}

/**
 * Without a gRPC status, it is unknown whether the data was stored. So the data is kept, unless a proxy says that it is
 * too large.
 */
function outcomeWithoutStatus(where: string, { headers, body }: Reply): Outcome {
  const status = Number(headers[":status"]);
  const contentType = String(headers["content-type"] ?? "").toLowerCase();
  if (status >= 300) {
    const answer = { where, quote: quoted, status, headers, contentType, body };
    const outcome = outcomeOfFailure(answer, body.toString(), PORT_HINT);
    return outcome.kind === "refused" ? { kind: "retry", problem: { ...outcome.problem, hint: PORT_HINT } } : outcome;
  }
  const problem = contentType.startsWith(CONTENT_TYPE)
    ? { code: "BODY_CUT_OFF", message: `${where} ended the call without a status`, hint: "see the backend's log" }
    : { code: "NOT_A_BACKEND", message: `${where} answered ${status}, but not in gRPC`, hint: PORT_HINT };
  return { kind: "retry", problem };
}

function outcomeOfStatus(where: string, { code, message: text, retryAfterMs }: Status): Outcome {
  const said = `${where} answered ${code}`;
  const problem = (hint = "see the backend's log for the reason", as = "GRPC_STATUS"): Problem => ({
    code: as,
    message: text ? `${said}: ${quoted(text)}` : said,
    hint,
  });
  if (retryAfterMs !== undefined) {
    return { kind: "retry", problem: problem(), afterMs: Math.min(retryAfterMs, MAX_RETRY_AFTER_MS) || undefined };
  }
  switch (code) {
    case "UNAUTHENTICATED":
    case "PERMISSION_DENIED":
      // The backend's message about a login may quote the credentials, so it is left out.
      return { kind: "retry", problem: { ...toProblem(statusError(where, 401)), message: said } };
    case "UNIMPLEMENTED":
    case "NOT_FOUND":
      return /compress|encoding/i.test(text)
        ? { kind: "retry", problem: problem("set the exporter's compression to gzip or none") }
        : { kind: "retry", problem: problem(PORT_HINT, "NOT_FOUND"), wrongPath: true };
    case "RESOURCE_EXHAUSTED":
      return TOO_LARGE.test(text)
        ? { kind: "too_large", problem: problem("raise the backend's limit, or shorten the series' labels") }
        : { kind: "retry", problem: problem(), suspect: true };
    case "INVALID_ARGUMENT":
    case "FAILED_PRECONDITION":
    case "ALREADY_EXISTS":
      return { kind: "refused", problem: problem() };
    default:
      return { kind: "retry", problem: problem(), suspect: code === "UNKNOWN" || code === "INTERNAL" };
  }
}
