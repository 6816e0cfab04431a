import { setTimeout as sleep } from "node:timers/promises";
import type { Clock } from "../runtime/clock.js";
import { GatewayError, toProblem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState } from "../runtime/saved-state.js";
import { atMost } from "../runtime/waiting.js";
import { broker } from "../catalog/broker.js";
import type { Endpoint, Source, SourceDetails } from "../sources/source.js";
import { Collection } from "../store/collection.js";
import type { Role } from "../model/metric.js";
import type { QueueBudget } from "../process/queue-budget.js";
import type { Resource, Transaction } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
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
  /** Its values arrive through `accept`. */
  pushed?: boolean;
  /** Takes its role from this broker, as the host does. */
  follows?: Runner;
  budget?: QueueBudget;
}

/** How long one step of a round waits for the step before it. */
const PATIENCE_MS = 2000;

/** Collects from the sources of one resource, round after round, and commits what they report. */
export class Runner {
  readonly resource: Resource;
  readonly #options: RunnerOptions;
  readonly #polled: { endpoint: Endpoint; poller: Poller }[];
  readonly #pushed: Poller | undefined;
  readonly #upTable: SeriesTable | undefined;
  readonly #stopping = new AbortController();
  #lastRole: Role = "unknown";
  #timer: NodeJS.Timeout | undefined;

