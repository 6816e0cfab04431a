import * as z from "zod";
import type { Labels } from "../model/metric.js";
import { globMatcher } from "../model/patterns.js";
import { text } from "../schema/values.js";

/** The label that names the team that owns a queue or exchange. */
export const TEAM = "team";

const globs = z.array(text.min(1)).min(1);

/** The schema of an entry under `owners` in the configuration, apart from its `checks` key. */
export const ownerKeys = {
  team: text.min(1).describe("The `team` label of the points, alerts and notifications of these queues and exchanges."),
  vhosts: globs.default(["*"]).describe("Vhosts (Solace: Message VPNs). `*` and `?` are wildcards."),
  queues: globs
    .optional()
    .describe("Queues. `*` and `?` are wildcards. Default: all, or none if `exchanges` is given."),
  exchanges: globs
    .optional()
    .describe("Exchanges; the default one is `amq.default`. Default: all, or none if `queues` is given."),
};

export type Owner = z.output<z.ZodObject<typeof ownerKeys>>;

/**
 * The name patterns of the queues and exchanges that a team owns. A team that lists neither owns all the queues and
 * exchanges in its vhosts.
 */
export function ownedNames({ queues, exchanges }: Owner): { queue: readonly string[]; exchange: readonly string[] } {
  return { queue: queues ?? (exchanges ? [] : ["*"]), exchange: exchanges ?? (queues ? [] : ["*"]) };
}

/**
 * Returns a function that finds the first `owners` entry matching a series' `queue` label, or else its `exchange`
 * label. A series with neither label has no owner.
 */
export function ownerFinder<T extends Owner>(owners: readonly T[]): (labels: Labels) => T | undefined {
  const matchers = owners.map((owner) => ({
    owner,
    hasVhost: globMatcher(owner.vhosts),
    hasQueue: globMatcher(ownedNames(owner).queue),
    hasExchange: globMatcher(ownedNames(owner).exchange),
  }));
  return ({ queue, exchange, queue_vhost = "", vhost = queue_vhost }) => {
    if (queue) return matchers.find(({ hasVhost, hasQueue }) => hasVhost(vhost) && hasQueue(queue))?.owner;
    if (exchange) return matchers.find(({ hasVhost, hasExchange }) => hasVhost(vhost) && hasExchange(exchange))?.owner;
    return undefined;
  };
}
