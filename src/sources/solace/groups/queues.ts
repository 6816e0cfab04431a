/** Reports the depths, counters and rates of queues and topic endpoints, which the broker describes alike. */
import { broker } from "../../../catalog/broker.js";
import { counting, queueCounters, queueSettings } from "../../../catalog/ledger-inputs.js";
import { internalQueues, solace, solaceInputs } from "../../../catalog/solace.js";
import { nameFilter } from "../../../model/patterns.js";
import type { Listing, QueueDefinition } from "../../../model/topology.js";
import type { Resource } from "../../../store/resource.js";
import { trafficTables } from "../mapping/traffic.js";
import { slotsOf } from "../mapping/values.js";
import type { Poll } from "../semp/poll.js";
import { ConsumerCounts, type Uncounted } from "./consumer-counts.js";
import { CounterListing } from "./counter-listing.js";
import type { EndpointListing } from "./endpoint-listing.js";
import type { EndpointRow } from "./endpoint-rows.js";
import { detailView, refusedIn, SLOT, TEXT } from "./endpoint-views.js";
import { FilteredListing } from "./filtered-listing.js";
import { reportSettings, settingsOf } from "./queue-settings.js";
import { RateListing } from "./rate-listing.js";

const isReplay = nameFilter({ include: internalQueues.replay, exclude: [] });
const isPartition = nameFilter({ include: internalQueues.partitions, exclude: [] });
const isShut = (status: string | undefined): boolean =>
  status !== undefined && status !== "Up" && !/^\s*(?:Up\s*|-|N\/A)?$/.test(status);

const STATS_SLOTS = slotsOf(trafficTables.queueStats);
/**
 * The names of the per-queue message counters, such as `published` and `expired`, that `show queue * stats` provides
 * for working out how messages entered and left each queue.
 */
const LEDGER_COUNTERS = Object.entries(queueCounters)
  .filter(([, counter]) => STATS_SLOTS.some(({ metric }) => metric === counter))
  .map(([name]) => name);

/**
 * Fetches the lists of queues and of topic endpoints from the broker, and calls `visit` for each queue and topic
 * endpoint.
 */
async function eachRow<Listed extends EndpointListing>(
  poll: Poll,
  listings: readonly Listed[],
  visit: (row: EndpointRow, listing: Listed) => void,
): Promise<void> {
  for (const listing of listings) await listing.read(poll);
  for (const listing of listings) await poll.forEach(listing.rows.values(), (row) => visit(row, listing));
}

/** Collects the depth, consumers and settings of each queue and topic endpoint (`show queue * detail`). */
export class QueueDepths {
  /** The queues of the latest full listing, or `undefined` before the first. */
  definitions: Listing<QueueDefinition> | undefined;
  readonly listings = [
    new FilteredListing("queue", detailView),
    new FilteredListing("topic-endpoint", detailView),
  ] as const;
  readonly #consumers = new ConsumerCounts();
  #definedMs = -Infinity;

  constructor(private readonly resource: Resource) {}

  readonly collect = async (poll: Poll): Promise<void> => {
    const { out } = poll;
    const [queues] = this.listings;
    const standbyVpns = new Set(this.resource.samples(solaceInputs.vpnStandby).map(({ labels }) => labels.vhost));
    const uncounted: Uncounted[] = [];
    // If one queue lacks a value, the node's total of that value becomes NaN and is not reported.
    const totals = { ready: 0, unacked: 0, queuesUnhealthy: 0 };
    let subscriptions = 0;

    await eachRow(poll, this.listings, (row) => {
      const { texts } = row;
      const { vhost, name, key, labels, wanted } = row.endpoint;
      const labelSet = wanted ? row.report(out) : -1;
      if (wanted) {
        reportSettings(out, row, labelSet, queues.rows);
        if (standbyVpns.has(vhost)) out.add(queueSettings.standby, 1, labelSet);
        subscriptions += Number(texts[TEXT.subscriptions]) || 0;
      }
      const internal = name.startsWith("#");
      if (internal && isReplay(name)) return;
      const state = isShut(texts[TEXT.ingress]) ? "closed" : isShut(texts[TEXT.egress]) ? "paused" : undefined;
      if (state) totals.queuesUnhealthy++;
      if (wanted && state) out.add(broker.queueUnhealthy, 1, { ...labels, state });
      if (internal && isPartition(name)) return;

      const [depth, unacked] = [row.get(SLOT.depth), row.get(SLOT.unacked)];
      totals.ready += row.get(SLOT.ready);
      totals.unacked += unacked;
      if (wanted && poll.node.limited && Number.isNaN(row.get(SLOT.consumers)) && depth > 0)
        uncounted.push({ key: `${labels.queue_type} ${key}`, labels, depth, unacked });
    });
    await this.#consumers.report(poll, uncounted);
    if (poll.wasRefused || out.skipped > 0) return;

    out.add(queueSettings.listedTime, queues.listedMs);
    out.add(solaceInputs.subscriptions, subscriptions);
    this.#define(poll);
    if (!poll.vpns(true).all) return;
    for (const total of ["ready", "unacked", "queuesUnhealthy"] as const) {
      if (!Number.isNaN(totals[total])) out.add(broker[total], totals[total]);
    }
  };

  #define({ session: { clock } }: Poll): void {
    const [{ rows, listedMs }] = this.listings;
    if (listedMs === this.#definedMs) return;
    this.#definedMs = listedMs;
    const items = {
      *[Symbol.iterator](): Iterator<QueueDefinition> {
        for (const row of rows.values()) {
          const { vhost, name, wanted } = row.endpoint;
          if (wanted) yield { vhost, name, settings: settingsOf(row) };
        }
      },
    };
    this.definitions = { listedMs: clock.now() - (clock.monotonic() - listedMs), items };
  }
}

/**
 * Collects `show queue * stats`, for the exported counters and for working out how messages entered and left each
 * queue.
 */
export function statsCollector(depths: QueueDepths): (poll: Poll) => Promise<void> {
  const listings = depths.listings.map((listing) => new CounterListing(listing));
  return async (poll) => {
    const { out, session } = poll;
    const startedMs = session.clock.monotonic();
    await eachRow(poll, listings, (row, listing) => {
      const { name, wanted } = row.endpoint;
      if (!wanted) return;
      const labelSet = row.report(out);
      const lost = listing.dropsSilently(row) && !isReplay(name) ? refusedIn(row.values()) : NaN;
      if (!Number.isNaN(lost)) out.add(solace.queueLost, lost, labelSet);
    });
    for (const counter of LEDGER_COUNTERS) out.add(counting.zeroIfAbsent, 1, { counter });
    // The queue depths come from other SEMP replies, so they and these counters can be as far apart in time as this
    // listing took. Record that, since the queue checks compare the two.
    out.add(counting.delay, (session.clock.monotonic() - startedMs) / 1000);
  };
}

export function ratesCollector(depths: QueueDepths): (poll: Poll) => Promise<void> {
  const listings = depths.listings.map((listing) => new RateListing(listing));
  return (poll) =>
    eachRow(poll, listings, (row) => {
      if (row.endpoint.wanted) row.report(poll.out);
    });
}