  constructor(options: RunnerOptions) {
    const { resource, sources, intervalMs, clock, log } = (this.#options = options);
    this.resource = resource;
    restoreLastTime(resource, options.state, clock);
    const poller = ({ name, intervalMs: ownMs = 0, derived = false }: Omit<Endpoint, "collect">): Poller =>
      new Poller(name, Math.max(intervalMs, ownMs), derived, resource.addTable(), clock, log);
    this.#upTable = options.isBroker ? resource.addTable() : undefined;
    this.#pushed = options.pushed ? poller({ name: "push" }) : undefined;
    this.#polled = sources
      .flatMap((source) => source.endpoints)
      .map((endpoint) => ({ endpoint, poller: poller(endpoint) }));
  }

  endpoints(): EndpointStatus[] {
    return this.#pollers.map((poller) => poller.status());
  }

  details(): SourceDetails {
    return this.#options.sources.reduce<SourceDetails>((all, source) => ({ ...all, ...source.details?.() }), {});
  }

  /** Starts the rounds. Resolves when the first has been committed, or has been given up waiting for. */
  async start(delayMs = 0): Promise<void> {
    if (delayMs > 0) await sleep(delayMs);
    if (this.#stopping.signal.aborted) return;
    this.#timer = setInterval(() => void this.#round(), this.#options.intervalMs);
    return this.#round();
  }

  /** Collects from the endpoints that read (or from the derived ones) now, due or not, and waits for all of them. */
  async collect(derived: boolean): Promise<void> {
    const chosen = this.#polled.filter(({ endpoint }) => Boolean(endpoint.derived) === derived);
    await this.#expire();
    for (const polled of chosen.splice(0, derived ? chosen.length : 1)) await this.#poll(polled);
    await Promise.all(chosen.map((polled) => this.#poll(polled)));
    await this.resource.flush();
  }

  /** Commits one push. Rejects with the cause if it is refused, with `BUSY` while another is being read. */
  async accept(collect: Endpoint["collect"]): Promise<Collection> {
    const poller = this.#pushed!;
    if (poller.running) throw new GatewayError("BUSY", { message: "another push to this name is still being read" });
    const attempt = this.#attempt(poller, { collect });
    poller.running = attempt.then(() => void (poller.running = undefined));
    const { collection, failure } = await attempt;
    if (failure) throw failure.error;
    await this.resource.flush();
    return collection;
  }

  /**
   * Ends the series if the resource is `gone` for good, or is a member of a cluster. A sidecar usually stops with its
   * broker, whose queues another node then takes over; backends would count them twice for minutes.
   */
  async stop(gone: boolean): Promise<void> {
    clearInterval(this.#timer);
    this.#stopping.abort();
    await Promise.all(this.#pollers.map(async (poller) => poller.running));
    await Promise.all(this.#options.sources.map(async (source) => source.close?.()));
    const { resource } = this;
    const inCluster = resource.role !== "standalone" && resource.role !== "unknown";
    await resource.transact(() => ({ end: gone || inCluster ? resource.tables : [] }));
    await resource.flush();
    saveLastTime(resource, this.#options.state);
  }

  get #pollers(): Poller[] {
    return [...(this.#pushed ? [this.#pushed] : []), ...this.#polled.map(({ poller }) => poller)];
  }

  get #slackMs(): number {
    return this.#options.intervalMs / 4;
  }

  async #round(): Promise<void> {
    const roundAt = this.#options.clock.monotonic();
    const patienceMs = Math.min(PATIENCE_MS, this.#options.intervalMs / 2);
    const step = (chosen: (endpoint: Endpoint, index: number) => boolean): Promise<void> => {
      const due = this.#polled.filter(
        ({ endpoint, poller }, index) => chosen(endpoint, index) && poller.isDue(this.#slackMs),
      );
      return atMost(
        patienceMs,
        due.length > 0 ? Promise.all(due.map((polled) => this.#poll(polled, roundAt))) : undefined,
      );
    };
    const { follows } = this.#options;
    if (follows) {
      // Timers of one interval fire in the order that they were set, so the broker's round has already begun.
      await atMost(patienceMs, follows.#polled[0]?.poller.running);
    }
    await step((endpoint, index) => index === 0 && !endpoint.derived);
    await step((endpoint, index) => index > 0 && !endpoint.derived);
    await this.#expire();
    for (const { endpoint } of this.#polled) if (endpoint.derived) await step((other) => other === endpoint);
    await this.resource.flush();
  }

  async #expire(): Promise<void> {
    const stale = (): Poller[] =>
      this.#pollers.filter(
        (poller) =>
          (poller.table.failing || (poller === this.#pushed && !poller.running)) &&
          poller.isStale(poller === this.#pushed ? 0 : this.#slackMs),
      );
    if (stale().length > 0) await this.resource.transact(() => ({ end: stale().map((poller) => poller.table) }));
  }

  #poll({ endpoint, poller }: { endpoint: Endpoint; poller: Poller }, roundAt?: number): Promise<void> {
    if (this.#stopping.signal.aborted) return Promise.resolve();
    return (poller.running ??= this.#attempt(poller, endpoint, roundAt).then(() => {
      poller.running = undefined;
    }));
  }

  /** Never rejects. */
  async #attempt(
    poller: Poller,
    endpoint: Pick<Endpoint, "collect" | "committed">,
    roundAt?: number,
  ): Promise<{ collection: Collection; failure?: { error: unknown } }> {
    const { resource } = this;
    const { signal } = this.#stopping;
    const leads = this.#upTable !== undefined && poller === this.#polled[0]?.poller;
    const roleBefore = resource.role;
    const collection = await resource.open(poller.table);
    let failure: { error: unknown } | undefined;
    poller.started(roundAt);
    try {
      await endpoint.collect(collection, signal);
    } catch (error) {
      failure = { error };
    }
    poller.answered();
    if (collection.askAgain) poller.hurry();

    let outdated = false;
    await resource.transact(() => {
      outdated = !leads && this.#upTable !== undefined && resource.role !== roleBefore;
      if (!failure && !outdated) return this.#commit(poller, collection, leads);
      const discard = poller.table;
      if (outdated) poller.hurry();
      if (outdated || signal.aborted) return { discard };
      poller.failed(toProblem(failure?.error));
      if (!leads) return { discard };
      if (poller.failuresInARow >= STALE_INTERVALS) this.#setRole("unknown");
      return { discard, commit: [this.#up(0)] };
    });
    if (endpoint.committed && !failure && !outdated) await resource.flush().then(() => endpoint.committed?.());
    return { collection, failure };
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
