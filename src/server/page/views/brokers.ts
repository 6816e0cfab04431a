/** Draws the overview's row for each broker and for the host, and the detail page of a broker or host. */
import type { Chart } from "../../../alerting/incidents/incident.js";
import { pageLink } from "../../../model/page-links.js";
import { chart, type ChartSettings } from "../chart.js";
import { brokerCharts, hostCharts, NO_HISTORY } from "../charts.js";
import { button, dotted, element, emptyText, folded, keyed, link, note, section, state, table } from "../dom.js";
import type { Content } from "../dom.js";
import { counted, moment, whole } from "../format.js";
import { LEVELS, tallyOf } from "../problems.js";
import { isBroker, isSilent, nameOf, productOf, type Resource } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import { problemList, unjudgedView } from "./alerts.js";
import { changeList, isChangeOf, loadChanges } from "./changes.js";
import { pageHeading, warning, whenLoaded } from "./common.js";
import { incidentList } from "./incidents.js";

const PASSIVE_ROLES = ["follower", "standby", "monitor"];
/**
 * The overview draws charts for at most this many brokers. If there are more, the brokers with problems come first, and
 * the rest are listed without charts.
 */
const MAX_CHARTED = 8;
const HEALTH_ORDER = [...LEVELS, "unknown", "ok"];

interface NodeHealth {
  readonly resource: Resource;
  readonly level: string;
  readonly text: string;
}

function healthOf({ problems }: ViewContext, resource: Resource): NodeHealth {
  const tally = tallyOf(problems.filter(({ resourceKeys }) => resourceKeys.includes(resource.key)));
  if (resource.peer?.ok === false) return { resource, level: "critical", text: "Silent" };
  if (isSilent(resource))
    return { resource, level: tally?.level === "notice" ? "notice" : "critical", text: "Not answering" };
  if (resource.endpoints[0]?.ok === undefined) return { resource, level: "unknown", text: "Not collected yet" };
  if (tally) return { resource, ...tally };
  const isAffected = problems.some(({ effects }) =>
    effects.some(({ resourceKeys }) => resourceKeys.includes(resource.key)),
  );
  return isAffected
    ? { resource, level: "warning", text: "Affected by another node" }
    : { resource, level: "ok", text: "Healthy" };
}

function brokerHref({ key }: Resource): string {
  return pageLink("", "broker", { key });
}

export function brokersSection(context: ViewContext): HTMLElement {
  const { resources, status } = context;
  const brokers = resources.filter(isBroker).map((resource) => healthOf(context, resource));
  if (brokers.length > MAX_CHARTED)
    brokers.sort((a, b) => HEALTH_ORDER.indexOf(a.level) - HEALTH_ORDER.indexOf(b.level));
  const hosts = resources.filter(({ kind, peer }) => kind === "host" && !peer).map((host) => healthOf(context, host));
  const rest = brokers.slice(MAX_CHARTED);
  const [troubled, healthy] = [rest.filter(({ level }) => level !== "ok"), rest.filter(({ level }) => level === "ok")];
  const unknownPeers = status.peers.filter(({ ok, resources }) => ok === false && resources.length === 0);
  const unknownPeerRow = (url: string): HTMLElement => {
    const parts = [element("h3", url), element("p.state.critical", "Silent"), note("This gateway has never answered")];
    return keyed(url, element("article.node", element("div.identity", parts)));
  };
  const count = element("span.quiet", whole(brokers.length), rest.length > 0 && ", those in trouble first");
  return section(
    "brokers",
    ["Brokers ", count],
    [
      element(
        "div.card.lines",
        brokers.length === 0 && element("p.quiet", "No broker is configured, and none has been found on this host."),
        unknownPeers.map(({ url }) => unknownPeerRow(url)),
        [...brokers.slice(0, MAX_CHARTED), ...hosts].map((node) => nodeRow(context, node)),
      ),
      troubled.length > 0 && element("div.troubled.card", nodeTable(troubled)),
      healthy.length > 0 &&
        folded("calm", `${whole(healthy.length)} more that are healthy`, element("div.card", nodeTable(healthy))),
    ],
  );
}

function loadHistory({ load }: ViewContext, { key }: Resource): Chart {
  return load<Chart>(`chart ${key}`, "api/page/chart", { source: key }).data ?? NO_HISTORY;
}

function chartsOf(resource: Resource, history: Chart): ChartSettings[] {
  const { role = "" } = resource;
  if (!isBroker(resource)) return hostCharts(history);
  return brokerCharts(history, PASSIVE_ROLES.includes(role) ? `A ${role} holds no messages` : undefined);
}

