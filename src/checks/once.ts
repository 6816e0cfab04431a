/**
 * PromQL that counts each queue once. When a host dies together with its gateway, no stale markers are sent for its
 * series. A backend then keeps them for five minutes, beside the series of the node that has taken over its queues.
 */
import { aggregate, onResource } from "./promql.js";

/** Builds a selector of one metric from further label matchers. */
export type Select = (...matchers: string[]) => string;

const QUEUE = ["vhost", "queue", "queue_type"];
const NAMED = 'broker_cluster!=""';
const SERVING_ALONE = 'broker_role=~"leader|active"';

/** The nodes that reported more often than once a minute in the last ten minutes, but not in the last minute. */
export const SILENT_NODES =
  `${aggregate("sum", "count_over_time(broker_up[10m])")} > 12 ` +
  `unless ${onResource([])} count_over_time(broker_up[1m])`;

export function unlessSilent(expression: string): string {
  return `(${expression} unless ${onResource([])} (${SILENT_NODES}))`;
}

export interface CountingOnce {
  /** For each queue, only the series of the node in its cluster that reported the queue last. */
  readonly queues: (select: Select) => string;
  /**
   * Builds PromQL for each cluster's total of a metric. In a cluster with a leader, the total is that of the leader
   * that reported last. Where all nodes serve clients, it is the sum of the nodes' totals, minus the duplicates of
   * queues that two nodes report.
   */
  readonly total: (ofNode: Select, ofQueue: Select) => string;
}

/** @param cluster The labels that tell apart clusters that have the same name. */
export function countingOnce(cluster: readonly string[] = []): CountingOnce {
  const by = (...labels: string[]): string => `by (${[...cluster, "broker_cluster", ...labels].join(", ")})`;
  const latest = (selector: string, ...labels: string[]): string =>
    `(${selector} and topk ${by("job", "service_name", ...labels)} (1, timestamp(${selector})))`;
  const unnamed = (select: Select): string => aggregate("max", select('broker_cluster=""'));
  return {
    queues: (select) => `(${latest(select(NAMED), ...QUEUE)} or ${unlessSilent(unnamed(select))})`,
    total(ofNode, ofQueue) {
      const sum = (expression: string): string => `sum ${by()} (${expression})`;
      const others = (select: Select): string => select(NAMED, SERVING_ALONE.replace("=~", "!~"));
      const live = (select: Select): string => unlessSilent(others(select));
      const once = `${live(ofQueue)} and ${latest(others(ofQueue), ...QUEUE)}`;
      const peers = `${sum(live(ofNode))} - ${sum(live(ofQueue))} + ${sum(once)}`;
      const leaders = sum(latest(ofNode(NAMED, SERVING_ALONE)));
      return `(${leaders} or (${peers}) or ${sum(live(ofNode))} or ${sum(unlessSilent(unnamed(ofNode)))})`;
    },
  };
}
