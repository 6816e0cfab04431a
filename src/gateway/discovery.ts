/** Refreshes the entries under `discovery`, and passes the targets of this replica's shard to the gateway. */
import * as z from "zod";
import type { Config } from "../config/schema.js";
import { ownShare } from "../config/shard.js";
import type { DiscoveryConfig } from "../discovery/config.js";
import { distinctTargets } from "../discovery/distinct.js";
import { discoveredTarget, type DiscoveryKind } from "../discovery/kind.js";
import { Listing, listingId, type Lists } from "../discovery/listing.js";
import { GatewayError, toProblem, type Problem } from "../model/errors.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState, StateStore } from "../runtime/state/saved-state.js";
import { SerialQueue } from "../runtime/serial-queue.js";
import { waitAtMost } from "../runtime/waiting.js";
import { sameConfig } from "../schema/compare.js";
import { brokerNaming, keyOfNaming, scrapeNaming } from "../sources/identity.js";
import type { Source } from "../sources/source.js";
import type { Collection } from "../store/collection.js";
import { sourceFolder } from "../sources/source.js";
import type { DiscoveredTargets } from "./target-config.js";

export interface DiscoveryOptions {
  readonly kinds: { readonly discoveries: readonly DiscoveryKind[] };
  readonly clock: Clock;
  readonly log: Logger;
  readonly state: StateStore;
  readonly passive: boolean;
  readonly set: (targets: DiscoveredTargets) => Promise<void>;
}

type Settings = Pick<Config, "brokers" | "scrapes" | "shard" | "limits" | "interval"> & {
  discovery: readonly DiscoveryConfig[];
};

/** How long a start or a reload waits for the first refresh of each entry. */
const TIMEOUT_MS = 5000;
/** How long the saved state of a vanished target is kept, so that a pod that restarts continues from it. */
const GONE_MS = 3_600_000;
const MAX_GONE = 1000;
const DOCUMENT = "targets";

const savedTargets = z.object({
  lists: z.record(z.string(), z.record(z.string(), z.array(discoveredTarget))),
  /** The keys of the current targets. `gone` has the keys of vanished targets and when each vanished, oldest first. */
  watched: z.array(z.string()),
  gone: z.array(z.tuple([z.string(), z.number()])),
});

function keysOf({ brokers, scrapes }: DiscoveredTargets): string[] {
  return [...brokers.map(brokerNaming), ...scrapes.map(scrapeNaming)].map(keyOfNaming);
}

