import { eachItem, type Call } from "../amqp/management/api.js";
import type { Item } from "../shared/json-list.js";
import { asQueue, type QueueWalk } from "../amqp/management/queue-listing.js";

/** LavinMQ's largest page, and the length at which it cuts a list that is not paged. */
const PAGE_SIZE = 10_000;
/** Each page is cut from a fresh list, so a deleted item moves those after it up. Pages overlap by this many. */
const PAGE_OVERLAP = 200;

/**
 * Walks a list of any length, and may give an item twice. Returns how many it gave.
 * @param expected About how long it is. LavinMQ logs a warning whenever it cuts a list, so a long one is paged at once.
 */
export async function walk(call: Call, path: string, onItem: (item: Item) => void, expected = 0): Promise<number> {
  for (let page = 1, size = PAGE_SIZE, total = 0; ; page++) {
    const paging = page === 1 && expected < PAGE_SIZE - PAGE_OVERLAP ? "" : `&page=${page}&page_size=${size}`;
    const count = (await eachItem(call, path + paging, onItem))!;
    total += count;
    if (count !== size) return total;
    // The next page starts at `page` times its size, so a slightly smaller size starts it inside this one.
    size -= Math.ceil(PAGE_OVERLAP / page);
  }
}

export function queueWalk(expected: () => number | undefined): QueueWalk {
  return async (call, query, onQueue) =>
    void (await walk(call, `/api/queues?${query}`, (item) => onQueue(asQueue(item)), expected()));
}
