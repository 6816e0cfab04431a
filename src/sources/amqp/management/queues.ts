/**
 * Collects `/api/queues`. One list of all queues provides their states, settings, counters and exact names. On a large
 * broker the list is fetched less often, to limit the broker's CPU load, and in between the queues that are most at
 * risk are fetched individually.
 */
import type { Topology } from "../../../model/topology.js";
import type { Collection } from "../../../store/collection.js";
import { numberAt, stringsOf, textAt } from "../../shared/json-fields.js";
import { QueueFilter } from "../../shared/queue-filter.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Account } from "../../shared/request-budget.js";
import type { SourceContext } from "../../source.js";
import type { AmqpConfig } from "../config.js";
import type { Call } from "../../shared/json-api.js";
import type { QueueApi } from "./queue-api.js";
import { QueueListing, type ListedQueue, type QueueItem, type QueueStatistics } from "./queue-listing.js";
import { queuesToRead } from "./queue-priorities.js";
import { QueueReport } from "./queue-report.js";
import { settingsOf } from "./queue-settings.js";
import type { ApiCache, ManagementSource } from "./source.js";
import { VhostAccess } from "./vhost-access.js";

/**
 * The shares of the broker's CPU allowance that go to listing all queues and to fetching single queues. Most other
 * lists have a share of 1.
 */
const WEIGHTS = { listing: 4, singleQueues: 4 };
/**
 * A list of queues without depths and counters changes little, so it is cached for longer the more queues it has, even
 * if the broker could afford another request.
 */
const REUSE = { msPerQueue: 5, maxMs: 50_000 };
/**
 * Single queues are fetched until their estimated CPU cost exceeds the broker's allowance by this much. The allowance
 * is shared out only among the kinds of request that have overspent, so stopping at the first overspend would permit
 * just one small request in each collection.
 */
const MAX_DEBT_MS = 15;
/** The most requests for single queues in one collection, which bounds how long the collection takes. */
const MAX_BATCHES = 50;

export class QueueWatcher {
  readonly #cache: ApiCache<QueueListing>;
  readonly #singleQueues: Account;
  readonly #access: VhostAccess;
  readonly #filter: QueueFilter;
  readonly #report: QueueReport;
  /** The last list of queues that was fetched successfully. Unlike the cached list, it is kept when a request fails. */
  #previous: QueueListing | undefined;

