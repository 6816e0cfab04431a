import { GatewayError } from "../../model/errors.js";
import { quoted } from "../../model/peer-text.js";
import type { Clock } from "../../runtime/clock.js";

/** An address that has led only to another node for this long has been moved for good. */
const MOVED_AFTER_MS = 300_000;

/** Keeps the numbers of two nodes, which a load balancer serves in turn, from sharing a series. */
export class NodePin {
  #pinned: { name: string; seenMs: number } | undefined;

  constructor(private readonly clock: Clock) {}

  /**
   * Throws if another node has answered. One that has started since the last reply is the same broker under a new
   * name, as a container is. Returns whether the name has changed.
   */
  admit(name: string | undefined, uptimeSeconds = Infinity): boolean {
    const before = this.#pinned;
    const seenMs = this.clock.monotonic();
    const silentMs = seenMs - (before?.seenMs ?? 0);
    if (uptimeSeconds * 1000 > silentMs && silentMs < MOVED_AFTER_MS) this.require(name);
    this.#pinned = name === undefined ? undefined : { name, seenMs };
    return before !== undefined && name !== undefined && name !== before.name;
  }

  /** Throws if a reply names another node. */
  require(name: string | undefined): void {
    const pinned = this.#pinned?.name;
    if (name === undefined || pinned === undefined || name === pinned) return;
    throw new GatewayError("NODE_CHANGED", {
      message: `the url answered as ${quoted(pinned)} and now as ${quoted(name)}, so it may be a load balancer; the reply was dropped`,
      hint: "give each node an entry with its own address, or set `url: false` to read the cluster through `management`",
    });
  }
}
