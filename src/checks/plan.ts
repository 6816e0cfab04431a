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

/** The enabled checks, with the settings of one configuration applied. All targets share one plan. */
export class Plan {
  readonly #byKind = new Map<string, readonly TunedCheck[]>();
  /**
   * The user's `custom_checks`. All kinds of target share these objects, since each check remembers whether any target
   * has had its metric.
   */
  readonly #custom: readonly TunedCheck[];
  readonly #ownerOf: (labels: Labels) => OwnerSettings | undefined;

  constructor(private readonly config: ChecksSections) {
    this.#ownerOf = ownerFinder(config.owners);
    this.#custom = tune(config.custom_checks.map(customRow), {});
  }

  /**
   * The checks for one kind of target, in the order in which they are defined. A check that teams override appears once
   * more for each team, right after the general version.
   */
  checksOf(kind: string, isBroker: boolean): readonly TunedCheck[] {
    let checks = this.#byKind.get(kind);
    if (!checks) {
      const rows = allChecks.filter((check) => appliesToKind(check, kind, isBroker));
      this.#byKind.set(kind, (checks = [...tune(rows, this.config.checks, this.config.owners), ...this.#custom]));
    }
    return checks;
  }

  /** The team that owns the queue or exchange with these labels, or an empty string. */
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
