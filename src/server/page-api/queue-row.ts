/** One queue's figures, as the list of queues and the page of a queue show them. */
import * as z from "zod";
import type { WatchedTarget } from "../../alerting/watched-target.js";
import { broker } from "../../catalog/broker.js";
import type { Gateway } from "../../gateway/gateway.js";
import type { QueueFigures } from "../../ledger/figures.js";
import { Ledger } from "../../ledger/ledger.js";
import { ownerFinder } from "../../process/owners.js";
import type { Column } from "../../store/column.js";
import type { TeamFinder } from "./queue-names.js";

/** A figure that is not known is absent. */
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
  /** A lower bound. */
  waitSeconds: figure,
  /** The oldest message was there before the gateway began to watch, so `waitSeconds` may be far too low. */
  mayHaveWaitedLonger: z.boolean().optional(),
  /** These three are in messages a second. */
  arrivalRate: figure,
  consumeRate: figure,
  growthRate: figure,
  /** Set if the broker's latest collection failed: the time of the figures, which are the last ones seen. */
  staleSinceMs: figure,
});

export type QueueRow = z.output<typeof queueRow>;

/** The ledger writes an unknown figure as NaN and a missing limit as Infinity. JSON has neither. */
export function finite(value: number | undefined): number | undefined {
  return Number.isFinite(value) ? value : undefined;
}

export function nodeOf({ target }: WatchedTarget): string {
  return target.config.labels["broker.node"]!;
}

/** The ledger's figures for the queue at an index of a `broker.queue.depth` column. */
export function figuresAt({ target }: WatchedTarget, column: Column, index: number): QueueFigures | undefined {
  return Ledger.of(target.runner.resource)?.at(column, index);
}

const teamFinders = new WeakMap<object, TeamFinder>();

/** Returns the same function until a reload, so that its results can be cached. */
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
    waitSeconds: finite(figures?.waitTime),
    mayHaveWaitedLonger: figures?.mayHaveWaitedLonger,
    arrivalRate: finite(figures?.currentRate("arrived")),
    consumeRate: finite(figures?.currentRate("consumed")),
    growthRate: finite(figures?.currentGrowthRate),
    staleSinceMs: isFresh ? undefined : column.timeMs,
  };
}

/** A queue that moves is reported by two nodes of its cluster for a moment. This keeps the row with fresh figures. */
export function withoutDuplicates<Row extends QueueRow>(rows: readonly Row[]): Row[] {
  const unique = new Map<string, Row>();
  for (const row of rows) {
    const key = JSON.stringify([row.cluster ?? row.broker, row.vhost, row.name, row.type]);
    const kept = unique.get(key);
    if (!kept || (kept.staleSinceMs ?? Infinity) < (row.staleSinceMs ?? Infinity)) unique.set(key, row);
  }
  return [...unique.values()];
}
