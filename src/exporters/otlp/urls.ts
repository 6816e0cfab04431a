import { DEFAULT_ENDPOINT, type OtlpConfig } from "./config.js";
import type { Signal } from "../../formats/payload.js";

export function signalUrls({ endpoint, metrics_url, logs_url }: OtlpConfig): Record<Signal, URL> {
  // With only `metrics_url` set, log records belong with that backend, not with whatever listens on the default port.
  const base = endpoint === DEFAULT_ENDPOINT ? (metrics_url ?? endpoint) : endpoint;
  return {
    metrics: metrics_url ? new URL(metrics_url) : beside(endpoint, "metrics"),
    logs: logs_url ? new URL(logs_url) : beside(base, "logs"),
  };
}

function beside(endpoint: string, signal: Signal): URL {
  const url = new URL(endpoint);
  url.pathname = url.pathname.replace(/(\/v1\/metrics)?\/*$/, `/v1/${signal}`);
  return url;
}
