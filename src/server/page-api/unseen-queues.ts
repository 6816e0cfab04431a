/** Works out which queues the page cannot show, and why, so that "no queue matches" is never the whole answer. */
import * as z from "zod";
import type { WatchedTarget } from "../../alerting/watched-target.js";
import { broker } from "../../catalog/broker.js";
import type { Gateway } from "../../gateway/gateway.js";
import { FOLDED_LABEL } from "../../process/queue-budget.js";
import { nodeOf } from "./queue-row.js";

/** In these roles a node has all the queues of its cluster. */
const LEADING_ROLES = ["leader", "active"];
/** In these roles a node has no queues. */
const PASSIVE_ROLES = ["follower", "standby", "monitor"];

/** How much of one broker's queues its gateway sees. */
export const brokerCoverage = z.object({
  broker: z.string(),
  node: z.string(),
  cluster: z.string().optional(),
  role: z.string().optional(),
  /** The number of nodes in a cluster whose nodes each report only their own queues. */
  clusterSize: z.number().optional(),
  /** Why the broker's queues cannot be read now. */
  failure: z.string().optional(),
  /** Sentences on the queues that the configuration leaves out. */
  exclusions: z.array(z.string()),
});

export type BrokerCoverage = z.output<typeof brokerCoverage>;

export interface UnseenQueues {
  /** The names of the nodes or the cluster concerned, or the URL of a peer whose nodes are not known. */
  where: string[];
  /** A sentence. */
  reason: string;
  /** A failure hides these queues. Otherwise the configuration leaves them out. */
  isFailure: boolean;
  /** For a peer that does not answer: when it last did. */
  sinceMs?: number;
}

export function coverageOf(source: WatchedTarget): BrokerCoverage {
  const { resource } = source.target.runner;
  const isPassive = PASSIVE_ROLES.includes(resource.role);
  // A hosted broker is read through its management API, which lists the queues of all its nodes.
  const isHosted = (source.target.config.broker as { hosted?: boolean }).hosted === true;
  return {
    broker: resource.key,
    node: nodeOf(source),
    cluster: source.cluster,
    role: resource.role,
    clusterSize: resource.role === "peer" && !isHosted ? resource.samples(broker.clusterSize)[0]?.value : undefined,
    failure: failureOf(source, isPassive),
    exclusions: isPassive ? [] : exclusionsOf(source),
  };
}

function failureOf(source: WatchedTarget, isPassive: boolean): string | undefined {
  const { runner } = source.target;
  const [main, ...others] = runner.endpoints().filter(({ derived }) => !derived);
  if (main?.ok === undefined) return "The first collection has not finished.";
  if (main.error) return `The broker is not answering: ${main.error.message}.`;
  const columns = runner.resource.columns(broker.queueDepth);
  if (isPassive || (columns.length > 0 && source.freshColumns(broker.queueDepth).length === columns.length))
    return undefined;
  // The table of an endpoint that has never answered does not show whether it is the one that lists the queues.
  const listing = runner.resource.tables.filter((table) => table.hasMetric(broker.queueDepth)).map(({ name }) => name);
  const hasNoQueues = runner.resource.samples(broker.queues)[0]?.value === 0;
  const suspects = listing.length > 0 ? others.filter(({ name }) => listing.includes(name)) : hasNoQueues ? [] : others;
  const failing = suspects.find(({ error }) => error);
  if (failing) return `The endpoint \`${failing.name}\` fails: ${failing.error!.message}.`;
  if (columns.length > 0) return "The broker has not listed its queues for several intervals.";
  return suspects.some(({ ok }) => ok === undefined) ? "The first collection has not finished." : undefined;
}

function exclusionsOf({ target }: WatchedTarget): string[] {
  const { vhosts, queues } = target.config.broker!;
  const list = (names: readonly string[]): string => names.map((name) => `\`${name}\``).join(", ");
  const isFolding = target.runner.resource
    .columns(broker.queueDepth)
    .some(
      ({ length, table }) => length > (queues.max ?? Infinity) && table.labelSets.nextContaining(FOLDED_WORD, 0) >= 0,
    );
  return [
    isFolding && `\`queues.max\` keeps the ${queues.max} deepest queues, and adds up the others without their names.`,
    vhosts && `\`vhosts\` leaves out every vhost but ${list(vhosts)}.`,
    !queues.include.includes("*") && `\`queues.include\` leaves out every queue but ${list(queues.include)}.`,
    queues.exclude.length > 0 && `\`queues.exclude\` leaves out ${list(queues.exclude)}.`,
  ].filter((sentence) => typeof sentence === "string");
}

const FOLDED_WORD = Buffer.from(FOLDED_LABEL);

/**
 * @param reported The coverage of this gateway's brokers and of those of the peers that answered.
 * @param silentUrls The peers that did not answer.
 */
export function unseenQueues(
  gateway: Gateway,
  reported: readonly BrokerCoverage[],
  silentUrls: string[],
): UnseenQueues[] {
  const working = reported.filter(({ failure }) => failure === undefined);
  const workingKeys = new Set(working.map(({ broker }) => broker));
  const ledClusters = new Set(
    working.filter(({ role }) => LEADING_ROLES.includes(role!)).map(({ cluster }) => cluster),
  );
  // Another gateway may read the same broker, and a node that is not the leader has no queues to miss.
  const isCovered = (key: string, cluster: string | undefined): boolean =>
    workingKeys.has(key) || (cluster !== undefined && ledClusters.has(cluster));

  const byReason = new Map<string, UnseenQueues>();
  const add = (where: string, entry: Omit<UnseenQueues, "where">): void => {
    const key = JSON.stringify(entry);
    if (!byReason.has(key)) byReason.set(key, { where: [], ...entry });
    byReason.get(key)!.where.push(where);
  };
  const watchedByCluster = new Map<string | undefined, Set<string>>();
  const countWatched = (key: string, cluster: string | undefined): void =>
    void watchedByCluster.set(cluster, (watchedByCluster.get(cluster) ?? new Set<string>()).add(key));

  for (const { broker: key, node, cluster, failure, exclusions } of reported) {
    countWatched(key, cluster);
    if (failure && !isCovered(key, cluster)) add(node, { reason: failure, isFailure: true });
    for (const reason of exclusions) add(node, { reason, isFailure: false });
  }
  for (const { url, resources, lastSuccessMs } of gateway.onCall.peers?.status() ?? []) {
    if (!silentUrls.includes(url)) continue;
    const silence = { reason: `The gateway at ${url} is not answering.`, isFailure: true, sinceMs: lastSuccessMs };
    if (resources.length === 0) add(url, silence);
    for (const { kind, key, node, cluster, clusterId } of resources) {
      if (node === undefined || kind === "host") continue;
      countWatched(key, cluster ?? clusterId);
      if (!isCovered(key, cluster ?? clusterId)) add(node, silence);
    }
  }
  for (const [cluster, size = 0] of new Map(working.map(({ cluster, clusterSize }) => [cluster, clusterSize]))) {
    const watched = watchedByCluster.get(cluster)!.size;
    if (cluster === undefined || watched >= size) continue;
    const reason =
      `The cluster has ${size} nodes, and the gateway sees the queues of ${watched}. ` +
      "List the other nodes under `brokers`, or their gateways under `peers`.";
    add(cluster, { reason, isFailure: false });
  }
  return [...byReason.values()].sort((a, b) => Number(b.isFailure) - Number(a.isFailure));
}
