/** Puts the state of alerts into words. */
import { broker } from "../catalog/broker.js";
import { reasonFor } from "../catalog/reasons.js";
import { TEAM } from "../process/owners.js";
import type { Resource } from "../store/resource.js";
import type { Alert, Episode } from "./alert.js";
import type { TunedCheck } from "./check.js";
import type { Plan } from "./plan.js";
import type { CheckResult } from "./result.js";
import { fillSummary, formatValue } from "./wording.js";
import { MAX_SUBJECTS } from "./worst.js";

export interface EndpointState {
  readonly name: string;
  readonly derived: boolean;
  /** `undefined` until its first collection has finished. */
  readonly ok: boolean | undefined;
}

/** The key of a broker's configuration that gives a check its input. */
export interface Setting {
  readonly key: string;
  readonly isSet: boolean;
}

export interface Situation {
  readonly resource: Resource;
  readonly plan: Plan;
  /** The endpoints that fail or have yet to answer. */
  readonly silent: readonly EndpointState[];
  /** The role has just changed, which ended every series. */
  readonly isRoleNew: boolean;
  /** The end of a summary that names the queue which grows fastest. */
  readonly growingQueue: string;
  readonly settingOf: (check: TunedCheck) => Setting | undefined;
}

const MAX_NAMED = 3;

export function allResults(all: readonly Alert[], situation: Situation): CheckResult[] {
  const alerts = all.filter(({ applies }) => applies);
  const holding = new Set(alerts.filter(({ shown }) => shown.length > 0).map(({ check }) => check.name));
  return alerts.flatMap((alert, at): CheckResult | CheckResult[] => {
    const { name, severity, advice } = alert.check;
    // Owners that tune a check each have an alert of that name.
    if (holding.has(name) || alerts[at - 1]?.check.name === name) return subjectResults(alert, situation);
    if (!alert.lacks) return { alert: name, severity, state: "passing", labels: {}, summary: "", advice };
    return { alert: name, severity, state: "unjudged", labels: {}, ...whyUnjudged(alert, situation), advice };
  });
}

export function subjectResults(alert: Alert, situation: Situation): CheckResult[] {
  const { check, shown, lacks, omitted } = alert;
  const { name, severity, advice, forMs, perQueue } = check;
  return (perQueue ? shown.toSorted((a, b) => b.value - a.value) : shown).map((episode, at) => {
    const { subject, since, firing } = episode;
    const team = situation.plan.teamOf(subject.labels);
    const labels = team ? { ...subject.labels, [TEAM]: team } : subject.labels;
    const sinceMs = since.wallMs;
    if (lacks) {
      const why = whyUnjudged(alert, situation);
      return { alert: name, severity, state: "unjudged", labels, sinceMs, interrupted: true, ...why, advice };
    }
    return {
      alert: name,
      severity,
      state: firing ? "firing" : "pending",
      labels,
      sinceMs,
      firesAtMs: firing ? undefined : sinceMs + forMs,
      omitted: at === 0 && omitted > 0 ? omitted : undefined,
      summary: summaryOf(check, episode, situation, at < MAX_SUBJECTS),
      advice,
    };
  });
}

/** @param withReason Each look for one reads all the reasons of the resource. */
function summaryOf(check: TunedCheck, episode: Episode, situation: Situation, withReason: boolean): string {
  const { summary, unit, explainedBy, namesGrowingQueue } = check;
  const { subject, value, remark = "" } = episode;
  const reason = withReason && explainedBy && reasonFor(situation.resource, explainedBy, subject.labels);
  const ending = reason ? `: ${reason}` : namesGrowingQueue ? situation.growingQueue : "";
  return fillSummary(summary, subject.labels, formatValue(value, unit)) + remark + ending;
}

function whyUnjudged({ check, lacks, hadInput }: Alert, situation: Situation): Pick<CheckResult, "lacks" | "summary"> {
  const { resource, isRoleNew, silent, settingOf } = situation;
  const [needs, setting] = [`needs ${check.needs}`, settingOf(check)];
  if (resource.value(broker.up) === 0) return { lacks: "broker", summary: "needs the broker to answer" };
  if (lacks === "history") return { lacks: "history", summary: "needs more history" };
  if (setting && !setting.isSet)
    return { lacks: setting.key === "management" ? "management" : "input", summary: needs };
  const isSetUp = setting !== undefined || hadInput;
  if (silent.length > 0) {
    const names = silent.slice(0, MAX_NAMED).map(({ name }) => `\`${name}\``);
    const answer = `an answer from ${[...names, ...(silent.length > MAX_NAMED ? ["another endpoint"] : [])].join(" or ")}`;
    return { lacks: "endpoint", summary: isSetUp ? `needs ${answer}` : `${needs}, or ${answer}` };
  }
  if (isSetUp && isRoleNew) return { lacks: "history", summary: "needs a collection in the node's new role" };
  return { lacks: "input", summary: setting ? `needs a figure that \`${setting.key}\` has not given` : needs };
}
