/** Searches, filters and sorts the queues of this gateway's brokers. */
import * as z from "zod";
import type { WatchedTarget } from "../../alerting/watched-target.js";
import { broker } from "../../catalog/broker.js";
import type { Gateway } from "../../gateway/gateway.js";
import { runYielding } from "../../runtime/yielding.js";
import type { Column } from "../../store/column.js";
import { foldCase, queueNamesOf } from "./queue-names.js";
import { figuresAt, queueRow, queueRowAt, teamFinderOf } from "./queue-row.js";

/** A search looks at every 64th queue before the others, which saves sorting. `visitSampleFirst` explains how. */
const SAMPLE_STEP = 64;
/**
 * The sort value of a queue whose rate or waiting time is unknown, which puts the queue last. It is not -Infinity,
 * because the value is sent as JSON.
 */
const UNKNOWN_SCORE = -Number.MAX_VALUE;

type Reader<Value> = (source: WatchedTarget, column: Column) => (index: number) => Value;

/**
 * For each value of the `sort` parameter, the number by which queues are sorted, highest first. Ties are sorted by
 * queue name.
 */
const SCORES = {
  depth: (_, column) => (index) => column.value(index),
  wait: (source, column) => (index) => figuresAt(source, column, index)?.waitTime,
  arrived: (source, column) => (index) => figuresAt(source, column, index)?.currentRate("arrived"),
  consumed: (source, column) => (index) => figuresAt(source, column, index)?.currentRate("consumed"),
  growth: (source, column) => (index) => figuresAt(source, column, index)?.currentGrowthRate,
  name: () => () => 0,
} satisfies Record<string, Reader<number | undefined>>;

/** For each value of the `state` filter, a test of whether a queue is in that state. */
const STATES = {
  alerting({ alerts }, column) {
    const subjects = alerts.checks.flatMap(({ open }) => [...open.values()]).map(({ subject: labels }) => labels);
    const ids = new Set(
      subjects.map(({ vhost = "", queue = "", queue_type }) =>
        column.table.labelSets.lookup({ vhost, queue, ...(queue_type && { queue_type }) }),
      ),
    );
    return (index) => ids.has(column.labelSet(index));
  },
  growing: (source, column) => (index) => (figuresAt(source, column, index)?.currentGrowthRate ?? 0) > 0,
  backlog: (_, column) => (index) => column.value(index) > 0,
  unconsumed(source, column) {
    const consumers = column.sibling(broker.queueConsumers);
    return (index) => (consumers(index) ?? figuresAt(source, column, index)?.consumers) === 0;
  },
  empty: (_, column) => (index) => column.value(index) === 0,
} satisfies Record<string, Reader<boolean>>;

export type QueueSort = keyof typeof SCORES;
export type QueueState = keyof typeof STATES;

/**
 * The key by which a queue is sorted in the list. Each queue's key is unique and can be compared with keys from other
 * gateways, so it also serves as the pagination cursor.
 */
const sortKey = z.tuple([
  z.boolean().describe("The name equals the search"),
  z.number().describe("The score"),
  z.string().describe("The name in foldCase spelling"),
  z.string().describe("The vhost"),
  z.string().describe("The broker's key"),
  z.number().describe("The label set's id"),
]);
type SortKey = z.output<typeof sortKey>;

