import type { Labels } from "../model/metric.js";
import { globPattern } from "../model/patterns.js";
import { ownedNames, ownerFinder, type Owner } from "../process/owners.js";

/**
 * The queues and exchanges to which one set of a check's settings applies: either one team's, or all that no team
 * overrides.
 */
export interface Scope {
  admits(labels: Labels): boolean;
  /**
   * Returns PromQL that limits `selector`, which selects the metric `name`, to the queues and exchanges of this scope.
   */
  promql(selector: string, name: string): string;
}

/**
 * PromQL for the series of the metric `name` that belong to one team: its patterns match them, and those of no earlier
 * entry in `owners` do.
 */
function ownedBy(owner: Owner, owners: readonly Owner[], name: string): string {
  const label = name.startsWith("broker_exchange_") ? "exchange" : "queue";
  const quoted = (globs: readonly string[]): string => JSON.stringify(globPattern(globs));
  const matched = (each: Owner): string =>
    `${name}{vhost=~${quoted(each.vhosts)}, ${label}=~${quoted(ownedNames(each)[label])}, ${label}!=""}`;
  return `(${[owner, ...owners.slice(0, owners.indexOf(owner))].map(matched).join(" unless ")})`;
}

export function queuesOfOwner(owner: Owner, owners: readonly Owner[]): Scope {
  const ownerOf = ownerFinder(owners);
  return {
    admits: (labels) => ownerOf(labels) === owner,
    promql: (selector, name) => `(${selector} and ${ownedBy(owner, owners, name)})`,
  };
}

export function allButQueuesOf(some: readonly Owner[], owners: readonly Owner[]): Scope {
  const ownerOf = ownerFinder(owners);
  return {
    admits: (labels) => !some.includes(ownerOf(labels)!),
    promql: (selector, name) =>
      `(${[selector, ...some.map((owner) => ownedBy(owner, owners, name))].join(" unless ")})`,
  };
}