function nodeRow(context: ViewContext, { resource, level, text }: NodeHealth): HTMLElement {
  const isReachable = resource.peer?.ok !== false;
  const history = isReachable ? loadHistory(context, resource) : NO_HISTORY;
  const counts = ["queue", "connection"].map((noun) => {
    const count = history.lines[`${noun}s`]?.at(-1);
    return typeof count === "number" && counted(count, noun);
  });
  const tenure = tenureOf(context, resource);
  const identity = element(
    "div.identity",
    element("div.head", element("h3", link(brokerHref(resource), nameOf(resource))), roleView(resource)),
    element(`p.state.${level}`, text),
    isBroker(resource) && note(dotted(productOf(resource), resource.cluster)),
    counts.some(Boolean) && note(dotted(...counts)),
    tenure && element("div.tenure.quiet", tenure),
    !isReachable && note(silenceOf(context, resource)),
  );
  return keyed(
    resource.key,
    element("article.node", identity, isReachable && chartsOf(resource, history).slice(0, 3).map(chart)),
  );
}

function silenceOf({ nowMs }: ViewContext, { peer }: Resource): string {
  const since =
    peer?.lastSuccessMs === undefined
      ? "is not answering"
      : `has not answered since ${moment(nowMs, peer.lastSuccessMs)}`;
  return `Its gateway at ${peer?.url} ${since}.`;
}

/**
 * Says since when a node has had its role, such as "Leader since 09:29:43, took over from mq-1". Returns `undefined` if
 * the current role is unknown, or if no change to that role was recorded.
 */
function tenureOf(context: ViewContext, resource: Resource): string | undefined {
  if (!isBroker(resource)) return undefined;
  const isCurrent = resource.role !== "unknown" && resource.peer?.ok !== false;
  const roleChanges = loadChanges(context, "roles", { kind: "role", limit: 100 }).data?.changes ?? [];
  const latest = roleChanges.find(
    (entry) =>
      entry.kind === "role" &&
      entry.labels.role !== "unknown" &&
      entry.labels.broker_node === resource.node &&
      isChangeOf(entry, resource),
  );
  if (!latest || !isCurrent || latest.labels.role !== resource.role) return undefined;
  const { role = "", previous_node: previous } = latest.labels;
  const since = moment(context.nowMs, latest.timeMs);
  return `${role.charAt(0).toUpperCase()}${role.slice(1)} since ${since}${previous ? `, took over from ${previous}` : ""}`;
}

function nodeTable(nodes: readonly NodeHealth[]): HTMLElement {
  const nameCell = ({ resource }: NodeHealth): Content => [
    link(brokerHref(resource), nameOf(resource)),
    note(dotted(productOf(resource), resource.cluster)),
  ];
  return table(
    [
      ["Broker", nameCell, "wide"],
      ["Role", ({ resource }) => roleView(resource), "fit"],
      ["State", ({ level, text }) => state(level, text), "fit"],
    ],
    nodes,
    ({ resource }) => resource.key,
  );
}

/** A node that cannot be reached shows the role that it had when it was last seen. */
function roleView(resource: Resource): Content {
  if (!isBroker(resource)) return false;
  const { role, lastRole = role } = resource;
  if (isSilent(resource) && lastRole !== "unknown") return element("span.role.passive", `was ${lastRole}`);
  return element([...PASSIVE_ROLES, "unknown"].includes(role!) ? "span.role.passive" : "span.role", role);
}

export const brokerView: View = (context) => {
  const resource = context.resources.find(({ key }) => key === context.parameters.key);
  if (!resource) {
    const text = "Neither this gateway nor its peers watch a broker with this address. It may have been removed.";
    return { title: "Broker not found", content: pageHeading("Broker not found", element("p.lead", text)) };
  }
  const { level, text } = healthOf(context, resource);
  const isReachable = resource.peer?.ok !== false;
  const problems = context.problems.filter(({ resourceKeys }) => resourceKeys.includes(resource.key));
  const matchers = { broker_node: resource.node, broker_cluster: resource.cluster };
  const changes = isBroker(resource) && loadChanges(context, "changes", {});
  const content = [
    pageHeading(
      [nameOf(resource), " ", roleView(resource)],
      note(
        dotted(
          state(level, text),
          productOf(resource),
          resource.cluster && `cluster ${resource.cluster}`,
          tenureOf(context, resource),
        ),
      ),
      isBroker(resource) && element("div.tools", button("Silence this node", "silence", JSON.stringify(matchers))),
    ),
    !isReachable && warning(`Nothing current is known about this node. ${silenceOf(context, resource)}`),
    problemList(context, problems),
    unjudgedView(context.status, [resource]),
    isReachable &&
      section(
        "charts",
        "Last half hour",
        element("div.card.charts", chartsOf(resource, loadHistory(context, resource)).map(chart)),
      ),
    section("incidents", "Incidents", incidentList(context, { broker: resource.key }, 10)),
    changes &&
      section(
        "changes",
        "Changes",
        whenLoaded(changes, (reply) => {
          const own = reply.changes.filter((entry) => isChangeOf(entry, resource));
          return own.length > 0
            ? changeList(context, own, 10)
            : element("div.card", emptyText("No change has been recorded."));
        }),
      ),
  ];
  return { title: nameOf(resource), content };
};
