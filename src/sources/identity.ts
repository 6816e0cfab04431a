import { hostName } from "../runtime/host-name.js";
import { isLocal } from "../model/address.js";
import type { BrokerConfig } from "./broker-config.js";
import type { ScrapeConfig } from "./scrape/config.js";

/** The `service.name` and `service.instance.id` of a resource. They depend only on the configuration. */
export interface ServiceName {
  service: string;
  instance: string;
  /**
   * A suffix that tells apart discovered scrape targets with the same job and instance. It is part of the target's key
   * in the status and the log, but not of any label.
   */
  variant?: string;
}

/** The key of a target in the status, the log and `state_dir`. */
export function keyOfNaming({ service, instance, variant = "" }: ServiceName): string {
  return `${service}/${instance}${variant}`;
}

export function nodeOf(broker: BrokerConfig): string {
  return broker.node ?? (isLocal(broker.url) ? hostName() : new URL(broker.url).hostname);
}

export function brokerNaming(broker: BrokerConfig): ServiceName {
  return { service: broker.type, instance: broker.cluster ? `${broker.cluster}/${nodeOf(broker)}` : nodeOf(broker) };
}

export function scrapeNaming({ name, url, instance = defaultInstance(url), variant }: ScrapeConfig): ServiceName {
  return { service: name, instance, ...(variant && { variant }) };
}

/** A loopback address would be the same on every host of a fleet, so the host's name is used instead. */
function defaultInstance(url: string | undefined): string {
  if (url === undefined) return hostName();
  const { hostname: host, port, protocol } = new URL(url);
  return `${isLocal(url) ? hostName() : host}:${port || (protocol === "https:" ? 443 : 80)}`;
}
