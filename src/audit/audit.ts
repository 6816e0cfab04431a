import { clusterLabelsOf, type BrokerView } from "../alerting/changes/broker-view.js";
import { formatElapsed } from "../model/format.js";
import type { Labels } from "../model/metric.js";
import { printable } from "../model/remote-text.js";
import type { Topology } from "../model/topology.js";
import { runYielding } from "../runtime/yielding.js";
import { isAnswering } from "../sources/shared/committed.js";
import { RISKS, type AuditFinding, type AuditReport } from "./finding.js";
import { rules, type AuditSubject } from "./rules.js";

/**
 * The most queues or exchanges that the audit lists for one type of finding, risk and team on one broker or cluster.
 * The rest are only counted.
 */
const MAX_LISTED = 200;
/** If the broker's list of queues is older than this, the audit report has a note that gives its age. */
const MAX_LIST_AGE_MS = 15 * 60_000;

export interface AuditOptions {
  readonly brokers: readonly BrokerView[];
  readonly idleMs: number;
  readonly nowMs: number;
  readonly teamOf: (labels: Labels) => string | undefined;
}

/**
 * Audits this gateway's brokers from the lists and metrics that it has already collected, without any request to a
 * broker.
 */
export async function audit(options: AuditOptions): Promise<AuditReport> {
  const { brokers, idleMs } = options;
  const clusters = new Map<string, BrokerView[]>();
  for (const broker of brokers) {
    const key = broker.cluster === undefined ? broker.resource.key : `${broker.config.type} cluster ${broker.cluster}`;
    clusters.set(key, [...(clusters.get(key) ?? []), broker]);
  }
  const reports = [];
  for (const nodes of clusters.values()) reports.push(await runYielding(auditCluster(nodes, options)));
  return mergeReports(reports, idleMs);
}

function* auditCluster(
  nodes: readonly BrokerView[],
  { idleMs, nowMs, teamOf }: AuditOptions,
): Generator<void, AuditReport> {
  const place = clusterLabelsOf(nodes[0]!);
  const name = place.broker_cluster ?? place.broker_node!;
  const answering = nodes.filter(({ resource }) => isAnswering(resource));
  if (answering.length === 0)
    return { findings: [], idleMs, observed: [], notes: [`${name} does not answer, so it was not audited.`] };

  const topology = newestLists(answering.map((node) => node.topology()));
  const lists = new Map<string, AuditFinding[]>();
  const report: AuditSubject["report"] = (finding, risk, subject, describe) => {
    const team = teamOf(subject);
    const key = `${finding} ${risk} ${team}`;
    const list = lists.get(key) ?? [];
    lists.set(key, list);
    const last = list[MAX_LISTED - 1];
    if (last) return void (last.omitted = (last.omitted ?? 0) + 1);
    const [text, remedy] = describe();
    list.push({
      finding,
      risk,
      labels: { ...place, ...subject, ...(team && { team }) },
      text: printable(text),
      remedy: printable(remedy),
    });
  };
  for (const rule of rules) yield* rule({ nodes: answering, topology, idleMs, report }) ?? [];

  let observedMs = 0;
  for (const { ledger } of answering)
    ledger?.forEach(({ observedTime }) => void (observedMs = Math.max(observedMs, observedTime * 1000 || 0)));
  const hasQueues = answering.some(({ resource }) => !["follower", "standby", "monitor"].includes(resource.role));
  const notes = hasQueues ? notesOn(name, topology, "management" in nodes[0]!.config, nowMs) : [];
  return { findings: [...lists.values()].flat(), idleMs, observed: [{ broker: name, observedMs }], notes };
}

/**
 * Every node of a cluster lists the same queues, exchanges, bindings and consumers, so the audit uses the newest list
 * of each from any node.
 */
function newestLists(topologies: readonly Topology[]): Topology {
  const newest = <List extends keyof Topology>(list: List): Topology[List] =>
    topologies.map((topology) => topology[list]).sort((a, b) => (b?.listedMs ?? 0) - (a?.listedMs ?? 0))[0];
  return {
    queues: newest("queues"),
    exchanges: newest("exchanges"),
    bindings: newest("bindings"),
    consumers: newest("consumers"),
  };
}

function notesOn(name: string, topology: Topology, hasManagement: boolean, nowMs: number): string[] {
  const { queues } = topology;
  const unread = (["bindings", "consumers"] as const).filter((list) => hasManagement && !topology[list]);
  const hidden = new Set(
    Object.values(topology).flatMap((list: Topology["queues"]) => [...(list?.hiddenVhosts ?? [])]),
  );
  return [
    !queues &&
      `The queues of ${name} have not been listed, so their settings were not audited. RabbitMQ and LavinMQ need a working \`management\` login for that.`,
    queues &&
      unread.length > 0 &&
      `The ${unread.join(" and ")} of ${name} could not be listed, so they were not audited.`,
    queues &&
      nowMs - queues.listedMs > MAX_LIST_AGE_MS &&
      `The queues of ${name} were last listed ${formatElapsed(nowMs - queues.listedMs)} ago.`,
    hidden.size > 0 &&
      `The user may not see everything in vhost ${[...hidden].slice(0, 5).join(", ")} of ${name}, so findings there may be missing.`,
  ].flatMap((note) => (note ? printable(note) : []));
}

/** Joins the reports of several brokers or gateways. A finding that several nodes of a cluster have is listed once. */
export function mergeReports(reports: readonly AuditReport[], idleMs: number): AuditReport {
  const findings = new Map<string, AuditFinding>();
  for (const one of reports.flatMap((report) => report.findings).sort(byTeamAndRisk)) {
    const key = JSON.stringify([one.finding, one.labels]);
    if (!findings.has(key)) findings.set(key, one);
  }
  const observed = new Map<string, number>();
  for (const { broker, observedMs } of reports.flatMap((report) => report.observed))
    observed.set(broker, Math.max(observedMs, observed.get(broker) ?? 0));
  return {
    findings: [...findings.values()],
    idleMs,
    observed: [...observed].map(([broker, observedMs]) => ({ broker, observedMs })),
    notes: [...new Set(reports.flatMap((report) => report.notes))],
  };
}

function byTeamAndRisk(a: AuditFinding, b: AuditFinding): number {
  const [teamA, teamB] = [a.labels.team, b.labels.team];
  if (teamA !== teamB) return teamA === undefined ? 1 : teamB === undefined ? -1 : teamA.localeCompare(teamB);
  return RISKS.indexOf(a.risk) - RISKS.indexOf(b.risk) || a.finding.localeCompare(b.finding);
}
