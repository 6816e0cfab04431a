/** Faults that lie between keys that are each valid. */
import { hostname } from "node:os";
import type { Kinds } from "../kinds.js";
import { isLoopback } from "../../model/address.js";
import { receiverFaults } from "../../receivers/faults.js";
import type { ReceiverConfig } from "../../receivers/receiver.js";
import { formatPath, type Fault, type Path } from "../../schema/faults.js";
import type { BrokerConfig } from "../../sources/broker-config.js";
import { brokerNaming, scrapeNaming, type ServiceName } from "../../sources/identity.js";
import type { Config } from "../schema.js";
import type { ScrapeConfig } from "../../sources/scrape/config.js";

/** The parts of a configuration that passed the schema, with a hole for each that did not. */
export interface ValidParts extends Partial<Pick<Config, "host" | "server" | "exporters">> {
  brokers: readonly (BrokerConfig | undefined)[];
  scrapes: readonly (ScrapeConfig | undefined)[];
  receivers: readonly (ReceiverConfig | undefined)[];
}

export function crossCheck(config: ValidParts, kinds: Kinds): Fault[] {
  const destinations = (config.exporters ?? []).map(
    (exporter) => kinds.protocols.find(({ type }) => type === exporter.type)!.destination(exporter).url,
  );
  return [
    ...sharedIdentities(config),
    ...unguardedPushes(config),
    ...sharedExporterNames(config),
    ...receiverFaults(config.receivers, kinds.receivers, config.server, destinations),
  ];
}

function sharedIdentities({ brokers, scrapes, host }: ValidParts): Fault[] {
  const owners = new Map([[`brokerscope/${hostname()}`, "the gateway's own metrics"]]);
  if (host) owners.set(`host/${hostname()}`, "the host's metrics");
  const claim = ({ service, instance }: ServiceName, path: Path, remedy: string): Fault[] => {
    const key = `${service}/${instance}`;
    const owner = owners.get(key);
    if (owner) return [{ path, message: `has the same identity (${key}) as ${owner}: give it its own ${remedy}` }];
    owners.set(key, formatPath(path));
    return [];
  };
  return [
    ...brokers.flatMap((broker, index) => (broker ? claim(brokerNaming(broker), ["brokers", index], "node") : [])),
    ...scrapes.flatMap((scrape, index) => (scrape ? claim(scrapeNaming(scrape), ["scrapes", index], "name") : [])),
  ];
}

function unguardedPushes({ scrapes, server }: ValidParts): Fault[] {
  if (!server || server.token || isLoopback(server.listen.host)) return [];
  const message = "would take pushes from anyone, since server.listen is not on loopback: set server.token";
  return scrapes.flatMap((scrape, index) => (scrape?.push ? [{ path: ["scrapes", index, "push"], message }] : []));
}

function sharedExporterNames({ exporters = [] }: ValidParts): Fault[] {
  return exporters.flatMap(({ name }, index) => {
    const first = exporters.findIndex((other) => other.name === name);
    const message = `exporters[${first}] has this name too, and they cannot share a backlog`;
    return name !== undefined && first < index ? [{ path: ["exporters", index, "name"], message }] : [];
  });
}
