/** Clients. Their names hold a process id and a random suffix, so only the ones that matter most get series. */
import { inSlices } from "../../runtime/slices.js";
import { solace } from "../../catalog/solace.js";
import type { Table } from "./mapping/rows.js";
import { trafficTables } from "./mapping/traffic.js";
import type { Labels } from "../../model/metric.js";
import type { Poll } from "./poll.js";
import { reportValues, valueOf, valuesOf } from "./report.js";
import { named } from "./requests.js";
import { findAll, numberOf, textOf, wordOf, type Element } from "./xml.js";

/** `*` is the primary, backup or internal virtual router. */
const CLIENT = { objects: "*/client", vpn: "message-vpn", name: "name" };
/** A client that is exported gives way only to one that is this much busier, so near-ties do not swap each round. */
const STEADINESS = 1.25;
const CLIENTS_A_SLICE = 200;
const MESSAGE_RATE = { path: ["stats/average-ingress-rate-per-minute", "stats/average-egress-rate-per-minute"] };
const BYTE_RATE = { path: ["stats/average-ingress-byte-rate-per-minute", "stats/average-egress-byte-rate-per-minute"] };

interface Candidate {
  readonly key: string;
  readonly slow: boolean;
  readonly kept: boolean;
  readonly load: number;
  readonly readings: readonly { labels: Labels; values: (number | undefined)[] }[];
}

interface Ranking {
  readonly mode: string;
  readonly table: Table;
  readonly load: (client: Element) => number;
  /** The elements that the table reads, each with the labels that it adds. */
  readonly parts: (client: Element) => [Element, Labels][];
}

function byRank(a: Candidate, b: Candidate): number {
  return Number(b.slow) - Number(a.slow) || b.load - a.load || Number(b.kept) - Number(a.kept);
}

/** Walks all clients and reports the first `clients.max`, holding no more than twice that many at a time. */
class TopClients {
  #kept = new Set<string>();

  constructor(private readonly ranking: Ranking) {}

  async collect(poll: Poll, each?: (vhost: string, slow: boolean) => void): Promise<Candidate[]> {
    const { mode, table, load, parts } = this.ranking;
    const { max } = poll.config.clients;
    let best: Candidate[] = [];
    await poll.objects(named("client", mode), CLIENT, (element, vhost, client, key) => {
      const slow = wordOf(element, "slow-subscriber") === "true";
      const kept = this.#kept.has(key);
      const username = textOf(element, "client-username");
      const own = { vhost, client, ...(username && { client_username: username }) };
      const readings = parts(element).map(([part, labels]) => ({
        // Copied, since a string from a reply keeps part of the reply in memory.
        labels: structuredClone({ ...own, ...labels }),
        values: valuesOf(table, part),
      }));
      each?.(vhost, slow);
      best.push({ key, slow, kept, load: load(element) * (kept ? STEADINESS : 1), readings });
      if (best.length > 2 * max) best = best.sort(byRank).slice(0, max);
    });
    best = best.sort(byRank).slice(0, max);
    this.#kept = new Set(best.map(({ key }) => key));
    await inSlices(best.length, CLIENTS_A_SLICE, (from, to) => {
      for (const { labels, values } of best.slice(from, to).flatMap(({ readings }) => readings)) {
        reportValues(poll.out, table, values, labels);
      }
    });
    return best;
  }
}

export function clientsCollector(): (poll: Poll) => Promise<void> {
  const top = new TopClients({
    mode: "stats",
    table: trafficTables.client,
    // Message rates are whole numbers, so bytes decide among those under one message a second.
    load: (client) => (valueOf(MESSAGE_RATE, client) ?? 0) + (valueOf(BYTE_RATE, client) ?? 0) / 2 ** 20,
    parts: (client) => [[client, {}]],
  });
  return async (poll) => {
    const { out } = poll;
    const chosen = await top.collect(poll, (vhost, slow) => {
      const labels = out.labelSet({ vhost });
      out.sum(solace.vpnSlowClients, Number(slow), labels);
      out.sum(solace.vpnOmittedClients, 1, labels);
    });
    for (const { readings } of chosen) out.sum(solace.vpnOmittedClients, -1, { vhost: readings[0]!.labels.vhost! });
  };
}

/** How full a buffer is now, with its high-water mark to decide among the many that are empty. */
function fillOf(buffer: Element): number {
  const used = (numberOf(buffer, "length-work") ?? 0) + (numberOf(buffer, "high-water-mark-work") ?? 0) / 100;
  return used / (numberOf(buffer, "max-work") || Infinity);
}

export function buffersCollector(): (poll: Poll) => Promise<unknown> {
  const top = new TopClients({
    mode: "stats queues",
    table: trafficTables.clientBuffer,
    load: (client) => findAll(client, "client-queue").reduce((most, buffer) => Math.max(most, fillOf(buffer)), 0),
    parts: (client) =>
      findAll(client, "client-queue").map((buffer) => [buffer, { priority: wordOf(buffer, "queue-priority") ?? "" }]),
  });
  return (poll) => top.collect(poll);
}