export function compareKeys(a: SortKey, b: SortKey): number {
  if (a[0] !== b[0]) return a[0] ? -1 : 1;
  if (a[1] !== b[1]) return a[1] > b[1] ? -1 : 1;
  for (let at = 2; at < a.length; at++) if (a[at] !== b[at]) return a[at]! < b[at]! ? -1 : 1;
  return 0;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export const queueQuery = z.object({
  search: z.string().max(1000).default(""),
  sort: z.enum(Object.keys(SCORES) as QueueSort[]).default("depth"),
  state: z.enum(Object.keys(STATES) as QueueState[]).optional(),
  vhost: z.string().optional(),
  team: z.string().optional(),
  /** The pagination cursor: the `next` field of the reply for the previous page. */
  after: z.string().transform(parseJson).pipe(sortKey).optional(),
  limit: z.coerce.number().int().min(1).max(500).default(50),
});

export const searchResult = z.object({
  /** The matching queues in sorted order. If a further page exists, there is one row more than `limit`. */
  rows: z.array(queueRow.extend({ key: sortKey })),
  counts: z.array(z.object({ broker: z.string(), total: z.number(), matching: z.number() })),
  vhosts: z.array(z.string()),
});

export type QueueQuery = z.output<typeof queueQuery>;
export type SearchResult = z.output<typeof searchResult>;

export async function searchQueues(gateway: Gateway, query: QueueQuery): Promise<SearchResult> {
  const teamOf = teamFinderOf(gateway);
  const depthColumns = ({ target }: WatchedTarget): readonly Column[] =>
    target.runner.resource.columns(broker.queueDepth);
  function* updateIndexes(): Generator<void, void> {
    for (const source of gateway.alerting.brokers)
      for (const { table } of depthColumns(source))
        yield* queueNamesOf(table).update(query.team === undefined ? undefined : teamOf);
  }
  await runYielding(updateIndexes());
  // A scrape may have added queues while the indexing above yielded to the event loop, so the indexes are updated once
  // more. The rest of the search is synchronous.
  Array.from(updateIndexes());

  const best = new FirstQueues(query.limit + 1, query.after);
  const vhosts = new Set<string>();
  const counts = gateway.alerting.brokers.map((source) => {
    const count = { broker: source.target.runner.resource.key, total: 0, matching: 0 };
    for (const column of depthColumns(source)) searchColumn(source, column, query, { best, count, vhosts });
    return count;
  });
  const rows = best
    .sorted()
    .map(({ key, source, column, index }) => ({ ...queueRowAt(source, column, index, teamOf), key }));
  return { rows, counts, vhosts: [...vhosts] };
}

interface Tally {
  readonly best: FirstQueues;
  readonly count: SearchResult["counts"][number];
  readonly vhosts: Set<string>;
}

function searchColumn(source: WatchedTarget, column: Column, query: QueueQuery, { best, count, vhosts }: Tally): void {
  const names = queueNamesOf(column.table);
  const search = foldCase(query.search.trim());
  const searches: (NameSearch | undefined)[] = [];
  const scoreOf = SCORES[query.sort](source, column);
  const isInState = query.state && STATES[query.state](source, column);
  const { team } = query;
  // One sort key array is reused for all the queues, and is copied only for the few queues that may end up on the page.
  const key: SortKey = [false, 0, "", "", count.broker, 0];

  visitSampleFirst(column.length, (from, to) => {
    for (let index = from; index < to; index++) {
      const id = column.labelSet(index);
      const name = names.foldedName(id);
      // A series without a queue name is not a queue: it is the sum of all the queues beyond the limit `queues.max`.
      if (name === "") continue;
      count.total++;
      const vhostId = names.vhostId(id);
      const vhost = names.vhosts[vhostId]!;
      let nameSearch = searches[vhostId];
      if (!nameSearch) {
        nameSearch = searches[vhostId] = new NameSearch(search, foldCase(vhost));
        vhosts.add(vhost);
      }
      if ((query.vhost ?? vhost) !== vhost || (team !== undefined && names.team(id) !== team)) continue;
      if (!nameSearch.matches(name) || (isInState && !isInState(index))) continue;
      count.matching++;
      const score = scoreOf(index);
      key[0] = nameSearch.isExact(name);
      key[1] = Number.isFinite(score) ? score! : UNKNOWN_SCORE;
      key[2] = name;
      key[3] = vhost;
      key[5] = id;
      if (best.accepts(key)) best.add({ key: [...key], source, column, index });
    }
  });
}

/**
 * Visits each index once, in ranges, starting with an evenly spread sample. The sample gives `FirstQueues` a tight cut-off early,
 * so that it rejects most queues with one comparison. Otherwise, if the queues were stored in the reverse of the wanted
 * order, every queue would pass the cut-off and be sorted.
 */
function visitSampleFirst(length: number, visit: (from: number, to: number) => void): void {
  for (let index = 0; index < length; index += SAMPLE_STEP) visit(index, index + 1);
  for (let index = 0; index < length; index += SAMPLE_STEP) visit(index + 1, Math.min(length, index + SAMPLE_STEP));
}

/**
 * A search, prepared for the queues of one vhost. A queue matches if its name contains the whole search, or if every
 * word of the search is in its name or its vhost. `shop/orders` looks for `orders` in the vhost `shop`.
 */
class NameSearch {
  readonly #words: string[];
  readonly #withoutVhost: string;

  /** The caller must have converted both arguments with `foldCase`, which makes the search case-insensitive. */
  constructor(
    private readonly search: string,
    vhost: string,
  ) {
    // The default vhost is `/`, so people write both `//orders` and `/orders`.
    const prefix = [`${vhost}/`, ...(vhost === "/" ? ["/"] : [])].find((start) => search.startsWith(start));
    const words = search.slice(prefix?.length).split(/\s+/);
    this.#words = prefix ? words : words.filter((word) => !vhost.includes(word));
    this.#withoutVhost = this.#words.join(" ");
  }

  matches(name: string): boolean {
    for (const word of this.#words) if (!name.includes(word)) return word !== this.search && name.includes(this.search);
    return true;
  }

  isExact(name: string): boolean {
    return name === this.search || name === this.#withoutVhost;
  }
}

interface Candidate {
  readonly key: SortKey;
  readonly source: WatchedTarget;
  readonly column: Column;
  readonly index: number;
}

/** Keeps the first `count` queues that come after a cursor, without sorting all of them. */
class FirstQueues {
  #kept: Candidate[] = [];
  /** The cut-off: a queue that sorts after this key cannot be among the first `count` queues. */
  #bar: SortKey | undefined;

  constructor(
    private readonly count: number,
    private readonly after: SortKey | undefined,
  ) {}

  accepts(key: SortKey): boolean {
    return (!this.#bar || compareKeys(key, this.#bar) < 0) && (!this.after || compareKeys(key, this.after) > 0);
  }

  add(candidate: Candidate): void {
    if (this.#kept.push(candidate) >= 2 * this.count) this.#bar = this.sorted().at(-1)!.key;
  }

  sorted(): Candidate[] {
    return (this.#kept = this.#kept.sort((a, b) => compareKeys(a.key, b.key)).slice(0, this.count));
  }
}
