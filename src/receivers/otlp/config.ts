import * as z from "zod";
import { relabel } from "../../process/relabel/config.js";
import type { Address } from "../../runtime/listener/listen.js";
import { listenerTls, listenerToken } from "../../schema/listener.js";
import { address, size, text } from "../../schema/values.js";

export const schema = z.strictObject({
  type: z.literal("otlp").describe("Metrics by OTLP."),
  name: text.min(1).optional().describe("Names the receiver in metrics and logs. Default: `otlp`, `otlp-2` and so on."),
  http: address
    .optional()
    .describe("Where it takes protobuf and JSON. Default: `127.0.0.1:4318`, unless `grpc` is set."),
  grpc: address.optional().describe("Where it takes gRPC. Default: `127.0.0.1:4317`, unless `http` is set."),
  token: listenerToken
    .optional()
    .describe("Senders give it as a bearer token or a basic-auth password. Default: `server.token`."),
  tls: listenerTls.optional().describe("Serve TLS. Default: `server.tls`, unless the receiver has its own `token`."),
  max_request_size: size
    .refine((bytes) => bytes > 0 && bytes <= 2 ** 30, "must be more than 0, and 1GiB at most")
    .prefault("64MiB")
    .describe("The largest request, once decompressed. It is held in memory whole."),
  max_state_size: size
    .prefault("64MiB")
    .describe("The memory for the running totals of delta series, and for series that relabel rules add up."),
  relabel: relabel.describe("Rules for the points that it receives. They run before the top-level ones."),
});

export type OtlpReceiverConfig = z.output<typeof schema>;

export function addressesOf({ http, grpc }: OtlpReceiverConfig): Record<string, Address> {
  if (!http && !grpc) return { http: { host: "127.0.0.1", port: 4318 }, grpc: { host: "127.0.0.1", port: 4317 } };
  return { ...(http && { http }), ...(grpc && { grpc }) };
}
