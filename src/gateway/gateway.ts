import { builtInKinds, type Kinds } from "../config/kinds.js";
import type { Scanners } from "../sources/prometheus/reader.js";
import { systemClock, type Clock } from "../runtime/clock.js";
import { GatewayError } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import { StateStore } from "../runtime/state/saved-state.js";
import { batched } from "../runtime/batch.js";
import { SerialQueue } from "../runtime/serial-queue.js";
import { version } from "../runtime/version.js";
import type { Config } from "../config/schema.js";
import { Delivery } from "../exporters/delivery.js";
import { Publisher } from "../exporters/publisher.js";
import { Pool } from "../runtime/pool.js";
import type { Exposition } from "../sources/scrape/source.js";
import type { Collection } from "../store/collection.js";
import type { Change } from "../store/resource.js";
import { type Services, type Target } from "./target.js";
import { targetConfigs, type DiscoveredTargets } from "./target-config.js";
import type { Discovery } from "./discovery.js";
import { OnCall } from "./on-call.js";
import type { Receivers } from "./receivers.js";
import { TargetManager } from "./target-manager.js";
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
  readonly state: StateStore;
  readonly onCall: OnCall;
  /** Present once a configuration has had any. */
  discovery: Discovery | undefined;
  readonly #services: Services;
  readonly #startedAtMs: number;
  readonly #schedule: Schedule;
  readonly #targetManager: TargetManager;
  readonly #listeners = new Set<(targets: readonly Target[]) => void>();
  /** Changes of configuration and of targets, and the stop, take turns. */
  readonly #changes = new SerialQueue();
  #discovered: DiscoveredTargets = { brokers: [], scrapes: [] };
  #receivers: Receivers | undefined;
  #telemetry: Telemetry | undefined;
  #stopped = false;
  #ready = false;

  /** Builds the sources and opens the backlogs. Nothing is collected until `start` or `collect`. */
  static async create(config: Config, options: GatewayOptions): Promise<Gateway> {
    const { log, clock = systemClock, passive = false, kinds = builtInKinds } = options;
    const delivery = passive ? undefined : await Delivery.open(config, { log, clock, protocols: kinds.protocols });
    const gateway = new Gateway(config, delivery, { log, clock, passive, kinds });
    try {
      await gateway.#syncTargets();
      await gateway.discovery?.configure(config);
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
    this.state = new StateStore(config.state_dir, log, passive);
    this.pool = new Pool(config.workers, log);
    this.scanners = scannersOn(this.pool, config.limits.max_line_size);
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
      publish: batched((changes: Change[]) => publisher.publish(changes)),
      state: this.state,
      stateDir: config.state_dir,
      config: () => this.config,
      vitals: () => this.#vitals(),
      ownSources: () => [
        ...(this.config.discovery.length > 0 ? [this.discovery!.source] : []),
        ...(this.#receivers && this.config.receivers.length > 0 ? [this.#receivers.source] : []),
      ],
    };
    this.#schedule = new Schedule(clock, log, (runners) => {
      const targets = runners.flatMap(({ resource }) => this.#targetManager.get(resource.key) ?? []);
      for (const listener of this.#listeners) listener(targets);
    });
    this.#targetManager = new TargetManager(this.#services, this.#schedule);
    this.onCall = new OnCall(this.#services);
    this.onRound((targets) => this.onCall.take(targets));
  }

  get targets(): readonly Target[] {
    return this.#targetManager.targets;
  }

  /** The first collection is done. No broker or backend can hold this back. */
  get ready(): boolean {
    return this.#ready;
  }

  /** Starts collecting on the timers. Resolves when the gateway is ready. */
  async start(): Promise<void> {
    await this.#targetManager.start();
    this.#ready = true;
  }

  /**
   * One round over every endpoint, due or not. Resolves when all of it is in the backlogs.
   * @param timeoutMs When to judge without the endpoints that have not answered. A later call waits for them again.
   */
  async collect(timeoutMs = Infinity): Promise<void> {
    await this.#schedule.once(
      this.targets.map(({ runner }) => runner),
      timeoutMs,
    );
    this.#ready = true;
  }

  /** Calls `listener` with the targets whose checks have just been judged, until the returned function is called. */
  onRound(listener: (targets: readonly Target[]) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Commits a push to the scrape of that name. Rejects with `UNKNOWN_SCRAPE`, `BUSY`, or what is wrong with the body. */
  async ingest(name: string, exposition: Exposition): Promise<Collection> {
    // A reload may be replacing the target.
    await this.#changes.idle;
    const { runner, inbox } = this.targets.find((target) => target.inbox && target.config.scrape?.name === name) ?? {};
    if (runner && inbox) return runner.accept((out) => inbox.read(out, exposition));
    throw new GatewayError("UNKNOWN_SCRAPE", {
      message: `no scrape named ${JSON.stringify(name)} accepts pushes`,
      hint: "declare it under scrapes, with push: true",
    });
  }

  /** Moves to another configuration. Resources that it leaves unchanged keep running, with all their state. */
  async reconfigure(config: Config): Promise<void> {
    await this.#changes.run(async () => {
      const before = this.config;
      try {
        await this.#apply(config);
      } catch (error) {
        await this.#apply(before);
        throw error;
      }
    });
    await this.discovery?.configure(config);
  }

  status(): GatewayStatus {
    return {
      ...this.#vitals(),
      resources: this.targets.map((target) => statusOf(target, this.onCall.results(target))),
    };
  }

  #vitals(): Vitals {
    return {
      version,
      startedAtMs: this.#startedAtMs,
      nowMs: this.#services.clock.now(),
      ready: this.#ready,
      resources: this.targets.map(({ runner }) => ({ key: runner.resource.key, endpoints: runner.endpoints() })),
      exporters: this.delivery?.exporters.map((exporter) => exporter.status()) ?? [],
      pool: this.pool.status(),
      ...this.onCall.status(),
    };
  }

  /** Stops collecting, and gives the exporters a moment to send. What they cannot send stays in the backlog. */
  async stop(): Promise<void> {
    await this.discovery?.close();
    await this.#changes.run(async () => {
      this.#stopped = true;
      await this.#receivers?.close();
      await this.#telemetry?.close();
      await this.onCall.close();
      await this.#targetManager.stop();
      await this.state.close();
      await Promise.all([this.delivery?.close(), this.pool.close()]);
    });
  }

  async #apply(config: Config): Promise<void> {
    this.config = config;
    await this.delivery?.reconfigure(config);
    await this.#syncTargets();
  }

  /** Brings the targets in line with the configuration and with what discovery has found. */
  async #syncTargets(): Promise<void> {
    if (this.#stopped) return;
    const { config } = this;
    const { log, passive, vitals } = this.#services;
    if (config.discovery.length > 0) {
      const set = (targets: DiscoveredTargets): Promise<void> => this.#setDiscovered(targets);
      this.discovery ??= new (await import("./discovery.js")).Discovery({ ...this.#services, set });
    }
    if (config.receivers.length > 0 && !passive) {
      const exporters = (): Delivery["exporters"] => this.delivery!.exporters;
      this.#receivers ??= new (await import("./receivers.js")).Receivers({ ...this.#services, exporters });
    }
    await this.#receivers?.configure(config);
    const wanted = targetConfigs(config, this.#discovered);
    const lostSources = await this.#targetManager.sync(wanted);
    await this.onCall.configure(this.targets);
    if (config.telemetry && !passive) this.#telemetry ??= new (await import("./telemetry.js")).Telemetry(vitals, log);
    await this.#telemetry?.configure(config.telemetry, wanted.at(-1)!, lostSources);
  }

  #setDiscovered(targets: DiscoveredTargets): Promise<void> {
    return this.#changes.run(() => {
      this.#discovered = targets;
      return this.#syncTargets();
    });
  }
}

function statusOf({ config, runner }: Target, checks: ResourceStatus["checks"]): ResourceStatus {
  const { resource } = runner;
  const labels = resource.commonLabels();
  return {
    kind: config.kind,
    key: resource.key,
    ...config.naming,
    node: labels["broker.node"],
    cluster: labels["broker.cluster"],
    role: "broker.role" in labels ? resource.role : undefined,
    endpoints: runner.endpoints(),
    checks,
    ...runner.details(),
  };
}
