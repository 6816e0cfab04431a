/**
 * Turns the management API's list of queues into series: the exported states and counters, and the internal values from
 * which the gateway computes how each queue's messages left it.
 */
import { broker } from "../../../catalog/broker.js";
import { markIncomplete } from "../../../catalog/checks.js";
import { counting, queueCounters, queueReading, queueSettings } from "../../../catalog/ledger-inputs.js";
import type { Topology } from "../../../model/topology.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { SourceContext } from "../../source.js";
import { normalized } from "../translator.js";
import { DeadLetterRoutes } from "../../shared/dead-letter-routes.js";
import type { QueueApi } from "./queue-api.js";
import { labelSetOf, type ListedQueue, type QueueListing, type QueueStatistics } from "./queue-listing.js";

const CHUNK_QUEUES = 2000;
const LEDGER_COUNTERS = ["published", "consumed", "delivered", "redelivered", "polls"] as const;

export class QueueReport {
  /** Whether any queue has had counters. RabbitMQ gives none with `rates_mode = none`, which must not read as zero. */
  #keepsCounters = false;
  readonly #routes = new DeadLetterRoutes();

  constructor(
    private readonly api: QueueApi,
    private readonly isWanted: (queue: QueueName) => boolean,
    private readonly context: SourceContext,
  ) {}

  async write(out: Collection, listing: QueueListing, topology: Topology): Promise<void> {
    const { api } = this;
    const queues = listing.all();
    this.#keepsCounters ||= queues.some(({ statistics }) => statistics?.counts);
    const routes = this.#routes;
    routes.update(topology);
    const naming = api.reportsDepths ? "normalized" : this.context.settings.naming;
    // If the list of all queues has no counters, none are exported, because a queue's counters would then stand still
    // whenever the queue is not fetched individually.
    const exported = (listing.hasStatistics ? api.exportedCounters() : []).map(
      ([metric, key]) => [normalized(metric, naming), key] as const,
    );
    const uncounted = api.uncountedConsumers?.();
    const hasCountersInMetrics = api.hasCountersInMetrics?.() ?? false;
    const reportExtras = api.extraReporter(out);

    await forEachChunkAsync(queues.length, CHUNK_QUEUES, (from, to) => {
      for (let index = from; index < to; index++) {
        const queue = queues[index]!;
        const { vhost, name, state, statistics } = queue;
        reportRoutes(out, queue, routes);
        if (!this.isWanted(queue)) continue;
        if (state) out.add(broker.queueUnhealthy, 1, { vhost, queue: name, state });
        if (!api.isHere(queue)) continue;
        reportSettings(out, queue, routes);
        reportExtras(queue);
        if (!statistics) continue;
        const labelSet = labelSetOf(out, queue);
        if (statistics.counts) for (const [metric, key] of exported) out.add(metric, statistics.counts[key], labelSet);
        const uncountedConsumers = statistics.uncountedConsumers ?? uncounted?.count(queue) ?? 0;
        if (this.#keepsCounters && (!hasCountersInMetrics || uncountedConsumers > 0)) {
          reportReading(out, statistics, uncountedConsumers, labelSet);
        }
      }
    });
    this.#reportTotals(out, listing, queues);
  }

  #reportTotals(out: Collection, { warning, readMs }: QueueListing, queues: readonly ListedQueue[]): void {
    const unhealthy = queues.reduce((count, { state }) => count + (state ? 1 : 0), 0);
    // If the user cannot see some vhost, a count of unhealthy queues above zero is still worth an alert, but zero would
    // be a guess and is not reported.
    if (!warning || unhealthy > 0) out.add(broker.queuesUnhealthy, unhealthy);
    if (warning) {
      out.warn(warning);
      markIncomplete(out, broker.queueUnhealthy, "a management user who may see every vhost");
    } else out.add(queueSettings.listedTime, readMs);
    if (!this.#keepsCounters) return;
    for (const counter of LEDGER_COUNTERS) out.add(counting.zeroIfAbsent, 1, { counter });
    this.api.describeCounters?.(out);
  }
}

/**
 * Reports one queue's depth and message counters. Counters that are zero are left out, so that a quiet queue has few
 * series.
 */
function reportReading(out: Collection, statistics: QueueStatistics, uncounted: number, labelSet: LabelSet): void {
  const { ready, unacked, readMs, counts } = statistics;
  out.add(queueReading.depth, ready + unacked, labelSet);
  out.add(queueReading.unacked, unacked, labelSet);
  out.add(queueReading.time, readMs, labelSet);
  if (uncounted > 0) {
    out.add(queueReading.uncountedConsumers, uncounted, labelSet);
    out.add(queueReading.uncountedProgress, statistics.uncountedProgress, labelSet);
  }
  if (!counts) return;
  for (const counter of LEDGER_COUNTERS) out.add(queueCounters[counter], counts[counter] || undefined, labelSet);
  out.add(queueCounters.rejected, counts.rejected || undefined, labelSet);
}

function reportSettings(out: Collection, queue: ListedQueue, routes: DeadLetterRoutes): void {
  const { type, internal, maxLength, maxBytes, overflow, messageTtlMs, deliveryLimit, deadLetterExchange } =
    queue.settings;
  const hasAny =
    internal || (maxLength ?? maxBytes ?? messageTtlMs ?? deliveryLimit ?? deadLetterExchange) !== undefined;
  // The limits of a stream are its retention, and what they remove is not lost.
  if (!hasAny || type === "stream") return;
  const labelSet = labelSetOf(out, queue);
  out.add(queueSettings.maxLength, maxLength, labelSet);
  out.add(queueSettings.maxBytes, maxBytes, labelSet);
  if (maxBytes !== undefined) out.add(queueSettings.bytes, queue.statistics?.readyBytes, labelSet);
  if (overflow) out.add(queueSettings.refusesWhenFull, 1, labelSet);
  if (messageTtlMs !== undefined) out.add(queueSettings.messageTtl, messageTtlMs / 1000, labelSet);
  out.add(queueSettings.deliveryLimit, deliveryLimit, labelSet);
  if (deadLetterExchange !== undefined)
    out.add(queueSettings.deadLetters, Number(!routes.leadsNowhere(queue)), labelSet);
  if (internal) out.add(queueSettings.internal, 1, labelSet);
}

function reportRoutes(out: Collection, queue: ListedQueue, routes: DeadLetterRoutes): void {
  if (queue.settings.deadLetterExchange === undefined) return;
  for (const target of routes.targetsOf(queue)) {
    out.add(queueSettings.deadLetterRoute, 1, { vhost: queue.vhost, queue: queue.name, target });
  }
}
