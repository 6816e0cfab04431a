import type * as z from "zod";
import { waitAtMost } from "../../runtime/waiting.js";
import type { PeerLogs, PeerPoll } from "../notify/shared-log.js";
import type { MovedQueueReport } from "../state/moved-queues.js";
import type { PeerEntry } from "./config.js";
import type { MissingPeer } from "./missing-peer.js";
import { Peer, type PeerServices, type PeerStatus } from "./peer.js";

/**
 * How long to wait for another gateway when answering the status page or an autoscaler, and before a
 * notification. It is below three seconds, after which the autoscaler KEDA gives up.
 */
const TIMEOUT_MS = 2000;

/** The other nodes' gateways. Each is polled on its own, so one that hangs delays no other. */
export class Peers {
  readonly #listed: readonly Peer[];
  #firstPolledAt = Infinity;
  /** The unscheduled poll that has been asked for and has not begun. */
  #nextPoll: PeerPoll | undefined;

  constructor(
    entries: readonly PeerEntry[],
    private readonly services: PeerServices,
  ) {
    const unique = new Map(entries.map((entry) => [new URL(entry.url).href, entry]));
    this.#listed = [...unique.values()].map((entry) => new Peer(entry, services));
  }

  /** The configured peers, except a peer that has turned out to be this gateway itself. */
  get #others(): Peer[] {
    return this.#listed.filter(({ latest }) => latest?.id !== this.services.ownId);
  }

  /** @param onPolled Called for each peer when it has answered or failed to. */
  async poll(onPolled?: () => void): Promise<void> {
    this.#firstPolledAt = Math.min(this.#firstPolledAt, this.services.clock.monotonic());
    await Promise.all(this.#others.map((peer) => peer.poll().then(onPolled)));
  }

  status(): PeerStatus[] {
    return this.#others.map(({ status }) => ({ ...status }));
  }

  movedQueues(): MovedQueueReport[] {
    return this.#others.flatMap(({ status, latest }) => (status.ok ? latest!.movedQueues : []));
  }

  /** @param onPolled Called when an unscheduled poll is done. */
  notificationLogs(turnMs: number, onPolled: () => void): PeerLogs {
    const { ownId, clock } = this.services;
    const others = this.#others;
    const reports = others.flatMap(({ status, latest }) => (status.ok ? latest! : []));
    return {
      answering: reports.map(({ id = "", notificationLogs }) => ({ goesFirst: id < ownId, logs: notificationLogs })),
      isStarting:
        clock.monotonic() < this.#firstPolledAt + TIMEOUT_MS && others.some(({ status }) => status.ok === undefined),
      turnMs,
      pollAgain: () => (this.#nextPoll ??= this.#pollAgain(onPolled)),
    };
  }

  /** Begins after the caller's synchronous work, so that all notifications that are due together share one poll. */
  #pollAgain(onPolled: () => void): PeerPoll {
    const poll = { isDone: false };
    void Promise.resolve().then(async () => {
      this.#nextPoll = undefined;
      const answering = this.#others.filter(({ status }) => status.ok);
      await waitAtMost(TIMEOUT_MS, Promise.all(answering.map((peer) => peer.pollAgain())));
      poll.isDone = true;
      onPolled();
    });
    return poll;
  }

  /**
   * Requests a path from each peer gateway or, if `source` is given, only from the peer that watches the broker with
   * that key. A peer whose last poll failed is not asked. No promise rejects: a peer that does not answer gives no
   * `reply`.
   */
  askEach<Reply>(
    path: string,
    schema: z.ZodType<Reply>,
    source?: string,
    timeoutMs = TIMEOUT_MS,
  ): Promise<{ url: string; reply?: Reply }>[] {
    const watches = ({ status }: Peer): boolean => status.resources.some(({ key }) => key === source);
    return this.#others
      .filter((peer) => source === undefined || watches(peer))
      .map(async (peer) => ({ url: peer.status.url, reply: await ask(peer, path, schema, timeoutMs) }));
  }

  /** Requests a path from all peer gateways. Returns the replies, and the peers that did not answer. */
  async gather<Reply>(
    path: string,
    schema: z.ZodType<Reply>,
    timeoutMs = TIMEOUT_MS,
  ): Promise<{ replies: Reply[]; missingPeers: MissingPeer[] }> {
    const others = this.#others;
    const replies = await Promise.all(others.map((peer) => ask(peer, path, schema, timeoutMs)));
    const missingPeers = others
      .filter((_, index) => replies[index] === undefined)
      .map(({ status: { url, resources, silentSinceMs } }): MissingPeer => {
        return { url, nodes: [...new Set(resources.flatMap(({ node }) => node ?? []))], silentSinceMs };
      });
    return { replies: replies.filter((reply) => reply !== undefined), missingPeers };
  }

  async close(): Promise<void> {
    await Promise.all(this.#listed.map((peer) => peer.close()));
  }
}

async function ask<Reply>(
  peer: Peer,
  path: string,
  schema: z.ZodType<Reply>,
  timeoutMs: number,
): Promise<Reply | undefined> {
  if (peer.status.ok === false) return undefined;
  return peer.request(path, schema, AbortSignal.timeout(timeoutMs)).catch(() => undefined);
}
