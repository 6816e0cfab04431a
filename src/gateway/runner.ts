import type { Clock } from "../runtime/clock.js";
import { GatewayError, toProblem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import { broker } from "../catalog/broker.js";
import type { Endpoint, Source, SourceDetails } from "../sources/source.js";
import { Collection } from "../store/collection.js";
import type { Role } from "../model/metric.js";
import type { QueueBudget } from "../process/queue-budget.js";
import type { Resource, Transaction } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { Inventory, isClusterMember } from "./inventory.js";
import { clockWarning, restoreLastTime, saveLastTime } from "./last-time.js";
import { Poller, STALE_INTERVALS, type EndpointStatus } from "./poller.js";

export interface RunnerOptions {
  resource: Resource;
  sources: readonly Source[];
  intervalMs: number;
  clock: Clock;
  log: Logger;
  state: SavedState;
  /** Its first endpoint decides the role and `broker.up`. */
  isBroker?: boolean;
  /** Its values arrive through `accept`. A runner that it replaces hands its pushed series over. */
  pushed?: boolean | Runner;
  /** It reports on the others, so it is read after them. */
  reportsOnOthers?: boolean;
  /** Takes its role from this broker, as the host does. */
  follows?: Runner;
  budget?: QueueBudget;
}

interface Polled {
  readonly endpoint: Endpoint;
  readonly poller: Poller;
}

/** What a round tells each of its runners. */
export interface Turn {
  /** When the round began, on the monotonic clock. */
  readonly roundAt: number;
  /** Ask every endpoint, due or not, and wait for those that are still being asked. */
  readonly everything: boolean;
  /** Told of each commit, which waits for `flush`. */
  committed(runner: Runner): void;
}

/** Asks the endpoints of one resource and commits what they report. A round (round.ts) says when, and in what order. */
export class Runner {
  readonly resource: Resource;
  readonly #options: RunnerOptions;
  readonly #polled: Polled[];
  readonly #lead: Polled[];
  readonly #others: Polled[];
  readonly #derived: Polled[];
  readonly #pollers: Poller[];
  /** Endpoints that are to be told when what they committed has reached the backlogs. */
  readonly #unflushed = new Set<Pick<Endpoint, "committed">>();
  #flushed: Promise<unknown> | undefined;
  readonly #pushed: Poller | undefined;
  readonly #upTable: SeriesTable | undefined;
  readonly #inventory: Inventory;
  readonly #stopping = new AbortController();
  #lastRole: Role = "unknown";

  constructor(options: RunnerOptions) {
    const { resource, sources, intervalMs, clock, log } = (this.#options = options);
    this.resource = resource;
    this.#inventory = new Inventory(resource, options.state, clock);
    restoreLastTime(resource, options.state);
    const poller = ({ name, intervalMs: ownMs = 0, derived = false }: Omit<Endpoint, "collect">): Poller =>
      new Poller(name, Math.max(intervalMs, ownMs), derived, resource.addTable(name), clock, log);
    this.#upTable = options.isBroker ? resource.addTable() : undefined;
    const { pushed } = options;
    this.#pushed = pushed instanceof Runner ? pushed.#pushed : pushed ? poller({ name: "push" }) : undefined;
    if (this.#pushed) this.#pushed.intervalMs = intervalMs;
    this.#polled = sources
      .flatMap((source) => source.endpoints)
      .map((endpoint) => ({ endpoint, poller: poller(endpoint) }));
    this.#others = this.#polled.filter(({ endpoint }) => !endpoint.derived);
    this.#lead = this.#others.splice(0, 1);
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

  endpoints(): EndpointStatus[] {
    return this.#pollers.map((poller) => poller.status(this.resource.shaper?.lossOf(poller.table)));
  }

  details(): SourceDetails {
    return this.#options.sources.reduce<SourceDetails>((all, source) => ({ ...all, ...source.details?.() }), {});
  }

  /** Asks the endpoint that sets the role, once the broker whose role this resource takes has shown its own. */
  async readLead(turn: Turn, patience: Promise<unknown>): Promise<void> {
    const { follows } = this.#options;
    const leading = follows && follows.#lead[0]?.poller.running;
    if (leading) await Promise.race([leading, patience]);
    await this.#pollDue(this.#lead, turn);
  }

  readOthers(turn: Turn): Promise<unknown> {
    return this.#pollDue(this.#others, turn);
  }

  /** Ends the series that have gone stale, and runs the endpoints that work from what the others committed. */
  async derive(turn: Turn): Promise<void> {
    if (this.#pollers.some(this.#isStale)) {
      await this.resource.transact(() => ({ end: this.#pollers.filter(this.#isStale).map(({ table }) => table) }));
      turn.committed(this);
    }
    for (const polled of this.#derived) if (this.#isWanted(polled, turn)) await this.#poll(polled, turn);
    if (!this.#stopping.signal.aborted) await this.#inventory.keep();
  }

  /** Resolves when all that is committed has reached the backlogs. */
  flush(): Promise<unknown> {
    const flushed = this.resource.flush();
    if (this.#unflushed.size === 0) return flushed;
    const endpoints = [...this.#unflushed];
    this.#unflushed.clear();
    const told = flushed.then(() => Promise.all(endpoints.map(async (endpoint) => endpoint.committed?.())));
    this.#flushed = Promise.allSettled([this.#flushed, told]).then(() => undefined);
    return told;
  }

  /** Commits one push. Rejects with the cause if it is refused, with `BUSY` while another is being read. */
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
   * Ends the series if the resource is `gone` for good, or is a member of a cluster. A sidecar usually stops with its
   * broker, whose queues another node then takes over; backends would count them twice for minutes.
   */
  async stop(gone: boolean): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#pollers.map(async (poller) => poller.running));
    await this.flush();
    await this.#flushed;
    await Promise.all(this.#options.sources.map(async (source) => source.close?.()));
    const { resource } = this;
    await resource.transact(() => ({ end: gone || isClusterMember(resource) ? resource.tables : [] }));
    await resource.flush();
    this.#inventory.clear();
    saveLastTime(resource, this.#options.state);
  }

  /** Timers fire a little early or late, which must not cost a round. */
  get #slackMs(): number {
    return this.#options.intervalMs / 4;
  }

  readonly #isStale = (poller: Poller): boolean =>
    poller === this.#pushed
      ? !poller.running && poller.isStale(0)
      : poller.table.failing && poller.isStale(this.#slackMs);

  #isWanted({ poller }: Polled, { everything }: Turn): boolean {
    return !this.#stopping.signal.aborted && (everything || poller.isDue(this.#slackMs));
  }

  #pollDue(candidates: readonly Polled[], turn: Turn): Promise<unknown> {
    return Promise.all(candidates.filter((each) => this.#isWanted(each, turn)).map((each) => this.#poll(each, turn)));
  }

  #poll({ endpoint, poller }: Polled, turn: Turn): Promise<void> {
    const done = (): void => {
      poller.running = undefined;
      turn.committed(this);
    };
    return (poller.running ??= this.#attempt(poller, endpoint, turn.roundAt).then(done, done));
  }

  /** Rejects with the cause of a failure, which is by then in the endpoint's status and in the log. */
  async #attempt(
    poller: Poller,
    endpoint: Pick<Endpoint, "collect" | "committed">,
    roundAt?: number,
  ): Promise<Collection> {
    const { resource } = this;
    const leads = this.#upTable !== undefined && poller === this.#lead[0]?.poller;
    const roleBefore = resource.role;
    const isOutdated = (): boolean => !leads && this.#upTable !== undefined && resource.role !== roleBefore;
    try {
      if (this.#unflushed.has(endpoint)) await this.flush();
      if (endpoint.committed) await this.#flushed;
      const collection = await resource.open(poller.table);
      poller.started(roundAt);
      try {
        await endpoint.collect(collection, this.#stopping.signal);
      } finally {
        poller.answered();
        if (collection.askAgain) poller.hurry();
      }
      await resource.transact(() => {
        if (isOutdated()) return this.#askAgain(poller);
        const transaction = this.#commit(poller, collection, leads);
        if (endpoint.committed) this.#unflushed.add(endpoint);
        return transaction;
      });
      return collection;
    } catch (error) {
      await resource.transact(() => (isOutdated() ? this.#askAgain(poller) : this.#fail(poller, error, leads)));
      throw error;
    }
  }

  #askAgain(poller: Poller): Transaction {
    poller.hurry();
    return { discard: poller.table };
  }

  #fail(poller: Poller, error: unknown, leads: boolean): Transaction {
    const discard = poller.table;
    if (this.#stopping.signal.aborted) return { discard };
    poller.failed(toProblem(error));
    // What was pushed before stays current, whatever another push tried to send.
    if (poller !== this.#pushed) discard.failing = true;
    if (!leads) return { discard };
    if (poller.failuresInARow >= STALE_INTERVALS) this.#setRole("unknown");
    return { discard, commit: [this.#up(0)] };
  }

  #commit(poller: Poller, collection: Collection, leads: boolean): Transaction {
    const { resource } = this;
    const { budget, follows, clock } = this.#options;
    const steppedBack = poller === this.#pollers[0] && clockWarning(resource, clock);
    if (steppedBack) collection.warn(steppedBack);
    budget?.apply(collection.table, collection.starts ?? resource.starts);
    poller.succeeded(collection);
    resource.reportedAttributes = collection.resourceAttributes ?? resource.reportedAttributes;
    if (follows) resource.role = follows.resource.role;
    if (!leads) return { commit: [{ collection }] };

    this.#setRole((this.#lastRole = collection.role ?? this.#lastRole));
    resource.starts = collection.starts ?? resource.starts;
    return { commit: [{ collection }, this.#up(1)] };
  }

  #setRole(role: Role): void {
    const { resource } = this;
    if (role === resource.role) return;
    this.#options.log.info({ role, before: resource.role }, `the role is now ${role}`);
    resource.role = role;
    // Their series end with the old role, so the slow ones must not wait out their interval.
    for (const { poller } of this.#polled.slice(1)) poller.hurry();
  }

  /** `broker.up` keeps the last role seen, so that an alert on it says what was lost. */
  #up(value: number): { collection: Collection; role: Role } {
    const collection = new Collection(this.#upTable!, 1);
    collection.add(broker.up, value);
    return { collection, role: this.#lastRole };
  }
}
