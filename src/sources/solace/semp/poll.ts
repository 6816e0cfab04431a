import { toProblem } from "../../../model/errors.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import { tooManySeries, type Collection } from "../../../store/collection.js";
import { elementOf, textOf, type Element } from "../xml/element.js";
import type { SolaceConfig } from "./config.js";
import type { Turn } from "./connection.js";
import { SempError } from "./reply.js";
import type { Listing, Request } from "./requests.js";
import { REST_MS, v2Path, type NodeStatus, type Session } from "./session.js";
import { SheetReader } from "./sheet-reader.js";
import { eachOnSheet, SheetWriter, type Columns, type Part, type Sheet } from "./sheet.js";

/** What a poll tells of how it went. */
export type Notes = Pick<Collection, "warnings" | "warn" | "skipped" | "askAgain" | "maxSeries">;

/** Asks for one group, and reports it. */
export type Collector = (poll: Poll) => Promise<unknown>;

export interface Identity {
  readonly vhost: string;
  readonly name: string;
  /** Unique in its listing. A fresh string, which keeps nothing of the reply in memory. */
  readonly key: string;
}

interface ListOptions {
  /** Also visits the VPNs that `vhosts` leaves out, if the account may. */
  readonly forTotals?: boolean;
  /** Gets what is left of each page that had objects. */
  readonly rest?: (content: Element) => void;
}

/** Past this many objects, a listing is worth a worker. */
const LARGE_LISTING = 500;
/** Several times what the broker allows. */
const MAX_NAME_CHARS = 1024;

/** One collection of one group: its requests, and what their refusals mean for it. */
export class Poll<Out extends Notes = Collection> {
  readonly config: SolaceConfig;
  /** How many objects its listings have given so far, and how many of those are in use. */
  #taken = 0;
  #used = 0;

  constructor(
    readonly session: Session,
    readonly node: NodeStatus,
    readonly out: Out,
    readonly turn: Turn,
  ) {
    this.config = session.config;
  }

  wants(vpn: string): boolean {
    return this.config.vhosts?.includes(vpn) ?? true;
  }

  /**
   * `undefined` if the broker lacks the command or the account may not use it.
   * @param vpn The one that it is about, if it is not about the whole node.
   */
  async ask(request: Request, vpn?: string): Promise<Element | undefined> {
    let found: Element | undefined;
    await this.pages(request, (content) => (found = content), vpn);
    return found;
  }

  /** For a command that only one platform has. Where the platform is not known, the broker's answer decides. */
  async askOn(platform: NodeStatus["platform"], request: Request): Promise<Element | undefined> {
    if (!this.node.platform) return this.ask({ ...request, optional: true });
    return this.node.platform === platform ? this.ask(request) : undefined;
  }

  /** The broker does not use the feature that the request is about. */
  unused({ body }: Request): void {
    this.session.rest(body, REST_MS.unused);
  }

