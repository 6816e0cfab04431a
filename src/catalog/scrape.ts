import type { Metric } from "../model/metric.js";

const report = (name: string, unit: string, help: string): Metric => ({
  name,
  kind: "gauge",
  unit,
  help,
  isScrapeReport: true,
});

/** The series that Prometheus adds to every scrape, under the same names. */
export const scrapeReport = {
  up: report("up", "", "1 if the scrape succeeded, and 0 if it failed."),
  duration: report("scrape_duration_seconds", "s", "How long the scrape took."),
  samplesScraped: report("scrape_samples_scraped", "", "The number of samples in the reply."),
  samplesKept: report("scrape_samples_post_metric_relabeling", "", "The number of samples left after the rules."),
  seriesAdded: report("scrape_series_added", "", "The number of series that the previous scrape did not have."),
} as const;
