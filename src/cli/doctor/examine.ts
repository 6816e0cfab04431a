import type { Kinds } from "../../config/kinds.js";
import type { Config } from "../../config/schema.js";
import { findLocalBroker } from "../../gateway/local-broker.js";
import { isBroker } from "./findings.js";
import { mergeResource } from "./merge.js";
import { buildReport, type Report, type Observations } from "./report.js";
import { askRunningGateway } from "./running.js";
import { DEFAULT_TIMING, watch, type Timing } from "./watch.js";

export interface ExamineOptions {
  /** The url at which to look for a broker. Set only when there is no configuration file. */
  readonly discoverAt?: string;
  readonly timing?: Timing;
  /** The kinds of broker, exporter and so on that the configuration was validated against. */
  readonly kinds?: Kinds;
}

/** Collects from every source in the configuration, adds what the running gateway knows, and builds the report. */
export async function examine(config: Config, options: ExamineOptions = {}): Promise<Report> {
  return buildReport(await look(config, options), Date.now());
}

async function look(
  given: Config,
  { discoverAt, timing = DEFAULT_TIMING, kinds }: ExamineOptions,
): Promise<Observations> {
  const running = await askRunningGateway(given.server);
  const { resources: known = [], exporters = [], notifiers = [], peers = [] } = "url" in running ? running : {};
  const history = "url" in running ? { url: running.url, sinceMs: running.startedAtMs } : { reason: running.reason };
  const common = {
    peerSilent: given.checks.PeerSilent,
    history,
    exporters,
    notifiers,
    reloadError: "url" in running ? running.reloadError : undefined,
    refusal: "url" in running ? undefined : running.refusal,
  };
  // Without a configuration file, `doctor` lacks the logins and node names that the running gateway has. It therefore
  // collects nothing itself, and reports only that gateway's status.
  if (discoverAt && known.some(isBroker)) return { ...common, watchedMs: 0, resources: known, peers };

  const found = discoverAt ? await findLocalBroker(discoverAt, given) : undefined;
  const config = found && "type" in found ? { ...given, brokers: [found] } : given;
  const { durationMs, resources: own, peers: asked } = await watch(config, timing, kinds);
  const merged = own.map((resource) => {
    const inGateway = known.find(({ key }) => key === resource.key);
    return inGateway ? mergeResource(resource, inGateway) : resource;
  });
  return {
    ...common,
    watchedMs: durationMs,
    resources: [...merged, ...known.filter(({ key }) => !own.some((resource) => resource.key === key))],
    // For a peer that does not answer, only the running gateway remembers which brokers that peer watched.
    peers: asked.map((peer) =>
      peer.ok ? peer : { ...(peers.find(({ url }) => url === peer.url) ?? peer), ok: false, error: peer.error },
    ),
    noBroker: found && "problem" in found ? found.problem : undefined,
  };
}
