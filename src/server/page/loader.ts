/**
 * Fetches the data that the current view asks for. A view is a synchronous function: it calls `load` for each reply
 * that it needs, draws what has arrived so far, and is drawn again whenever a reply arrives.
 */
import { request, urlOf, type Query, type RequestError } from "./api.js";

export interface Loaded<Reply> {
  /** The latest reply. It is kept when a refresh fails, but not when the first request for a new query fails. */
  readonly data?: Reply;
  readonly error?: RequestError;
  /** True if `data` is still the reply to an earlier query, such as the search before the last key press. */
  readonly isOutdated?: boolean;
}

interface Slot {
  url: string;
  result: Loaded<unknown>;
  requestedAtMs: number;
  maxAgeMs: number;
  isRequesting: boolean;
}

export class Loader {
  #slots = new Map<string, Slot>();
  #previousSlots = new Map<string, Slot>();

  /** @param onReply Called when a request has succeeded or failed. */
  constructor(private readonly onReply: () => void) {}

  /** Calls a view's drawing function, and drops the cached replies that the view did not `load` during this call. */
  draw<Result>(view: () => Result): Result {
    [this.#previousSlots, this.#slots] = [this.#slots, new Map<string, Slot>()];
    return view();
  }

  /**
   * Returns the cached reply, and starts a request if the URL is new. `name` is the cache key: when the URL under a
   * name changes, the old reply is returned until the new reply arrives. `refresh` does not repeat a request that is
   * younger than `maxAgeMs`, which is meant for requests that are costly for the gateway.
   */
  readonly load = <Reply>(name: string, path: string, query?: Query, maxAgeMs = 0): Loaded<Reply> => {
    const url = urlOf(path, query);
    let slot = this.#slots.get(name) ?? this.#previousSlots.get(name);
    if (slot?.url !== url) {
      const result = { data: slot?.result.data, isOutdated: slot?.result.data !== undefined };
      slot = { url, result, requestedAtMs: 0, maxAgeMs, isRequesting: false };
      void this.#request(slot);
    }
    this.#slots.set(name, slot);
    return slot.result as Loaded<Reply>;
  };

  /** Repeats the requests of the current view, except those that are in flight or younger than their `maxAgeMs`. */
  refresh(): void {
    for (const slot of this.#slots.values()) {
      const isDue = slot.result.error !== undefined || performance.now() - slot.requestedAtMs >= slot.maxAgeMs;
      if (isDue && !slot.isRequesting) void this.#request(slot);
    }
  }

  async #request(slot: Slot): Promise<void> {
    slot.isRequesting = true;
    slot.requestedAtMs = performance.now();
    try {
      slot.result = { data: await request(slot.url) };
    } catch (error) {
      slot.result = { data: slot.result.isOutdated ? undefined : slot.result.data, error: error as RequestError };
    }
    slot.isRequesting = false;
    this.onReply();
  }
}
