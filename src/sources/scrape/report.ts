import { scrapeReport } from "../../catalog/scrape.js";
import { PointReader } from "../../formats/points.js";
import type { Metric } from "../../model/metric.js";
import type { Collection } from "../../store/collection.js";
import type { Listing } from "../../store/listing.js";
import type { SeriesTable } from "../../store/series-table.js";
import type { Reply } from "../prometheus/reply.js";

/** How one scrape ended. */
export interface ScrapeOutcome {
  readonly durationMs: number;
  /** The scraped series before and after the relabel rules. Absent if the scrape failed. */
  readonly tables?: { readonly collected: SeriesTable; readonly exported: SeriesTable };
}

/** Computes `up` and the `scrape_*` series of one target. */
export class ScrapeReport {
  #samplesScraped = 0;
  /**
   * The values of any unlabelled `up` or `scrape_*` samples that the target printed itself. As in Prometheus, they take
   * precedence over the values that the gateway computes.
   */
  #printedValues: [Metric, number][] = [];
  #counts = { revision: -1, collected: 0, exported: 0 };

  noteReply(reply: Reply): void {
    this.#samplesScraped = reply.seen + reply.repeated;
    this.#printedValues = Object.values(scrapeReport).flatMap((metric) => {
      const unlabelled = reply.samples(metric.name).find(({ labels }) => Object.keys(labels).length === 0);
      return unlabelled ? [[metric, unlabelled.value]] : [];
    });
  }

  write(out: Collection, { durationMs, tables }: ScrapeOutcome): void {
    const { dropped, added } = tables ? this.#changes(tables) : { dropped: 0, added: 0 };
    const scraped = tables ? this.#samplesScraped : 0;
    // The first value that is added for a series wins.
    if (tables) for (const [metric, value] of this.#printedValues) out.add(metric, value);
    out.add(scrapeReport.up, tables ? 1 : 0);
    out.add(scrapeReport.duration, durationMs / 1000);
    out.add(scrapeReport.samplesScraped, scraped);
    out.add(scrapeReport.samplesKept, scraped - dropped);
    out.add(scrapeReport.seriesAdded, added);
  }

  /** How many samples the rules removed, and how many series are new. Counts only when the set of series has changed. */
  #changes({ collected, exported }: NonNullable<ScrapeOutcome["tables"]>): { dropped: number; added: number } {
    const before = this.#counts;
    const revision = collected.revision + exported.revision;
    let added = 0;
    if (revision !== before.revision) {
      this.#counts = {
        revision,
        collected: countSamples(collected, collected.live),
        exported: countSamples(exported, exported.live),
      };
      added = Math.max(0, this.#counts.exported - before.exported + countSamples(exported, exported.ended));
    }
    return { dropped: this.#counts.collected - this.#counts.exported, added };
  }
}

/** A `_created` sample is stored twice, as a start time and as a series, and is counted only as the series. */
function countSamples(table: SeriesTable, listing: Listing): number {
  const points = new PointReader(table.points(listing));
  let count = listing.length;
  for (const { from, to, composite } of listing.runs) {
    for (let at = from; composite && at < to; at++) if (points.part(at) === "created") count--;
  }
  return count;
}
