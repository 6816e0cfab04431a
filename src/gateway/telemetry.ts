/** The gateway's own metrics through the OpenTelemetry SDK and its stock exporter, which need none of the pipeline. */
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { Observable } from "@opentelemetry/api";
import { AggregationTemporalityPreference, OTLPMetricExporter } from "@opentelemetry/exporter-metrics-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { MeterProvider, PeriodicExportingMetricReader, type PushMetricExporter } from "@opentelemetry/sdk-metrics";
import { gateway as own } from "../catalog/gateway.js";
import type { TelemetryConfig } from "../config/telemetry.js";
import type { Metric } from "../model/metric.js";
import { quoterWithout } from "../model/peer-text.js";
import { hiddenParts } from "../model/url-path.js";
import { tlsOptions } from "../runtime/http/connections.js";
import { credentialHeaders } from "../runtime/http/credentials.js";
import { shownUrl } from "../runtime/http/route.js";
import type { Logger } from "../runtime/log.js";
import { waitAtMost } from "../runtime/waiting.js";
import { sameConfig } from "../schema/compare.js";
import type { TargetConfig } from "./target-config.js";
import { observeAll } from "./self.js";
import type { Vitals } from "./status.js";

const LAST_EXPORT_MS = 1000;

export class Telemetry {
  #provider: MeterProvider | undefined;
  #settings: unknown;
  #isFailing = false;

  constructor(
    private readonly vitals: () => Vitals,
    private readonly log: Logger,
  ) {}

  /** @param lostSources The SDK repeats a series for as long as it runs, so it starts anew when a source has left. */
  async configure(config: TelemetryConfig | undefined, self: TargetConfig, lostSources: boolean): Promise<void> {
    if (!lostSources && sameConfig([config, self], this.#settings)) return;
    await this.close();
    this.#settings = [config, self];
    if (config) this.#provider = this.#start(config, self);
  }

  async close(): Promise<void> {
    const provider = this.#provider;
    this.#provider = undefined;
    await waitAtMost(LAST_EXPORT_MS, provider?.shutdown());
  }

  #start(config: TelemetryConfig, { naming, attributes, labels }: TargetConfig): MeterProvider {
    const provider = new MeterProvider({
      // An instance of its own, since a backend that has these points would refuse the backlog's older ones as late.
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
        observeAll(this.vitals(), (metric, value, ownLabels) => {
          if (value !== undefined) result.observe(instruments.get(metric)!, value, { ...labels, ...ownLabels });
        }),
      [...instruments.values()],
    );
    return provider;
  }

  /** The SDK keeps a failure to itself, so the result of each export is looked at on its way. */
  #exporterFor(config: TelemetryConfig): PushMetricExporter {
    const url = new URL(config.endpoint);
    url.pathname = url.pathname.replace(/(\/v1\/metrics)?\/*$/, "/v1/metrics");
    const stock = withoutVariables(
      () =>
        new OTLPMetricExporter({
          url: url.href,
          headers: () => Promise.resolve(credentialHeaders(config)),
          timeoutMillis: config.timeout,
          temporalityPreference: AggregationTemporalityPreference.CUMULATIVE,
          httpAgentOptions: () =>
            url.protocol === "https:" ? new HttpsAgent(tlsOptions(config.tls)) : new HttpAgent(),
        }),
    );
    return {
      export: (metrics, done) =>
        stock.export(metrics, (result) => {
          this.#note(url, result.error);
          done(result);
        }),
      forceFlush: () => stock.forceFlush(),
      shutdown: () => stock.shutdown(),
    };
  }

  #note(url: URL, error: Error | undefined): void {
    if (error && !this.#isFailing) {
      const hint = "check telemetry.endpoint, and that it takes OTLP as JSON";
      const quote = quoterWithout(hiddenParts(url.pathname));
      this.log.warn({ code: "TELEMETRY_FAILED", hint }, `${shownUrl(url)}: ${quote(error.message)}`);
    }
    this.#isFailing = error !== undefined;
  }
}

/** The stock exporter adds the headers of `OTEL_EXPORTER_OTLP_*`, which hold the key of another backend. */
function withoutVariables<Result>(create: () => Result): Result {
  const hidden = Object.entries(process.env).filter(([name]) => name.startsWith("OTEL_EXPORTER_OTLP_"));
  for (const [name] of hidden) delete process.env[name];
  try {
    return create();
  } finally {
    for (const [name, value] of hidden) process.env[name] = value;
  }
}
