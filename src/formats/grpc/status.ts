/**
 * The status that ends a gRPC call: a code and a message in the trailers, and perhaps a `google.rpc.Status` with
 * details.
 */
import type { IncomingHttpHeaders } from "node:http2";
import { unescape } from "node:querystring";
import { ProtobufWriter } from "../../bytes/protobuf.js";
import { fieldIn, messageIn, payloadsIn, stringIn } from "../otlp/read/message.js";

/** The status codes, each at the index that is its number. */
const CODES = [
  "OK",
  "CANCELLED",
  "UNKNOWN",
  "INVALID_ARGUMENT",
  "DEADLINE_EXCEEDED",
  "NOT_FOUND",
  "ALREADY_EXISTS",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "FAILED_PRECONDITION",
  "ABORTED",
  "OUT_OF_RANGE",
  "UNIMPLEMENTED",
  "INTERNAL",
  "UNAVAILABLE",
  "DATA_LOSS",
  "UNAUTHENTICATED",
] as const;
const RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo";

export interface Status {
  readonly code: (typeof CODES)[number];
  readonly message: string;
  /** The delay from a RetryInfo detail. Its presence also says that a retry may succeed. */
  readonly retryAfterMs?: number;
}

/** Reads the gRPC status from headers or trailers. Returns `undefined` if they hold none. */
export function statusIn(headers: IncomingHttpHeaders): Status | undefined {
  const number = headers["grpc-status"];
  if (typeof number !== "string") return undefined;
  return {
    code: (/^\d+$/.test(number) && CODES[Number(number)]) || "UNKNOWN",
    message: unescape(String(headers["grpc-message"] ?? "")),
    retryAfterMs: retryDelayIn(Buffer.from(String(headers["grpc-status-details-bin"] ?? ""), "base64")),
  };
}

export function trailersOf(status: Status): Record<string, string> {
  return {
    "grpc-status": String(CODES.indexOf(status.code)),
    ...(status.message && { "grpc-message": encodeURIComponent(status.message.toWellFormed()) }),
    ...(status.retryAfterMs && { "grpc-status-details-bin": encodeStatus(status).toString("base64") }),
  };
}

/** Encodes a `google.rpc.Status`, which is also the body of an OTLP/HTTP error. */
export function encodeStatus({ code, message, retryAfterMs }: Status): Buffer {
  const writer = new ProtobufWriter(256);
  writer.uint32(1, CODES.indexOf(code));
  writer.string(2, message);
  if (retryAfterMs) {
    const detail = writer.begin(3);
    writer.string(1, RETRY_INFO);
    const info = writer.begin(2);
    const duration = writer.begin(1);
    writer.uint32(1, Math.ceil(retryAfterMs / 1000));
    for (const start of [duration, info, detail]) writer.end(start);
  }
  return writer.written();
}

export function statusAsJson({ code, message }: Status): string {
  return JSON.stringify({ code: CODES.indexOf(code), message });
}

function retryDelayIn(details: Buffer): number | undefined {
  try {
    for (const detail of payloadsIn(details, 3)) {
      if (stringIn(detail, 1) !== RETRY_INFO) continue;
      const duration = messageIn(messageIn(detail, 2), 1);
      return (fieldIn(duration, 1)?.value ?? 0) * 1000 + (fieldIn(duration, 2)?.value ?? 0) / 1e6;
    }
  } catch {
    // If the details are damaged, the status is used without a retry delay.
  }
  return undefined;
}