  constructor(
    private readonly api: QueueApi,
    private readonly source: ManagementSource,
    private readonly config: AmqpConfig,
    private readonly context: SourceContext,
  ) {
    this.#cache = source.cache(WEIGHTS.listing);
    this.#singleQueues = source.budget.open(WEIGHTS.singleQueues);
    this.#access = new VhostAccess(api.access, config.vhosts, context.clock);
    this.#filter = new QueueFilter(config.queues);
    this.#report = new QueueReport(api, (queue) => this.isWanted(queue), context);
    source.addTopology((): Topology => ({ queues: this.#previous?.definitions }));
  }

  /** The latest list of all queues. `undefined` until the first request has succeeded, and while requests fail. */
  get listing(): QueueListing | undefined {
    return this.#cache.latest;
  }

  /** Whether the `vhosts` and `queues` settings select this queue. */
  isWanted({ vhost, name }: QueueName): boolean {
    return this.watchesVhost(vhost) && this.#filter.passes(name);
  }

  watchesVhost(vhost: string): boolean {
    return this.config.vhosts?.includes(vhost) ?? true;
  }

  readonly collect = async (call: Call, out: Collection): Promise<void> => {
    const roundMs = this.context.clock.monotonic();
    const listing = await this.#list(call, false);
    await this.#readSingleQueues(call.chargedTo(this.#singleQueues), listing, roundMs);
    await this.#report.write(out, listing, this.source.topology());
    if (this.api.reportsDepths) for (const problem of this.#filter.problems()) out.warn(problem);
  };

  /**
   * The exact name of every queue that the user may see. The queues are listed again, unless requests have already cost
   * the broker far more CPU than is allowed.
   */
  readonly listNames = async (): Promise<QueueName[]> => (await this.#list(this.source.uncheckedCall(), true)).all();

  #list(call: Call, isUrgent: boolean): Promise<QueueListing> {
    const { role, starts } = this.context.resource;
    const version = JSON.stringify([role, starts.service, this.api.listingVersion?.()]);
    const isPacedByOperator = this.config.management?.interval !== undefined;
    const maxAgeMs = ({ hasStatistics, size }: QueueListing): number =>
      hasStatistics || isUrgent || isPacedByOperator ? 0 : Math.min(REUSE.maxMs, size * REUSE.msPerQueue);
    return this.#cache.get(call, { version, maxAgeMs, isUrgent }, (charged) => this.#readListing(charged));
  }

  async #readListing(call: Call): Promise<QueueListing> {
    const { api, context } = this;
    const listedMs = context.clock.now();
    const listing = new QueueListing(context.clock.monotonic(), api.listsStatistics(this.#previous?.size));
    // If the new list has no depths and counters, each queue keeps those from when it was last fetched individually, so
    // that the queue fetched longest ago can be fetched next.
    const earlier = listing.hasStatistics || api.hasCountersInMetrics?.() ? undefined : this.#previous;
    await api.list(call, listing.hasStatistics, (item) => {
      const queue = this.#queueOf(item, listing, listing.readMs);
      const statistics = earlier?.find(item)?.statistics;
      listing.set(statistics && !queue.statistics ? { ...queue, statistics } : queue);
    });
    await api.correctStates?.(call, listing);
    const { hidden, warning } = await this.#access.check(call, listing.vhosts);
    listing.warning = warning;
    listing.finish(listedMs, hidden);
    return (this.#previous = listing);
  }

  async #readSingleQueues(call: Call, listing: QueueListing, roundMs: number): Promise<void> {
    const { api, context } = this;
    if (call.account.debtMs > MAX_DEBT_MS) return;
    const wanted = queuesToRead(api, listing, context.resource, roundMs, MAX_BATCHES * api.batchSize);
    for (let from = 0; from < wanted.length && call.account.debtMs <= MAX_DEBT_MS; from += api.batchSize) {
      const readMs = context.clock.monotonic();
      const { found, missing } = await api.read(call, wanted.slice(from, from + api.batchSize));
      for (const queue of missing) listing.delete(queue);
      for (const item of found) {
        const queue = this.#queueOf(item, listing, readMs);
        if (queue.statistics) Object.assign(queue.statistics, await api.uncountedConsumersOf?.(call, item));
        listing.set(queue);
      }
    }
  }

  #queueOf(item: QueueItem, listing: QueueListing, readMs: number): ListedQueue {
    const { api } = this;
    // RabbitMQ takes the policy from a queue's statistics, which a queue that is down or has just moved does not have.
    const earlier = item.effective_policy_definition === undefined ? this.#previous?.find(item)?.settings : undefined;
    return {
      vhost: item.vhost,
      name: item.name,
      settings: earlier?.policy ? earlier : listing.shared(settingsOf(item, api.settingsRules(item))),
      leader: textAt(item, "leader"),
      members: stringsOf(item.members),
      node: textAt(item, "node"),
      consumers: numberAt(item, "consumers"),
      state: api.stateOf(item),
      statistics: this.#statisticsOf(item, readMs),
      labelSet: 0,
      labelSetGeneration: -1,
    };
  }

  #statisticsOf(item: QueueItem, readMs: number): QueueStatistics | undefined {
    const [ready, unacked] = [numberAt(item, "messages_ready"), numberAt(item, "messages_unacknowledged")];
    if (ready === undefined || unacked === undefined) return undefined;
    const readyBytes = numberAt(item, "message_bytes_ready");
    return { readMs, ready, unacked, readyBytes, counts: this.api.countsOf(item) };
  }
}
