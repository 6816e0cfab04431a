import * as z from "zod";
import { relabel } from "../../process/relabel/config.js";
import { labels } from "../../schema/labels.js";
import { peerKeys } from "../../schema/peer.js";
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
    labels: labels.default({}).describe("Labels for this scrape's points, beside the top-level ones."),
    relabel: relabel.describe("Rules for this scrape's series. They run before the top-level ones."),
    ...peerKeys,
  })
  .refine(({ url, push }) => url !== undefined || push, "needs a url to fetch, or push: true to accept POSTs")
  .refine(({ url, push }) => url === undefined || !push, "has both a url and push: true: keep one")
  .refine(
    ({ url, push, password, bearer_token }) => url !== undefined || !push || !(password ?? bearer_token),
    "a password or bearer_token here would not guard pushes: set server.token",
  );

export type ScrapeConfig = z.output<typeof scrape>;
