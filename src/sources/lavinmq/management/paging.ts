import type { Call } from "../../amqp/management/api.js";
import type { Item } from "../../shared/json-list.js";

/** LavinMQ's largest page, and the length at which it silently cuts a list that is not paged. */
const PAGE_SIZE = 10_000;
/** Each page is cut from a fresh list, so a deleted item moves later items onto the page before. Pages overlap by this many. */
const PAGE_OVERLAP = 200;

/**
 * Calls `onItem` for every item of a list of any length, and for some items twice. Returns the number of calls.
 * @param path Must have a query.
 * @param expected The list's likely length. LavinMQ logs a warning when it cuts a list, so a long one is paged at once.
 * @param absent The statuses that mean that there is no such list. They give `undefined`.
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
