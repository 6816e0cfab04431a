import { GatewayError } from "../../model/errors.js";
import { quoted } from "../../model/remote-text.js";
import type { Clock } from "../../runtime/clock.js";

/** If a url has led only to another node for this long, the node is taken to have been replaced. */
const MOVED_AFTER_MS = 300_000;

/**
 * Detects a url that leads to several nodes in turn, as a load balancer does, so that their numbers never share a
 * series.
 */
export class NodePin {
  #pinned: { name: string; seenMs: number } | undefined;

  constructor(private readonly clock: Clock) {}

  /**
   * Throws if another node than before has answered, and otherwise returns whether the name has changed. A node that
   * has started since the last reply is accepted as the same broker under a new name, which happens when a container is
   * replaced.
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