  /** Like `ask`, for each page of the reply. Returns whether there was one. */
  async pages(request: Request, visit: (content: Element) => void, vpn?: string): Promise<boolean> {
    if (this.node.limited && vpn === undefined) return false;
    const refusal = await this.#walk(request, vpn, async (page) => {
      const { content, cookie } = await this.session.semp.send(page, this.turn);
      visit(content);
      return cookie;
    });
    if (refusal) this.#tell(refusal, request.optional, false);
    return !refusal;
  }

  /** The VPNs to ask about, which may be `*` alone, and whether those are all of the node's. */
  vpns(forTotals = false): { names: readonly string[]; all: boolean } {
    const { limited, vpns } = this.node;
    const all = !limited && (forTotals || !vpns);
    return { names: all ? ["*"] : (vpns ?? ["*"]), all };
  }

  /**
   * Visits each object of a listing once, and returns whether that was every one on the node. `visit` returns `false`
   * for an object that shows only that the feature is not in use.
   */
  objects(
    listing: Listing,
    visit: (element: Element, identity: Identity) => unknown,
    { forTotals, rest }: ListOptions = {},
  ): Promise<boolean> {
    const identify = this.#identifier(forTotals);
    const take = (element: Element): void => {
      const identity = identify(listing.key.map((path) => textOf(element, path)));
      if (identity && visit(element, identity) !== false) this.#used++;
    };
    return this.#list(listing, forTotals, take, async (page) => {
      const before = this.#taken;
      const { content, cookie } = await this.session.semp.send(page, this.turn, { path: listing.objects, take });
      if (this.#taken > before) rest?.(content);
      return cookie;
    });
  }

  /** Like `objects`, for listings that can be long. They are read by a worker, so `visit` gets values and no element. */
  values(
    listing: Listing,
    { texts = [], ...rest }: Columns,
    visit: (identity: Identity, parts: Part[], texts: Sheet["texts"]) => void,
    { forTotals }: ListOptions = {},
  ): Promise<boolean> {
    const { objects, key } = listing;
    const columns = { ...rest, texts: [...key, ...texts] };
    const identify = this.#identifier(forTotals);
    const read = (sheet: Sheet): void =>
      eachOnSheet(sheet, columns, (all, parts) => {
        const identity = identify(all.splice(0, key.length));
        if (!identity) return;
        this.#used++;
        visit(identity, parts, all);
      });
    const take = (element: Element): void => {
      const writer = new SheetWriter(columns);
      writer.add(element);
      read(writer.sheet);
    };
    const before = this.#taken;
    const isLong = (): boolean => this.#taken - before + this.config.page_size > LARGE_LISTING;
    const { semp, pool, long } = this.session;
    const reader = new SheetReader(pool);
    return this.#list(listing, forTotals, take, async (request) => {
      const { sheets, cookie } = await semp.post(request, this.turn, (body) =>
        reader.read(body, { request, objects, columns }, long.has(request.command) || isLong()),
      );
      await forEachChunkAsync(sheets.length, 1, (index) => read(sheets[index]!));
      if (isLong()) long.add(request.command);
      else if (cookie === undefined) long.delete(request.command);
      return cookie;
    }).finally(() => reader.close());
  }

  /** Leaves out an object that has no name or is not wanted, and one that the broker repeats across two pages. */
  #identifier(forTotals = false): (texts: Sheet["texts"]) => Identity | undefined {
    const seen = new Set<string>();
    return (texts) => {
      const [vhost, name] = texts;
      const key = texts.join("\0");
      this.#taken++;
      if (vhost === undefined || name === undefined || key.length > MAX_NAME_CHARS) return void this.out.skipped++;
      if (seen.size > this.out.maxSeries) throw tooManySeries();
      return seen.size < seen.add(key).size && (forTotals || this.wants(vhost)) ? { vhost, name, key } : undefined;
    };
  }

  /** Asks SEMP v1 through `read`, and where that is refused or has no such listing, gives v2's objects to `take`. */
  async #list(
    { v1, v2, optional }: Listing,
    forTotals: boolean | undefined,
    take: (element: Element) => void,
    read: (page: Request) => Promise<string | undefined>,
  ): Promise<boolean> {
    const { session, turn, node } = this;
    let { names, all } = this.vpns(forTotals);
    if (!v1 && names[0] === "*") {
      const known = await session.vpnNames(node.limited, turn);
      if (known instanceof SempError) this.#tell(known, optional, false);
      names = known instanceof SempError ? [] : known;
    }
    for (const vpn of names) {
      const usedBefore = this.#used;
      const request = v1 && { ...v1(vpn, this.config.page_size), optional };
      let key = request?.body ?? "";
      let refusal = request && (await this.#walk(request, vpn, read));
      if (v2 && vpn !== "*" && (!request || refusal?.code === "SEMP_PERMISSION")) {
        const path = (key = v2Path("msgVpns", vpn) + v2.path);
        // Several listings share a VPN's own object, and each rests on its own.
        key += request?.body ?? "";
        const second = await this.#attempt(key, vpn, optional, () =>
          session.walkV2(path, v2.select ?? "", turn, (object) => take(elementOf(v2.convert(object)))),
        );
        if (!request || second?.code !== "SEMP_UNSUPPORTED") refusal = second;
      }
      if (refusal) this.#tell(refusal, optional, v2 !== undefined);
      else if (optional && this.#used === usedBefore) session.rest(key, REST_MS.unused);
      all &&= !refusal;
    }
    return all;
  }

  async #walk(
    request: Request,
    vpn: string | undefined,
    read: (page: Request) => Promise<string | undefined>,
  ): Promise<SempError | undefined> {
    const { v1Refusal } = this.node;
    if (v1Refusal) return new SempError({ ...v1Refusal.problem, command: request.command });
    return this.#attempt(request.body, vpn, request.optional, () =>
      this.session.walk(request.command, (cookie) => read(cookie ? { ...request, body: cookie } : request)),
    );
  }

  /** Returns the refusals that leave the rest of the group whole, and throws the others. */
  async #attempt(
    key: string,
    vpn: string | undefined,
    optional: boolean | undefined,
    work: () => Promise<void>,
  ): Promise<SempError | undefined> {
    const resting = this.session.resting(key);
    if (resting) return resting.refusal;
    const takenBefore = this.#taken;
    try {
      return void (await work());
    } catch (error) {
      if (!(error instanceof SempError) || this.#taken > takenBefore) throw error;
      const { code } = error;
      if (code === "SEMP_PERMISSION" || code === "SEMP_UNSUPPORTED") this.session.rest(key, REST_MS[code], error);
      else if (optional && isAbsence(error)) this.session.rest(key, REST_MS.unused, error);
      // The node failed over since its role was read. That is no outage, unless it cut a list in two.
      else if (code === "SPOOL_NOT_ACTIVE" && this.#taken === 0) this.out.askAgain = true;
      else if (code !== "VPN_NOT_FOUND" || vpn === undefined || vpn === "*") throw error;
      return error;
    }
  }

  /** @param vital The account should be able to read it in one way or the other. */
  #tell(refusal: SempError, optional: boolean | undefined, vital: boolean): void {
    const { code, message, problem } = refusal;
    if (optional && isAbsence(refusal)) return;
    if (code === "SEMP_PERMISSION" && this.node.limited && !vital) this.session.unseen.add(problem.command);
    else if (!this.out.warnings.some((known) => known.message === message)) this.out.warn(toProblem(refusal));
  }
}

/** The refusal says only that the broker has no such thing. */
function isAbsence({ code, problem }: SempError): boolean {
  if (code === "SEMP_FAILED") return /not (?:supported|configured|enabled|licensed)/i.test(problem.words);
  return code === "SEMP_UNSUPPORTED" || code === "VPN_NOT_FOUND";
}
