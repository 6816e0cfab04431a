/**
 * Collects the metrics of single clients. Client names contain a process id and a random suffix, so only the top
 * `clients.max` clients get series.
 */
import { solace } from "../../../catalog/solace.js";
import type { Labels } from "../../../model/metric.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import { clientTables } from "../mapping/clients.js";
import { reportValues } from "../mapping/report.js";
import { readerOf, type Values } from "../mapping/values.js";
import type { Collector, Poll } from "../semp/poll.js";
import { clients, listings, type Listing } from "../semp/requests.js";
import type { FieldSelection, Part } from "../semp/parsed-page.js";
import { TopItems } from "./top-items.js";

/**
 * A client that has series loses them only to a client that is this many times busier, so that clients with similar
 * load do not swap places in every collection.
 */
const HYSTERESIS = 1.25;
const CLIENTS_PER_CHUNK = 200;

interface Ranking extends Pick<FieldSelection, "parts"> {
  readonly listing: Listing;
  readonly table: keyof typeof clientTables;
  /** The label that tells apart a client's several buffers or flows, such as `priority`. */
  readonly partLabel?: string;
  /**
   * Computes how busy a client is from its values, or from those of one of its buffers or flows. A client with several
   * of those is ranked by the busiest.
   */
  readonly load: (values: Values) => number;
}

interface Chosen {
  readonly key: string;
  readonly labels: Labels;
  readonly parts: readonly Part[];
}

/** Lists all clients, and reports the top `clients.max` of them. */
class TopClients {
  #kept = new Set<string>();

  constructor(private readonly ranking: Ranking) {}

  async collect(poll: Poll, each?: (vhost: string, slow: boolean) => void): Promise<Chosen[]> {
    const { listing, table, parts: partsAt, partLabel, load } = this.ranking;
    const top = new TopItems<Chosen>(poll.config.clients.max);
    const columns = { table, parts: partsAt, texts: ["slow-subscriber", "client-username", "owner"] };
    await poll.values(listing, columns, ({ vhost, name, key }, parts, [marked, user, username = user]) => {
      const slow = marked === "true";
      each?.(vhost, slow);
      if (parts.length === 0) return;
      const kept = this.#kept.has(key);
      const highestLoad = parts.reduce((highest, { values }) => Math.max(highest, load(values) || 0), 0);
      const labels = { vhost, client: name, ...(username && { client_username: username }) };
      top.offer({ key, labels, parts }, Number(slow), highestLoad * (kept ? HYSTERESIS : 1), Number(kept));
    });
    const { best } = top;
    this.#kept = new Set(best.map(({ key }) => key));
    await forEachChunkAsync(best.length, CLIENTS_PER_CHUNK, (from, to) => {
      for (const { labels, parts } of best.slice(from, to)) {
        for (const { name = "", values } of parts) {
          reportValues(poll.out, clientTables[table], values, partLabel ? { ...labels, [partLabel]: name } : labels);
        }
      }
    });
    return best;
  }
}

function topClients(ranking: Ranking): Collector {
  const top = new TopClients(ranking);
  return (poll) => top.collect(poll);
}

export function clientsCollector(): Collector {
  const messages = readerOf(clientTables.client, solace.client.rates.averageMessages);
  const bytes = readerOf(clientTables.client, solace.client.rates.averageBytes);
  // The broker rounds message rates to whole numbers, so the byte rate ranks the clients that send less than one
  // message a second.
  const load = (values: Values): number => messages(values) + (bytes(values) || 0) / 2 ** 20;
  const top = new TopClients({ listing: clients("stats"), table: "client", load });
  return async (poll) => {
    const { out } = poll;
    const chosen = await top.collect(poll, (vhost, slow) => {
      const labels = out.labelSet({ vhost });
      out.sum(solace.vpnSlowClients, Number(slow), labels);
      out.sum(solace.vpnOmittedClients, 1, labels);
    });
    for (const { labels } of chosen) out.sum(solace.vpnOmittedClients, -1, { vhost: labels.vhost! });
  };
}

export const BUFFERS = { table: "clientBuffer", parts: { path: "client-queue", name: "queue-priority" } } as const;

export function buffersCollector(): Collector {
  const usage = readerOf(clientTables.clientBuffer, solace.bufferUsage);
  const peak = readerOf(clientTables.clientBuffer, solace.bufferPeak);
  const size = readerOf(clientTables.clientBuffer, solace.bufferSize);
  // Most buffers are empty, so the high-water mark breaks the ties between them.
  const load = (values: Values): number => (usage(values) + peak(values) / 100) / (size(values) || Infinity);
  return topClients({ ...BUFFERS, listing: clients("stats queues"), partLabel: "priority", load });
}

export const connectionsCollector = (): Collector =>
  topClients({
    listing: clients("connections"),
    table: "clientConnection",
    parts: { path: "connection", name: "protocol" },
    load: readerOf(clientTables.clientConnection, solace.connectionQueued),
  });

export const flowsCollector = (): Collector =>
  topClients({
    listing: clients("message-spool-stats"),
    table: "clientFlow",
    // The other elements at this path have no flow id, and none of the table's fields.
    parts: { path: "message-spool-stats/*/*", name: "flow-id" },
    partLabel: "subject",
    load: readerOf(clientTables.clientFlow, solace.flowMessages),
  });

export const bindingsCollector = (): Collector =>
  topClients({
    listing: listings.clientBindings,
    table: "clientBinding",
    parts: { path: "message-spool/flows-to-client/flow", name: "name" },
    partLabel: "subject",
    load: () => 0,
  });

export const mqttCollector = (): Collector =>
  topClients({
    listing: listings.mqttSessions,
    table: "mqttSession",
    load: readerOf(clientTables.mqttSession, solace.mqttSubscriptions),
  });
