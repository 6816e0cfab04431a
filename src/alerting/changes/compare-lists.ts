import type { Listing } from "../../model/topology.js";

const ITEMS_PER_YIELD = 2000;

/** What is known of a list: its latest reading, and the items of earlier readings that this one could not cover. */
export interface Baseline<Item> {
  readonly listedMs: number;
  readonly items: readonly Item[];
  readonly hiddenVhosts: readonly string[];
}

export interface ListRules<Item> {
  keyOf(item: Item): string;
  /** Whether two items have the same key and the same content. */
  isSame(before: Item, after: Item): boolean;
  /** Whether an item belongs in the timeline. Default: every item. */
  isWanted?(item: Item): boolean;
  /** Whether the new reading says nothing about this known item, which then stays as it was. */
  isUncovered?(known: Item, listed: Item | undefined): boolean;
}

export interface Differences<Item> {
  readonly baseline: Baseline<Item>;
  readonly added: Item[];
  readonly removed: Item[];
  readonly changed: { before: Item; after: Item }[];
}

/** Compares a new reading of a list with what was known. A first reading has no differences. */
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
