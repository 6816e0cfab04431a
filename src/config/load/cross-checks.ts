/** Finds conflicts between settings that are each valid alone, such as two brokers with the same name. */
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

/**
 * The parts of a configuration that passed schema validation. An invalid list entry is `undefined`, so that the other
 * entries keep their indexes for error messages.
 */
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
    ...duplicateIdentities(config),
    ...pushesWithoutToken(config),
    ...duplicateExporterNames(config),
    ...receiverFaults(config.receivers, kinds.receivers, config.server, destinations),
  ];
}

function duplicateIdentities({ brokers, scrapes, host }: ValidParts): Fault[] {
  const usedBy = new Map([[`brokerscope/${hostname()}`, "the gateway's own metrics"]]);
  if (host) usedBy.set(`host/${hostname()}`, "the host's metrics");
  const claim = ({ service, instance }: ServiceName, path: Path, remedy: string): Fault[] => {
    const key = `${service}/${instance}`;
    const firstUser = usedBy.get(key);
    if (firstUser)
      return [{ path, message: `has the same identity (${key}) as ${firstUser}: give it its own ${remedy}` }];
    usedBy.set(key, formatPath(path));
    return [];
  };
  return [
    ...brokers.flatMap((broker, index) => (broker ? claim(brokerNaming(broker), ["brokers", index], "node") : [])),
    ...scrapes.flatMap((scrape, index) => (scrape ? claim(scrapeNaming(scrape), ["scrapes", index], "name") : [])),
  ];
}

function pushesWithoutToken({ scrapes, server }: ValidParts): Fault[] {
  if (!server || server.token || isLoopback(server.listen.host)) return [];
  const message = "would take pushes from anyone, since server.listen is not on loopback: set server.token";
  return scrapes.flatMap((scrape, index) => (scrape?.push ? [{ path: ["scrapes", index, "push"], message }] : []));
}

function duplicateExporterNames({ exporters = [] }: ValidParts): Fault[] {
  return exporters.flatMap(({ name }, index) => {
    const first = exporters.findIndex((other) => other.name === name);
    const message = `exporters[${first}] has this name too, and they cannot share a backlog`;
    return name !== undefined && first < index ? [{ path: ["exporters", index, "name"], message }] : [];
  });
}
