/**
 * Sends the gateway's own metrics through the OpenTelemetry SDK, so that they arrive even if the gateway's exporters
 * fail.
 */
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { Observable } from "@opentelemetry/api";
import { ExportResultCode } from "@opentelemetry/core";
import { AggregationTemporalityPreference, OTLPMetricExporter } from "@opentelemetry/exporter-metrics-otlp-http";
import { JsonMetricsSerializer } from "@opentelemetry/otlp-transformer";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { MeterProvider, PeriodicExportingMetricReader, type PushMetricExporter } from "@opentelemetry/sdk-metrics";
import { gateway as own } from "../catalog/gateway.js";
import type { TelemetryConfig } from "../config/telemetry.js";
import type { Metric } from "../model/metric.js";
import { quoterWithout } from "../model/remote-text.js";
import { hiddenParts } from "../model/url-path.js";
import { openLogin } from "../runtime/http/client.js";
import { tlsOptions } from "../runtime/http/connections.js";
import { credentialHeaders, type Login } from "../runtime/http/credentials.js";
import { shownUrl } from "../runtime/http/route.js";
import type { Logger } from "../runtime/log.js";
import { waitAtMost } from "../runtime/waiting.js";
import { sameConfig } from "../schema/compare.js";
import type { TargetConfig } from "./target-config.js";
import { observeAll } from "./self.js";
import type { SelfStatus } from "./status.js";

const LAST_EXPORT_MS = 1000;

export class Telemetry {
  #provider: MeterProvider | undefined;
  #login: Login | undefined;
  #settings: unknown;
  #isFailing = false;

  constructor(
    private readonly selfStatus: () => SelfStatus,
    private readonly log: Logger,
  ) {}

  /**
   * @param lostSources Whether the gateway has stopped collecting from a target. The OpenTelemetry SDK would repeat the
   * series about that target for ever, so the SDK is then restarted.
   */
  async configure(config: TelemetryConfig | undefined, self: TargetConfig, lostSources: boolean): Promise<void> {
    if (!lostSources && sameConfig([config, self], this.#settings)) return;
    await this.close();
    this.#settings = [config, self];
    this.#login = config && (await openLogin(config));
    if (config) this.#provider = this.#start(config, self);
  }

  async close(): Promise<void> {
    const provider = this.#provider;
    this.#provider = undefined;
    await waitAtMost(LAST_EXPORT_MS, provider?.shutdown());
    await this.#login?.close?.();
    this.#login = undefined;
  }

  #start(config: TelemetryConfig, { naming, attributes, labels }: TargetConfig): MeterProvider {
    const provider = new MeterProvider({
      // The points sent through the SDK get their own `service.instance.id`. The gateway's exporters send the same
      // metrics, and under the same id a backend would reject their older, queued points as out of order.
      resource: resourceFromAttributes({
        ...attributes,
        "service.name": naming.service,
        "service.instance.id": `${naming.instance}/telemetry`,
      }),
      readers: [
        new PeriodicExportingMetricReader({
          exporter: this.#exporterFor(config),
          exportIntervalMillis: config.interval,
        }),
      ],
      views: [{ instrumentName: "*", aggregationCardinalityLimit: Infinity }],
    });
    const meter = provider.getMeter("brokerscope");
    const instruments = new Map<Metric, Observable>(
      Object.values(own).map((metric) => {
        const create = metric.kind === "counter" ? "createObservableCounter" : "createObservableGauge";
        return [metric, meter[create](metric.name, { unit: metric.unit, description: metric.help })];
      }),
    );
    meter.addBatchObservableCallback(
      (result) =>
        observeAll(this.selfStatus(), (metric, value, ownLabels) => {
          if (value !== undefined) result.observe(instruments.get(metric)!, value, { ...labels, ...ownLabels });
        }),
      [...instruments.values()],
    );
    return provider;
  }

  /** Wraps the SDK's exporter to log failed exports, which the SDK does not report. */
  #exporterFor(config: TelemetryConfig): PushMetricExporter {
    const url = new URL(config.endpoint);
    url.pathname = url.pathname.replace(/(\/v1\/metrics)?\/*$/, "/v1/metrics");
    const login = this.#login;
    let headers: Record<string, string> = {};
    const stock = withoutVariables(
      () =>
        new OTLPMetricExporter({
          url: url.href,
          headers: () => Promise.resolve(headers),
          timeoutMillis: config.timeout,
          temporalityPreference: AggregationTemporalityPreference.CUMULATIVE,
          httpAgentOptions: () =>
            url.protocol === "https:" ? new HttpsAgent(tlsOptions(config.tls)) : new HttpAgent(),
        }),
    );
    return {
      export: (metrics, done) => {
        const finish: typeof done = (result) => {
          if ((result.error as { code?: unknown } | undefined)?.code === 401) login?.refused?.(headers);
          this.#logResult(url, result.error);
          done(result);
        };
        const send = async (): Promise<void> => {
          const request = {
            method: "POST",
            host: url.host,
            path: url.pathname + url.search,
            headers: credentialHeaders(config),
          };
          // A signature covers the body, so the metrics are serialized here exactly as the SDK's exporter will do it.
          const body = config.sigv4 && JsonMetricsSerializer.serializeRequest(metrics);
          headers = (await login?.authorize({ ...request, body })) ?? request.headers;
          stock.export(metrics, finish);
        };
        send().catch((error: Error) => finish({ code: ExportResultCode.FAILED, error }));
      },
      forceFlush: () => stock.forceFlush(),
      shutdown: () => stock.shutdown(),
    };
  }

  #logResult(url: URL, error: Error | undefined): void {
    if (error && !this.#isFailing) {
      const hint = "check telemetry.endpoint, and that it takes OTLP as JSON";
      const quote = quoterWithout(hiddenParts(url.pathname));
      this.log.warn({ code: "TELEMETRY_FAILED", hint }, `${shownUrl(url)}: ${quote(error.message)}`);
    }
    this.#isFailing = error !== undefined;
  }
}

/**
 * Hides `OTEL_EXPORTER_OTLP_*` during `create`. The SDK's exporter would send those headers, which hold another
 * backend's key.
 */
function withoutVariables<Result>(create: () => Result): Result {
  const hidden = Object.entries(process.env).filter(([name]) => name.startsWith("OTEL_EXPORTER_OTLP_"));
  for (const [name] of hidden) delete process.env[name];
  try {
    return create();
  } finally {
    for (const [name, value] of hidden) process.env[name] = value;
  }
}
