/** Turns what was seen into a report: what is wrong, most urgent first. This is also what `--json` prints. */
import type { CheckSettings } from "../../checks/check.js";
import { allChecks, checkNamed } from "../../checks/table.js";
import { keyOf } from "../../checks/vector.js";
import type { Problem } from "../../model/errors.js";
import type { RecentEvent, UnmatchedTopic } from "../../sources/source.js";
import { downBy, fault, findingsOf, isBroker, type Finding, type Level } from "./findings.js";
import type { RunningGateway, SeenPeer, SeenResource, SeenResult } from "./running.js";

export interface Basis {
  /** How long `doctor` itself watched. */
  watchedMs: number;
  /** The running gateway whose history was used, or why there was none. */
  history: { url: string; sinceMs: number } | { reason: string };
}

export interface Report extends Basis {
  status: "healthy" | "warning" | "critical";
  nowMs: number;
  /** This configuration's and its peers', those in trouble first. */
  brokers: { source: string; role: string; state: Report["status"] | "silent"; figures: string[] }[];
  findings: Finding[];
  /** The result of each check that is pending, firing or interrupted. */
  checks: (SeenResult & { source: string })[];
  passing: number;
  unjudged: { source: string; alert: string; reason: string }[];
  /** How many of those checks the management API would let it judge. */
  managementWouldAdd: number;
  unmatchedTopics: (UnmatchedTopic & { source: string })[];
  events: (RecentEvent & { source: string })[];
}

export interface Seen extends Basis {
  resources: (SeenResource & { figures?: string[] })[];
  exporters: RunningGateway["exporters"];
  notifiers: RunningGateway["notifiers"];
  peers: SeenPeer[];
  /** What the configuration says of `PeerSilent`. */
  peerSilent?: CheckSettings;
  /** Why a gateway that runs could not be asked. */
  refusal?: Problem;
  /** Why there is no broker, where one was looked for. */
  noBroker?: Problem;
}

type Node = Report["brokers"][number];

const STATES: readonly Node["state"][] = ["silent", "critical", "warning", "healthy"];
const LEVELS: readonly Level[] = ["critical", "warning", "notice"];

export function buildReport(seen: Seen, nowMs: number): Report {
  const { watchedMs, history, exporters, notifiers, peers, noBroker, refusal } = seen;
  const ofPeers = (ok: boolean): SeenResource[] =>
    peers
      .filter((peer) => Boolean(peer.ok) === ok)
      .flatMap((peer) => peer.resources.filter(({ key }) => !seen.resources.some((own) => own.key === key)));
  const resources: Seen["resources"] = [...seen.resources, ...ofPeers(true)];
  const found = new Map(resources.map((resource) => [resource, findingsOf(resource)]));
  const findings = [
    ...(noBroker ? [fault("critical", "brokerscope", noBroker)] : []),
    ...(refusal ? [fault("warning", "brokerscope", refusal, "The running gateway cannot be asked")] : []),
    ...onceForEachCluster(found),
    ...peers.flatMap((peer) => silenceOf(peer, resources, seen.peerSilent)),
    ...exporters.flatMap(({ name, error }) => (error ? fault("warning", `exporter ${name}`, error) : [])),
    ...notifiers.flatMap(({ name, error }) => (error ? fault("warning", `notifier ${name}`, error) : [])),
  ].sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) || rank(a) - rank(b));
  const each = <T>(list: (resource: SeenResource) => T[] | undefined): (T & { source: string })[] =>
    resources.flatMap((resource) => (list(resource) ?? []).map((item) => ({ source: resource.key, ...item })));
  const results = each(({ checks }) => checks);
  const unjudged = each((resource) => unjudgedOf(resource));
  const node = (state: Node["state"], { key, role = "unknown", figures = [] }: Seen["resources"][number]): Node => ({
    source: key,
    role,
    state,
    figures,
  });
  return {
    status: statusOf(findings),
    nowMs,
    watchedMs,
    history,
    brokers: [
      ...resources.filter(isBroker).map((resource) => node(statusOf(found.get(resource)!), resource)),
      ...ofPeers(false)
        .filter(isBroker)
        .map((resource) => node("silent", resource)),
    ].sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state)),
    findings,
    checks: results.filter(({ sinceMs }) => sinceMs !== undefined),
    passing: results.filter(({ state }) => state === "passing").length,
    unjudged: unjudged.map(({ source, alert, summary }) => ({ source, alert, reason: summary })),
    managementWouldAdd: new Set(unjudged.flatMap(({ alert, lacks }) => (lacks === "management" ? alert : []))).size,
    unmatchedTopics: each(({ unmatchedTopics }) => unmatchedTopics),
    events: each(({ events }) => events).sort((a, b) => b.timeMs - a.timeMs),
  };
}

function statusOf(findings: readonly Finding[]): Report["status"] {
  return (["critical", "warning"] as const).find((worst) => findings.some(({ level }) => level === worst)) ?? "healthy";
}

function unjudgedOf(resource: SeenResource): SeenResult[] {
  const isDown = downBy(resource) !== undefined;
  const unjudged = resource.checks.filter(
    ({ state, alert }) => state === "unjudged" && !(isDown && alert === "BrokerDown"),
  );
  const once = [...new Map(unjudged.map((result) => [result.alert, result])).values()];
  return isDown ? once.map((result) => ({ ...result, lacks: "broker", summary: "needs the broker to answer" })) : once;
}

/** Leaves out what another node of the same cluster has already said of the same subjects. */
function onceForEachCluster(found: ReadonlyMap<SeenResource, Finding[]>): Finding[] {
  const said = new Set<string>();
  return [...found].flatMap(([{ kind, cluster, checks }, findings]) =>
    findings.filter(({ name, level }) => {
      if (!cluster || !checkNamed(name)?.clusterWide) return true;
      const subjects = checks.filter(({ alert }) => alert === name).map(({ labels }) => keyOf(labels));
      const key = JSON.stringify([kind, cluster, name, level, subjects.sort()]);
      return !said.has(key) && said.add(key);
    }),
  );
}

function silenceOf(
  { url, ok, error }: SeenPeer,
  resources: readonly SeenResource[],
  tuned: CheckSettings = {},
): Finding[] {
  const isTold = ({ alert, labels }: SeenResult): boolean => alert === "PeerSilent" && labels.peer === url;
  if (ok || !error || tuned.enabled === false || resources.some(({ checks }) => checks.some(isTold))) return [];
  const { name, severity, advice } = checkNamed("PeerSilent")!;
  return [{ ...fault(tuned.severity ?? severity, `peer ${url}`, error, "Its gateway does not answer"), name, advice }];
}

/** The table's order, with faults last. */
function rank({ name }: Finding): number {
  const index = allChecks.findIndex((check) => check.name === name);
  return index < 0 ? allChecks.length : index;
}
