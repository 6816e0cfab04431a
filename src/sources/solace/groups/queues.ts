/** Queues and topic endpoints, which the broker describes alike. */
import { broker } from "../../../catalog/broker.js";
import { internalQueues, solace } from "../../../catalog/solace.js";
import type { Labels } from "../../../model/metric.js";
import { nameFilter } from "../../../model/patterns.js";
import { reportValues } from "../mapping/report.js";
import { trafficTables } from "../mapping/traffic.js";
import { readerOf, type Values } from "../mapping/values.js";
import type { Identity, Poll } from "../semp/poll.js";
import { endpoints } from "../semp/requests.js";
import type { FieldSelection, ParsedPage } from "../semp/parsed-page.js";
import { ConsumerCounts, type Uncounted } from "./consumer-counts.js";
import { TopItems } from "./top-items.js";

const DETAIL = {
  table: "queue",
  texts: ["ingress-config-status", "egress-config-status", "reject-msg-to-sender-on-discard"].map(
    (name) => `info/${name}`,
  ),
} as const;
const MAX_HOLDERS = 3;

const readyIn = readerOf(trafficTables.queue, broker.queueReady);
const unackedIn = readerOf(trafficTables.queue, broker.queueUnacked);
const depthIn = readerOf(trafficTables.queue, broker.queueDepth);
const consumersIn = readerOf(trafficTables.queue, broker.queueConsumers);
const refusedIn = readerOf(trafficTables.queueStats, solace.queueDiscards, "ingress");

const isReplay = nameFilter({ include: internalQueues.replay, exclude: [] });
const isPartition = nameFilter({ include: internalQueues.partitions, exclude: [] });

interface Listed extends Omit<Identity, "vhost"> {
  readonly labels: Labels;
  /** The filters let it have series. */
  readonly wanted: boolean;
}

/** Reports each endpoint's table, and returns whether those were all of them. */
async function eachEndpoint(
  poll: Poll,
  mode: "detail" | "stats" | "rates",
  columns: FieldSelection & { table: keyof typeof trafficTables },
  visit?: (endpoint: Listed, values: Values, texts: ParsedPage["texts"]) => void,
): Promise<boolean> {
  const included = nameFilter(poll.config.queues);
  let whole = true;
  for (const kind of ["queue", "topic-endpoint"] as const) {
    const listed = await poll.values(
      endpoints(kind, mode),
      columns,
      ({ vhost, name, key }, parts, texts) => {
        const { values } = parts[0]!;
        // A queue and a topic endpoint may have the same name, so one of them needs a label more.
        const labels: Labels =
          kind === "queue" ? { vhost, queue: name } : { vhost, queue: name, queue_type: "topic_endpoint" };
        const wanted = poll.wants(vhost) && included(name);
        if (wanted) reportValues(poll.out, trafficTables[columns.table], values, labels);
        visit?.({ name, key: kind + key, labels, wanted }, values, texts);
      },
      { forTotals: mode === "detail" },
    );
    whole &&= listed;
  }
  return whole;
}

const isShut = (status: string | undefined): boolean => status !== undefined && !/^\s*(?:Up\s*|-|N\/A)?$/.test(status);

/** The three listings of endpoints, and what one of them tells another. */
export class Queues {
  /** The endpoints with the most unacknowledged messages. */
  holders: Labels[] = [];
  /** The endpoints that do not tell a sender whose message they refuse. */
  #silent = new Set<string>();
  readonly #consumers = new ConsumerCounts();

  readonly collectDepths = async (poll: Poll): Promise<void> => {
    const { out } = poll;
    const silent = new Set<string>();
    const holders = new TopItems<Labels>(MAX_HOLDERS);
    const uncounted: Uncounted[] = [];
    // One endpoint without a value makes its total NaN, which is then left out.
    const totals = { ready: 0, unacked: 0, queuesUnhealthy: 0 };
    const whole = await eachEndpoint(poll, "detail", DETAIL, (endpoint, values, [ingress, egress, rejects]) => {
      const { name, key, labels, wanted } = endpoint;
      const internal = name.startsWith("#");
      if (internal && isReplay(name)) return;
      const state = isShut(ingress) ? "closed" : isShut(egress) ? "paused" : undefined;
      if (state) totals.queuesUnhealthy++;
      if (wanted && state) out.add(broker.queueUnhealthy, 1, { ...labels, state });
      if (wanted && rejects === "No") silent.add(key);
      if (internal && isPartition(name)) return;
      const unacked = unackedIn(values);
      totals.ready += readyIn(values);
      totals.unacked += unacked;
      if (wanted && unacked > 0) holders.offer(labels, unacked);
      if (wanted && poll.node.limited && Number.isNaN(consumersIn(values)) && depthIn(values) > 0)
        uncounted.push({ key, labels, depth: depthIn(values), unacked });
    });
    this.#silent = silent;
    this.holders = holders.best;
    await this.#consumers.report(poll, uncounted);
    if (!whole || out.skipped > 0) return;
    for (const total of ["ready", "unacked", "queuesUnhealthy"] as const) {
      if (!Number.isNaN(totals[total])) out.add(broker[total], totals[total]);
    }
  };

  readonly collectStats = (poll: Poll): Promise<unknown> =>
    eachEndpoint(poll, "stats", { table: "queueStats" }, ({ key, labels }, values) => {
      if (this.#silent.size === 0 || !this.#silent.has(key)) return;
      const lost = refusedIn(values);
      if (!Number.isNaN(lost)) poll.out.add(solace.queueLost, lost, labels);
    });

  readonly collectRates = (poll: Poll): Promise<unknown> => eachEndpoint(poll, "rates", { table: "queueRates" });
}
