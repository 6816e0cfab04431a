import { serve } from "../../tools/rig/basics.js";
import { startGateway } from "./gateway.js";

export const OPEN_METRICS = "application/openmetrics-text; version=1.0.0";

export const isScrapeReport = ({ name }) => name === "up" || name.startsWith("scrape_");

/**
 * A gateway that scrapes one endpoint. `scrape(body)` serves that body, or lets a function answer, for one round. It
 * returns the scraped points, with `up` and `scrape_*` apart in `report`. `settings.scrape` adds keys to the scrape.
 */
export async function startScrape(t, { scrape: own, ...settings } = {}, options = {}) {
  let answer;
  const url = await serve(t, (request, response) => answer(response, request));
  const harness = await startGateway(t, { scrapes: [{ name: "app", url, ...own }], ...settings }, options);
  const scrape = async (body, type = "text/plain") => {
    answer = typeof body === "function" ? body : (response) => response.setHeader("content-type", type).end(body);
    const points = await harness.round();
    const own = points.all.filter(({ resource }) => resource["service.name"] === "app");
    points.all = own.filter((point) => !isScrapeReport(point));
    return Object.assign(points, { report: own.filter(isScrapeReport) });
  };
  return { ...harness, url, scrape, status: () => harness.endpoint("metrics") };
}

/** Points as sorted `name{labels} value` lines, for comparing whole collections. */
export function lines(points) {
  return points.all
    .map(({ name, labels, value, ended }) => {
      const pairs = Object.entries(labels).map(([key, text]) => `${key}=${JSON.stringify(text)}`);
      return `${name}${pairs.length > 0 ? `{${pairs.sort().join(",")}}` : ""} ${ended ? "ended" : value}`;
    })
    .sort();
}
