/** What is wrong, most urgent first. */
import type { Problem } from "../../model/errors.js";
import { isInformational } from "../../model/informational.js";
import type { PageStatus } from "../page-data.js";
import { counted } from "./format.js";
import { isBroker, nameOf, type Place } from "./places.js";

export const LEVELS = ["critical", "warning", "pending"] as const;
export type Level = (typeof LEVELS)[number];

/** What a check says of one subject, and the key of the resource that says so. */
export type Subject = Place["checks"][number] & { source: string };

/** One check on one node or cluster, or one thing that the gateway cannot do. */
export interface Finding {
  readonly level: Level;
  readonly title: string;
  /** The names and the keys of the resources concerned. */
  readonly where: string[];
  readonly sources: string[];
  readonly subjects: Subject[];
  readonly problem?: Problem;
  /** Metrics or messages do not get out, which nobody elsewhere can be told of. */
  readonly isOutward?: boolean;
}

/** A failing collection or delivery is listed at once, well before the check on it fires. */
export function findingsOf(status: PageStatus, places: readonly Place[]): Finding[] {
  const failing = (title: string, where: string, problem: Problem | undefined, isOutward: boolean): Finding[] =>
    problem ? [{ level: "warning", title, where: [where], sources: [], subjects: [], problem, isOutward }] : [];
  return [
    ...checkFindings(places, status.clusterWide),
    ...status.exporters.flatMap(({ name, error }) => failing("Cannot export", name, error, true)),
    ...status.notifiers.flatMap(({ name, error }) => failing("Cannot notify", name, error, true)),
    ...status.peers.flatMap(({ url, error }) => failing("Cannot reach a peer", url, error, false)),
    ...places.filter(({ peer }) => peer?.ok !== false).flatMap(collectionFindings),
  ].sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
}

function checkFindings(places: readonly Place[], clusterWide: readonly string[]): Finding[] {
  const findings = new Map<string, Finding>();
  for (const place of places) {
    const { key: source, cluster, clusterId } = place;
    for (const check of place.checks.filter(({ sinceMs }) => sinceMs !== undefined)) {
      const { alert: title, labels } = check;
      const level = check.state === "pending" ? "pending" : check.severity;
      const scope = !clusterWide.includes(title) ? source : isBroker(place) ? (cluster ?? clusterId ?? source) : "";
      const key = JSON.stringify([title, level, scope]);
      const finding = findings.get(key) ?? { level, title, where: [], sources: [], subjects: [] };
      findings.set(key, finding);
      if (!finding.sources.includes(source)) {
        finding.sources.push(source);
        finding.where.push(nameOf(place));
      }
      const isKnown = finding.subjects.some((other) => JSON.stringify(other.labels) === JSON.stringify(labels));
      if (!isKnown) finding.subjects.push({ ...check, source });
    }
  }
  return [...findings.values()];
}

/** A broker that is down fails every endpoint alike, which is one finding. */
function collectionFindings(place: Place): Finding[] {
  const finding = (title: string, problem: Problem): Finding => {
    return { level: "warning", title, where: [nameOf(place)], sources: [place.key], subjects: [], problem };
  };
  const failing = place.endpoints.flatMap(({ name, error }) => (error ? { name, error } : []));
  const failures = [...new Set(failing.map(({ error }) => error.code))].map((code) => {
    const alike = failing.filter(({ error }) => error.code === code);
    return finding(`Cannot collect ${alike.map(({ name }) => name).join(", ")}`, alike[0]!.error);
  });
  const warnings = place.endpoints
    .filter(({ error }) => !error)
    .flatMap(({ name, warnings }) =>
      warnings.filter((warning) => !isInformational(warning)).map((warning) => finding(`Collecting ${name}`, warning)),
    );
  return [...failures, ...warnings];
}

/** Such as "1 critical, 2 warnings, 1 pending". Empty if there is nothing to count. */
export function tallyOf(findings: readonly Finding[]): string {
  const count = (level: Level): number => findings.filter((finding) => finding.level === level).length;
  return LEVELS.filter((level) => count(level) > 0)
    .map((level) => (level === "warning" ? counted(count(level), level) : `${count(level)} ${level}`))
    .join(", ");
}
