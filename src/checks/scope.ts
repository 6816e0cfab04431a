import type { Labels } from "../model/metric.js";
import { globPattern } from "../model/patterns.js";
import { ownedNames, ownerFinder, type Owner } from "../process/owners.js";

/** The queues and exchanges to which one tuning of a check applies. */
export interface Scope {
  admits(labels: Labels): boolean;
  /** Narrows a selector of the metric `name`. */
  promql(selector: string, name: string): string;
}

/** The series of the metric `name` that an owner matches and no earlier owner does. */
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
