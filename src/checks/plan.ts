import type { Labels } from "../model/metric.js";
import { ownerFinder } from "../process/owners.js";
import { judgesKind, tune, type Check, type OwnerSettings, type Settings, type TunedCheck } from "./check.js";
import { allChecks } from "./table.js";

const NO_OWNERS: readonly OwnerSettings[] = [];

export function checksOf(kind: string, isBroker: boolean): Check[] {
  return allChecks.filter((check) => judgesKind(check, kind, isBroker));
}

/** The checks as one configuration tunes them. All resources share it. */
export class Plan {
  readonly #byKind = new Map<string, readonly TunedCheck[]>();
  readonly #teams = new WeakMap<Labels, string>();
  readonly #ownerOf: (labels: Labels) => OwnerSettings | undefined;

  constructor(
    readonly config: Settings,
    readonly owners: readonly OwnerSettings[],
  ) {
    this.#ownerOf = ownerFinder(owners);
  }

  checksOf(kind: string, isBroker: boolean): readonly TunedCheck[] {
    if (!this.#byKind.has(kind)) this.#byKind.set(kind, tune(checksOf(kind, isBroker), this.config, this.owners));
    return this.#byKind.get(kind)!;
  }

  /** Empty for a subject that is no queue, or has no owner. */
  teamOf(labels: Labels): string {
    if (!this.#teams.has(labels)) this.#teams.set(labels, this.#ownerOf(labels)?.team ?? "");
    return this.#teams.get(labels)!;
  }
}

const plans = new WeakMap<Settings, Plan>();

export function planOf(config: Settings, owners = NO_OWNERS): Plan {
  let plan = plans.get(config);
  if (plan?.owners !== owners) plans.set(config, (plan = new Plan(config, owners)));
  return plan;
}
