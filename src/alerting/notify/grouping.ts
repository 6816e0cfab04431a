/** Sorts what fires into the groups that messages are about. */
import { subjectKey, type Firing } from "../incidents/firing.js";
import { describeCulprit } from "../../model/culprit.js";
import type { Labels } from "../../model/metric.js";
import { globMatcher } from "../../model/patterns.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import type { GroupState } from "./group.js";
import type { Told } from "./notice.js";
import type { NotifierConfig } from "./service.js";

const MAX_CULPRITS = 3;

export function labelMatcher(match: NotifierConfig["match"]): (labels: Labels) => boolean {
  const tests = Object.entries(match).map(([key, globs]) => [prometheusLabelName(key), globMatcher(globs)] as const);
  return (labels) => tests.every(([key, matches]) => matches(labels[key] ?? ""));
}

/** By the key of the group. What has been told stays in its group, even if its cluster is no longer known. */
export function grouped(all: readonly Firing[], known: readonly GroupState[]): Map<string, Firing[]> {
  const homes = new Map(known.flatMap(({ key, members }) => Object.keys(members).map((id) => [id, key])));
  const groups = new Map<string, Firing[]>();
  for (const firing of all) {
    const { id, state, alert, severity, cluster, source } = firing;
    if (state !== "firing" && !homes.has(id)) continue;
    const key = homes.get(id) ?? `${alert} ${severity} ${cluster === undefined ? source : `cluster ${cluster}`}`;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(firing);
  }
  return groups;
}

/**
 * Each subject once, with the culprits of every node that sees it. One that cannot be judged stays as it was told.
 * @param keepsAll So does one that is not among the members.
 */
export function subjectsOf(members: readonly Firing[], told: readonly Told[], keepsAll: boolean): Told[] {
  const before = new Map(told.map((one) => [one.key, one]));
  const subjects = new Map<string, Told>();
  for (const firing of members.filter(({ state }) => state === "firing")) {
    const key = subjectKey(firing.subject);
    const { summary, advice, omitted } = firing;
    const { labels = labelsOf(firing), sinceMs = firing.sinceMs } = before.get(key) ?? {};
    const subject = subjects.get(key) ?? { key, labels, sinceMs, summary, advice, omitted, culprits: [] };
    const named = new Set([...subject.culprits, ...(firing.culprits ?? []).map(describeCulprit)]);
    subjects.set(key, { ...subject, culprits: [...named].slice(0, MAX_CULPRITS) });
  }
  for (const key of keepsAll ? before.keys() : members.map(({ subject }) => subjectKey(subject))) {
    if (!subjects.has(key) && before.has(key)) subjects.set(key, before.get(key)!);
  }
  return [...subjects.values()];
}

/** Every node must give a fault of the whole cluster the same labels, for Alertmanager to take them as one. */
function labelsOf({ labels, cluster }: Firing): Labels {
  if (cluster === undefined) return labels;
  const shared = Object.entries(labels).filter(([key]) => key !== "broker_node" && key !== "instance");
  return { ...Object.fromEntries(shared), broker_cluster: cluster };
}
