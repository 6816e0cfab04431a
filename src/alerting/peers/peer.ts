import type * as z from "zod";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import { HttpClient } from "../../runtime/http/client.js";
import type { Logger } from "../../runtime/log.js";
import { brief, type Brief, type PeerResource } from "./brief.js";
import type { PeerEntry } from "./config.js";

const MAX_BODY_BYTES = 64 << 20;
/** So that a question of the page's or an autoscaler's does not wait behind another. */
const CONNECTIONS = 4;

export interface PeerStatus {
  url: string;
  /** `undefined` until it has been asked, and `false` while it is silent. */
  ok: boolean | undefined;
  error?: Problem;
  lastSuccessMs?: number;
  /** As it last reported them. */
  resources: PeerResource[];
}

/** Another node's gateway. */
export class Peer {
  readonly status: PeerStatus;
  latest: Brief | undefined;
  readonly #client: HttpClient;
  #polling: Promise<void> | undefined;
  #isClosed = false;

  constructor(
    readonly entry: PeerEntry,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    // Behind one proxy only the path tells gateways apart, and they take no token there.
    const { origin, pathname } = new URL(entry.url);
    this.status = { url: origin + (pathname === "/" ? "" : pathname), ok: undefined, resources: [] };
    this.#client = new HttpClient(entry.url, entry, { maxBodyBytes: MAX_BODY_BYTES, connections: CONNECTIONS });
  }

  /** Joins the poll that is under way, if there is one. Never rejects. */
  poll(): Promise<void> {
    return (this.#polling ??= this.#poll().then(() => void (this.#polling = undefined)));
  }

  async ask<Reply>(path: string, schema: z.ZodType<Reply>, signal?: AbortSignal): Promise<Reply> {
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
    const { status, log } = this;
    try {
      this.latest = await this.ask("/api/status?brief", brief);
      if (status.ok === false) log.info({ peer: status.url }, "the peer answers again");
      const { resources } = this.latest;
      Object.assign(status, { ok: true, error: undefined, lastSuccessMs: this.clock.now(), resources });
    } catch (cause) {
      if (this.#isClosed) return;
      const error = toProblem(cause);
      if (error.code !== status.error?.code)
        log.warn({ peer: status.url, code: error.code, hint: error.hint }, `a peer is silent: ${error.message}`);
      Object.assign(status, { ok: false, error });
    }
  }
}
