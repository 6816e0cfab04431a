/**
 * Merges the broker changes that several nodes have recorded into one list, and selects the changes that concern a
 * given queue, exchange or node.
 */
import type { Labels } from "../../model/metric.js";
import type { TimelineEntry } from "./change.js";
import type { ObservedEntry } from "./timeline.js";

/** Two gateways' clocks may differ by this much, and a change may take this long to reach every node. */
const TOLERANCE_MS = 5000;
const NODE_KINDS = ["role", "restart", "version"];

/**
 * Merges recorded changes into one list, newest first. A change that several nodes or gateways saw is listed once, as
 * it was first seen.
 */
export function mergeTimelines(entries: readonly ObservedEntry[]): TimelineEntry[] {
  const byContent = new Map<string, { entry: TimelineEntry; observers: Set<string> }[]>();
  for (const { observer, ...entry } of entries.toSorted((a, b) => a.timeMs - b.timeMs)) {
    const { kind, change, labels, count, text, timeMs, afterMs = timeMs } = entry;
    // Nodes are polled at different moments, so for a bulk change such as thousands of new queues, each node has its
    // own count and examples. Those are therefore left out of the comparison.
    const content = JSON.stringify([
      kind,
      change,
      count ? (labels.broker_cluster ?? labels.broker_node) : [labels, kind === "role" || text],
    ]);
    const alike = byContent.get(content) ?? [];
    byContent.set(content, alike);
    const same = alike.find(
      (one) =>
        afterMs <= one.entry.timeMs + TOLERANCE_MS &&
        // An identical record is a duplicate even from the same node. A gateway that is listed in its own `peers` gets
        // its own records twice until it has recognized itself.
        (!one.observers.has(observer) || (one.entry.timeMs === timeMs && one.entry.text === text)),
    );
    if (!same) alike.push({ entry, observers: new Set([observer]) });
    else {
      same.observers.add(observer);
      if ((count ?? 0) > (same.entry.count ?? 0)) same.entry = entry;
    }
  }
  const merged = [...byContent.values()].flatMap((alike) => alike.map(({ entry }) => entry));
  return merged.sort((a, b) => a.timeMs - b.timeMs).reverse();
}

/** Whether a recorded change is about this queue. */
export function concernsQueue({ labels, queues }: TimelineEntry, vhost: string | undefined, queue: string): boolean {
  const isInVhost = vhost === undefined || (labels.vhost ?? vhost) === vhost;
  return isInVhost && (labels.queue === queue || (queues?.includes(queue) ?? false));
}

/**
 * Whether a recorded change may explain an alert with these labels. A restart, upgrade or role change of a node may
 * explain any alert. For an alert that names no queue or exchange, so may a bulk change or a change to a policy.
 */
export function concernsSubject(entry: TimelineEntry, { vhost, queue, exchange }: Labels): boolean {
  const { kind, labels, count } = entry;
  if (NODE_KINDS.includes(kind)) return true;
  if (queue !== undefined) return concernsQueue(entry, vhost, queue);
  if (exchange !== undefined) return labels.exchange === exchange && (labels.vhost ?? vhost) === vhost;
  return count !== undefined || (kind === "policy" && labels.queue === undefined);
}
