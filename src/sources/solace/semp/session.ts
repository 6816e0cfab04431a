import { GatewayError, toProblem } from "../../../model/errors.js";
import type { Role } from "../../../model/metric.js";
import type { Clock } from "../../../runtime/clock.js";
import type { Pool } from "../../../runtime/pool.js";
import type { SolaceConfig } from "./config.js";
import type { Semp, Scheduling } from "./connection.js";
import { replyOrRefusal, SempError } from "./reply.js";
import type { Attributes } from "./v2-forms.js";

/** What `show redundancy` and the other status requests at the start of each collection found out about the node. */
export interface NodeStatus {
  readonly role: Role;
  readonly platform: "software" | "appliance" | undefined;
  readonly ownsSpool: boolean;
  /** The account has no global access. */
  readonly limited: boolean;
  /**
   * Set if an account without global access was refused SEMP v1 even for a VPN that it may read. No other v1 request is
   * then sent.
   */
  readonly v1Refusal: SempError | undefined;
  /** The VPNs to ask about one by one. If it is `undefined`, `*` is used for all the VPNs that the account sees. */
  readonly vpns: readonly string[] | undefined;
  readonly startMs: number | undefined;
}

/**
 * How long a SEMP request is skipped after it found nothing or was refused. A restart of the broker or a change of its
 * role ends the wait early.
 */
export const COOLDOWN_MS = { unused: 300_000, SEMP_PERMISSION: 300_000, SEMP_UNSUPPORTED: 3_600_000 } as const;
export const V2_PAGE_LIMIT = 100;

/** Narrows a SEMP v2 collection to some attributes, and to the objects that meet some conditions. */
export interface V2Query {
  readonly select?: string;
  readonly where?: string;
}

/** A path under SEMP v2's monitor API, from names that may hold `#` and `/`. */
export function v2Path(...steps: string[]): string {
  return steps.map((step) => `/${encodeURIComponent(step.toWellFormed())}`).join("");
}

/**
 * The state that all SEMP requests to one broker share: the connection, the names of the VPNs, and which requests are
 * being skipped.
 */
export class Session {
  /** The commands that an account without global access was refused, and that have no equivalent in SEMP v2. */
  readonly refusedCommands = new Set<string>();
  /** The commands whose last listing was long enough to be parsed on a worker. */
  readonly longListings = new Set<string>();
  /** The requests that are being skipped. An entry without a refusal means that the broker does not use the feature. */
  readonly #cooldowns = new Map<string, { refusal: SempError | undefined; untilMs: number }>();
  #vpnNames: { names: string[] | SempError; untilMs: number } | undefined;
  /** Changes when the broker restarts, changes its role, or changes the account's access. */
  nodeKey = "";

  constructor(
    readonly semp: Semp,
    readonly config: SolaceConfig,
    readonly clock: Clock,
    readonly pool: Pool,
  ) {}

  /**
   * Lets skipped requests be sent again once their wait has expired. If the broker has restarted, changed its role or
   * changed the account's access, all of them are sent again at once.
   */
  observe({ role, startMs, limited }: NodeStatus): void {
    const nodeKey = `${role} ${startMs} ${limited}`;
    const now = this.clock.monotonic();
    for (const [key, { untilMs }] of this.#cooldowns)
      if (nodeKey !== this.nodeKey || now >= untilMs) this.#cooldowns.delete(key);
    if (!limited) this.refusedCommands.clear();
    this.nodeKey = nodeKey;
  }

  cooldownOf(key: string): { refusal: SempError | undefined } | undefined {
    return this.#cooldowns.get(key);
  }

  startCooldown(key: string, forMs: number, refusal?: SempError): void {
    if (!this.#cooldowns.has(key)) this.#cooldowns.set(key, { refusal, untilMs: this.clock.monotonic() + forMs });
  }

  /** The names of the VPNs that the account may read, or the error with which SEMP v2 refused to list them. */
  async vpnNames(limited: boolean, scheduling: Scheduling): Promise<string[] | SempError> {
    if (this.#vpnNames && this.clock.monotonic() < this.#vpnNames.untilMs) return this.#vpnNames.names;
    const found: string[] = [];
    const walk = this.walkV2(
      limited ? "/about/user/msgVpns" : "/msgVpns",
      {},
      scheduling,
      ({ msgVpnName, accessLevel }) => {
        if (typeof msgVpnName === "string" && accessLevel !== "none") found.push(msgVpnName);
      },
    );
    const names = await replyOrRefusal(walk.then(() => found));
    // An account without global access can read nothing without these names, so for it a temporary refusal is not
    // cached.
    const isTemporary = limited && names instanceof SempError && names.code !== "SEMP_UNSUPPORTED";
    if (!isTemporary) this.#vpnNames = { names, untilMs: this.clock.monotonic() + COOLDOWN_MS.unused };
    return names;
  }

  /**
   * Reads every page of a SEMP v2 collection. Each page is requested from the configured address, and never from the
   * `nextPageUri` in the reply, so that the credentials go nowhere else.
   */
  walkV2(
    path: string,
    { select, where }: V2Query,
    scheduling: Scheduling,
    take: (object: Attributes) => void,
  ): Promise<void> {
    // The path of a single VPN is not a collection, and the broker refuses `count` on it.
    const count = /^\/msgVpns\/[^/]*$/.test(path) ? "" : `count=${Math.min(V2_PAGE_LIMIT, this.config.page_size)}`;
    return this.walk(`GET ${path}`, async (cursor) => {
      const query = [
        count,
        select && `select=${select}`,
        // The broker needs the commas between conditions unencoded.
        where && `where=${where.split(",").map(encodeURIComponent).join()}`,
        cursor && `cursor=${encodeURIComponent(cursor.toWellFormed())}`,
      ];
      const { objects, cookie } = await this.semp.get(
        `${path}?${query.filter(Boolean).join("&")}`.replace(/\?$/, ""),
        scheduling,
      );
      objects.forEach(take);
      return cookie;
    });
  }

  /**
   * Requests one page after another. `read` returns the cookie for the next page. If a later page fails, the whole
   * listing fails.
   */
  async walk(command: string, read: (cookie?: string) => Promise<string | undefined>): Promise<void> {
    let checkpoint: string | undefined;
    let pages = 1;
    const incomplete = (why: string, hint: string | undefined): GatewayError =>
      new GatewayError("WALK_INCOMPLETE", {
        message: `"${command}" stopped after page ${pages}, so this collection was dropped: ${why}`,
        hint,
      });
    for (let cookie = await read(); cookie !== undefined; pages++) {
      if (cookie === checkpoint)
        throw incomplete("the broker's next page leads back to an earlier one", "try another page_size");
      // Brent's cycle detection: the cookie is remembered at each page number that is a power of two, which finds a
      // loop of any length.
      if ((pages & (pages - 1)) === 0) checkpoint = cookie;
      if (pages >= this.config.max_pages)
        throw incomplete("there are more pages than max_pages allows", "raise max_pages or page_size");
      cookie = await read(cookie).catch((error: unknown) => {
        const { code, message, hint } = toProblem(error);
        throw code.startsWith("TOO_MANY_")
          ? error
          : incomplete(message, code === "SEMP_UNSUPPORTED" ? undefined : hint);
      });
    }
  }
}
