import { builtInKinds, type Kinds } from "../config/kinds.js";
import type { Scanners } from "../formats/prometheus/reader.js";
import { systemClock, type Clock } from "../runtime/clock.js";
import { GatewayError } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { together } from "../runtime/together.js";
import { version } from "../runtime/version.js";
import { sameConfig } from "../schema/compare.js";
import type { Config } from "../config/schema.js";
import { Delivery } from "../exporters/delivery.js";
import { Publisher } from "../exporters/publisher.js";
import { Pool } from "../runtime/pool.js";
import type { Exposition } from "../sources/scrape/source.js";
import type { Collection } from "../store/collection.js";
import type { Change } from "../store/resource.js";
import {
  assemble,
  blueprints,
  keepsPushes,
  keyOf,
  type Blueprint,
  type Services,
  type Targets,
  type Unit,
} from "./assemble.js";
import type { Runner } from "./runner.js";
import { scannersOn } from "./scanners.js";
import { Schedule } from "./schedule.js";
import type { GatewayStatus, ResourceStatus, Vitals } from "./status.js";
import type { Telemetry } from "./telemetry.js";

export interface GatewayOptions {
  log: Logger;
  clock?: Clock;
  /** The tables that the configuration was checked against. */
  kinds?: Kinds;
  /** For `once` and `doctor`: export nothing, take no lock, write no state, open no listener. */
  passive?: boolean;
}

/** All the resources of a configuration, and the pool and exporters that they share. */
export class Gateway {
  readonly pool: Pool;
  readonly scanners: Scanners;
  readonly #services: Services;
  readonly #startedAtMs: number;
  readonly #schedule: Schedule;
  readonly #listeners = new Set<(units: readonly Unit[]) => void>();
  #units: readonly Unit[] = [];
  #byKey = new Map<string, Unit>();
  #discovered: Targets = { brokers: [], scrapes: [] };
  #started = false;
  #telemetry: Telemetry | undefined;
  #stopped = false;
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
    this.pool = new Pool(config.workers, log);
    this.scanners = scannersOn(this.pool, config.limits.max_line_size);
    this.#schedule = new Schedule(clock, log, (runners) => this.#judged(runners));
    const publisher = new Publisher(this.pool, () => delivery?.exporters ?? []);
    this.#startedAtMs = clock.now();
    this.#services = {
      kinds,
      clock,
      log,
      passive,
      pool: this.pool,
      scanners: this.scanners,
      publisher,
      publish: together((changes: Change[]) => publisher.publish(changes)),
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
    await this.#schedule.add(this.#runnersOf(this.#units));
    this.#ready = true;
  }

  /**
   * One round over every endpoint, due or not. Resolves when all of it is in the backlogs.
   * @param patienceMs When to judge without the endpoints that have not answered. A later call waits for them again.
   */
  async collect(patienceMs = Infinity): Promise<void> {
    await this.#schedule.once(
      this.#units.map(({ runner }) => runner),
      patienceMs,
    );
    this.#ready = true;
  }

  /** Calls `listener` with the units whose checks have just been judged, until the returned function is called. */
  onRound(listener: (units: readonly Unit[]) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Sets the targets that are watched besides those of the file. One whose identity is taken is left out. */
  setDiscovered(targets: Targets): Promise<void> {
    return this.#inTurn(async () => {
      this.#discovered = targets;
      if (!this.#stopped) await this.#arrange();
    });
  }

  /** Commits a push to the scrape of that name. Rejects with `UNKNOWN_SCRAPE`, `BUSY`, or what is wrong with the body. */
  async ingest(name: string, exposition: Exposition): Promise<Collection> {
    // A reload may be replacing the unit.
    await this.#turn;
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
    };
  }

  /** Stops collecting, and gives the exporters a moment to send. What they cannot send stays in the backlog. */
  stop(): Promise<void> {
    return this.#inTurn(async () => {
      this.#stopped = true;
      await this.#telemetry?.close();
      this.#schedule.remove(this.#runnersOf(this.#units));
      await Promise.all(this.#units.map(({ runner }) => runner.stop(false)));
      this.#setUnits([]);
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

  /** Brings the units in line with the configuration and with what discovery has found. */
  async #arrange(): Promise<void> {
    const { config } = this;
    const wanted = new Map<string, Blueprint>();
    for (const blueprint of blueprints(config, this.#discovered)) {
      if (!wanted.has(keyOf(blueprint))) wanted.set(keyOf(blueprint), blueprint);
    }
    const before = this.#byKey;
    const kept = new Map([...before].filter(([key, { blueprint }]) => sameConfig(wanted.get(key), blueprint)));
    const leaving = [...before].filter(([key]) => !kept.has(key));
    const replaced = new Map(leaving.filter(([key, unit]) => wanted.has(key) && keepsPushes(unit, wanted.get(key)!)));
    this.#setUnits([...kept, ...replaced]);
    this.#schedule.remove(leaving.map(([, { runner }]) => runner));
    await Promise.all(leaving.map(([key, { runner }]) => runner.stop(!replaced.has(key))));

    const units = new Map<string, Unit>();
    try {
      for (const [key, blueprint] of wanted) {
        units.set(key, kept.get(key) ?? (await assemble(blueprint, this.#services, units, replaced.get(key))));
      }
    } finally {
      this.#setUnits([...units, ...kept]);
      const fresh = [...units].flatMap(([key, unit]) => (kept.has(key) ? [] : unit));
      if (this.#started) void this.#schedule.add(this.#runnersOf(fresh));
    }
    if (config.telemetry && !this.#services.passive) {
      this.#telemetry ??= new (await import("./telemetry.js")).Telemetry(this.#services.vitals, this.#services.log);
    }
    await this.#telemetry?.configure(config.telemetry, [...wanted.values()].at(-1)!, leaving.length > 0);
  }

  #setUnits(entries: [string, Unit][]): void {
    this.#byKey = new Map(entries);
    this.#units = [...this.#byKey.values()];
  }

  /** The host stays in step with the broker whose role it takes, which therefore comes just before it. */
  #runnersOf(units: readonly Unit[]): Runner[] {
    const followed = units.flatMap(({ blueprint: { beside } }) => (beside ? keyOf(beside) : []));
    const isLate = ({ blueprint }: Unit): number =>
      Number(!(blueprint.broker ?? blueprint.scrape) || followed.includes(keyOf(blueprint)));
    return units.toSorted((a, b) => isLate(a) - isLate(b)).map(({ runner }) => runner);
  }

  #judged(runners: readonly Runner[]): void {
    if (this.#listeners.size === 0) return;
    const units = runners.flatMap(({ resource }) => this.#byKey.get(resource.key) ?? []);
    for (const listener of this.#listeners) listener(units);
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
