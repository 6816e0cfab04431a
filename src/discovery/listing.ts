import { createHash } from "node:crypto";
import { GatewayError, toProblem, type Problem } from "../model/errors.js";
import type { DiscoveryConfig } from "./config.js";
import type { Finder, Target } from "./kind.js";
import { fill, type Filled } from "./template.js";

/** By place, the targets that it last gave. */
export type Lists = Record<string, Target[]>;

/** Tells where an entry looks, so that its last lists outlast a restart or a change to its template. */
export function listingId(config: DiscoveryConfig): string {
  const where = { ...config, broker: undefined, scrape: undefined, refresh: undefined, max_targets: undefined };
  return createHash("sha256").update(JSON.stringify(where)).digest("hex").slice(0, 16);
}

/** What one entry under `discovery` has found. A place that fails keeps the list that it last gave. */
export class Listing {
  /** Why the latest refresh was not whole. */
  failures: Problem[] = [];
  /** The refresh that is under way. */
  refreshing: Promise<boolean> | undefined;
  /** By the target as JSON, so that one that has not changed stays the same object. */
  #filled = new Map<string, { address: string; filled: Filled | undefined }>();

  constructor(
    readonly config: DiscoveryConfig,
    private readonly finder: Finder,
    public lists: Lists = {},
  ) {
    this.#fill();
  }

  get found(): Filled[] {
    return [...this.#filled.values()].flatMap(({ filled }) => filled ?? []);
  }

  get isEmpty(): boolean {
    return this.#filled.size === 0;
  }

  /** The targets that are no address. */
  get invalid(): string[] {
    return [...this.#filled.values()].flatMap(({ address, filled }) => (filled ? [] : address));
  }

  /** Resolves with whether the targets have changed. Never rejects. */
  refresh(): Promise<boolean> {
    return (this.refreshing ??= this.#look().finally(() => (this.refreshing = undefined)));
  }

  async close(): Promise<void> {
    await this.finder.close?.();
  }

  async #look(): Promise<boolean> {
    const failures: Problem[] = [];
    try {
      const lists: Lists = {};
      for (const place of (await this.finder.places?.()) ?? [""]) {
        lists[place] = await this.#find(place).catch((error: unknown) => {
          failures.push(toProblem(error));
          return Object.hasOwn(this.lists, place) ? this.lists[place]! : [];
        });
      }
      this.lists = lists;
    } catch (error) {
      failures.push(toProblem(error));
    }
    this.failures = failures;
    return this.#fill();
  }

  async #find(place: string): Promise<Target[]> {
    const targets = await this.finder.find(place);
    if (targets.length <= this.config.max_targets) return targets;
    throw new GatewayError("TOO_MANY_TARGETS", {
      message: `${place || "the list"} has ${targets.length} targets, which is more than max_targets`,
      hint: "raise max_targets, and split so many among replicas with shard",
    });
  }

  #fill(): boolean {
    const before = this.#filled;
    this.#filled = new Map(
      Object.values(this.lists)
        .flat()
        .map((target) => {
          const key = JSON.stringify(target);
          return [key, before.get(key) ?? { address: target.address, filled: fill(this.config, target) }];
        }),
    );
    return before.size !== this.#filled.size || [...before.keys()].some((key) => !this.#filled.has(key));
  }
}
