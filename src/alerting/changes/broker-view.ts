import type { LedgerReader } from "../../ledger/figures.js";
import { Ledger } from "../../ledger/ledger.js";
import type { Labels } from "../../model/metric.js";
import { nameFilter } from "../../model/patterns.js";
import type { QueueDefinition, Topology } from "../../model/topology.js";
import type { BrokerConfig } from "../../sources/broker-config.js";
import type { Source } from "../../sources/source.js";
import type { Resource } from "../../store/resource.js";

/**
 * What the change history (`brokerscope changes`) and the audit (`brokerscope audit`) can read about one broker node.
 */
export interface BrokerView {
  readonly config: BrokerConfig;
  readonly resource: Resource;
  readonly ledger: LedgerReader | undefined;
  /** The configured name of the node's cluster, or else the id that the broker reports. */
  readonly cluster: string | undefined;
  topology(): Topology;
  /** Whether `vhosts` and `queues` in the configuration select this vhost, or this queue in it. */
  isWatched(vhost: string, queue?: string): boolean;
}

export function brokerView(
  config: BrokerConfig,
  runner: { resource: Resource; sources: readonly Source[] },
  clusterOf: () => string | undefined,
): BrokerView {
  const source = runner.sources.find((one) => one.topology !== undefined);
  const isWatchedName = nameFilter(config.queues);
  return {
    config,
    resource: runner.resource,
    ledger: Ledger.of(runner.resource),
    get cluster() {
      return clusterOf();
    },
    topology: () => source?.topology?.() ?? {},
    isWatched: (vhost, queue) =>
      (config.vhosts?.includes(vhost) ?? true) && (queue === undefined || isWatchedName(queue)),
  };
}

/** A queue that the broker deletes after this much disuse is as short-lived as an auto-delete queue. */
const SHORT_EXPIRY_MS = 3_600_000;

/** Whether a queue comes and goes with a client or with the broker's own work, as reply queues do. */
export function isShortLived({ name, settings }: QueueDefinition): boolean {
  const { temporary, internal, expiresMs = Infinity } = settings;
  return Boolean(temporary || internal) || expiresMs <= SHORT_EXPIRY_MS || name.startsWith("amq.");
}

/** The labels that name a node. */
export function nodeLabelsOf({ resource, cluster }: BrokerView): Labels {
  return {
    broker_node: resource.commonLabels()["broker.node"]!,
    ...(cluster !== undefined && { broker_cluster: cluster }),
  };
}

/**
 * The labels that say where a queue, binding or policy is: `broker_cluster`, or `broker_node` for a broker that is in
 * no cluster.
 */
export function clusterLabelsOf(broker: BrokerView): Labels {
  return broker.cluster === undefined ? nodeLabelsOf(broker) : { broker_cluster: broker.cluster };
}
