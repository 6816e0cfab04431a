import type { Labels } from "../model/metric.js";
import { ownerFinder } from "../process/owners.js";
import { appliesToKind, tune, type OwnerSettings, type Settings, type TunedCheck } from "./check.js";
import { customRow } from "./custom/check.js";
import type { CustomCheck } from "./custom/config.js";
import { allChecks } from "./table.js";

/** The sections of the configuration that decide which checks run, and how. */
export interface ChecksSections {
  readonly checks: Settings;
  readonly owners: readonly OwnerSettings[];
  readonly custom_checks: readonly CustomCheck[];
}

/** The checks as one configuration tunes them. All targets share one plan. */
export class Plan {
  readonly #byKind = new Map<string, readonly TunedCheck[]>();
  /** All kinds of target share these, since a custom check notes whether any target has had its metric. */
  readonly #custom: readonly TunedCheck[];
  readonly #ownerOf: (labels: Labels) => OwnerSettings | undefined;

  constructor(private readonly config: ChecksSections) {
    this.#ownerOf = ownerFinder(config.owners);
    this.#custom = tune(config.custom_checks.map(customRow), {});
  }

  /** In the order of the table. The tunings of one check are next to each other. */
  checksOf(kind: string, isBroker: boolean): readonly TunedCheck[] {
    let checks = this.#byKind.get(kind);
    if (!checks) {
      const rows = allChecks.filter((check) => appliesToKind(check, kind, isBroker));
      this.#byKind.set(kind, (checks = [...tune(rows, this.config.checks, this.config.owners), ...this.#custom]));
    }
    return checks;
  }

  /** Empty for a subject that has no owner. */
  teamOf(subject: Labels): string {
    return this.#ownerOf(subject)?.team ?? "";
  }
}

const plans = new WeakMap<ChecksSections, Plan>();

/** Returns the same plan for the same configuration object. */
export function planOf(config: ChecksSections): Plan {
  let plan = plans.get(config);
  if (!plan) plans.set(config, (plan = new Plan(config)));
  return plan;
}
