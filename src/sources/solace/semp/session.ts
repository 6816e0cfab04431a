import { GatewayError, toProblem } from "../../../model/errors.js";
import type { Role } from "../../../model/metric.js";
import type { Clock } from "../../../runtime/clock.js";
import type { Pool } from "../../../runtime/pool.js";
import type { SolaceConfig } from "./config.js";
import type { Semp, Turn } from "./connection.js";
import { answerTo, SempError } from "./reply.js";
import type { Attributes } from "./v2-forms.js";

/** What the requests that lead a round have found out. */
export interface NodeStatus {
  readonly role: Role;
  readonly platform: "software" | "appliance" | undefined;
  readonly ownsSpool: boolean;
  /** The account has no global access. */
  readonly limited: boolean;
  /** How such an account was refused SEMP v1 even for a VPN of its own. No other v1 request is then sent. */
  readonly v1Refusal: SempError | undefined;
  /** The VPNs to ask about one by one. Without them, `*` stands for all that the account sees. */
  readonly vpns: readonly string[] | undefined;
  readonly startMs: number | undefined;
}

/** How long a request is not sent again. A restart or a change of role ends that sooner. */
export const REST_MS = { unused: 300_000, SEMP_PERMISSION: 300_000, SEMP_UNSUPPORTED: 3_600_000 } as const;
const V2_PAGE_LIMIT = 100;

/** A path under SEMP v2's monitor API, from names that may hold `#` and `/`. */
export function v2Path(...steps: string[]): string {
  return steps.map((step) => `/${encodeURIComponent(step.toWellFormed())}`).join("");
}

/** What all the polls of one broker share. */
export class Session {
  /** Commands that an account without global access was refused, and for which SEMP v2 has nothing. */
  readonly unseen = new Set<string>();
  /** The listings, by command, that were worth a worker last time. */
  readonly long = new Set<string>();
  /** By request. Without a refusal, the broker does not use the feature. */
  readonly #resting = new Map<string, { refusal: SempError | undefined; untilMs: number }>();
  #vpnNames: { names: string[] | SempError; untilMs: number } | undefined;
  #era = "";

  constructor(
    readonly semp: Semp,
    readonly config: SolaceConfig,
    readonly clock: Clock,
    readonly pool: Pool,
  ) {}

  /** Forgets what was learnt of another process, role or account. */
  observe({ role, startMs, limited }: NodeStatus): void {
    const era = `${role} ${startMs} ${limited}`;
    const now = this.clock.monotonic();
    for (const [key, { untilMs }] of this.#resting) if (era !== this.#era || now >= untilMs) this.#resting.delete(key);
    if (!limited) this.unseen.clear();
    this.#era = era;
  }

  resting(key: string): { refusal: SempError | undefined } | undefined {
    return this.#resting.get(key);
  }

  rest(key: string, forMs: number, refusal?: SempError): void {
    if (!this.#resting.has(key)) this.#resting.set(key, { refusal, untilMs: this.clock.monotonic() + forMs });
  }

  /** The VPNs that the account may read, or why SEMP v2 does not tell. */
  async vpnNames(limited: boolean, turn: Turn): Promise<string[] | SempError> {
    if (this.#vpnNames && this.clock.monotonic() < this.#vpnNames.untilMs) return this.#vpnNames.names;
    const found: string[] = [];
    const walk = this.walkV2(limited ? "/about/user/msgVpns" : "/msgVpns", "", turn, ({ msgVpnName, accessLevel }) => {
      if (typeof msgVpnName === "string" && accessLevel !== "none") found.push(msgVpnName);
    });
    const names = await answerTo(walk.then(() => found));
    // A limited account may see nothing without the names, so a refusal that can pass is not remembered for it.
    const mayPass = limited && names instanceof SempError && names.code !== "SEMP_UNSUPPORTED";
    if (!mayPass) this.#vpnNames = { names, untilMs: this.clock.monotonic() + REST_MS.unused };
    return names;
  }

  /** The next page is asked of the configured address, never of the one in the reply, which gets no credentials. */
  walkV2(path: string, select: string, turn: Turn, take: (object: Attributes) => void): Promise<void> {
    // A single VPN is no collection, and takes no count.
    const count = /^\/msgVpns\/[^/]*$/.test(path) ? "" : `count=${Math.min(V2_PAGE_LIMIT, this.config.page_size)}`;
    return this.walk(`GET ${path}`, async (cursor) => {
      const query = [
        count,
        select && `select=${select}`,
        cursor && `cursor=${encodeURIComponent(cursor.toWellFormed())}`,
      ];
      const { objects, cookie } = await this.semp.get(
        `${path}?${query.filter(Boolean).join("&")}`.replace(/\?$/, ""),
        turn,
      );
      objects.forEach(take);
      return cookie;
    });
  }

  /** Asks for one page after another. `read` returns what leads to the next. A failure after the first fails them all. */
  async walk(command: string, read: (cookie?: string) => Promise<string | undefined>): Promise<void> {
    let milestone: string | undefined;
    let pages = 1;
    const incomplete = (why: string, hint: string | undefined): GatewayError =>
      new GatewayError("WALK_INCOMPLETE", {
        message: `"${command}" stopped after page ${pages}, so this collection was dropped: ${why}`,
        hint,
      });
    for (let cookie = await read(); cookie !== undefined; pages++) {
      if (cookie === milestone)
        throw incomplete("the broker's next page leads back to an earlier one", "try another page_size");
      // A circle of any length comes back to the page that was last numbered with a power of two.
      if ((pages & (pages - 1)) === 0) milestone = cookie;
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
