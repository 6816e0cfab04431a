import type { Labels } from "../model/metric.js";
import { globPattern } from "../model/patterns.js";
import { ownerFinder, type Owner } from "../process/owners.js";

/** The queues that one tuning of a check holds for. */
export interface Scope {
  admits(labels: Labels): boolean;
  /** Narrows a selector of the metric `name`. */
  promql(selector: string, name: string): string;
}

/** The queues of an owner are those that it matches and no earlier one does. */
function ownedBy(owner: Owner, owners: readonly Owner[], name: string): string {
  const matched = ({ vhosts, queues }: Owner): string =>
    `${name}{vhost=~${JSON.stringify(globPattern(vhosts))}, queue=~${JSON.stringify(globPattern(queues))}, queue!=""}`;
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
