import { yieldEachChunk } from "../../../bytes/chunks.js";
import { runYielding } from "../../../runtime/yielding.js";
import type { Attributes } from "./v2-forms.js";
import { toProblem } from "../../../model/errors.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import { tooManySeries, type Collection } from "../../../store/collection.js";
import { elementOf, textOf, type Element } from "../xml/element.js";
import type { SolaceConfig } from "./config.js";
import type { Scheduling } from "./connection.js";
import { replyOrRefusal, SempError } from "./reply.js";
import type { Listing, Request } from "./requests.js";
import { COOLDOWN_MS, v2Path, type NodeStatus, type Session, type V2Query } from "./session.js";
import { PageReader } from "./page-reader.js";
import {
  forEachObject,
  PageBuilder,
  type FieldSelection,
  type Part,
  type ParsedPage,
  type Texts,
} from "./parsed-page.js";

/** The members of `Collection` through which SEMP requests report warnings and skipped objects. */
export type PollReport = Pick<Collection, "warnings" | "warn" | "skipped" | "askAgain" | "maxSeries">;

/** The key of an object within its listing, from its VPN and its name. */
export const keyOf = (names: readonly (string | undefined)[]): string => names.join("\0");

/** Sends a group of related SEMP requests, such as those about bridges, and reports their values as metrics. */
export type Collector = (poll: Poll) => Promise<unknown>;

export interface Identity {
  readonly vhost: string;
  readonly name: string;
  /** Identifies the object within its listing. It is a new string, so holding it does not keep the reply in memory. */
  readonly key: string;
}

interface ListOptions {
  /**
   * Also visits the VPNs that `vhosts` leaves out, if the account may read them, because node totals ignore that
   * filter.
   */
  readonly forTotals?: boolean;
  /**
   * An object that the broker repeats on the next page may be visited twice. This saves remembering every name, and
   * leaves it to `visit` to limit the number of objects.
   */
  readonly mayRepeat?: boolean;
  /** Called with the remaining XML of each page that had objects, such as its totals. */
  readonly rest?: (content: Element) => void;
}

/** A listing with more objects than this is parsed on a worker. */
const LARGE_LISTING = 500;
const OBJECTS_PER_CHUNK = 200;
/** The longest object name that is accepted. It is several times what the broker allows. */
const MAX_NAME_CHARS = 1024;

/**
 * One run of a group of related SEMP requests, such as those about queues. It sends the requests, and decides whether a
 * refusal by the broker is a warning or fails the collection.
 */
export class Poll<Out extends PollReport = Collection> {
  readonly config: SolaceConfig;
  /**
   * The number of objects that the listings have returned so far, and the number of those that show a feature in use.
   */
  #taken = 0;
  #used = 0;
  /** Whether the broker has refused a request for something that it has, so that the collection lacks some series. */
  wasRefused = false;

  constructor(
    readonly session: Session,
    readonly node: NodeStatus,
    readonly out: Out,
    readonly scheduling: Scheduling,
  ) {
    this.config = session.config;
  }

  wants(vpn: string): boolean {
    return this.config.vhosts?.includes(vpn) ?? true;
  }

  /**
   * Sends a request and returns its reply, or `undefined` if the broker lacks the command or the account may not use
   * it.
   * @param vpn The VPN that the request is about, unless it is about the whole node.
   */
  async ask(request: Request, vpn?: string): Promise<Element | undefined> {
    let found: Element | undefined;
    await this.pages(request, (content) => (found = content), vpn);
    return found;
  }

  /**
   * Sends a request that only one platform supports. If the platform is unknown, the request is tried and a refusal is
   * ignored.
   */
  async askOn(platform: NodeStatus["platform"], request: Request): Promise<Element | undefined> {
    if (!this.node.platform) return this.ask({ ...request, optional: true });
    return this.node.platform === platform ? this.ask(request) : undefined;
  }

  /**
   * Records that the broker does not use the feature behind a request, so that the request is skipped for a few
   * minutes.
   */
  unused({ body }: Request): void {
    this.session.startCooldown(body, COOLDOWN_MS.unused);
  }