export class Discovery {
  /**
   * Reports the health of service discovery as one of the gateway's own collections. The collection fails while any
   * entry's refresh fails, so that the health checks and `brokerscope doctor` report the failure.
   */
  readonly source: Source = { endpoints: [{ name: "discovery", collect: (out) => this.#report(out) }] };
  readonly #state: SavedState;
  #settings: Settings | undefined;
  #listings: Listing[] = [];
  #timers: NodeJS.Timeout[] = [];
  /** The target lists that the previous process saved. Emptied by the first `configure`. */
  #savedLists: Record<string, Lists>;
  #watched: string[];
  readonly #gone: Map<string, number>;
  #warnings: Problem[] = [];
  readonly #changes = new SerialQueue();
  #closed = false;

  constructor(private readonly options: DiscoveryOptions) {
    this.#state = options.state.folder("discovery");
    const saved = this.#state.load(DOCUMENT, savedTargets);
    this.#savedLists = saved?.lists ?? {};
    this.#watched = saved?.watched ?? [];
    this.#gone = new Map(saved?.gone);
  }

  /** Applies a configuration, and refreshes every discovery entry. */
  configure(settings: Settings): Promise<void> {
    return this.#enqueue(async () => {
      this.#stopTimers();
      const before = this.#listings;
      const lists = { ...this.#savedLists, ...this.#lists() };
      const isSame = (listing: Listing, config: DiscoveryConfig): boolean =>
        sameConfig(
          [listing.config, this.#settings?.limits, this.#settings?.interval],
          [config, settings.limits, settings.interval],
        );
      this.#listings = await Promise.all(
        settings.discovery.map(async (config) => {
          const kind = this.options.kinds.discoveries.find(({ type }) => type === config.type)!;
          const kept = before.find((listing) => isSame(listing, config));
          return (
            kept ??
            new Listing(config, await kind.open(config, settings.limits), settings.interval, lists[listingId(config)])
          );
        }),
      );
      this.#settings = settings;
      this.#savedLists = {};
      await Promise.all(before.flatMap((listing) => (this.#listings.includes(listing) ? [] : listing.close())));

      const refreshes = Promise.all(this.#listings.map((listing) => listing.refresh()));
      // `once` and `doctor` do not refresh again, so they wait for every list. Each refresh has its own timeout.
      await (this.options.passive ? refreshes : waitAtMost(TIMEOUT_MS, refreshes));
      for (const { refreshing } of this.#listings) if (refreshing) void this.#applyAfter(refreshing);
      await this.#apply();
      if (this.options.passive || this.#closed) return;
      this.#timers = this.#listings.map((listing) =>
        setInterval(() => void this.#applyAfter(listing.refresh()), listing.config.refresh).unref(),
      );
    });
  }

  /** Refreshes every discovery entry now. Resolves when the gateway runs the targets that were found. */
  async refresh(): Promise<void> {
    await Promise.all(this.#listings.map((listing) => this.#applyAfter(listing.refresh())));
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#stopTimers();
    await Promise.all(this.#listings.map((listing) => listing.close()));
    await this.#changes.idle;
  }

  #stopTimers(): void {
    for (const timer of this.#timers.splice(0)) clearInterval(timer);
  }

  #enqueue(change: () => Promise<void> | void): Promise<void> {
    return this.#changes.run(() => (this.#closed ? undefined : change()));
  }

  /** Updates the gateway's targets once a refresh has finished. Logs errors instead of rejecting. */
  async #applyAfter(refreshed: Promise<boolean>): Promise<void> {
    const hasChanged = await refreshed;
    await this.#enqueue(() => (hasChanged ? this.#apply() : this.#forgetGone())).catch((error: unknown) => {
      const { code, message, hint } = toProblem(error);
      this.options.log.error({ code, hint }, `the discovered targets could not be started: ${message}`);
    });
  }

  async #apply(): Promise<void> {
    if (this.#closed) return;
    const { warnings, ...distinct } = distinctTargets(
      this.#listings.flatMap(({ targets }) => targets),
      this.#settings!,
    );
    this.#warnings = warnings;
    const { brokers, scrapes } = ownShare({ ...distinct, shard: this.#settings!.shard });
    await this.options.set({ brokers, scrapes });
    const watched = new Set(keysOf({ brokers, scrapes }));
    const left = this.#watched.filter((key) => !watched.has(key));
    const added = watched.size - (this.#watched.length - left.length);
    if (added + left.length > 0) {
      this.options.log.info({ added, left: left.length }, `${watched.size} discovered targets are being collected`);
    }
    for (const key of left) this.#gone.set(key, this.options.clock.now());
    for (const key of [...watched, ...keysOf(this.#settings!)]) this.#gone.delete(key);
    this.#watched = [...watched];
    this.#forgetGone(true);
  }

  /** Deletes the saved state of targets that vanished over an hour ago, and of the oldest beyond `MAX_GONE`. */
  #forgetGone(mustSave = false): void {
    const { size } = this.#gone;
    for (const [key, sinceMs] of this.#gone) {
      if (this.#gone.size <= MAX_GONE && this.options.clock.now() - sinceMs < GONE_MS) break;
      this.options.state.forget(sourceFolder(key));
      this.#gone.delete(key);
    }
    if (!mustSave && size === this.#gone.size) return;
    this.#state.save(DOCUMENT, { lists: this.#lists(), watched: this.#watched, gone: [...this.#gone] });
  }

  #lists(): Record<string, Lists> {
    return Object.fromEntries(this.#listings.map(({ config, lists }) => [listingId(config), lists]));
  }

  #report(out: Collection): void {
    const [first, ...more] = this.#listings.flatMap(({ failures }, index) =>
      failures.map((failure) => ({
        ...failure,
        message: `discovery[${index}] could not be refreshed, so its previous targets are kept: ${failure.message}`,
      })),
    );
    if (first) {
      const message = more.length > 0 ? `${first.message} (and ${more.length} more failures)` : first.message;
      throw new GatewayError(first.code, { message, hint: first.hint });
    }
    for (const warning of this.#warnings) out.warn(warning);
    if (this.#listings.length > 0 && this.#listings.every(({ targets }) => targets.length === 0)) {
      const hint = "check the files, name, selector and target_relabel under discovery";
      out.warn({ code: "NO_TARGETS", message: "discovery has found no target", hint });
    }
  }
}
