import { HttpClient } from "../../runtime/http/client.js";
import type { Collection } from "../../store/collection.js";
import { TextFeed } from "../prometheus/feed.js";
import { parseSetLabels } from "../../formats/prometheus/labels.js";
import type { Translator } from "../prometheus/plans.js";
import { notMetrics } from "../prometheus/rows.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import type { ScrapeConfig } from "./config.js";

const ACCEPT = [
  "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.9",
  "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.8",
  "text/plain;version=0.0.4;q=0.7",
  "*/*;q=0.1",
].join(",");
const TARGET_INFO = "target_info";

const asItIs: Translator = { targets: ({ metric }) => [{ metric }], decoder: () => parseSetLabels };
const withoutTargetInfo: Translator = {
  ...asItIs,
  targets: ({ name, metric }) => (name === TARGET_INFO ? [] : [{ metric }]),
};

/** A body of Prometheus text or OpenMetrics, with the headers that it came under. */
export interface Exposition {
  readonly headers: Record<string, string | string[] | undefined>;
  readonly body: AsyncIterable<Uint8Array>;
}

/** Any Prometheus endpoint, fetched or pushed. Its series keep their names. */
export class ScrapeSource implements Source {
  readonly endpoints: readonly Endpoint[];
  readonly #feed: TextFeed;
  readonly #client: HttpClient | undefined;

  constructor(config: ScrapeConfig, { scanners, settings: { limits } }: SourceContext) {
    this.#feed = new TextFeed(scanners, limits);
    const client =
      config.url === undefined ? undefined : new HttpClient(config.url, config, { maxBodyBytes: limits.max_body_size });
    this.#client = client;
    this.endpoints = client
      ? [
          {
            name: "metrics",
            collect: async (out, signal) =>
              this.read(out, await client.request({ headers: { accept: ACCEPT }, signal })),
          },
        ]
      : [];
  }

  async read(out: Collection, { headers, body }: Exposition): Promise<void> {
    const type = String(headers["content-type"]).toLowerCase();
    const reply = await this.#feed.read(out, body, {
      openMetrics: type.startsWith("application/openmetrics-text"),
      mayEndOpen: "content-length" in headers || "transfer-encoding" in headers,
    });
    if (type.startsWith("text/html") && reply.skipped > reply.seen) throw notMetrics("an HTML page");
    // With several, as behind a federation, no one of them describes the whole reply.
    const targets = reply.samples(TARGET_INFO);
    out.resourceAttributes = targets.length === 1 ? targets[0]!.labels : {};
    await this.#feed.write(out, reply, targets.length > 1 ? asItIs : withoutTargetInfo);
  }

  async close(): Promise<void> {
    this.#feed.close();
    await this.#client?.close();
  }
}
