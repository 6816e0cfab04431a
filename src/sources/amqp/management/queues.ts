import type { Problem } from "../../../model/errors.js";
import { nameFilter } from "../../../model/patterns.js";
import { inSlices } from "../../../runtime/slices.js";
import type { AmqpConfig } from "../config.js";
import type { HttpClient } from "../../../runtime/http/client.js";
import { broker } from "../../../catalog/broker.js";
import type { Collection } from "../../../store/collection.js";
import type { Labels, Metric } from "../../../model/metric.js";
import type { SourceContext } from "../../source.js";
import type { Ask } from "./api.js";
import { isServing } from "./own-node.js";
import type { QueueName } from "./queue-names.js";
import { lavinmqQueueStates, rabbitmqQueueStates, type QueueStates } from "./queue-states.js";
import { streamMark } from "./streams.js";
import { VhostAccess } from "./vhost-access.js";

/** A list of 100,000 queues costs the broker seconds, so a long list serves for several rounds: a minute at most. */
const REUSE = { msPerQueue: 0.5, mostMs: 50_000 };
const SLICE = 5000;

interface Listing {
  readonly states: QueueStates;
  readonly warning: Problem | undefined;
  readonly untilMs: number;
  /** The node's role and start when the list was made. After a restart or a failover it is void. */
  readonly term: string;
}

/** Reports unhealthy queues, and the streams that `/metrics` does not mark. */
export function askQueues(config: AmqpConfig, { resource, clock }: SourceContext): Ask {
  const access = new VhostAccess(config, clock);
  const passes = nameFilter(config.queues);
  const vhosts = new Set(config.vhosts);
  const reuses = config.management?.interval === undefined;
  let listing: Listing | undefined;

  async function list(client: HttpClient, signal: AbortSignal, term: string): Promise<Listing> {
    const startedMs = clock.monotonic();
    const states = await (config.type === "lavinmq"
      ? lavinmqQueueStates(client, signal)
      : rabbitmqQueueStates(client, signal, resource));
    const warning = await access.check(client, states.vhosts, signal);
    const reuseMs = reuses ? Math.min(REUSE.mostMs, states.count * REUSE.msPerQueue) : 0;
    return { states, warning, untilMs: startedMs + reuseMs, term };
  }

  function mark<Queue extends QueueName>(
    out: Collection,
    metric: Metric,
    queues: readonly Queue[],
    labelsOf: (queue: Queue) => Labels,
  ): Promise<void> {
    return inSlices(queues.length, SLICE, (from, to) => {
      for (const queue of queues.slice(from, to)) {
        const { vhost, name } = queue;
        if ((vhosts.size === 0 || vhosts.has(vhost)) && passes(name))
          out.add(metric, 1, { vhost, queue: name, ...labelsOf(queue) });
      }
    });
  }

  return async (client, out, signal) => {
    if (config.type === "lavinmq" && !isServing(resource)) return;
    const term = `${resource.role} ${resource.starts.service}`;
    if (listing?.term !== term || clock.monotonic() >= listing.untilMs) listing = await list(client, signal, term);

    const { unhealthy, streams } = listing.states;
    if (listing.warning) out.warn(listing.warning);
    // With a vhost hidden, a count above zero is still worth an alert, but zero would be a guess.
    if (!listing.warning || unhealthy.size > 0) out.add(broker.queuesUnhealthy, unhealthy.size);
    await mark(out, broker.queueUnhealthy, [...unhealthy.values()], ({ state }) => ({ state }));
    await mark(out, streamMark(config), streams, () => ({ queue_type: "stream" }));
  };
}
