/** Queues and topic endpoints, which the broker describes alike. */
import { broker } from "../../catalog/broker.js";
import { nameFilter } from "../../model/patterns.js";
import type { Table } from "./mapping/rows.js";
import { QUEUE_READY, QUEUE_UNACKED, trafficTables } from "./mapping/traffic.js";
import type { Labels } from "../../model/metric.js";
import type { Poll } from "./poll.js";
import { report, valueOf } from "./report.js";
import { named } from "./requests.js";
import { find, wordOf, type Element } from "./xml.js";

/** A queue and a topic endpoint may have the same name, so one of them needs a label more. */
const KINDS = [
  { kind: "queue", labels: {} },
  { kind: "topic-endpoint", labels: { queue_type: "topic_endpoint" } },
] as const;

/** Visits each endpoint, with its labels unless the filters leave it out. Returns whether those were all of them. */
async function eachEndpoint(
  poll: Poll,
  mode: "detail" | "stats" | "rates",
  visit: (element: Element, labels: Labels | undefined, name: string) => void,
): Promise<boolean> {
  const wanted = nameFilter(poll.config.queues);
  let whole = true;
  for (const { kind, labels } of KINDS) {
    const listed = await poll.objects(
      named(kind, mode),
      { objects: `${kind}s/${kind}`, vpn: "info/message-vpn", name: "name" },
      (element, vhost, queue) =>
        visit(element, poll.wants(vhost) && wanted(queue) ? { vhost, queue, ...labels } : undefined, queue),
      mode === "detail",
    );
    whole &&= listed;
  }
  return whole;
}

function unhealthyState(info: Element | undefined): string | undefined {
  if (wordOf(info, "ingress-config-status") === "Down") return "closed";
  return wordOf(info, "egress-config-status") === "Down" ? "paused" : undefined;
}

export async function collectQueues(poll: Poll): Promise<void> {
  const { out } = poll;
  // One endpoint without a value makes its total NaN, which is then left out.
  const totals = { ready: 0, unacked: 0, queuesUnhealthy: 0 };
  const whole = await eachEndpoint(poll, "detail", (element, labels, name) => {
    const info = find(element, "info");
    if (labels) report(out, trafficTables.queue, info, labels);
    // A replay log is listed as a queue that is always shut down, and its messages wait for nobody.
    if (name.startsWith("#REPLAY_LOG_")) return;
    const state = unhealthyState(info);
    totals.ready += valueOf(QUEUE_READY, info) ?? NaN;
    totals.unacked += valueOf(QUEUE_UNACKED, info) ?? NaN;
    if (state) totals.queuesUnhealthy++;
    if (labels && state) out.add(broker.queueUnhealthy, 1, { ...labels, state });
  });
  if (!whole || out.skipped > 0) return;
  for (const total of ["ready", "unacked", "queuesUnhealthy"] as const) {
    if (!Number.isNaN(totals[total])) out.add(broker[total], totals[total]);
  }
}

function collector(mode: "stats" | "rates", table: Table, path: string): (poll: Poll) => Promise<unknown> {
  return (poll) =>
    eachEndpoint(poll, mode, (element, labels) => labels && report(poll.out, table, find(element, path), labels));
}

export const collectQueueStats = collector("stats", trafficTables.queueStats, "stats/message-spool-stats");
export const collectQueueRates = collector("rates", trafficTables.queueRates, "rates");
