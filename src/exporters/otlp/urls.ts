import type { Signal } from "../../formats/payload.js";
import type { OtlpConfig } from "./config.js";

const DEFAULT_ENDPOINTS = { http: "http://127.0.0.1:4318", grpc: "http://127.0.0.1:4317" };

export function signalUrls({ protocol, endpoint, metrics_url, logs_url }: OtlpConfig): Record<Signal, URL> {
  // If only `metrics_url` is set, log records go to that same backend, and not to the default endpoint.
  const usual = DEFAULT_ENDPOINTS[protocol === "grpc" ? "grpc" : "http"];
  const base = endpoint === undefined || endpoint === usual ? (metrics_url ?? usual) : endpoint;
  const urlOf = (signal: Signal, named: string | undefined): URL => {
    // gRPC has fixed paths, so only the origin of the url is used.
    if (protocol === "grpc") return new URL(new URL(named ?? base).origin);
    return named ? new URL(named) : beside(base, signal);
  };
  return { metrics: urlOf("metrics", metrics_url), logs: urlOf("logs", logs_url) };
}

function beside(endpoint: string, signal: Signal): URL {
  const url = new URL(endpoint);
  url.pathname = url.pathname.replace(/(\/v1\/metrics)?\/*$/, `/v1/${signal}`);
  return url;
}
