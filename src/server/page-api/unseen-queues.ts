/**
 * Works out which queues the status page cannot show and why, for example because a broker is down. The page can then
 * tell a queue that does not exist from one that is hidden.
 */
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

/** Describes whether the gateway can read one broker's queues now, and which queues its configuration leaves out. */
export const brokerCoverage = z.object({
  broker: z.string(),
  node: z.string(),
  cluster: z.string().optional(),
  role: z.string().optional(),
  /**
   * The number of nodes in the broker's cluster. Set only where each node reports just its own queues, as in RabbitMQ.
   */
  clusterSize: z.number().optional(),
  /** Why the broker's queues cannot be read now. */
  failure: z.string().optional(),
  /** One sentence for the user about each setting that leaves queues out, such as `queues.exclude`. */
  exclusions: z.array(z.string()),
});

export type BrokerCoverage = z.output<typeof brokerCoverage>;

export interface UnseenQueues {
  /**
   * The names of the nodes or the cluster whose queues are missing, or the URL of another gateway that has never
   * reported its nodes.
   */
  where: string[];
  /** A sentence that tells the user why the queues are missing. */
  reason: string;
  /** True if a failure hides the queues, and false if the configuration leaves them out. */
  isFailure: boolean;
  /** If the cause is another gateway that does not answer, the time of that gateway's last answer. */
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
  // Finds the broker endpoints whose failure would hide queues: those that have reported queue depths before. If none
  // has, any endpoint could be the one, unless the broker says that it has no queues.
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
 * Lists the nodes whose queues the status page cannot show, grouped by reason. `reported` describes the brokers of this
 * gateway and of the other gateways that answered, and `silentUrls` names the gateways that did not answer.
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
  // A node that cannot be read hides no queues if another gateway can read it, or if its cluster's leader, which has
  // all the queues, can be read.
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
  for (const { url, resources, lastSuccessMs } of gateway.alerting.peers?.status() ?? []) {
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
