/** Says why a check cannot be judged. */
import type { Problem } from "../model/errors.js";
import type { Alert } from "./alert.js";
import type { CheckResult } from "./result.js";

export interface EndpointState {
  readonly name: string;
  readonly derived: boolean;
  /** `undefined` until its first collection has finished. */
  readonly ok: boolean | undefined;
  readonly error: Problem | undefined;
}

export interface Circumstances {
  readonly isDown: boolean;
  /** The role has just changed, which ended every series. */
  readonly isRoleNew: boolean;
  /** The endpoints that fail or have yet to answer. */
  readonly silent: readonly EndpointState[];
  /** The broker's setting that gives the check its input, if there is one, and whether it is set. */
  readonly setting: string | undefined;
  readonly isSet: boolean;
}

export function whyUnjudged(alert: Alert, circumstances: Circumstances): Pick<CheckResult, "lacks" | "summary"> {
  const { isDown, isRoleNew, silent, setting, isSet } = circumstances;
  const needs = `needs ${alert.check.needs}`;
  if (isDown) return { lacks: "broker", summary: "needs the broker to answer" };
  if (alert.lacks === "history") return { lacks: "history", summary: "needs more history" };
  if (setting && !isSet) return { lacks: setting === "management" ? "management" : "input", summary: needs };
  const isSetUp = isSet || alert.hadInput;
  if (silent.length > 0) {
    const answer = `an answer from ${silent.map(({ name }) => `\`${name}\``).join(" or ")}`;
    return { lacks: "endpoint", summary: isSetUp ? `needs ${answer}` : `${needs}, or ${answer}` };
  }
  if (isSetUp && isRoleNew) return { lacks: "history", summary: "needs a collection in the node's new role" };
  return { lacks: "input", summary: isSet ? `needs a figure that \`${setting}\` does not give on this broker` : needs };
}
