import type * as z from "zod";
import type { Colleagues } from "../notify/claims.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { PeerEntry } from "./config.js";
import { Peer, type PeerStatus } from "./peer.js";

/** How long the page, an autoscaler or a first message waits for a peer. KEDA gives up after three seconds. */
const TIMEOUT_MS = 2000;

/** The other nodes' gateways. Each is asked on its own, so one that hangs delays no other. */
export class Peers {
  readonly #listed: readonly Peer[];
  #firstPolledAt = Infinity;

  /** @param ownId By this the gateway knows itself in the list. */
  constructor(
    entries: readonly PeerEntry[],
    private readonly ownId: string,
    private readonly clock: Clock,
    log: Logger,
  ) {
    const unique = new Map(entries.map((entry) => [new URL(entry.url).href, entry]));
    this.#listed = [...unique.values()].map((entry) => new Peer(entry, clock, log));
  }

  get #others(): Peer[] {
    return this.#listed.filter(({ latest }) => latest?.id !== this.ownId);
  }

  /** @param answered Called for each that has answered or failed to. */
  async poll(answered?: () => void): Promise<void> {
    this.#firstPolledAt = Math.min(this.#firstPolledAt, this.clock.monotonic());
    await Promise.all(this.#others.map((peer) => peer.poll().then(answered)));
  }

  status(): PeerStatus[] {
    return this.#others.map(({ status }) => ({ ...status }));
  }

  colleagues(turnMs: number): Colleagues {
    const others = this.#others;
    const briefs = others.flatMap(({ status, latest }) => (status.ok ? latest! : []));
    return {
      answering: briefs.map(({ id = "", claims }) => ({ goesFirst: id < this.ownId, claims })),
      isUnsettled:
        this.clock.monotonic() < this.#firstPolledAt + TIMEOUT_MS &&
        others.some(({ status }) => status.ok === undefined),
      turnMs,
    };
  }

  /**
   * Puts a question to each peer, or to the one that watches `source`. One that is known to be silent is not waited for.
   * No promise rejects: a peer that does not answer gives no `reply`.
   */
  askEach<Reply>(path: string, schema: z.ZodType<Reply>, source?: string): Promise<{ url: string; reply?: Reply }>[] {
    const watches = ({ status }: Peer): boolean => status.resources.some(({ key }) => key === source);
    return this.#others
      .filter((peer) => source === undefined || watches(peer))
      .map(async (peer) => {
        const { url, ok } = peer.status;
        if (ok === false) return { url };
        return { url, reply: await peer.ask(path, schema, AbortSignal.timeout(TIMEOUT_MS)).catch(() => undefined) };
      });
  }

  async close(): Promise<void> {
    await Promise.all(this.#listed.map((peer) => peer.close()));
  }
}
