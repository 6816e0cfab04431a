/** Decides which resources a configuration asks for, and builds the sources of each. */
import { hostname } from "node:os";
import { Checks } from "../checks/checks.js";
import type { Kinds } from "../config/kinds.js";
import type { Scanners } from "../formats/prometheus/reader.js";
import { isLocal } from "../model/address.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState, StateStore } from "../runtime/saved-state.js";
import { resourceAttributes } from "../config/environment.js";
import { sameConfig } from "../schema/compare.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import { brokerNaming, nodeOf, scrapeNaming } from "../sources/identity.js";
import type { Config } from "../config/schema.js";
import type { Publisher } from "../exporters/publisher.js";
import { broker as shared } from "../catalog/broker.js";
import { addsUp, folding } from "../catalog/folding.js";
import type { Pool } from "../runtime/pool.js";
import { hostSource } from "../sources/host/source.js";
import type { ServiceName } from "../sources/identity.js";
import type { ScrapeConfig } from "../sources/scrape/config.js";
import { ScrapeSource } from "../sources/scrape/source.js";
import type { Source, SourceContext } from "../sources/source.js";
import { FoldedTotals } from "../process/folded-totals.js";
import type { Labels } from "../model/metric.js";
import { QueueBudget } from "../process/queue-budget.js";
import type { ShapingConfig } from "../process/shaping.js";
import { Resource, type Change } from "../store/resource.js";
import { Runner } from "./runner.js";
import { selfSource } from "./self.js";
import type { Vitals } from "./status.js";

/** A resource that the configuration asks for. A reload keeps the running one if its blueprint is unchanged. */
export interface Blueprint {
  readonly kind: string;
  readonly naming: ServiceName;
  readonly attributes: Labels;
  readonly labels: Labels;
  readonly intervalMs: number;
  readonly settings: SourceContext["settings"];
  /** Absent if no rule and no owner applies. */
  readonly shaping?: ShapingConfig;
  readonly broker?: BrokerConfig;
  readonly scrape?: ScrapeConfig;
  /** For the host: the one local broker, whose role it takes. */
  readonly beside?: Blueprint;
  /** For the gateway: what it reports on besides itself. */
  readonly reportsOn?: { readonly discovery: boolean; readonly receivers: boolean };
}

/** A resource with all that runs for it. */
export interface Unit {
  readonly blueprint: Blueprint;
  readonly runner: Runner;
  readonly checks: Checks;
  /** Takes the pushes of a scrape that has `push: true`. */
  readonly inbox?: ScrapeSource;
}

export interface Services {
  readonly kinds: Kinds;
  readonly clock: Clock;
  readonly log: Logger;
  readonly pool: Pool;
  readonly scanners: Scanners;
  /** Changes that are given in one turn of the event loop leave together. */
  readonly publish: (change: Change) => Promise<void>;
  readonly publisher: Publisher;
  readonly passive: boolean;
  readonly stateDir: string;
  readonly state: StateStore;
  readonly config: () => Config;
  readonly vitals: () => Vitals;
  /** What the gateway's own resource has besides its metrics. */
  readonly ownSources: () => Source[];
}

export type Targets = Pick<Config, "brokers" | "scrapes">;

export function keyOf({ naming }: Blueprint): string {
  return `${naming.service}/${naming.instance}`;
}

/** Where the saved state of the resource with that key is. */
export function sourceFolder(key: string): string {
  return `sources/${encodeURIComponent(key)}`;
}

