import { jobOf } from "../../formats/attributes.js";
import type { Labels } from "../../model/metric.js";
import { HttpClient } from "../../runtime/http/client.js";
import type { Collection } from "../../store/collection.js";
import { TextFeed } from "../prometheus/feed.js";
import type { Translator } from "../prometheus/plans.js";
import { notMetrics } from "../prometheus/rows.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import type { ScrapeConfig } from "./config.js";
import { ScrapeReport } from "./report.js";
import { scrapeTranslator, TARGET_INFO } from "./translator.js";

const ACCEPT = [
  "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.9",
  "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.8",
  "text/plain;version=0.0.4;q=0.7",
  "*/*;q=0.1",
].join(",");

/** A body of Prometheus text or OpenMetrics, with the HTTP headers that came with it. */
export interface Exposition {
  readonly headers: Record<string, string | string[] | undefined>;
  readonly body: AsyncIterable<Uint8Array>;
}

/** Reads any Prometheus endpoint, fetched or pushed. Its series keep their names. */
export class ScrapeSource implements Source {
  readonly endpoints: readonly Endpoint[] = [];
  /**
   * Computes `up` and the `scrape_*` series. It is `undefined` if the target pushes its metrics instead of being
   * scraped.
   */
  readonly report: ScrapeReport | undefined;
  readonly #feed: TextFeed;
  readonly #client: HttpClient | undefined;
  #translator: { describesResource: boolean; translator: Translator } | undefined;

  constructor(
    private readonly config: ScrapeConfig,
    private readonly context: SourceContext,
  ) {
    const { limits } = context.settings;
    this.#feed = new TextFeed(context.scanners, limits);
    if (config.url === undefined) return;
    const client = (this.#client = new HttpClient(config.url, config, { maxBodyBytes: limits.max_body_size }));
    // Exporters such as blackbox_exporter use this header to finish before the scrape times out.
    const headers = { accept: ACCEPT, "x-prometheus-scrape-timeout-seconds": String(config.timeout / 1000) };
    const collect: Endpoint["collect"] = async (out, signal) =>
      this.read(out, await client.request({ headers, signal }));
    this.endpoints = [{ name: "metrics", collect }];
    this.report = new ScrapeReport();
  }

  async read(out: Collection, { headers, body }: Exposition): Promise<void> {
    const type = String(headers["content-type"]).toLowerCase();
    const reply = await this.#feed.read(out, body, {
      openMetrics: type.startsWith("application/openmetrics-text"),
      mayEndOpen: "content-length" in headers || "transfer-encoding" in headers,
      ignoreTimestamps: !this.config.honor_timestamps,
    });
    if (type.startsWith("text/html") && reply.skipped > reply.seen) throw notMetrics("an HTML page");
    // A `/federate` response contains the `target_info` series of other jobs, and none of them describes the scraped
    // target itself.
    const infos = reply.samples(TARGET_INFO);
    const describesResource = infos.length === 1 && !(this.config.honor_labels && "job" in infos[0]!.labels);
    out.resourceAttributes = describesResource ? asAttributes(infos[0]!.labels) : {};
    await this.#feed.write(out, reply, this.#translatorFor(describesResource));
    this.report?.noteReply(reply);
  }

  async close(): Promise<void> {
    this.#feed.close();
    await this.#client?.close();
  }

  /**
   * Returns the object that maps scraped names to stored metrics. The same object is reused for as long as possible,
   * because `TextFeed` caches the mapping until it is given a different object.
   */
  #translatorFor(describesResource: boolean): Translator {
    if (this.#translator?.describesResource === describesResource) return this.#translator.translator;
    const { resource } = this.context;
    const [job, { instance }] = [jobOf(resource.attributes), resource.identity];
    const defaults = this.config.honor_labels
      ? { identity: { job, instance }, labels: resource.commonLabels() }
      : undefined;
    const translator = scrapeTranslator({ defaults, hasReport: this.report !== undefined, describesResource });
    this.#translator = { describesResource, translator };
    return translator;
  }
}

/**
 * Turns the labels of `target_info` into resource attributes. `service.namespace` is renamed, because backends put it
 * in front of the `job` label, and a target must not be able to change its own job.
 */
function asAttributes({ "service.namespace": namespace, ...labels }: Labels): Labels {
  return namespace === undefined ? labels : { ...labels, service_namespace: namespace };
}
