import * as z from "zod";
import type { Labels } from "../model/metric.js";
import { globMatcher } from "../model/patterns.js";
import { text } from "../schema/values.js";

/** The label that names a queue's owner. */
export const TEAM = "team";

const globs = z.array(text.min(1)).min(1).default(["*"]);

/** The keys of an entry under `owners`, apart from its `checks`. */
export const ownerKeys = {
  team: text.min(1).describe("The `team` label of these queues' points, alerts and notifications."),
  vhosts: globs.describe("Vhosts (Solace: Message VPNs). `*` and `?` are wildcards."),
  queues: globs.describe("Queues. `*` and `?` are wildcards."),
};

export type Owner = z.output<z.ZodObject<typeof ownerKeys>>;

/** Finds the first owner of the queue that some labels name. Labels that name no queue have none. */
export function ownerFinder<T extends Owner>(owners: readonly T[]): (labels: Labels) => T | undefined {
  const matchers = owners.map((owner) => ({
    owner,
    hasVhost: globMatcher(owner.vhosts),
    hasQueue: globMatcher(owner.queues),
  }));
  return ({ queue, queue_vhost = "", vhost = queue_vhost }) =>
    queue ? matchers.find(({ hasVhost, hasQueue }) => hasVhost(vhost) && hasQueue(queue))?.owner : undefined;
}
