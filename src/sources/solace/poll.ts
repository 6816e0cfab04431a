import { createHash } from "node:crypto";
import type { Clock } from "../../runtime/clock.js";
import { GatewayError, toProblem } from "../../model/errors.js";
import type { SolaceConfig } from "./config.js";
import type { Collection } from "../../store/collection.js";
import type { Priority } from "./pacer.js";
import { Refusal, type Reply } from "./reply.js";
import type { Listing, Request } from "./requests.js";
import type { Semp } from "./semp.js";
import type { NodeStatus } from "./status.js";
import { textOf, type Element, type Harvest } from "./xml.js";

/** How long a refused command stays off. A restart of the broker, which an upgrade needs, ends that sooner. */
const OFF_MS: Partial<Record<Refusal["code"], number>> = { SEMP_UNSUPPORTED: 3_600_000, SEMP_PERMISSION: 300_000 };

/** What all the polls of one broker share. */
export interface Session {
  readonly semp: Semp;
  readonly config: SolaceConfig;
  readonly clock: Clock;
  /** By request body. */
  readonly off: Map<string, { refusal: Refusal; untilMs: number; startMs: number | undefined }>;
}

/** Where a listing's objects are in its reply, and where each has its VPN and its name. */
export interface Shape {
  readonly objects: string;
  readonly vpn: string;
  readonly name: string;
}

export interface Visitor {
  readonly objects?: Harvest;
  /** Gets what is left of each page. */
  readonly page?: (content: Element) => void;
}

/** One collection of one group: its requests, and what their refusals mean for it. */
export class Poll {
  readonly config: SolaceConfig;
  /** How many objects its listings have given so far. */
  #taken = 0;

  constructor(
    private readonly session: Session,
    readonly node: NodeStatus,
    readonly out: Collection,
    private readonly priority: Priority,
    private readonly signal: AbortSignal,
  ) {
    this.config = session.config;
  }

  /** `undefined`, with a warning, if the broker lacks the command or the account may not use it. */
  async ask(request: Request): Promise<Element | undefined> {
    const reply = await this.#first(request);
    if (!(reply instanceof Refusal)) return reply.content;
    this.#warn(reply);
    return undefined;
  }

  /** For a command that only one platform has. Where the platform is not known, the broker's answer decides. */
  async askOn(platform: NodeStatus["platform"], request: Request): Promise<Element | undefined> {
    if (this.node.platform) return this.node.platform === platform ? this.ask(request) : undefined;
    const reply = await this.#first(request);
    if (!(reply instanceof Refusal)) return reply.content;
    if (reply.code !== "SEMP_UNSUPPORTED") this.#warn(reply);
    return undefined;
  }

  wants(vpn: string): boolean {
    return this.config.vhosts?.includes(vpn) ?? true;
  }

  /**
   * Walks a listing for the configured VPNs, or for all if `forTotals` is set and the account may. Returns whether
   * that was everything on the node.
   */
  async pages(listing: Listing, visitor: Visitor, forTotals = false): Promise<boolean> {
    const { vhosts, page_size } = this.config;
    const everything = !this.node.limited && (forTotals || !vhosts);
    let refused = false;
    for (const vpn of everything ? ["*"] : new Set(vhosts ?? ["*"])) {
      const request = { ...listing(vpn, page_size), vpn: vpn === "*" ? undefined : vpn };
      const first = await this.#first(request, visitor.objects);
      if (first instanceof Refusal) {
        this.#warn(first);
        refused = true;
      } else await this.#walk(request, first, visitor);
    }
    return everything && !refused;
  }

  /** Like `pages`, for each object once: a broker may repeat one across a page boundary. */
  objects(
    listing: Listing,
    shape: Shape,
    visit: (element: Element, vpn: string, name: string, key: string) => void,
    forTotals = false,
  ): Promise<boolean> {
    const seen = new Set<string>();
    const take = (element: Element): void => {
      const vpn = textOf(element, shape.vpn);
      const name = textOf(element, shape.name);
      // A fresh string, which keeps nothing of the reply in memory.
      const key = JSON.stringify([vpn, name]);
      this.#taken++;
      if (vpn === undefined || name === undefined) this.out.skipped++;
      else if (seen.size < seen.add(key).size && (forTotals || this.wants(vpn))) visit(element, vpn, name, key);
    };
    return this.pages(listing, { objects: { path: shape.objects, take } }, forTotals);
  }

  /** Returns the refusals that leave the rest of the group whole, and throws the others. */
  async #first(request: Request, objects?: Harvest): Promise<Reply | Refusal> {
    const { semp, off, clock } = this.session;
    const { startMs } = this.node;
    const known = off.get(request.body);
    if (known && known.startMs === startMs && clock.monotonic() < known.untilMs) return known.refusal;
    const takenBefore = this.#taken;
    try {
      return await semp.send(request, this.priority, this.signal, objects);
    } catch (refusal) {
      if (!(refusal instanceof Refusal) || this.#taken > takenBefore) throw refusal;
      const offMs = OFF_MS[refusal.code];
      if (offMs) off.set(request.body, { refusal, untilMs: clock.monotonic() + offMs, startMs });
      // The node failed over since its role was read. That is no outage, unless it cut a list in two.
      else if (refusal.code === "SPOOL_NOT_ACTIVE" && this.#taken === 0) this.out.askAgain = true;
      else if (refusal.code !== "VPN_NOT_FOUND" || request.vpn === undefined) throw refusal;
      return refusal;
    }
  }

  async #walk(request: Request, first: Reply, { objects, page }: Visitor): Promise<void> {
    const cookies = new Set<string>();
    let pages = 0;
    const incomplete = (why: string, hint: string | undefined): GatewayError =>
      new GatewayError("WALK_INCOMPLETE", {
        message: `"${request.command}" stopped after page ${pages}, so this collection was dropped: ${why}`,
        hint,
      });
    for (let { content, cookie } = first; ;) {
      page?.(content);
      pages++;
      if (cookie === undefined) return;
      if (cookies.add(createHash("sha256").update(cookie).digest("base64")).size < pages) {
        throw incomplete("the broker's next page leads back to an earlier one", "try another page_size");
      }
      if (pages >= this.config.max_pages)
        throw incomplete("there are more pages than max_pages allows", "raise max_pages or page_size");
      ({ content, cookie } = await this.session.semp
        .send({ ...request, body: cookie }, this.priority, this.signal, objects)
        .catch((error: unknown) => {
          const { code, message, hint } = toProblem(error);
          throw code === "TOO_MANY_SERIES"
            ? error
            : incomplete(message, code === "SEMP_UNSUPPORTED" ? undefined : hint);
        }));
    }
  }

  #warn(refusal: Refusal): void {
    if (!this.out.warnings.some(({ message }) => message === refusal.message)) this.out.warn(toProblem(refusal));
  }
}
