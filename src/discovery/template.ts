import type { Labels } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { OWN_LABELS } from "../schema/labels.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { ScrapeConfig } from "../sources/scrape/config.js";
import { hostAndPort, pointedAt, urlAt } from "./address.js";
import type { DiscoveryConfig } from "./config.js";
import type { Target } from "./kind.js";

export type Filled = { broker: BrokerConfig; scrape?: undefined } | { broker?: undefined; scrape: ScrapeConfig };

/** An entry's template for one target. Nothing if the target has no valid address. */
export function fill({ broker, scrape }: DiscoveryConfig, { address, labels }: Target): Filled | undefined {
  const template = (broker ?? scrape)!;
  const url = urlAt(template.url, address, labels);
  if (!url) return undefined;
  if (scrape) {
    const { instance: given, ...others } = labels;
    // By default all of loopback has the host's name, under which these targets would be one.
    const instance = given || (/^127\.(?!0\.0\.1$)/.test(url.hostname) ? url.host : undefined);
    const all = { ...scrape.labels, ...kept(others) };
    return { scrape: { ...pointedAt(scrape, url), push: false, instance, labels: all } };
  }
  const { node, ...others } = labels;
  return {
    broker: {
      ...pointedAt(broker!, url),
      node: node || labels.__node__ || hostAndPort(url.hostname.replace(/^\[|\]$/g, ""), url.port || undefined),
      cluster: broker!.cluster ?? (labels.cluster || labels.__cluster__),
      labels: { ...broker!.labels, ...kept(others) },
    },
  };
}

/** As in Prometheus, a label that is empty or starts with `__` is none. One that the gateway sets itself is renamed. */
function kept(labels: Labels): Labels {
  const entries = Object.entries(labels).flatMap(([given, value]) => {
    const name = prometheusLabelName(given);
    if (value === "" || given === "" || given.startsWith("__")) return [];
    return [[OWN_LABELS.has(name) ? `target_${name}` : name, value] as const];
  });
  return Object.fromEntries(entries);
}
