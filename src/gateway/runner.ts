import type { Clock } from "../runtime/clock.js";
import { GatewayError, toProblem, type Problem } from "../model/errors.js";
import { formatDuration } from "../model/format.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import { broker } from "../catalog/broker.js";
import type { ScrapeReport } from "../sources/scrape/report.js";
import type { Endpoint, Source, SourceDetails } from "../sources/source.js";
import { Collection } from "../store/collection.js";
import type { Role } from "../model/metric.js";
import type { QueueBudget } from "../process/queue-budget.js";
import type { Resource, Transaction } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { Inventory, isClusterMember } from "./inventory.js";
import { loadLastTime, saveLastTime } from "./last-time.js";
import { Poller, STALE_INTERVALS, type EndpointStatus } from "./poller.js";

const NOTICEABLE_LEAD_MS = 2000;

export interface RunnerOptions {
  resource: Resource;
  sources: readonly Source[];
  intervalMs: number;
  clock: Clock;
  log: Logger;
  state: SavedState;
  /**
   * Whether the target is a broker. The first request to a broker then decides its cluster role and the value of
   * `broker.up`.
   */
  isBroker?: boolean;
  /**
   * True if the target pushes its metrics, which arrive through `accept`. After a reload, this is instead the target's
   * previous `Runner`, whose pushed series the new one keeps.
   */
  pushed?: boolean | Runner;
  /** Set for the gateway's own target, which is collected after the other targets because it reports on them. */
  reportsOnOthers?: boolean;
  /**
   * Set when collecting the host's metrics: the `Runner` of the broker on this host, whose cluster role becomes the
   * `broker.role` label of the host's series.
   */
  roleFrom?: Runner;
  budget?: QueueBudget;
  /** For a fetched scrape: computes its `up` and `scrape_*` series. */
  report?: ScrapeReport;
  /**
   * Set for a scrape with `honor_labels`. Its target labels are put on each series while parsing, since a sample may
   * override them, so the store must not add them again.
   */
  honorsLabels?: boolean;
}

interface Polled {
  readonly endpoint: Endpoint;
  readonly poller: Poller;
}

/** What a target's `Runner` needs to know about the polling cycle (round) in progress. */
export interface RoundContext {
  /** When the polling cycle began, on the monotonic clock. */
  readonly roundAt: number;
  /**
   * Make every request of the target, even a request whose own interval has not yet passed, and wait for requests that
   * are still running.
   */
  readonly collectsAll: boolean;
  /** A `Runner` calls this after storing new values, so that its `flush` method is called to export them. */
  committed(runner: Runner): void;
}

/**
 * Makes the requests of one target, such as a broker, and stores the resulting points. `Round` (round.ts) decides when
 * and in what order.
 */
export class Runner {
  readonly resource: Resource;
  readonly #options: RunnerOptions;
  readonly #polled: Polled[];
  readonly #primary: Polled[];
  readonly #others: Polled[];
  readonly #derived: Polled[];
  readonly #pollers: Poller[];
  /** The requests whose `committed` callback is to be called once their points are in the exporters' queues. */
  readonly #unflushed = new Set<Pick<Endpoint, "committed">>();
  #flushed: Promise<unknown> | undefined;
  readonly #pushed: Poller | undefined;
  readonly #upTable: SeriesTable | undefined;
  readonly #inventory: Inventory;
  readonly #createdAt: number;
  readonly #stopping = new AbortController();
  #lastRole: Role = "unknown";

