/**
 * One queue's depth, rates and waiting time, as the status page shows them in the list of queues and on the queue's own
 * page.
 */
import * as z from "zod";
import type { WatchedTarget } from "../../alerting/watched-target.js";
import { broker } from "../../catalog/broker.js";
import type { Gateway } from "../../gateway/gateway.js";
import { shownWaitTime, type QueueFigures } from "../../ledger/figures.js";
import { Ledger } from "../../ledger/ledger.js";
import { ownerFinder } from "../../process/owners.js";
import type { Column } from "../../store/column.js";
import type { TeamFinder } from "./queue-names.js";

/** The schema of a measured number, such as a rate. The field is left out of the JSON if its value is unknown. */
export const figure = z.number().optional();

export const queueRow = z.object({
  /** The broker's key in `/api/status`. */
  broker: z.string(),
  node: z.string(),
  cluster: z.string().optional(),
  vhost: z.string(),
  name: z.string(),
  /** `topic_endpoint` for a Solace topic endpoint, which may have the same name as a queue. */
  type: z.string().optional(),
  team: z.string().optional(),
  depth: z.number(),
  ready: figure,
  unacked: figure,
  consumers: figure,
  /** How long the oldest ready message has waited. The estimate is a lower bound. */
  waitSeconds: figure,
  /** The oldest message was there before the gateway began to watch, so `waitSeconds` may be far too low. */
  mayHaveWaitedLonger: z.boolean().optional(),
  /** The arrival, consumption and growth rates are in messages a second. */
  arrivalRate: figure,
  consumeRate: figure,
  growthRate: figure,
  /**
   * Set only if the latest scrape of the broker failed. The row then holds the last values seen, and this field says
   * when they were collected.
   */
  staleSinceMs: figure,
});

export type QueueRow = z.output<typeof queueRow>;

/**
 * Turns NaN and Infinity, which JSON cannot hold, into `undefined`. The queue statistics use NaN for "unknown" and
 * Infinity for "no limit".
 */
export function finite(value: number | undefined): number | undefined {
  return Number.isFinite(value) ? value : undefined;
}

export function nodeOf({ target }: WatchedTarget): string {
  return target.config.labels["broker.node"]!;
}

/**
 * The rates, waiting time and limits that the gateway has worked out for one queue. `column` holds the series of
 * `broker.queue.depth`, and `index` picks the queue's series.
 */
export function figuresAt({ target }: WatchedTarget, column: Column, index: number): QueueFigures | undefined {
  return Ledger.of(target.runner.resource)?.at(column, index);
}

const teamFinders = new WeakMap<object, TeamFinder>();

/**
 * Returns a function that finds the team that owns a queue. The function stays the same object until the configuration
 * is reloaded, so callers can cache its results.
 */
export function teamFinderOf({ config: { owners } }: Gateway): TeamFinder {
  if (!teamFinders.has(owners)) {
    const ownerOf = ownerFinder(owners);
    teamFinders.set(owners, (labels) => ownerOf(labels)?.team);
  }
  return teamFinders.get(owners)!;
}

export function queueRowAt(source: WatchedTarget, column: Column, index: number, teamOf: TeamFinder): QueueRow {
  const labels = column.labels(index);
  const isFresh = source.freshColumns(broker.queueDepth).some(({ table }) => table === column.table);
  const figures = isFresh ? figuresAt(source, column, index) : undefined;
  return {
    broker: source.target.runner.resource.key,
    node: nodeOf(source),
    cluster: source.cluster,
    vhost: labels.vhost ?? "",
    name: labels.queue!,
    type: labels.queue_type,
    team: teamOf(labels),
    depth: column.value(index),
    ready: column.sibling(broker.queueReady)(index) ?? finite(figures?.ready),
    unacked: column.sibling(broker.queueUnacked)(index) ?? finite(figures?.unacked),
    consumers: column.sibling(broker.queueConsumers)(index) ?? finite(figures?.consumers),
    waitSeconds: finite(shownWaitTime(figures)),
    mayHaveWaitedLonger: figures?.mayHaveWaitedLonger,
    arrivalRate: finite(figures?.currentRate("arrived")),
    consumeRate: finite(figures?.currentRate("consumed")),
    growthRate: finite(figures?.currentGrowthRate),
    staleSinceMs: isFresh ? undefined : column.timeMs,
  };
}

/**
 * While a queue moves between the nodes of a cluster, both nodes report it for a moment. Keeps one row for each queue:
 * the one with the most recent values.
 */
export function withoutDuplicates<Row extends QueueRow>(rows: readonly Row[]): Row[] {
  const unique = new Map<string, Row>();
  for (const row of rows) {
    const key = JSON.stringify([row.cluster ?? row.broker, row.vhost, row.name, row.type]);
    const kept = unique.get(key);
    if (!kept || (kept.staleSinceMs ?? Infinity) < (row.staleSinceMs ?? Infinity)) unique.set(key, row);
  }
  return [...unique.values()];
}
