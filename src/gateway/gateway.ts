import { builtInKinds, type Kinds } from "../config/kinds.js";
import { systemClock, type Clock } from "../runtime/clock.js";
import { GatewayError } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { version } from "../runtime/version.js";
import { sameConfig } from "../schema/compare.js";
import type { Config } from "../config/schema.js";
import { Delivery } from "../exporters/delivery.js";
import { Publisher } from "../exporters/publisher.js";
import { Pool } from "../runtime/pool.js";
import type { Exposition } from "../sources/scrape/source.js";
import type { Collection } from "../store/collection.js";
import { assemble, blueprints, keyOf, type Services, type Unit } from "./assemble.js";
import type { GatewayStatus, ResourceStatus, Vitals } from "./status.js";

export interface GatewayOptions {
  log: Logger;
  clock?: Clock;
  /** The tables that the configuration was checked against. */
  kinds?: Kinds;
  /** For `once` and `doctor`: export nothing, take no lock, write no state, open no listener. */
  passive?: boolean;
}

/** About what the round of a small broker takes. */
const SPREAD_MS = 5;

/** All the resources of a configuration, and the pool and exporters that they share. */
export class Gateway {
  readonly pool: Pool;
  readonly #services: Services;
  readonly #startedAtMs: number;
  #units: readonly Unit[] = [];
  #started = false;
  #ready = false;
  /** Changes of configuration, and the stop, take turns. */
  #turn: Promise<unknown> = Promise.resolve();

  /** Builds the sources and opens the backlogs. Nothing is collected until `start` or `collect`. */
  static async create(config: Config, options: GatewayOptions): Promise<Gateway> {
    const { log, clock = systemClock, passive = false, kinds = builtInKinds } = options;
    const gateway = new Gateway(
      config,
      passive ? undefined : await Delivery.open(config, { log, clock, protocols: kinds.protocols }),
      {
        log,
        clock,
        passive,
        kinds,
      },
    );
    try {
      await gateway.#arrange();
    } catch (error) {
      await gateway.stop();
      throw error;
    }
    return gateway;
  }