  constructor(options: RunnerOptions) {
    const { resource, sources, intervalMs, clock, log } = (this.#options = options);
    this.resource = resource;
    this.#createdAt = clock.monotonic();
    this.#inventory = new Inventory(resource, options.state);
    loadLastTime(resource, options.state);
    const poller = ({ name, intervalMs: ownMs = 0, derived = false }: Omit<Endpoint, "collect">): Poller =>
      new Poller(
        name,
        Math.max(intervalMs, ownMs),
        derived,
        resource.addTable(name, derived || !options.honorsLabels),
        clock,
        log,
      );
    this.#upTable = options.isBroker || options.report ? resource.addTable() : undefined;
    const { pushed } = options;
    this.#pushed = pushed instanceof Runner ? pushed.#pushed : pushed ? poller({ name: "push" }) : undefined;
    if (this.#pushed) this.#pushed.intervalMs = intervalMs;
    this.#polled = sources
      .flatMap((source) => source.endpoints)
      .map((endpoint) => ({ endpoint, poller: poller(endpoint) }));
    this.#others = this.#polled.filter(({ endpoint }) => !endpoint.derived);
    this.#primary = this.#others.splice(0, 1);
    this.#derived = this.#polled.filter(({ endpoint }) => endpoint.derived);
    this.#pollers = [...(this.#pushed ? [this.#pushed] : []), ...this.#polled.map(({ poller }) => poller)];
  }

  get intervalMs(): number {
    return this.#options.intervalMs;
  }

  get reportsOnOthers(): boolean {
    return this.#options.reportsOnOthers ?? false;
  }

  get sources(): readonly Source[] {
    return this.#options.sources;
  }

  /**
   * The cluster role that the broker last reported. Unlike `resource.role`, it does not become `unknown` when the
   * broker stops answering.
   */
  get lastRole(): Role {
    return this.#lastRole;
  }

  endpoints(): EndpointStatus[] {
    return this.#pollers.map((poller) => poller.status(this.resource.shaper?.lossOf(poller.table)));
  }

  details(): SourceDetails {
    return this.#options.sources.reduce<SourceDetails>((all, source) => ({ ...all, ...source.details?.() }), {});
  }

  /**
   * Makes the target's first request, which for a broker tells its cluster role. The collection of host metrics first
   * waits for the local broker's answer, so that they get the current `broker.role` label.
   */
  async collectPrimary(round: RoundContext, timeout: Promise<unknown>): Promise<void> {
    const { roleFrom } = this.#options;
    const brokerCollection = roleFrom && roleFrom.#primary[0]?.poller.running;
    if (brokerCollection) await Promise.race([brokerCollection, timeout]);
    await this.#pollDue(this.#primary, round);
  }

  collectOthers(round: RoundContext): Promise<unknown> {
    return this.#pollDue(this.#others, round);
  }

  /**
   * Warns of slow collections, and marks as stale the series that have had no new values for too long. Then computes
   * the values that are derived from the collected series, such as the health checks.
   */
  async derive(round: RoundContext): Promise<void> {
    for (const { poller } of this.#others) poller.watchDuration();
    if (this.#pollers.some(this.#isStale)) {
      await this.resource.transact(() => ({ end: this.#pollers.filter(this.#isStale).map(({ table }) => table) }));
      round.committed(this);
    }
    for (const polled of this.#derived) if (this.#isWanted(polled, round)) await this.#poll(polled, round);
    if (!this.#stopping.signal.aborted && this.#knowsItsSeries) await this.#inventory.endEarlier();
  }

  /**
   * Whether a series that the gateway exported before its restart, and has not seen since, can now be marked as stale.
   * That is so when each of the target's requests has succeeded once, or when `STALE_INTERVALS` intervals have passed.
   * For a broker that may be in a cluster the gateway does not wait, since another node may already report the same
   * queues.
   */
  get #knowsItsSeries(): boolean {
    const { resource, clock, intervalMs, isBroker } = this.#options;
    if (isBroker && resource.role !== "standalone") return true;
    if (clock.monotonic() - this.#createdAt >= STALE_INTERVALS * intervalMs) return true;
    return this.#pollers.every(({ table }) => table.last !== undefined);
  }

  /** Exports the points stored so far. Resolves when they are all in the exporters' queues. */
  flush(): Promise<unknown> {
    const flushed = this.resource.flush();
    if (this.#unflushed.size === 0) return flushed;
    const endpoints = [...this.#unflushed];
    this.#unflushed.clear();
    const notified = flushed.then(() => Promise.all(endpoints.map(async (endpoint) => endpoint.committed?.())));
    this.#flushed = Promise.allSettled([this.#flushed, notified]).then(() => undefined);
    return notified;
  }

  /**
   * Commits one push. Rejects with the reason if the push is invalid, or with `BUSY` while another push is being read.
   */
  async accept(collect: Endpoint["collect"]): Promise<Collection> {
    const poller = this.#pushed!;
    if (poller.running) throw new GatewayError("BUSY", { message: "another push to this name is still being read" });
    const attempt = this.#attempt(poller, { collect });
    const done = (): void => void (poller.running = undefined);
    poller.running = attempt.then(done, done);
    const collection = await attempt;
    await this.flush();
    return collection;
  }

  /**
   * Stops collecting. The series are marked as stale if the target is `gone` for good, or is a member of a cluster. A
   * sidecar usually stops with its broker, whose queues another node then takes over, and without stale markers a
   * backend would count those queues twice for minutes.
   */
  async stop(gone: boolean): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#pollers.map(async (poller) => poller.running));
    await this.flush();
    await this.#flushed;
    await Promise.all(this.#options.sources.map(async (source) => source.close?.()));
    const { resource } = this;
    if (gone || isClusterMember(resource)) {
      await this.#inventory.endEarlier();
      await resource.transact(() => ({ end: resource.tables }));
      await resource.flush();
      this.#inventory.clear();
    }
    saveLastTime(resource, this.#options.state);
  }

  /** How long before its due time a collection may already start, since timers fire a little early or late. */
  get #slackMs(): number {
    return this.#options.intervalMs / 4;
  }

  readonly #isStale = (poller: Poller): boolean =>
    poller === this.#pushed
      ? !poller.running && poller.isStale(0)
      : poller.table.failing && poller.isStale(this.#slackMs);

  #isWanted({ poller }: Polled, { collectsAll }: RoundContext): boolean {
    return !this.#stopping.signal.aborted && (collectsAll || poller.isDue(this.#slackMs));
  }

  #pollDue(candidates: readonly Polled[], round: RoundContext): Promise<unknown> {
    return Promise.all(candidates.filter((each) => this.#isWanted(each, round)).map((each) => this.#poll(each, round)));
  }

  #poll({ endpoint, poller }: Polled, round: RoundContext): Promise<void> {
    const done = (): void => {
      poller.running = undefined;
      round.committed(this);
    };
    return (poller.running ??= this.#attempt(poller, endpoint, round.roundAt).then(done, done));
  }

  /**
   * Runs one collection. On failure it records the cause in the endpoint's status and the log, then rejects with it.
   */
  async #attempt(
    poller: Poller,
    endpoint: Pick<Endpoint, "collect" | "committing" | "committed">,
    roundAt?: number,
  ): Promise<Collection> {
    const { resource } = this;
    const { isBroker = false } = this.#options;
    const isPrimary = isBroker && poller === this.#primary[0]?.poller;
    const roleBefore = resource.role;
    const isOutdated = (): boolean => !isPrimary && isBroker && resource.role !== roleBefore;
    try {
      if (this.#unflushed.has(endpoint)) await this.flush();
      if (endpoint.committed) await this.#flushed;
      const collection = await resource.open(poller.table);
      poller.started(roundAt);
      try {
        await endpoint.collect(collection, this.#stopping.signal);
      } finally {
        poller.answered();
        if (collection.askAgain) poller.makeDue();
      }
      await resource.transact(() => {
        if (isOutdated()) return this.#askAgain(poller);
        const transaction = this.#commit(poller, collection, isPrimary);
        endpoint.committing?.();
        if (endpoint.committed) this.#unflushed.add(endpoint);
        return transaction;
      });
      return collection;
    } catch (error) {
      await resource.transact(() => (isOutdated() ? this.#askAgain(poller) : this.#fail(poller, error, isPrimary)));
      throw error;
    } finally {
      const { report } = this.#options;
      if (report && poller === this.#primary[0]?.poller) await this.#commitReport(report, poller);
    }
  }

  /**
   * Stores a scrape's `up` and `scrape_*` series. This runs after the scraped series are stored, since it counts the
   * samples that the relabel rules kept.
   */
  #commitReport(report: ScrapeReport, { table, durationMs = 0 }: Poller): Promise<void> {
    return this.resource.transact(() => {
      if (this.#stopping.signal.aborted) return {};
      const collection = new Collection(this.#upTable!, Infinity);
      const exported = this.resource.shaper?.shapedOf(table) ?? table;
      report.write(collection, { durationMs, tables: table.failing ? undefined : { collected: table, exported } });
      return { commit: [{ collection }] };
    });
  }

  #askAgain(poller: Poller): Transaction {
    poller.makeDue();
    return { discard: poller.table };
  }

  #fail(poller: Poller, error: unknown, isPrimary: boolean): Transaction {
    const discard = poller.table;
    if (this.#stopping.signal.aborted) return { discard };
    poller.failed(toProblem(error));
    // A failed push does not invalidate the values of the previous push.
    if (poller !== this.#pushed) discard.failing = true;
    if (!isPrimary) return { discard };
    if (poller.failuresInARow >= STALE_INTERVALS) this.#setRole("unknown");
    return { discard, commit: [this.#up(0)] };
  }

  #commit(poller: Poller, collection: Collection, isPrimary: boolean): Transaction {
    const { resource } = this;
    const { budget, roleFrom, clock } = this.#options;
    const steppedBack = poller === this.#pollers[0] && clockWarning(resource, clock);
    if (steppedBack) collection.warn(steppedBack);
    budget?.apply(collection.table, collection.starts ?? resource.starts);
    poller.succeeded(collection);
    resource.reportedAttributes = collection.resourceAttributes ?? resource.reportedAttributes;
    if (roleFrom) resource.role = roleFrom.resource.role;
    if (!isPrimary) return { commit: [{ collection }] };

    this.#setRole((this.#lastRole = collection.role ?? this.#lastRole));
    resource.starts = collection.starts ?? resource.starts;
    return { commit: [{ collection }, this.#up(1)] };
  }

  #setRole(role: Role): void {
    const { resource } = this;
    if (role === resource.role) return;
    this.#options.log.info({ role, before: resource.role }, `the role is now ${role}`);
    resource.role = role;
    // A change of the broker's role marks all its series as stale, because their `broker.role` label changes. Requests
    // with long intervals are therefore repeated at once.
    for (const { poller } of this.#polled.slice(1)) poller.makeDue();
  }

  /** `broker.up` keeps the last known role, so that an alert on it shows whether a leader or a follower went down. */
  #up(value: number): { collection: Collection; role: Role } {
    const collection = new Collection(this.#upTable!, 1);
    collection.add(broker.up, value);
    return { collection, role: this.#lastRole };
  }
}

function clockWarning(resource: Resource, clock: Clock): Problem | undefined {
  const leadMs = resource.timestamps.lastMs - clock.now();
  if (leadMs < NOTICEABLE_LEAD_MS) return undefined;
  return {
    code: "CLOCK_STEPPED_BACK",
    message: `the clock is ${formatDuration(leadMs)} behind points already sent, so new points get timestamps 1 ms apart until it catches up`,
    hint: "check the host's time synchronization",
  };
}
