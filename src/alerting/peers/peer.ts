import * as z from "zod";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import { HttpClient } from "../../runtime/http/client.js";
import type { Logger } from "../../runtime/log.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { digestOf } from "../notify/digest.js";
import { silence } from "../silences/silence.js";
import type { Silences } from "../silences/silences.js";
import type { PeerEntry } from "./config.js";
import { peerReport, resourceNames, type PeerReport, type PeerResource } from "./report.js";

const MAX_BODY_BYTES = 64 << 20;
/** Several connections, so that a request for the status page or for an autoscaler does not wait behind a poll. */
const CONNECTIONS = 4;
/**
 * How often to fetch what the other gateway has learned of each queue's usual behaviour, and to save the time of its
 * last answer.
 */
const SLOW_INTERVAL_MS = 60_000;

const savedPeer = z.object({ lastSuccessMs: z.number(), resources: z.array(resourceNames) });

export interface PeerStatus {
  url: string;
  /** `undefined` until the first poll has ended, and `false` while the peer does not answer. */
  ok: boolean | undefined;
  error?: Problem;
  lastSuccessMs?: number;
  /** While `ok` is false: the time of the last answer or, if there never was one, of the first failed poll. */
  silentSinceMs?: number;
  /**
   * The brokers and other targets that the peer gateway last reported. If it has not answered since this gateway
   * restarted, only their names are known.
   */
  resources: PeerResource[];
}

export interface PeerServices {
  /**
   * This gateway's id. The configured `peers` may include the gateway itself, which it detects by getting this id in a
   * reply.
   */
  readonly ownId: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly state: SavedState;
  readonly silences: Silences;
  readonly learnHabits: (cluster: string, habits: unknown) => void;
}

/** Another node's gateway. */
export class Peer {
  readonly status: PeerStatus;
  latest: PeerReport | undefined;
  readonly #client: HttpClient;
  readonly #document: string;
  #polling: Promise<void> | undefined;
  #slowPolledAt = -Infinity;
  /** The hash of the peer gateway's silences when they were last merged into this gateway's. */
  #mergedSilences: string | undefined;
  #isClosed = false;

  constructor(
    entry: PeerEntry,
    private readonly services: PeerServices,
  ) {
    // The url's path is kept for display, since only the path tells apart gateways behind one proxy. Showing it is
    // safe, because gateways take no token in the path.
    const { origin, pathname } = new URL(entry.url);
    const url = origin + (pathname === "/" ? "" : pathname);
    this.#document = digestOf(url);
    const { lastSuccessMs, resources = [] } = services.state.load(this.#document, savedPeer) ?? {};
    const named = resources.map((names) => ({ ...names, endpoints: [], checks: [] }));
    this.status = { url, ok: undefined, lastSuccessMs, resources: named };
    this.#client = new HttpClient(entry.url, entry, { maxBodyBytes: MAX_BODY_BYTES, connections: CONNECTIONS });
  }

  /** Polls the peer's status, or joins the poll that is under way. Never rejects. */
  poll(): Promise<void> {
    return (this.#polling ??= this.#poll().then(() => void (this.#polling = undefined)));
  }

  /** Like `poll`, but the reply is to a request that began after this call. */
  async pollAgain(): Promise<void> {
    await this.#polling;
    await this.poll();
  }

  async request<Reply>(path: string, schema: z.ZodType<Reply>, signal?: AbortSignal): Promise<Reply> {
    const { data, success } = schema.safeParse(await (await this.#client.request({ path, signal })).json());
    if (success) return data;
    const hint = "give the address of that gateway's server.listen";
    throw new GatewayError("NOT_A_GATEWAY", { message: `what answers on ${this.status.url} is not Brokerscope`, hint });
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#client.close();
  }

  async #poll(): Promise<void> {
    const { status } = this;
    const { clock, log, ownId, learnHabits } = this.services;
    const isSlowPoll = clock.monotonic() - this.#slowPolledAt >= SLOW_INTERVAL_MS;
    try {
      const { habits = [], ...report } = await this.request(
        `/api/status?brief=2${isSlowPoll ? "&habits" : ""}`,
        peerReport,
      );
      // Merge the peer's silences before using its status, so that this gateway does not notify an alert that the peer
      // has silenced.
      await this.#mergeSilences(report.silences);
      this.latest = report;
      if (report.id === ownId) return;
      if (status.ok === false) log.info({ peer: status.url }, "the peer answers again");
      const { resources } = report;
      Object.assign(status, {
        ok: true,
        error: undefined,
        silentSinceMs: undefined,
        lastSuccessMs: clock.now(),
        resources,
      });
      for (const shared of habits) learnHabits(shared.cluster, shared.habits);
      if (!isSlowPoll) return;
      this.#slowPolledAt = clock.monotonic();
      this.#save();
    } catch (cause) {
      if (this.#isClosed) return;
      const error = toProblem(cause);
      if (error.code !== status.error?.code)
        log.warn({ peer: status.url, code: error.code, hint: error.hint }, `a peer does not answer: ${error.message}`);
      if (status.ok) this.#save();
      Object.assign(status, {
        ok: false,
        error,
        silentSinceMs: status.silentSinceMs ?? status.lastSuccessMs ?? clock.now(),
      });
    }
  }

  async #mergeSilences(digest: string | undefined): Promise<void> {
    const { silences } = this.services;
    if (digest === undefined || digest === this.#mergedSilences || digest === silences.digest) return;
    const theirs = await this.request("/api/peer/silences", z.array(silence));
    if (!this.#isClosed) silences.merge(theirs);
    this.#mergedSilences = digest;
  }

  #save(): void {
    this.services.state.save(this.#document, savedPeer.parse(this.status));
  }
}
