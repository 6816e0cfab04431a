import type { Listing } from "../../model/topology.js";

const ITEMS_PER_YIELD = 2000;

/**
 * The last known list of a broker's queues, bindings or policies, with which the next list is compared. It keeps
 * earlier items that the broker could not report last time, such as those in a vhost that the user may no longer see.
 */
export interface Baseline<Item> {
  readonly listedMs: number;
  readonly items: readonly Item[];
  readonly hiddenVhosts: readonly string[];
}

export interface ListRules<Item> {
  keyOf(item: Item): string;
  /** Whether two items have the same key and the same content. */
  isSame(before: Item, after: Item): boolean;
  /** Whether changes to this item are recorded. By default they are recorded for every item. */
  isWanted?(item: Item): boolean;
  /**
   * Whether the broker's new list is unreliable for this item, as for a queue whose node is down. The item then counts
   * as unchanged.
   */
  isUncovered?(known: Item, listed: Item | undefined): boolean;
}

export interface Differences<Item> {
  readonly baseline: Baseline<Item>;
  readonly added: Item[];
  readonly removed: Item[];
  readonly changed: { before: Item; after: Item }[];
}

/**
 * Finds the added, removed and changed items between a broker's previous list and its new one. Without a previous list,
 * there are no differences.
 */
export function* compareLists<Item extends { readonly vhost: string }>(
  known: Baseline<Item> | undefined,
  listing: Listing<Item>,
  rules: ListRules<Item>,
): Generator<void, Differences<Item>> {
  const items: Item[] = [];
  let count = 0;
  // Brokers list in a stable order, so an unchanged list is recognized without building any key.
  let isUnchanged = known !== undefined;
  for (const item of listing.items) {
    if (++count % ITEMS_PER_YIELD === 0) yield;
    if (rules.isWanted?.(item) === false) continue;
    const before = known?.items[items.length];
    isUnchanged &&= before !== undefined && rules.isSame(before, item);
    items.push(item);
  }
  const baseline = { listedMs: listing.listedMs, items, hiddenVhosts: [...(listing.hiddenVhosts ?? [])] };
  const differences: Differences<Item> = { baseline, added: [], removed: [], changed: [] };
  if (!known || (isUnchanged && items.length === known.items.length)) return differences;

  const unmatched = new Map<string, Item>();
  for (const item of known.items) {
    if (++count % ITEMS_PER_YIELD === 0) yield;
    unmatched.set(rules.keyOf(item), item);
  }
  const wasHidden = new Set(known.hiddenVhosts);
  const seen = new Set<string>();
  for (const [index, after] of items.entries()) {
    if (++count % ITEMS_PER_YIELD === 0) yield;
    const key = rules.keyOf(after);
    if (seen.has(key)) continue;
    seen.add(key);
    const before = unmatched.get(key);
    unmatched.delete(key);
    if (!before) {
      if (!wasHidden.has(after.vhost)) differences.added.push(after);
    } else if (rules.isUncovered?.(before, after)) items[index] = before;
    else if (!rules.isSame(before, after)) differences.changed.push({ before, after });
  }
  for (const before of unmatched.values()) {
    if (listing.hiddenVhosts?.has(before.vhost) || rules.isUncovered?.(before, undefined)) items.push(before);
    else differences.removed.push(before);
  }
  return differences;
}
