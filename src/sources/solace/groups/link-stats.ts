/** The traffic and discards of links. */
import type { Labels } from "../../../model/metric.js";
import type { Table } from "../mapping/fields.js";
import { linkTables } from "../mapping/links.js";
import { report } from "../mapping/report.js";
import type { Collector, Poll } from "../semp/poll.js";
import {
  bridges,
  clientsStartingWith,
  dmrChannels,
  listings,
  rdps,
  replications,
  requests,
  type Listing,
} from "../semp/requests.js";
import { findAll, textOf, wordOf, type Element } from "../xml/element.js";
import { eachDmrLink, replicates } from "./links.js";

function statsOf(kind: string, listing: Listing, table: Table, more?: (element: Element) => Labels): Collector {
  return (poll) =>
    poll.objects(listing, (element, { vhost, name }) => {
      if (kind === "replication" && !replicates(element)) return false;
      return report(poll.out, table, element, { kind, link: name, vhost, ...more?.(element) });
    });
}

export const collectBridgeStats = statsOf("bridge", bridges("stats"), linkTables.bridgeStats);
const rdpStats = statsOf("rdp", rdps("stats"), linkTables.rdpStats);
const consumerStats = statsOf("rdp", listings.restConsumers, linkTables.restConsumer, (consumer) => ({
  subject: textOf(consumer, "name") ?? "",
}));
const replicationStats = statsOf("replication", replications("stats"), linkTables.replicationStats);

/**
 * A DMR link has no counters of its own. It has a channel for each VPN, and the counters are those of each channel's
 * client.
 */
export async function collectDmrStats(poll: Poll): Promise<void> {
  const linkOf = new Map<string, string>();
  let prefix: string | undefined;
  await eachDmrLink(poll, dmrChannels(poll.config.page_size), (name, link) => {
    for (const channel of findAll(link, "channels/channel")) {
      const client = textOf(channel, "client-name");
      if (!client) continue;
      linkOf.set(JSON.stringify([textOf(channel, "vpn-name"), client]), name);
      prefix = sharedStart(prefix ?? client, client);
    }
  });
  if (prefix === undefined) return;
  await poll.objects(clientsStartingWith(prefix), (client, { vhost, name }) => {
    const link = linkOf.get(JSON.stringify([vhost, name]));
    if (link !== undefined) report(poll.out, linkTables.dmrChannel, client, { kind: "dmr", link, vhost });
  });
}

function sharedStart(a: string, b: string): string {
  const [first, second] = [[...a], [...b]];
  const differs = first.findIndex((character, at) => character !== second[at]);
  return differs < 0 ? a : first.slice(0, differs).join("");
}

export async function collectRdpStats(poll: Poll): Promise<void> {
  await rdpStats(poll);
  await consumerStats(poll);
}

export async function collectReplicationStats(poll: Poll): Promise<void> {
  await replicationStats(poll);
  const totals = await poll.ask(requests.replication);
  if (wordOf(totals, "mate/router-name") !== undefined) report(poll.out, linkTables.replicationTotals, totals);
  else if (totals) poll.unused(requests.replication);
}
