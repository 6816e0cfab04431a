/** Builds `doctor`'s report, with the most urgent finding first. `--json` prints this object. */
import type { CheckSettings } from "../../checks/check.js";
import { allChecks, checkNamed } from "../../checks/table.js";
import { keyOf } from "../../checks/vector.js";
import type { Problem } from "../../model/errors.js";
import type { RecentEvent, UnmatchedTopic } from "../../sources/source.js";
import { downCause, fault, findingsOf, isBroker, type Finding, type Level } from "./findings.js";
import type { RunningGateway, SeenPeer, SeenResource, SeenResult } from "./running.js";

export interface Basis {
  /** How long `doctor` itself collected. */
  watchedMs: number;
  /** The running gateway whose history was used, or the reason why no gateway could be asked. */
  history: { url: string; sinceMs: number } | { reason: string };
}

export interface Report extends Basis {
  status: "healthy" | "warning" | "critical";
  nowMs: number;
  /** The brokers in this configuration and those that the peer gateways watch, unhealthy ones first. */
  brokers: { source: string; role: string; state: Report["status"] | "silent"; figures: string[] }[];
  findings: Finding[];
  /** The alerts that are pending or firing, and those that were firing when their check could last be evaluated. */
  checks: (SeenResult & { source: string })[];
  passing: number;
  unjudged: { source: string; alert: string; reason: string }[];
  /**
   * How many checks that now lack their input could be evaluated if a login for the broker's management API were
   * configured.
   */
  managementWouldAdd: number;
  unmatchedTopics: (UnmatchedTopic & { source: string })[];
  events: (RecentEvent & { source: string })[];
}

export interface Observations extends Basis {
  resources: (SeenResource & { figures?: string[] })[];
  exporters: RunningGateway["exporters"];
  notifiers: RunningGateway["notifiers"];
  peers: SeenPeer[];
  /** The configured settings of the check `PeerSilent`, which fires when another gateway does not answer. */
  peerSilent?: CheckSettings;
  /** The error, if a gateway is running but refused the request. */
  refusal?: Problem;
  /** The error, if the running gateway rejected its configuration at the last reload. */
  reloadError?: Problem;
  /** The error, if `doctor` looked for a local broker and found none. */
  noBroker?: Problem;
}

type Node = Report["brokers"][number];

const STATES: readonly Node["state"][] = ["silent", "critical", "warning", "healthy"];
const LEVELS: readonly Level[] = ["critical", "warning", "notice"];

export function buildReport(seen: Observations, nowMs: number): Report {
  const { watchedMs, history, exporters, notifiers, peers, noBroker, refusal, reloadError } = seen;
  const ofPeers = (ok: boolean): SeenResource[] =>
    peers
      .filter((peer) => Boolean(peer.ok) === ok)
      .flatMap((peer) => peer.resources.filter(({ key }) => !seen.resources.some((own) => own.key === key)));
  const resources: Observations["resources"] = [...seen.resources, ...ofPeers(true)];
  const found = new Map(resources.map((resource) => [resource, findingsOf(resource)]));
  const findings = [
    ...(noBroker ? [fault("critical", "brokerscope", noBroker)] : []),
    ...(refusal ? [fault("warning", "brokerscope", refusal, "The running gateway cannot be asked")] : []),
    ...(reloadError ? [fault("warning", "brokerscope", reloadError)] : []),
    ...onceForEachCluster(found),
    ...peers.flatMap((peer) => silentPeerFindings(peer, resources, seen.peerSilent)),
    ...exporters.flatMap(({ name, error }) => (error ? fault("warning", `exporter ${name}`, error) : [])),
    ...notifiers.flatMap(({ name, error }) => (error ? fault("warning", `notifier ${name}`, error) : [])),
  ].sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) || rank(a) - rank(b));
  const each = <T>(list: (resource: SeenResource) => T[] | undefined): (T & { source: string })[] =>
    resources.flatMap((resource) => (list(resource) ?? []).map((item) => ({ source: resource.key, ...item })));
  const results = each(({ checks }) => checks);
  const unjudged = each((resource) => unjudgedOf(resource));
  const node = (
    state: Node["state"],
    { key, role = "unknown", figures = [] }: Observations["resources"][number],
  ): Node => ({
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
  const isDown = downCause(resource) !== undefined;
  const unjudged = resource.checks.filter(
    ({ state, alert }) => state === "unjudged" && !(isDown && alert === "BrokerDown"),
  );
  const once = [...new Map(unjudged.map((result) => [result.alert, result])).values()];
  return isDown ? once.map((result) => ({ ...result, lacks: "broker", summary: "needs the broker to answer" })) : once;
}

/**
 * Reports a cluster-wide problem only once: drops a node's finding if another node of the same cluster already has the
 * same alert with the same labels.
 */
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

function silentPeerFindings(
  { url, ok, error }: SeenPeer,
  resources: readonly SeenResource[],
  tuned: CheckSettings = {},
): Finding[] {
  const isReported = ({ alert, labels }: SeenResult): boolean => alert === "PeerSilent" && labels.peer === url;
  if (ok || !error || tuned.enabled === false || resources.some(({ checks }) => checks.some(isReported))) return [];
  const { name, severity, advice } = checkNamed("PeerSilent")!;
  return [{ ...fault(tuned.severity ?? severity, `peer ${url}`, error, "Its gateway does not answer"), name, advice }];
}

/**
 * The sort position of a finding. Alerts come in the order in which `allChecks` defines them, and other errors come
 * last.
 */
function rank({ name }: Finding): number {
  const index = allChecks.findIndex((check) => check.name === name);
  return index < 0 ? allChecks.length : index;
}
