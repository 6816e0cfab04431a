import { hostName } from "../runtime/host-name.js";
import { isLocal } from "../model/address.js";
import type { BrokerConfig } from "./broker-config.js";
import type { ScrapeConfig } from "./scrape/config.js";

/** The `service.name` and `service.instance.id` of a resource. They follow from the configuration alone. */
export interface ServiceName {
  service: string;
  instance: string;
}

export function nodeOf(broker: BrokerConfig): string {
  return broker.node ?? (isLocal(broker.url) ? hostName() : new URL(broker.url).hostname);
}

export function brokerNaming(broker: BrokerConfig): ServiceName {
  return { service: broker.type, instance: broker.cluster ? `${broker.cluster}/${nodeOf(broker)}` : nodeOf(broker) };
}

/** A loopback address would be the same on every host of a fleet, so the host's name stands in for it. */
export function scrapeNaming({ name, url, instance }: ScrapeConfig): ServiceName {
  if (instance !== undefined) return { service: name, instance };
  if (url === undefined) return { service: name, instance: hostName() };
  const { hostname: host, port, protocol } = new URL(url);
  return {
    service: name,
    instance: `${isLocal(url) ? hostName() : host}:${port || (protocol === "https:" ? 443 : 80)}`,
  };
}
