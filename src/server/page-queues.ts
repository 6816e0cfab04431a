import { setImmediate } from "node:timers/promises";
import { broker } from "../catalog/broker.js";
import type { Column } from "../store/column.js";
import type { Resource } from "../store/resource.js";

export interface QueueRow {
  /** The broker's key in `/api/status`. */
  source: string;
  vhost: string | undefined;
  /** Absent for the sum of the queues that `queues.max` left out. */
  queue: string | undefined;
  /** `topic_endpoint` for one of Solace's, which may have a queue's name. */
  type: string | undefined;
  depth: number;
  /** Between the last two collections. */
  growthPerSecond: number | undefined;
  consumers: number | undefined;
  /** The latest collection failed, so these are the last values seen. */
  stale: boolean;
}

export interface QueueRanking {
  /** How many queues were looked at, whether or not they match the search. */
  total: number;
  deepest: QueueRow[];
  growing: QueueRow[];
}

const ROWS = 10;
/** The event loop turns after this many queues. A search has to read each name, so it takes smaller steps. */
const SLICE = { plain: 250_000, searching: 10_000 };

/** The deepest and the fastest-growing queues whose name or vhost contains `search`, in any case. */
export async function rankQueues(resources: readonly Resource[], search: string): Promise<QueueRanking> {
  const wanted = search.toLowerCase();
  const ranking: QueueRanking = { total: 0, deepest: [], growing: [] };
  for (const resource of resources) {
    // A commit between two slices moves the queues, so the second attempt does not pause.
    const own =
      (await rankResource(resource, wanted, wanted ? SLICE.searching : SLICE.plain)) ??
      (await rankResource(resource, wanted, Infinity))!;
    ranking.total += own.total;
    ranking.deepest = best([...ranking.deepest, ...own.deepest], (row) => row.depth);
    ranking.growing = best([...ranking.growing, ...own.growing], (row) => row.growthPerSecond!);
  }
  return ranking;
}

function best(rows: QueueRow[], score: (row: QueueRow) => number): QueueRow[] {
  return rows.sort((a, b) => score(b) - score(a)).slice(0, ROWS);
}

/** `undefined` if the queues changed during a pause. */
async function rankResource(resource: Resource, wanted: string, slice: number): Promise<QueueRanking | undefined> {
  const columns = resource.columns(broker.queueDepth);
  const version = (): string => resource.columns(broker.queueDepth).map(stampOf).join();
  const atStart = version();
  const deepest = new Leaders(-Infinity);
  const growing = new Leaders(0);
  for (const column of columns) {
    for (let from = 0; from < column.length; from += slice) {
      if (from > 0) await setImmediate();
      if (version() !== atStart) return undefined;
      for (let index = from, to = Math.min(column.length, from + slice); index < to; index++) {
        const depth = column.value(index);
        const growth = depth - column.previous(index);
        if (!(depth > deepest.floor || growth > growing.floor) || (wanted && !matches(column, index, wanted))) continue;
        deepest.offer(depth, column, index);
        growing.offer(growth, column, index);
      }
    }
  }
  const rows = ({ entries }: Leaders): QueueRow[] => entries.map(({ column, index }) => rowOf(resource, column, index));
  return {
    total: columns.reduce((sum, { length }) => sum + length, 0),
    deepest: rows(deepest),
    growing: rows(growing),
  };
}

function stampOf(column: Column): string {
  return `${column.timeMs}/${column.length}`;
}

function matches(column: Column, index: number, wanted: string): boolean {
  // The stored bytes hold the keys too, so they can only rule a queue out.
  if (!column.labelBytes(index).toString().toLowerCase().includes(wanted)) return false;
  const { queue, vhost } = column.labels(index);
  return [queue, vhost].some((name) => name?.toLowerCase().includes(wanted));
}

function rowOf(resource: Resource, column: Column, index: number): QueueRow {
  const { vhost, queue, queue_type: type } = column.labels(index);
  const depth = column.value(index);
  const growth = ((depth - column.previous(index)) * 1000) / (column.timeMs - (column.previousTimeMs ?? NaN));
  return {
    source: resource.key,
    vhost,
    queue,
    type,
    depth,
    growthPerSecond: Number.isFinite(growth) ? growth : undefined,
    consumers: column.sibling(broker.queueConsumers)(index),
    stale: column.failing,
  };
}

/** The positions with the highest scores, highest first. */
class Leaders {
  readonly entries: { score: number; column: Column; index: number }[] = [];

  /** @param floor What a score must exceed to be taken. */
  constructor(public floor: number) {}

  offer(score: number, column: Column, index: number): void {
    if (!(score > this.floor)) return;
    const { entries } = this;
    entries.splice(entries.findLastIndex((entry) => entry.score >= score) + 1, 0, { score, column, index });
    if (entries.length > ROWS) entries.pop();
    if (entries.length === ROWS) this.floor = entries.at(-1)!.score;
  }
}
