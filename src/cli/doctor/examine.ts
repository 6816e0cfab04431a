import type { Config } from "../../config/schema.js";
import { findLocalBroker } from "../../gateway/local-broker.js";
import { mergeResource } from "./merge.js";
import { buildReport, isBroker, type Report, type Seen } from "./report.js";
import { askRunningGateway } from "./running.js";
import { DEFAULT_TIMING, watch, type Timing } from "./watch.js";

export interface ExamineOptions {
  /** With no configuration file: where to look for a broker. */
  readonly discoverAt?: string;
  readonly timing?: Timing;
}

/** Looks at everything that a configuration names, and at the gateway that runs with it. */
export async function examine(config: Config, options: ExamineOptions = {}): Promise<Report> {
  return buildReport(await look(config, options), Date.now());
}

async function look(given: Config, { discoverAt, timing = DEFAULT_TIMING }: ExamineOptions): Promise<Seen> {
  const running = await askRunningGateway(given.server);
  const { resources: known = [], exporters = [] } = "url" in running ? running : {};
  const history = "url" in running ? { url: running.url, sinceMs: running.startedAtMs } : running;
  // The gateway has a configuration, with logins and names, that this command was not given.
  if (discoverAt && known.some(isBroker)) return { watchedMs: 0, history, resources: known, exporters };

  const found = discoverAt ? await findLocalBroker(discoverAt, given) : undefined;
  const config = found && "type" in found ? { ...given, brokers: [found] } : given;
  const { durationMs, resources: own } = await watch(config, timing);
  const merged = own.map((resource) => {
    const twin = known.find(({ key }) => key === resource.key);
    return twin ? mergeResource(resource, twin) : resource;
  });
  return {
    watchedMs: durationMs,
    history,
    resources: [...merged, ...known.filter(({ key }) => !own.some((resource) => resource.key === key))],
    exporters,
    noBroker: found && "problem" in found ? found.problem : undefined,
  };
}
