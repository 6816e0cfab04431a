import { setImmediate } from "node:timers/promises";
import { GatewayError } from "../../model/errors.js";

/** One object of a JSON list. Its fields have not been checked. */
export type Item = Readonly<Record<string, unknown>>;

const LARGE_CHUNK_BYTES = 16_384;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/**
 * Streams the first JSON array in a reply, whether bare or inside a pagination object, and calls `onItem` for its
 * objects as they arrive. One `JSON.parse` over 100,000 queues would stall the event loop and hold them all in memory,
 * so this function only finds where items end, and parses one chunk's items at a time. Returns the number of items.
 * `what` names the request in an error message.
 */
export async function readItems(
  body: AsyncIterable<Uint8Array>,
  what: string,
  onItem: (item: Item) => void,
): Promise<number> {
  const finder = new ItemFinder();
  let unfinished: Uint8Array[] = [];
  let count = 0;
  for await (const chunk of body) {
    if (finder.closed) continue;
    const { from, to } = finder.scan(chunk);
    if (to > from) {
      const text = Buffer.concat([...unfinished, chunk.subarray(from, to)]).toString();
      // Later batches start with the comma after the previous batch's last item.
      const items = count === 0 ? parseItems(`[${text}]`, what) : parseItems(`[{}${text}]`, what).slice(1);
      for (const item of items) onItem(item);
      count += items.length;
      unfinished = [];
    }
    unfinished.push(chunk.subarray(to));
    // Without this yield, chunks that have already arrived would be parsed back to back and block the event loop.
    if (chunk.length >= LARGE_CHUNK_BYTES) await setImmediate();
  }
  if (!finder.closed || !/^\s*]/.test(Buffer.concat(unfinished).toString())) throw notAList(what);
  return count;
}

class ItemFinder {
  closed = false;
  /** The nesting depth: 0 before the list, 1 between its items, and more inside an item. */
  #depth = 0;
  #inString = false;
  #escaped = false;

  /**
   * Returns the offset at which the JSON array's content starts in this chunk, and the offset at which the chunk's last
   * complete item ends.
   */
  scan(chunk: Uint8Array): { from: number; to: number } {
    let depth = this.#depth;
    let inString = this.#inString;
    let from = depth === 0 ? chunk.length : 0;
    let to = from;
    let at = this.#escaped ? 1 : 0;
    for (; at < chunk.length; at++) {
      const byte = chunk[at];
      if (byte === QUOTE) inString = !inString;
      else if (inString) at += byte === BACKSLASH ? 1 : 0;
      else if (depth === 0) {
        if (byte !== OPEN_LIST) continue;
        depth = 1;
        from = to = at + 1;
      } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
        if (--depth === 1) to = at + 1;
        this.closed = depth === 0;
        if (this.closed) break;
      }
    }
    this.#depth = depth;
    this.#inString = inString;
    this.#escaped = at > chunk.length;
    return { from, to };
  }
}

function parseItems(text: string, what: string): Item[] {
  let items: unknown[];
  try {
    items = JSON.parse(text) as unknown[];
  } catch {
    throw notAList(what);
  }
  if (!items.every(isItem)) throw notAList(what);
  return items;
}

function isItem(value: unknown): value is Item {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function notAList(what: string): GatewayError {
  return new GatewayError("NOT_JSON", {
    message: `the reply to ${what} is not a whole JSON list of objects`,
    hint: "check that management.url is the broker's management port",
  });
}
