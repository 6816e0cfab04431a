import * as z from "zod";
import { scrapeRelabel } from "../../process/relabel/config.js";
import { scrapeLabels } from "../../schema/labels.js";
import { remoteKeys } from "../../schema/remote.js";
import { flag, interval, text, url } from "../../schema/values.js";

export const scrape = z
  .strictObject({
    name: text.min(1).max(200).describe("`service.name`, and the path under `/ingest/` for a push."),
    url: url.optional().describe("A Prometheus endpoint, with its path."),
    instance: text
      .min(1)
      .optional()
      .describe("`service.instance.id`. Default: the url's host and port, with the host's name for loopback."),
    push: flag.default(false).describe("Accept POSTs in place of fetching a `url`."),
    interval: interval.optional().describe("For a push, how often one is expected. Default: the top-level `interval`."),
    labels: scrapeLabels.default({}).describe("Labels for this scrape's points, in addition to the top-level ones."),
    honor_labels: flag
      .default(false)
      .describe("Let a sample's own `job`, `instance` and other labels win over the scrape's, as for a Pushgateway."),
    honor_timestamps: flag.default(true).describe("Use a sample's own timestamp, if it has one."),
    relabel: scrapeRelabel.describe(
      "Prometheus's `metric_relabel_configs` for this scrape. They run before the top-level ones.",
    ),
    ...remoteKeys,
  })
  .refine(({ url, push }) => url !== undefined || push, "needs a url to fetch, or push: true to accept POSTs")
  .refine(({ url, push }) => url === undefined || !push, "has both a url and push: true: keep one")
  .refine(
    ({ url, push, password, bearer_token }) => url !== undefined || !push || !(password ?? bearer_token),
    "a password or bearer_token here would not guard pushes: set server.token",
  );

export type ScrapeConfig = z.output<typeof scrape> & {
  /** Set by discovery when several targets have the same job and instance: this target's other labels, as text. */
  variant?: string;
};
