import { Blocks } from "../formats/prometheus/block.js";
import { Alerting } from "../alerting/alerting.js";
import type { WantedResults } from "../alerting/state/results.js";
import { builtInKinds, type Kinds } from "../config/kinds.js";
import type { Scanners } from "../sources/prometheus/reader.js";
import { systemClock, type Clock } from "../runtime/clock.js";
import { GatewayError, type Problem } from "../model/errors.js";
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
import type { Receivers } from "./receivers.js";
import { endRemovedTargets } from "./removed-targets.js";
import { TargetManager } from "./target-manager.js";
import { Schedule } from "./schedule.js";
import type { GatewayStatus, ResourceStatus, SelfStatus } from "./status.js";
import type { Telemetry } from "./telemetry.js";

const SCAN_BLOCK_BYTES = 2 << 20;
/** A large scraped response is parsed by one worker thread for each of this many bytes. */
const SCAN_BYTES_PER_WORKER = 16 << 20;

export interface GatewayOptions {
  log: Logger;
  clock?: Clock;
  /** The tables of broker types, protocols and so on that the configuration was validated against. */
  kinds?: Kinds;
  /** For `once` and `doctor`: export nothing, take no lock, write no state, open no listener. */
  passive?: boolean;
}

/**
 * Collects from all the brokers and scrape targets of a configuration, and owns the worker pool and the exporters that
 * they share.
 */
export class Gateway {
  readonly pool: Pool;
  readonly scanners: Scanners;
  readonly state: StateStore;
  readonly alerting: Alerting;
  /** Created by the first configuration that has a `discovery` entry. */
  discovery: Discovery | undefined;
  /** Why the last reload was refused. The command that reloads the configuration sets and clears it. */
  reloadError: Problem | undefined;
  readonly #services: Services;
  readonly #startedAtMs: number;
  readonly #schedule: Schedule;
  readonly #targetManager: TargetManager;
  readonly #listeners = new Set<(targets: readonly Target[]) => void>();
  /** Runs reloads, updates from discovery and the shutdown one at a time. */
  readonly #changes = new SerialQueue();
  #discovered: DiscoveredTargets = { brokers: [], scrapes: [] };
  #receivers: Receivers | undefined;
  #telemetry: Telemetry | undefined;
  #stopped = false;
  #ready = false;

  /**
   * Sets up the targets and opens the exporters' queues on disk. Nothing is collected until `start` or `collect` is
   * called.
   */
  static async create(config: Config, options: GatewayOptions): Promise<Gateway> {
    const { log, clock = systemClock, passive = false, kinds = builtInKinds } = options;
    const delivery = passive ? undefined : await Delivery.open(config, { log, clock, protocols: kinds.protocols });
    const gateway = new Gateway(config, delivery, { log, clock, passive, kinds });
    try {
      await gateway.#syncTargets();
      await gateway.discovery?.configure(config);
      if (!passive) await gateway.#changes.run(() => endRemovedTargets(gateway.targets, gateway.#services));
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
      alerts: () => this.alerting.alerts,
      selfStatus: () => this.selfStatus(),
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
    this.alerting = new Alerting(this.#services);
    this.onRound((targets) => this.alerting.take(targets));
  }

  get targets(): readonly Target[] {
    return this.#targetManager.targets;
  }

  /**
   * Whether the first attempt to collect from every target has finished. The gateway becomes ready even if a broker or
   * backend is unreachable.
   */
  get ready(): boolean {
    return this.#ready;
  }

  /** Starts collecting on the timers. Resolves when the gateway is ready. */
  async start(): Promise<void> {
    await this.#targetManager.start();
    this.#ready = true;
  }

  /**
   * Makes every request of every target once, whether or not it is due. Resolves when the points are in the exporters'
   * queues. After `timeoutMs`, the health checks are evaluated without the requests that have not been answered, and
   * the next call waits for those requests again.
   */
  async collect(timeoutMs = Infinity): Promise<void> {
    await this.#schedule.once(
      this.targets.map(({ runner }) => runner),
      timeoutMs,
    );
    this.#ready = true;
  }

  /** Calls `listener` with the targets whose checks have just been evaluated. Returns a function that unsubscribes. */
  onRound(listener: (targets: readonly Target[]) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Stores text that was pushed to the named scrape. Rejects with `UNKNOWN_SCRAPE`, `BUSY` or a parse error. */
  async ingest(name: string, exposition: Exposition): Promise<Collection> {
    // A reload may be replacing the target.
    await this.#changes.idle;
    const { runner, pushSource } =
      this.targets.find((target) => target.pushSource && target.config.scrape?.name === name) ?? {};
    if (runner && pushSource) return runner.accept((out) => pushSource.read(out, exposition));
    throw new GatewayError("UNKNOWN_SCRAPE", {
      message: `no scrape named ${JSON.stringify(name)} accepts pushes`,
      hint: "declare it under scrapes, with push: true",
    });
  }

  /** Reloads the configuration. A target whose settings are unchanged keeps running, with all its state. */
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

  status(wanted: WantedResults = "all"): GatewayStatus {
    return {
      ...this.#statusWithoutTargets(),
      resources: this.targets.map((target) =>
        statusOf(target, this.alerting.results(target.runner.resource.key, wanted)),
      ),
    };
  }

  /** The status without the results of the checks, which take most of its time when there are many targets. */
  selfStatus(): SelfStatus {
    return {
      ...this.#statusWithoutTargets(),
      resources: this.targets.map(({ runner }) => ({ key: runner.resource.key, endpoints: runner.endpoints() })),
    };
  }

  #statusWithoutTargets(): Omit<GatewayStatus, "resources"> {
    return {
      version,
      startedAtMs: this.#startedAtMs,
      nowMs: this.#services.clock.now(),
      ready: this.#ready,
      reloadError: this.reloadError,
      exporters: this.delivery?.exporters.map((exporter) => exporter.status()) ?? [],
      pool: this.pool.status(),
      ...this.alerting.status(),
    };
  }

  /** Stops collecting, and gives the exporters a moment to send. What they cannot send stays in the backlog. */
  async stop(): Promise<void> {
    await this.discovery?.close();
    await this.#changes.run(async () => {
      this.#stopped = true;
      await this.#receivers?.close();
      await this.#telemetry?.close();
      await this.alerting.close();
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
    const { log, passive, selfStatus } = this.#services;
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
    await this.alerting.configure(this.targets);
    if (config.telemetry && !passive)
      this.#telemetry ??= new (await import("./telemetry.js")).Telemetry(selfStatus, log);
    await this.#telemetry?.configure(config.telemetry, wanted.at(-1)!, lostSources);
  }

  #setDiscovered(targets: DiscoveredTargets): Promise<void> {
    return this.#changes.run(() => {
      this.#discovered = targets;
      return this.#syncTargets();
    });
  }
}

/** Scans large replies of Prometheus text on the pool's workers. */
function scannersOn(pool: Pool, maxLineBytes: number): Scanners {
  return {
    blocks: new Blocks(Math.max(SCAN_BLOCK_BYTES, maxLineBytes + 1), () => Math.max(2, pool.threads.length) + 1),
    scan: (task, replyBytes) => pool.run("scan", task, replyBytes / SCAN_BYTES_PER_WORKER),
  };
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
    lastRole: resource.role === runner.lastRole ? undefined : runner.lastRole,
    endpoints: runner.endpoints(),
    checks,
    ...runner.details(),
  };
}
