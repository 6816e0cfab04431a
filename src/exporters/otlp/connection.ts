import type { Signal } from "../../formats/payload.js";
import { HttpTransport } from "../http-transport.js";
import type { Connection, Transport } from "../protocol.js";
import { codecOf } from "./codec.js";
import type { OtlpConfig } from "./config.js";
import { packingOf } from "./format.js";
import { otlpOverHttp } from "./http.js";
import { signalUrls } from "./urls.js";

export async function connect(config: OtlpConfig): Promise<Connection> {
  const { protocol, compression, temporality } = config;
  const urls = signalUrls(config);
  const grpc = protocol === "grpc" && (await import("../grpc/transport.js"));
  const transportOf = (signal: Signal): Transport =>
    grpc
      ? new grpc.GrpcTransport(urls[signal], signal, config, (format) => packingOf(format)!.compression)
      : new HttpTransport(urls[signal], config, otlpOverHttp);
  return {
    // gRPC carries the same bytes as HTTP, so a backlog passes between the two unchanged.
    codec: codecOf({ protocol: protocol === "grpc" ? "http/protobuf" : protocol, compression, temporality }),
    metrics: transportOf("metrics"),
    logs: transportOf("logs"),
    logsOptional: config.logs_url === undefined,
  };
}
