import * as z from "zod";
import type { Labels } from "../model/metric.js";
import { globMatcher } from "../model/patterns.js";
import { text } from "../schema/values.js";

/** The label that names the owner of a queue or exchange. */
export const TEAM = "team";

const globs = z.array(text.min(1)).min(1);

/** The keys of an entry under `owners`, apart from its `checks`. */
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

/** The globs of an owner by label. An owner that names neither queues nor exchanges has all of its vhosts' own. */
export function ownedNames({ queues, exchanges }: Owner): { queue: readonly string[]; exchange: readonly string[] } {
  return { queue: queues ?? (exchanges ? [] : ["*"]), exchange: exchanges ?? (queues ? [] : ["*"]) };
}

/** Finds the first owner of the queue that some labels name, or else of their exchange. Other labels have no owner. */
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
