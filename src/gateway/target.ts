/**
 * Builds everything that one target, such as a broker, needs: the code that collects its metrics, its health checks,
 * and the `Runner` that drives them.
 */
import type { AlertStore } from "../alerting/state/store.js";
import type { Kinds } from "../config/kinds.js";
import type { Scanners } from "../sources/prometheus/reader.js";
import type { Labels } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState, StateStore } from "../runtime/state/saved-state.js";
import { sameConfig } from "../schema/compare.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { Config } from "../config/schema.js";
import type { Publisher } from "../exporters/publisher.js";
import { Ledger } from "../ledger/ledger.js";
import { broker as shared } from "../catalog/broker.js";
import { addsUp, folding } from "../process/folding.js";
import type { Pool } from "../runtime/pool.js";
import { hostSource } from "../sources/host/source.js";
import { ScrapeSource } from "../sources/scrape/source.js";
import { jobOf } from "../formats/attributes.js";
import { sourceFolder, type Source, type SourceContext } from "../sources/source.js";
import { FoldedTotals } from "../process/folded-totals.js";
import { QueueBudget } from "../process/queue-budget.js";
import { Resource, type Change } from "../store/resource.js";
import { keyOf, type TargetConfig } from "./target-config.js";
import { Runner } from "./runner.js";
import { selfSource } from "./self.js";
import type { SelfStatus } from "./status.js";

/** A thing that is collected from: a broker, a scrape, the host or the gateway itself. */
export interface Target {
  readonly config: TargetConfig;
  readonly runner: Runner;
  /** For a scrape with `push: true`, the source that reads the pushes. */
  readonly pushSource?: ScrapeSource;
}

export interface Services {
  readonly kinds: Kinds;
  readonly clock: Clock;
  readonly log: Logger;
  readonly pool: Pool;
  readonly scanners: Scanners;
  /** Exports one target's new values and stale markers. Calls in the same turn of the event loop share one request. */
  readonly publish: (change: Change) => Promise<void>;
  readonly publisher: Publisher;
  readonly passive: boolean;
  readonly stateDir: string;
  readonly state: StateStore;
  readonly config: () => Config;
  readonly alerts: () => AlertStore;
  readonly selfStatus: () => SelfStatus;
  /**
   * Returns the collectors that report the status of service discovery and of the receivers, as part of the gateway's
   * own metrics.
   */
  readonly ownSources: () => Source[];
}

/** Whether the series pushed to a target stay valid under its new settings after a reload. */
export function keepsPushes({ config: before }: Target, after: TargetConfig): boolean {
  const identityOf = ({ attributes, labels, shaping, scrape }: TargetConfig): unknown => [
    attributes,
    labels,
    shaping,
    scrape?.honor_labels,
  ];
  return Boolean(before.scrape?.push && after.scrape?.push) && sameConfig(identityOf(before), identityOf(after));
}

/**
 * Builds a target. `earlier` has the targets that come before it, by key. `replaced` is a stopped target whose pushed
 * series the new one keeps.
 */
export async function createTarget(
  targetConfig: TargetConfig,
  services: Services,
  earlier: ReadonlyMap<string, Target>,
  replaced?: Target,
): Promise<Target> {
  const { kind, naming, attributes, labels, intervalMs, settings, broker, scrape, localBroker } = targetConfig;
  const { clock, pool, scanners, publish, publisher, passive } = services;
  const key = keyOf(targetConfig);
  const log = services.log.child({ source: key });
  const maxSeries = broker || scrape ? settings.limits.max_series : Infinity;
  const state = services.state.folder(sourceFolder(key));
  const { shaping } = targetConfig;
  // Rules see the `job` that backends store, which includes any `service.namespace`.
  const origin = { service: jobOf({ ...attributes, "service.name": naming.service }), instance: naming.instance };
  const shaper =
    shaping && new (await import("../process/shaper.js")).TableShaper({ ...shaping, origin, addsUp, state, log });
  const resource =
    replaced?.runner.resource ??
    new Resource({
      identity: { ...naming, attributes },
      labels,
      hasRole: Boolean(broker ?? localBroker),
      maxSeries,
      shaper,
      clock,
      publish,
    });
  resource.maxSeries = maxSeries;
  const context: SourceContext = {
    resource,
    settings,
    intervalMs,
    clock,
    log,
    deltaPositions: () => publisher.deltaPositions(),
    hadDeltasSince: (positions) => publisher.hadDeltasSince(positions, key),
    pool,
    scanners,
    state,
    passive,
    seesOneBroker() {
      const { brokers, discovery, peers } = services.config();
      return brokers.length === 1 && discovery.length + peers.length === 0;
    },
    loggedStates: new Map(),
    publishLogs: (protobuf, records) => publisher.publishLogs(key, protobuf, records),
  };

  const scraped = scrape && new ScrapeSource(scrape, context);
  const sources = broker
    ? await services.kinds.brokers.find(({ type }) => type === kind)!.sources(broker, context)
    : scraped
      ? [scraped]
      : kind === "host"
        ? [hostSource(context)]
        : [...services.ownSources(), selfSource(services.selfStatus)];
  const ledgers = broker ? [new Ledger({ resource, clock, intervalMs, state })] : [];
  const checks = services.alerts().attach({
    kind,
    resource,
    broker,
    state,
    intervalMs,
    isDiscovered: isDiscovered(targetConfig, services.config()),
    endpoints: () => runner.endpoints(),
    details: () => runner.details(),
  });
  const alertingSubjects = (): Labels[] =>
    services
      .alerts()
      .target(key)!
      .firing.map(({ subject }) => subject);
  const runner: Runner = new Runner({
    resource,
    sources: [...sources, ...ledgers, checks],
    intervalMs,
    clock,
    log,
    isBroker: broker !== undefined,
    pushed: replaced?.runner ?? scrape?.push,
    reportsOnOthers: kind === "gateway",
    roleFrom: localBroker && earlier.get(keyOf(localBroker))?.runner,
    report: scraped?.report,
    honorsLabels: scrape?.honor_labels,
    budget: broker && budgetOf(broker, context.state, alertingSubjects),
    state: context.state,
  });
  return { config: targetConfig, runner, pushSource: scrape?.push ? scraped : undefined };
}

function isDiscovered({ broker, scrape }: TargetConfig, { brokers, scrapes }: Config): boolean {
  const entry = broker ?? scrape;
  return entry !== undefined && ![...brokers, ...scrapes].some((listed) => listed === entry);
}

function budgetOf(
  { queues: { max, include } }: BrokerConfig,
  state: SavedState,
  alerting: () => Labels[],
): QueueBudget | undefined {
  if (max === undefined) return undefined;
  const named = new Set(include);
  return new QueueBudget({
    max,
    depth: shared.queueDepth,
    isNamed: (queue) => named.has(queue),
    alerting,
    folding,
    totals: new FoldedTotals(state),
  });
}