  private constructor(
    public config: Config,
    private readonly delivery: Delivery | undefined,
    { log, clock, passive, kinds }: Required<GatewayOptions>,
  ) {
    this.pool = new Pool(config.workers, config.limits.max_line_size, log);
    this.#startedAtMs = clock.now();
    this.#services = {
      kinds,
      clock,
      log,
      passive,
      pool: this.pool,
      publisher: new Publisher(this.pool, () => delivery?.exporters ?? [], log),
      stateDir: config.state_dir,
      config: () => this.config,
      vitals: () => this.#vitals(),
    };
  }

  get units(): readonly Unit[] {
    return this.#units;
  }

  /** The first collection is done. No broker or backend can hold this back. */
  get ready(): boolean {
    return this.#ready;
  }

  /** Starts collecting on the timers. Resolves when the gateway is ready. */
  async start(): Promise<void> {
    this.#started = true;
    await this.#startAll(this.#units);
    this.#ready = true;
  }

  /** Collects once from every endpoint, due or not, and waits until all of it is in the backlogs. */
  async collect(): Promise<void> {
    const all = (chosen: (unit: Unit) => boolean, derived: boolean): Promise<unknown> =>
      Promise.all(this.#units.filter(chosen).map(({ runner }) => runner.collect(derived)));
    await all(({ blueprint }) => Boolean(blueprint.broker ?? blueprint.scrape), false);
    await all(({ blueprint }) => blueprint.kind === "host", false);
    await all(({ blueprint }) => blueprint.kind !== "gateway", true);
    await all(({ blueprint }) => blueprint.kind === "gateway", false);
    await all(({ blueprint }) => blueprint.kind === "gateway", true);
    this.#ready = true;
  }

  /** Commits a push to the scrape of that name. Rejects with `UNKNOWN_SCRAPE`, `BUSY`, or what is wrong with the body. */
  async ingest(name: string, exposition: Exposition): Promise<Collection> {
    const { runner, inbox } = this.#units.find((unit) => unit.inbox && unit.blueprint.scrape?.name === name) ?? {};
    if (runner && inbox) return runner.accept((out) => inbox.read(out, exposition));
    throw new GatewayError("UNKNOWN_SCRAPE", {
      message: `no scrape named ${JSON.stringify(name)} accepts pushes`,
      hint: "declare it under scrapes, with push: true",
    });
  }

  /** Moves to another configuration. Resources that it leaves unchanged keep running, with all their state. */
  reconfigure(config: Config): Promise<void> {
    return this.#inTurn(async () => {
      const before = this.config;
      try {
        await this.#apply(config);
      } catch (error) {
        await this.#apply(before);
        throw error;
      }
    });
  }

  status(): GatewayStatus {
    return { ...this.#vitals(), resources: this.#units.map(statusOf) };
  }

  #vitals(): Vitals {
    return {
      version,
      startedAtMs: this.#startedAtMs,
      nowMs: this.#services.clock.now(),
      ready: this.#ready,
      resources: this.#units.map(({ runner }) => ({ key: runner.resource.key, endpoints: runner.endpoints() })),
      exporters: this.delivery?.exporters.map((exporter) => exporter.status()) ?? [],
      pool: this.pool.status(),
      unencodedPoints: this.#services.publisher.unencoded,
    };
  }

  /** Stops collecting, and gives the exporters a moment to send. What they cannot send stays in the backlog. */
  stop(): Promise<void> {
    return this.#inTurn(async () => {
      this.#started = false;
      await Promise.all(this.#units.map(({ runner }) => runner.stop(false)));
      this.#units = [];
      await Promise.all([this.delivery?.close(), this.pool.close()]);
    });
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.#turn.then(change);
    this.#turn = done.catch(() => undefined);
    return done;
  }

  async #apply(config: Config): Promise<void> {
    this.config = config;
    await this.delivery?.reconfigure(config);
    await this.#arrange();
  }

  /** Brings the units in line with the configuration. */
  async #arrange(): Promise<void> {
    const wanted = blueprints(this.config);
    const kept = this.#units.filter((unit) =>
      wanted.some((blueprint) => keyOf(blueprint) === keyOf(unit.blueprint) && sameConfig(blueprint, unit.blueprint)),
    );
    const leaving = this.#units.filter((unit) => !kept.includes(unit));
    this.#units = kept;
    await Promise.all(leaving.map(({ runner }) => runner.stop(true)));

    const units: Unit[] = [];
    try {
      for (const blueprint of wanted) {
        units.push(
          kept.find((unit) => keyOf(unit.blueprint) === keyOf(blueprint)) ??
            (await assemble(blueprint, this.#services, units)),
        );
      }
    } finally {
      this.#units = [...new Set([...units, ...kept])];
      if (this.#started) void this.#startAll(units.filter((unit) => !kept.includes(unit)));
    }
  }

  /**
   * Sources start one after another, since rounds that run side by side only add up in memory and wait on each other.
   * The host stays in step with the broker whose role it takes.
   */
  async #startAll(units: readonly Unit[]): Promise<void> {
    const followed = this.#units.flatMap(({ blueprint: { beside } }) => (beside ? keyOf(beside) : []));
    const spread = units.filter(
      ({ blueprint }) => (blueprint.broker ?? blueprint.scrape) && !followed.includes(keyOf(blueprint)),
    );
    const delayOf = (unit: Unit): number =>
      Math.max(0, spread.indexOf(unit)) * Math.min(SPREAD_MS, unit.blueprint.intervalMs / 2 / spread.length);
    await Promise.all(units.map((unit) => unit.runner.start(delayOf(unit))));
  }
}

function statusOf({ blueprint, runner, checks }: Unit): ResourceStatus {
  const { resource } = runner;
  const labels = resource.commonLabels();
  return {
    kind: blueprint.kind,
    key: resource.key,
    ...blueprint.naming,
    node: labels["broker.node"],
    cluster: labels["broker.cluster"],
    role: "broker.role" in labels ? resource.role : undefined,
    endpoints: runner.endpoints(),
    checks: checks.results(),
    ...runner.details(),
  };
}
