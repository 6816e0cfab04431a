import type { Kinds } from "../../config/kinds.js";
import type { Config } from "../../config/schema.js";
import { findLocalBroker } from "../../gateway/local-broker.js";
import { isBroker } from "./findings.js";
import { mergeResource } from "./merge.js";
import { buildReport, type Report, type Seen } from "./report.js";
import { askRunningGateway } from "./running.js";
import { DEFAULT_TIMING, watch, type Timing } from "./watch.js";

export interface ExamineOptions {
  /** With no configuration file: where to look for a broker. */
  readonly discoverAt?: string;
  readonly timing?: Timing;
  /** The tables that the configuration was checked against. */
  readonly kinds?: Kinds;
}

/** Looks at everything that a configuration names, and at the gateway that runs with it. */
export async function examine(config: Config, options: ExamineOptions = {}): Promise<Report> {
  return buildReport(await look(config, options), Date.now());
}

async function look(given: Config, { discoverAt, timing = DEFAULT_TIMING, kinds }: ExamineOptions): Promise<Seen> {
  const running = await askRunningGateway(given.server);
  const { resources: known = [], exporters = [], notifiers = [], peers = [] } = "url" in running ? running : {};
  const history = "url" in running ? { url: running.url, sinceMs: running.startedAtMs } : { reason: running.reason };
  const common = {
    peerSilent: given.checks.PeerSilent,
    history,
    exporters,
    notifiers,
    refusal: "url" in running ? undefined : running.refusal,
  };
  // The gateway has a configuration, with logins and names, that this command was not given.
  if (discoverAt && known.some(isBroker)) return { ...common, watchedMs: 0, resources: known, peers };

  const found = discoverAt ? await findLocalBroker(discoverAt, given) : undefined;
  const config = found && "type" in found ? { ...given, brokers: [found] } : given;
  const { durationMs, resources: own, peers: asked } = await watch(config, timing, kinds);
  const merged = own.map((resource) => {
    const twin = known.find(({ key }) => key === resource.key);
    return twin ? mergeResource(resource, twin) : resource;
  });
  return {
    ...common,
    watchedMs: durationMs,
    resources: [...merged, ...known.filter(({ key }) => !own.some((resource) => resource.key === key))],
    // Only the gateway recalls which nodes a silent peer had.
    peers: asked.map((peer) =>
      peer.ok ? peer : { ...(peers.find(({ url }) => url === peer.url) ?? peer), ok: false, error: peer.error },
    ),
    noBroker: found && "problem" in found ? found.problem : undefined,
  };
}
