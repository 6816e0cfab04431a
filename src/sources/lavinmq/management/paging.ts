import type { Call } from "../../shared/json-api.js";
import type { Item } from "../../shared/json-list.js";

/** LavinMQ's largest page, and the length at which it silently cuts a list that is not paged. */
const PAGE_SIZE = 10_000;
/**
 * Pages are requested so that they overlap by this many items. LavinMQ builds the list anew for each page, so without
 * an overlap a deletion between two requests would make the gateway miss an item.
 */
const PAGE_OVERLAP = 200;

/**
 * Calls `onItem` for every item of a LavinMQ API list of any length, and for some items twice. Returns the number of
 * calls.
 * @param path The list's path, which must already have a query string.
 * @param expected The list's likely length. LavinMQ logs a warning when it truncates an unpaged list, so a long list is
 * requested in pages from the start.
 * @param absent The HTTP statuses that mean that there is no such list, for which the result is `undefined`.
 */
export async function forEachPaged(
  call: Call,
  path: string,
  onItem: (item: Item) => void,
  expected = 0,
  absent: readonly number[] = [],
): Promise<number | undefined> {
  for (let page = 1, size = PAGE_SIZE, total = 0; ; page++) {
    const paging = page === 1 && expected < PAGE_SIZE - PAGE_OVERLAP ? "" : `&page=${page}&page_size=${size}`;
    const count = await call.forEach(path + paging, onItem, page === 1 ? absent : []);
    if (count === undefined) return undefined;
    total += count;
    if (count !== size) return total;
    // The next page starts at `page` times the page size, so a slightly smaller size makes it start inside this page.
    size -= Math.ceil(PAGE_OVERLAP / page);
  }
}
