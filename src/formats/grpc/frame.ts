/** The framing of a unary gRPC call: a flag for compression, a length, and one message. */
import { GatewayError } from "../../model/errors.js";

export const CONTENT_TYPE = "application/grpc";
export const PREFIX_BYTES = 5;

/** The HTTP/2 paths of OTLP's export calls. */
export const EXPORT_PATHS = {
  metrics: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
  logs: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
} as const;

export function prefixOf(message: Uint8Array, compressed: boolean): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES, Number(compressed));
  prefix.writeUInt32BE(message.length, 1);
  return prefix;
}

/** Extracts the message from the body of a unary call. */
export function unframe(body: Buffer): { message: Buffer; compressed: boolean } {
  if (body.length < PREFIX_BYTES || body[0]! > 1 || body.readUInt32BE(1) !== body.length - PREFIX_BYTES) {
    throw new GatewayError("BODY_CORRUPT", { message: "the body is not one whole gRPC message" });
  }
  return { message: body.subarray(PREFIX_BYTES), compressed: body[0] === 1 };
}
