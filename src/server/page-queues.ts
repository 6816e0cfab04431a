import { setImmediate } from "node:timers/promises";
import * as z from "zod";
import { broker } from "../catalog/broker.js";
import { Leaders } from "../model/leaders.js";
import type { Column } from "../store/column.js";
import type { Resource } from "../store/resource.js";

const listedQueue = z.object({
  /** The broker's key in `/api/status`. */
  source: z.string(),
  cluster: z.string().optional(),
  vhost: z.string().optional(),
  /** Absent for the sum of the queues that `queues.max` left out. */
  queue: z.string().optional(),
  /** `topic_endpoint` for one of Solace's, which may have a queue's name. */
  type: z.string().optional(),
  depth: z.number(),
  /** Between the last two collections. */
  growthPerSecond: z.number().optional(),
  consumers: z.number().optional(),
  /** The latest collection failed, so these are the last values seen. */
  stale: z.boolean(),
});

export const queueRanking = z.object({
  /** How many queues were looked at, and how many of them match the search. */
  total: z.number(),
  matching: z.number(),
  deepest: z.array(listedQueue),
  growing: z.array(listedQueue),
});

export type ListedQueue = z.output<typeof listedQueue>;
export type QueueRanking = z.output<typeof queueRanking>;

/** The event loop turns after this many queues. A search has to read each name, so it takes smaller steps. */
const SLICE = { plain: 250_000, searching: 10_000 };

/** The deepest and the fastest-growing queues whose name or vhost contains `search`, in any case. */
export async function rankQueues(resources: readonly Resource[], search: string, most = 10): Promise<QueueRanking> {
  const wanted = folded(search);
  const rankings = [];
  for (const resource of resources) {
    // A commit between two slices moves the queues, so the second attempt does not pause.
    rankings.push(
      (await rankResource(resource, wanted, most, wanted ? SLICE.searching : SLICE.plain)) ??
        (await rankResource(resource, wanted, most, Infinity))!,
    );
  }
  return mergeRankings(rankings, most);
}

/** A queue that two nodes of a cluster report, as they do while it moves, is listed once, with its fresher figures. */
export function mergeRankings(rankings: readonly QueueRanking[], most: number): QueueRanking {
  const best = (list: "deepest" | "growing", score: (queue: ListedQueue) => number): ListedQueue[] => {
    const unique = new Map<string, ListedQueue>();
    for (const listed of rankings.flatMap((ranking) => ranking[list])) {
      const { source, cluster, vhost, queue, type } = listed;
      const key = JSON.stringify([queue === undefined ? source : (cluster ?? source), vhost, queue, type]);
      if (unique.get(key)?.stale ?? true) unique.set(key, listed);
    }
    return [...unique.values()].sort((a, b) => score(b) - score(a)).slice(0, most);
  };
  return {
    total: rankings.reduce((sum, { total }) => sum + total, 0),
    matching: rankings.reduce((sum, { matching }) => sum + matching, 0),
    deepest: best("deepest", ({ depth }) => depth),
    growing: best("growing", ({ growthPerSecond = 0 }) => growthPerSecond),
  };
}

/** `undefined` if the queues changed during a pause. */
async function rankResource(
  resource: Resource,
  wanted: string,
  most: number,
  slice: number,
): Promise<QueueRanking | undefined> {
  const columns = resource.columns(broker.queueDepth);
  const version = (): string => resource.columns(broker.queueDepth).map(stampOf).join();
  const atStart = version();
  const [deepest, growing] = [new Leaders<[Column, number]>(most), new Leaders<[Column, number]>(most, 0)];
  let matching = 0;
  for (const column of columns) {
    for (let from = 0; from < column.length; from += slice) {
      if (from > 0) await setImmediate();
      if (version() !== atStart) return undefined;
      for (let index = from, to = Math.min(column.length, from + slice); index < to; index++) {
        if (wanted && !matches(column, index, wanted)) continue;
        matching++;
        const depth = column.value(index);
        const growth = depth - column.previous(index);
        if (depth > deepest.floor) deepest.offer(depth, [column, index]);
        if (growth > growing.floor) growing.offer(growth, [column, index]);
      }
    }
  }
  const listed = ({ best }: typeof deepest): ListedQueue[] => best.map((place) => listedOf(resource, ...place));
  const total = columns.reduce((sum, { length }) => sum + length, 0);
  return { total, matching, deepest: listed(deepest), growing: listed(growing) };
}

function stampOf(column: Column): string {
  return `${column.timeMs}/${column.length}`;
}

/** One spelling for all cases of a text: of ß and SS, of σ and ς, of İ and i, and of é however it is composed. */
function folded(text: string): string {
  return text.normalize().toLowerCase().toUpperCase().replaceAll("I\u0307", "I");
}

function matches(column: Column, index: number, wanted: string): boolean {
  // The stored bytes hold the keys too, so they can only rule a queue out.
  if (!folded(column.labelBytes(index).toString()).includes(wanted)) return false;
  const { queue = "", vhost = "" } = column.labels(index);
  return [queue, vhost].some((name) => folded(name).includes(wanted));
}

function listedOf(resource: Resource, column: Column, index: number): ListedQueue {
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