  /** Like `ask`, but calls `visit` for each page of the reply. Returns false if the request was refused. */
  async pages(request: Request, visit: (content: Element) => void, vpn?: string): Promise<boolean> {
    if (this.node.limited && vpn === undefined) return false;
    const refusal = await this.#walk(request, vpn, async (page) => {
      const { content, cookie } = await this.session.semp.send(page, this.scheduling);
      visit(content);
      return cookie;
    });
    if (refusal) this.#warnOf(refusal, request.optional, false);
    return !refusal;
  }

  /** The VPNs to ask about, which may be `*` alone, and whether those are all of the node's. */
  vpns(forTotals = false): { names: readonly string[]; all: boolean } {
    const { limited, vpns } = this.node;
    const all = !limited && (forTotals || !vpns);
    return { names: all ? ["*"] : (vpns ?? ["*"]), all };
  }

  /**
   * Calls `visit` once for each object of a listing, and returns whether the listing covered the whole node. `visit`
   * returns `false` for an object that only shows that the feature is not in use.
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
      const { content, cookie } = await this.session.semp.send(page, this.scheduling, { path: listing.objects, take });
      if (this.#taken > before) rest?.(content);
      return cookie;
    });
  }

  /**
   * Like `objects`, for listings that can be long. A worker may parse them, so `visit` gets the extracted values in
   * place of an XML element.
   */
  values(
    listing: Listing,
    { texts = [], ...rest }: FieldSelection,
    visit: (identity: Identity, parts: Part[], texts: Texts) => void,
    { forTotals, mayRepeat }: ListOptions = {},
  ): Promise<boolean> {
    const { objects, key } = listing;
    const columns = { ...rest, texts: [...key, ...texts] };
    const identify = this.#identifier(forTotals, mayRepeat);
    const read = (page: ParsedPage): void =>
      forEachObject(page, columns, (all, parts) => {
        const identity = identify(all.splice(0, key.length));
        if (!identity) return;
        this.#used++;
        visit(identity, parts, all);
      });
    const take = (element: Element): void => {
      const writer = new PageBuilder(columns);
      writer.add(element);
      read(writer.page);
    };
    const before = this.#taken;
    const isLong = (): boolean => this.#taken - before + this.config.page_size > LARGE_LISTING;
    const { semp, pool, longListings: long } = this.session;
    const reader = new PageReader(pool);
    return this.#list(listing, forTotals, take, async (request) => {
      const { parsed, cookie } = await semp.post(request, this.scheduling, (body) =>
        reader.read(body, { request, objects, columns }, long.has(request.command) || isLong()),
      );
      await forEachChunkAsync(parsed.length, 1, (index) => read(parsed[index]!));
      if (isLong()) long.add(request.command);
      else if (cookie === undefined) long.delete(request.command);
      return cookie;
    }).finally(() => reader.close());
  }

  /**
   * Reads a SEMP v2 collection as a cheaper alternative to a SEMP v1 listing, and returns whether the broker answered.
   * A refusal gives no warning, since the caller then asks SEMP v1. Unless the refusal is temporary, `skipsV2` is
   * then true for an hour.
   */
  async tryV2(path: string, query: V2Query & { select: string }, take: (object: Attributes) => void): Promise<boolean> {
    const reply = await replyOrRefusal(this.session.walkV2(path, query, this.scheduling, take));
    if (!(reply instanceof SempError)) return true;
    if (reply.code !== "VPN_NOT_FOUND" && reply.code !== "SPOOL_NOT_ACTIVE") this.avoidV2(query.select);
    return false;
  }

  /** Records that SEMP v2 does not give these attributes, so that `skipsV2` is true for an hour. */
  avoidV2(select: string): void {
    this.session.startCooldown(`select=${select}`, COOLDOWN_MS.SEMP_UNSUPPORTED);
  }

  skipsV2(select: string): boolean {
    return this.session.cooldownOf(`select=${select}`) !== undefined;
  }

  /** Calls `visit` for each item, and lets the event loop run every few milliseconds. */
  forEach<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    const all = [...items];
    return runYielding(yieldEachChunk(all.length, (from, to) => all.slice(from, to).forEach(visit), OBJECTS_PER_CHUNK));
  }

  /**
   * Returns a function that identifies an object. It gives `undefined` for an object that has no name, is in an
   * unwanted VPN, or was already on the previous page.
   */
  #identifier(forTotals = false, mayRepeat = false): (texts: Texts) => Identity | undefined {
    const seen = new Set<string>();
    return (texts) => {
      const [vhost, name] = texts;
      const key = keyOf(texts);
      this.#taken++;
      if (vhost === undefined || name === undefined || key.length > MAX_NAME_CHARS) return void this.out.skipped++;
      if (seen.size > this.out.maxSeries) throw tooManySeries();
      const isNew = mayRepeat || seen.size < seen.add(key).size;
      return isNew && (forTotals || this.wants(vhost)) ? { vhost, name, key } : undefined;
    };
  }

  /**
   * Lists objects through SEMP v1, using `read`. If v1 is refused or has no such listing, the objects come from SEMP v2
   * and are passed to `take`.
   */
  async #list(
    { v1, v2, optional }: Listing,
    forTotals: boolean | undefined,
    take: (element: Element) => void,
    read: (page: Request) => Promise<string | undefined>,
  ): Promise<boolean> {
    const { session, scheduling, node } = this;
    let { names, all } = this.vpns(forTotals);
    if (!v1 && names[0] === "*") {
      const known = await session.vpnNames(node.limited, scheduling);
      if (known instanceof SempError) this.#warnOf(known, optional, false);
      names = known instanceof SempError ? [] : known;
    }
    for (const vpn of names) {
      const usedBefore = this.#used;
      const request = v1 && { ...v1(vpn, this.config.page_size), optional };
      let key = request?.body ?? "";
      let refusal = request && (await this.#walk(request, vpn, read));
      if (v2 && vpn !== "*" && (!request || refusal?.code === "SEMP_PERMISSION")) {
        const path = (key = v2Path("msgVpns", vpn) + v2.path);
        // Several kinds of listing read the same v2 path of a VPN. The v1 request is added to the key, so that skipping
        // one of them for a while does not skip the others.
        key += request?.body ?? "";
        const second = await this.#attempt(key, vpn, optional, () =>
          session.walkV2(path, v2, scheduling, (object) => take(elementOf(v2.convert(object)))),
        );
        if (!request || second?.code !== "SEMP_UNSUPPORTED") refusal = second;
      }
      if (refusal) this.#warnOf(refusal, optional, v2 !== undefined);
      else if (optional && this.#used === usedBefore) session.startCooldown(key, COOLDOWN_MS.unused);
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

  /**
   * Runs a SEMP request, unless it is being skipped because it was recently refused or found nothing. A refusal that
   * affects only this request is returned, and any other error is thrown.
   */
  async #attempt(
    key: string,
    vpn: string | undefined,
    optional: boolean | undefined,
    work: () => Promise<void>,
  ): Promise<SempError | undefined> {
    const cooldown = this.session.cooldownOf(key);
    if (cooldown) return cooldown.refusal;
    const takenBefore = this.#taken;
    try {
      return void (await work());
    } catch (error) {
      if (!(error instanceof SempError) || this.#taken > takenBefore) throw error;
      const { code } = error;
      if (code === "SEMP_PERMISSION" || code === "SEMP_UNSUPPORTED")
        this.session.startCooldown(key, COOLDOWN_MS[code], error);
      else if (optional && isAbsence(error)) this.session.startCooldown(key, COOLDOWN_MS.unused, error);
      // The node failed over after its role was read, so these requests are simply repeated in the next collection.
      // That is not possible once part of a listing has been reported.
      else if (code === "SPOOL_NOT_ACTIVE" && this.#taken === 0) this.out.askAgain = true;
      else if (code !== "VPN_NOT_FOUND" || vpn === undefined || vpn === "*") throw error;
      return error;
    }
  }

  /**
   * Turns a refusal into a warning, unless it is expected.
   * @param vital The data is available through both SEMP v1 and v2, so even a limited account should get it.
   */
  #warnOf(refusal: SempError, optional: boolean | undefined, vital: boolean): void {
    const { code, message, problem } = refusal;
    if (optional && isAbsence(refusal)) return;
    this.wasRefused = true;
    if (code === "SEMP_PERMISSION" && this.node.limited && !vital) this.session.refusedCommands.add(problem.command);
    else if (!this.out.warnings.some((known) => known.message === message)) this.out.warn(toProblem(refusal));
  }
}

/** Whether the refusal only means that the broker does not have or use the feature. */
function isAbsence({ code, problem }: SempError): boolean {
  if (code === "SEMP_FAILED") return /not (?:supported|configured|enabled|licensed)/i.test(problem.words);
  return code === "SEMP_UNSUPPORTED" || code === "VPN_NOT_FOUND";
}
