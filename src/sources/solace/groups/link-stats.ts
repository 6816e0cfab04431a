/** The traffic and discards of links. */
import type { Labels } from "../../../model/metric.js";
import type { Table } from "../mapping/fields.js";
import { linkTables } from "../mapping/links.js";
import { report } from "../mapping/report.js";
import type { Collector, Poll } from "../semp/poll.js";
import { bridges, listings, rdps, replications, requests, type Listing } from "../semp/requests.js";
import { textOf, wordOf, type Element } from "../xml/element.js";
import { replicates } from "./links.js";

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
