import { HttpTransport } from "../http-transport.js";
import type { Connection } from "../protocol.js";
import { codecOf } from "./codec.js";
import type { OtlpConfig } from "./config.js";
import { otlpOverHttp } from "./http.js";
import { signalUrls } from "./urls.js";

export function connect(config: OtlpConfig): Connection {
  const { protocol, compression, temporality } = config;
  const urls = signalUrls(config);
  return {
    codec: codecOf({ protocol, compression, temporality }),
    metrics: new HttpTransport(urls.metrics, config, otlpOverHttp),
    logs: new HttpTransport(urls.logs, config, otlpOverHttp),
    logsOptional: config.logs_url === undefined,
  };
}
