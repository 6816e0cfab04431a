/** The receiver's responses, as the OTLP specification defines them. */
import { ProtobufWriter } from "../../bytes/protobuf.js";
import type { Status } from "../../formats/grpc/status.js";
import { PARTIAL_SUCCESS, RESPONSE } from "../../formats/otlp/fields.js";
import { GatewayError, type Problem } from "../../model/errors.js";

type Refusal = [http: number, grpc: Status["code"], retryAfterMs?: number];

/**
 * The status for any error that is the gateway's fault. Senders retry a 503, and drop their data on most other
 * statuses.
 */
const GATEWAY_FAULT: Refusal = [503, "UNAVAILABLE", 5000];
const REFUSALS: Record<string, Refusal> = {
  NOT_OTLP: [400, "INVALID_ARGUMENT"],
  BODY_CORRUPT: [400, "INVALID_ARGUMENT"],
  BODY_CUT_OFF: [400, "INVALID_ARGUMENT"],
  TOKEN_NEEDED: [401, "UNAUTHENTICATED"],
  FOREIGN_HOST: [403, "PERMISSION_DENIED"],
  FOREIGN_ORIGIN: [403, "PERMISSION_DENIED"],
  PUSH_UNGUARDED: [403, "PERMISSION_DENIED"],
  NO_SUCH_PATH: [404, "UNIMPLEMENTED"],
  // OTLP senders retry a 504, and drop their data on a 408.
  TIMEOUT: [504, "DEADLINE_EXCEEDED"],
  BODY_TOO_LARGE: [413, "RESOURCE_EXHAUSTED"],
  TOO_MANY_SERIES: [413, "RESOURCE_EXHAUSTED"],
  UNSUPPORTED_ENCODING: [415, "UNIMPLEMENTED"],
  BUSY: [429, "UNAVAILABLE", 1000],
};

export function statusOf({ code, message, hint }: Problem): Status & { http: number } {
  const [http, grpc, retryAfterMs] = REFUSALS[code] ?? GATEWAY_FAULT;
  return { http, code: grpc, message: `${code}: ${message}${hint ? `; ${hint}` : ""}`, retryAfterMs };
}

/** Encodes an ExportMetricsServiceResponse. */
export function responseOf(rejected: number, reason: string): Buffer {
  const writer = new ProtobufWriter(16);
  if (rejected > 0) {
    const partial = writer.begin(RESPONSE.partialSuccess);
    writer.uint32(PARTIAL_SUCCESS.rejected, rejected);
    writer.string(PARTIAL_SUCCESS.errorMessage, reason);
    writer.end(partial);
  }
  return writer.written();
}

export function responseAsJson(rejected: number, errorMessage: string): string {
  return JSON.stringify(rejected > 0 ? { partialSuccess: { rejectedDataPoints: String(rejected), errorMessage } } : {});
}

export function noSuchPath(hint: string): GatewayError {
  return new GatewayError("NO_SUCH_PATH", { message: "this receiver takes OTLP metrics, and no other signal", hint });
}
