import { broker } from "../../../catalog/broker.js";
import type { Problem } from "../../../model/errors.js";
import type { Labels, Metric } from "../../../model/metric.js";
import { nameFilter } from "../../../model/patterns.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import type { Collection } from "../../../store/collection.js";
import type { SourceContext } from "../../source.js";
import type { AmqpConfig } from "../config.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Ask, Call } from "./api.js";
import type { Cache } from "../../shared/cache.js";
import type { QueueListing } from "./queue-listing.js";
import type { ManagementSource } from "./source.js";
import type { VhostAccess } from "./vhost-access.js";

/** A list of 100,000 queues costs the broker seconds, so a long list serves for several rounds. */
export const BRISK = { msPerQueue: 5, mostMs: 50_000 };
const SLICE = 5000;

/** How one broker's queues are listed. */
export interface QueueLister {
  readonly access: VhostAccess;
  list(call: Call): Promise<QueueListing>;
  /** How long a list serves while no queue is unhealthy. */
  calmPace(): typeof BRISK;
  /** What a list depends on, besides the node's role and start. */
  term?(): unknown;
  /** The metric that marks a stream which the broker's own metrics do not, or `undefined` if they do. */
  streamMark(stream: QueueName & { node: unknown }): Metric | undefined;
}

/** Reports unhealthy queues and streams, and keeps the list for those who work from it. */
export class QueueStates {
  readonly #kept: Cache<{ listing: QueueListing; warning: Problem | undefined }>;
  readonly #isWanted: (queue: QueueName) => boolean;

  constructor(
    private readonly lister: QueueLister,
    { vhosts, queues }: AmqpConfig,
    private readonly context: SourceContext,
    source: ManagementSource,
  ) {
    const passes = nameFilter(queues);
    this.#isWanted = ({ vhost, name }) => (vhosts?.includes(vhost) ?? true) && passes(name);
    this.#kept = source.keep(({ listing }) => {
      const { msPerQueue, mostMs } = listing.unhealthy.size > 0 ? BRISK : lister.calmPace();
      return Math.min(mostMs, listing.count * msPerQueue);
    });
  }

  get listing(): QueueListing | undefined {
    return this.#kept.latest?.listing;
  }

  readonly ask: Ask = async (call, out) => {
    const { lister } = this;
    const { role, starts } = this.context.resource;
    const { listing, warning } = await this.#kept.get(
      async () => {
        const fresh = await lister.list(call);
        return { listing: fresh, warning: await lister.access.check(call, fresh.vhosts) };
      },
      JSON.stringify([role, starts.service, lister.term?.()]),
    );

    const { unhealthy, streams } = listing;
    if (warning) out.warn(warning);
    // With a vhost hidden, a count above zero is still worth an alert, but zero would be a guess.
    if (!warning || unhealthy.size > 0) out.add(broker.queuesUnhealthy, unhealthy.size);
    await this.#mark(out, [...unhealthy.values()], ({ state }) => [broker.queueUnhealthy, { state }]);
    await this.#mark(out, [...streams.values()], (stream) => [lister.streamMark(stream), { queue_type: "stream" }]);
  };

  #mark<Queue extends QueueName>(
    out: Collection,
    queues: readonly Queue[],
    markOf: (queue: Queue) => [Metric | undefined, Labels],
  ): Promise<void> {
    return forEachChunkAsync(queues.length, SLICE, (from, to) => {
      for (const queue of queues.slice(from, to)) {
        const [metric, labels] = markOf(queue);
        if (metric && this.#isWanted(queue)) out.add(metric, 1, { vhost: queue.vhost, queue: queue.name, ...labels });
      }
    });
  }
}