/** In the order of collection: the host follows its broker, and the gateway reports on all the others. */
export function blueprints(config: Config, discovered: Targets): Blueprint[] {
  const { naming, limits, host, labels, interval } = config;
  const local = { "host.name": hostname(), ...resourceAttributes(labels) };
  const base = { attributes: local, labels, intervalMs: interval, settings: { naming, limits, host } };
  // Without their checks, whose change must not start a broker anew.
  const owners = config.owners.map(({ team, vhosts, queues }) => ({ team, vhosts, queues }));
  const attributesFor = (url: string): Labels =>
    isLocal(url) ? local : { ...local, "host.name": new URL(url).hostname };

  /** A source's own labels win, also over one that only Prometheus would spell the same. */
  const withOwn = (own: Labels): Labels => {
    const taken = Object.keys(own).map(prometheusLabelName);
    const kept = Object.entries(labels).filter(([key]) => !taken.includes(prometheusLabelName(key)));
    return { ...Object.fromEntries(kept), ...own };
  };

  const brokers = [...config.brokers, ...discovered.brokers].map((broker): Blueprint => ({
    ...base,
    kind: broker.type,
    naming: brokerNaming(broker),
    attributes: attributesFor(broker.url),
    labels: {
      ...withOwn(broker.labels),
      "broker.node": nodeOf(broker),
      ...(broker.cluster ? { "broker.cluster": broker.cluster } : {}),
    },
    shaping: shapingOf([...broker.relabel, ...config.relabel], owners),
    intervalMs: broker.interval ?? interval,
    broker,
  }));
  const scrapes = [...config.scrapes, ...discovered.scrapes].map((scrape): Blueprint => ({
    ...base,
    kind: "scrape",
    naming: scrapeNaming(scrape),
    attributes: scrape.url === undefined ? local : { ...attributesFor(scrape.url), ...addressOf(new URL(scrape.url)) },
    labels: withOwn(scrape.labels),
    shaping: shapingOf([...scrape.relabel, ...config.relabel]),
    intervalMs: scrape.interval ?? interval,
    scrape,
  }));
  const localBrokers = brokers.slice(0, config.brokers.length).filter(({ broker }) => isLocal(broker!.url));
  const beside = localBrokers.length === 1 ? localBrokers[0] : undefined;
  const own = (kind: string, service: string): Blueprint => ({
    ...base,
    kind,
    naming: { service, instance: hostname() },
    shaping: shapingOf(config.relabel),
  });
  return [
    ...brokers,
    ...scrapes,
    ...(host ? [{ ...own("host", "host"), labels: beside?.labels ?? labels, beside }] : []),
    {
      ...own("gateway", "brokerscope"),
      reportsOn: { discovery: config.discovery.length > 0, receivers: config.receivers.length > 0 },
    },
  ];
}

function shapingOf(rules: ShapingConfig["rules"], owners: ShapingConfig["owners"] = []): ShapingConfig | undefined {
  return rules.length + owners.length > 0 ? { rules, owners } : undefined;
}

function addressOf({ hostname: address, port, protocol }: URL): Labels {
  return {
    "server.address": address,
    "server.port": port || (protocol === "https:" ? "443" : "80"),
    "url.scheme": protocol.slice(0, -1),
  };
}

/** Whether the series that were pushed to one unit can go on under another blueprint. */
export function keepsPushes({ blueprint: before }: Unit, after: Blueprint): boolean {
  const identityOf = ({ attributes, labels, shaping }: Blueprint): unknown => [attributes, labels, shaping];
  return Boolean(before.scrape?.push && after.scrape?.push) && sameConfig(identityOf(before), identityOf(after));
}

/**
 * @param earlier The units before this one, by key.
 * @param replaced The stopped unit whose pushed series this one takes over.
 */
export async function assemble(
  blueprint: Blueprint,
  services: Services,
  earlier: ReadonlyMap<string, Unit>,
  replaced?: Unit,
): Promise<Unit> {
  const { kind, naming, attributes, labels, intervalMs, settings, broker, scrape, beside } = blueprint;
  const { clock, pool, scanners, publish, publisher, passive } = services;
  const key = keyOf(blueprint);
  const log = services.log.child({ source: key });
  const maxSeries = broker || scrape ? settings.limits.max_series : Infinity;
  const state = services.state.folder(sourceFolder(key));
  const { shaping } = blueprint;
  const shaper =
    shaping &&
    new (await import("../process/shaper.js")).TableShaper({ ...shaping, origin: naming, addsUp, state, log });
  const resource =
    replaced?.runner.resource ??
    new Resource({
      identity: { ...naming, attributes },
      labels,
      hasRole: Boolean(broker ?? beside),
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
    sendsDeltas: () => services.config().exporters.some((it) => "temporality" in it && it.temporality === "delta"),
    pool,
    scanners,
    state,
    passive,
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
        : [...services.ownSources(), selfSource(services.vitals)];
  const checks = new Checks({
    kind,
    resource,
    clock,
    broker,
    state,
    config: () => services.config().checks,
    owners: () => services.config().owners,
    endpoints: () => runner.endpoints(),
  });
  const runner: Runner = new Runner({
    resource,
    sources: [...sources, checks],
    intervalMs,
    clock,
    log,
    isBroker: broker !== undefined,
    pushed: replaced?.runner ?? scrape?.push,
    reportsOnOthers: kind === "gateway",
    follows: beside && earlier.get(keyOf(beside))?.runner,
    budget: broker && budgetOf(broker, context.state),
    state: context.state,
  });
  return { blueprint, runner, checks, inbox: scrape?.push ? scraped : undefined };
}

function budgetOf({ queues: { max, include } }: BrokerConfig, state: SavedState): QueueBudget | undefined {
  if (max === undefined) return undefined;
  const named = new Set(include);
  return new QueueBudget({
    max,
    depth: shared.queueDepth,
    isNamed: (queue) => named.has(queue),
    folding,
    totals: new FoldedTotals(state),
  });
}
