/** Turns a configuration and the results of discovery into the list of targets to run. */
import { createHash } from "node:crypto";
import { server as serverSchema } from "../config/server.js";
import { hostName } from "../runtime/host-name.js";
import { isLocal } from "../model/address.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { resourceAttributes } from "../config/environment.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import { brokerNaming, keyOfNaming, nodeOf, scrapeNaming } from "../sources/identity.js";
import type { Config } from "../config/schema.js";
import type { ServiceName } from "../sources/identity.js";
import type { ScrapeConfig } from "../sources/scrape/config.js";
import type { SourceContext } from "../sources/source.js";
import type { Labels } from "../model/metric.js";
import type { ShapingConfig } from "../process/shaping.js";

/** The settings of one target. A reload keeps a running target if these are unchanged. */
export interface TargetConfig {
  readonly kind: string;
  readonly naming: ServiceName;
  readonly attributes: Labels;
  readonly labels: Labels;
  readonly intervalMs: number;
  readonly settings: SourceContext["settings"];
  /** The target's relabel rules, and the `owners` entries that assign its queues to teams. Absent if it has neither. */
  readonly shaping?: ShapingConfig;
  readonly broker?: BrokerConfig;
  readonly scrape?: ScrapeConfig;
  /**
   * Whether `custom_checks` has any entry. Checks are evaluated for a scrape only if it does, so a reload that changes
   * this value must rebuild the scrape's target.
   */
  readonly hasCustomChecks?: boolean;
  /**
   * Set on the target for host metrics if exactly one broker runs on this host. That broker's cluster role becomes the
   * `broker.role` label of the host's series.
   */
  readonly localBroker?: TargetConfig;
  /** For the gateway's own target: whether it also reports the status of discovery and of the receivers. */
  readonly reportsOn?: { readonly discovery: boolean; readonly receivers: boolean };
}

export type DiscoveredTargets = Pick<Config, "brokers" | "scrapes">;

export function keyOf({ naming }: TargetConfig): string {
  return keyOfNaming(naming);
}

/**
 * Lists the targets in the order of collection: brokers, scrapes, the host, and last the gateway, which reports on the
 * rest.
 */
export function targetConfigs(config: Config, discovered: DiscoveredTargets): TargetConfig[] {
  const { naming, limits, host, labels, interval } = config;
  const local = { "host.name": hostName(), ...resourceAttributes(labels) };
  const base = { attributes: local, labels, intervalMs: interval, settings: { naming, limits, host } };
  // Each team's check settings under `owners` are left out, so that changing a threshold does not restart the
  // collection from a broker.
  const owners = config.owners.map(({ team, vhosts, queues }) => ({ team, vhosts, queues }));
  const attributesFor = (url: string): Labels =>
    isLocal(url) ? local : { ...local, "host.name": new URL(url).hostname };

  /**
   * Adds the global labels to a target's own. The target's label wins if both have the same name in Prometheus's
   * spelling.
   */
  const withOwn = (own: Labels): Labels => {
    const taken = Object.keys(own).map(prometheusLabelName);
    const kept = Object.entries(labels).filter(([key]) => !taken.includes(prometheusLabelName(key)));
    return { ...Object.fromEntries(kept), ...own };
  };

  const scrapeAttributes = ({ url, variant }: ScrapeConfig): Labels => {
    // Targets with the same job and instance would all write the same `target_info` series.
    if (variant !== undefined) return {};
    return url === undefined ? local : { ...attributesFor(url), ...addressOf(new URL(url)) };
  };

  const brokers = [...config.brokers, ...discovered.brokers].map((broker): TargetConfig => ({
    ...base,
    kind: broker.type,
    naming: brokerNaming(broker),
    attributes: attributesFor(broker.url),
    labels: {
      ...withOwn(broker.labels),
      "broker.node": nodeOf(broker),
      ...(broker.cluster ? { "broker.cluster": broker.cluster } : {}),
    },
    shaping: shapingOf([...broker.relabel, ...config.relabel], owners),
    intervalMs: broker.interval ?? interval,
    broker,
  }));
  const scrapes = [...config.scrapes, ...discovered.scrapes].map((scrape): TargetConfig => ({
    ...base,
    kind: "scrape",
    naming: scrapeNaming(scrape),
    attributes: scrapeAttributes(scrape),
    labels: withOwn(scrape.labels),
    shaping: shapingOf([...scrape.relabel, ...config.relabel], [], scrape.relabel.length),
    intervalMs: scrape.interval ?? interval,
    scrape,
    hasCustomChecks: config.custom_checks.length > 0,
  }));
  const localBrokers = brokers.slice(0, config.brokers.length).filter(({ broker }) => isLocal(broker!.url));
  const localBroker = localBrokers.length === 1 ? localBrokers[0] : undefined;
  const own = (kind: string, service: string): TargetConfig => ({
    ...base,
    kind,
    naming: { service, instance: ownInstance(config) },
    shaping: shapingOf(config.relabel),
  });
  return [
    ...brokers,
    ...scrapes,
    ...(host ? [{ ...own("host", "host"), labels: localBroker?.labels ?? labels, localBroker }] : []),
    {
      ...own("gateway", "brokerscope"),
      reportsOn: { discovery: config.discovery.length > 0, receivers: config.receivers.length > 0 },
    },
  ];
}

/**
 * The `instance` of the gateway's own series and of the host's. Two gateways on one host must differ in it, or a backend
 * would mix their samples. They always differ in their port or, where the system picks the port, in `state_dir`.
 */
function ownInstance({ server, state_dir }: Config): string {
  const { port } = server.listen;
  if (port === serverSchema.parse({}).listen.port) return hostName();
  return `${hostName()}:${port || createHash("sha256").update(state_dir).digest("hex").slice(0, 8)}`;
}

function shapingOf(
  rules: ShapingConfig["rules"],
  owners: ShapingConfig["owners"] = [],
  scrapeRules = 0,
): ShapingConfig | undefined {
  return rules.length + owners.length > 0 ? { rules, owners, scrapeRules } : undefined;
}

function addressOf({ hostname: address, port, protocol }: URL): Labels {
  return {
    "server.address": address,
    "server.port": port || (protocol === "https:" ? "443" : "80"),
    "url.scheme": protocol.slice(0, -1),
  };
}
