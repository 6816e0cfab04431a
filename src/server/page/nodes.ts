/** One row for each broker, wherever it is watched, and one for the host: role, health and the last half hour. */
import type { Chart } from "../../alerting/incidents/incident.js";
import type { PageStatus } from "../page-data.js";
import { nodeAddress } from "./addresses.js";
import { chart } from "./chart.js";
import { brokerCharts, hostCharts } from "./charts.js";
import { element, folded, keyed, link, note, table, type Content } from "./dom.js";
import { LEVELS, tallyOf, type Finding } from "./findings.js";
import { ago, counted, whole } from "./format.js";
import { isBroker, isSilent, kindOf, nameOf, type Place } from "./places.js";

const PASSIVE_ROLES = ["follower", "standby", "monitor"];
/** More brokers than this are ordered by their trouble, and the rest are listed without charts. */
const MAX_CHARTED = 8;
const ORDER = [...LEVELS, "unknown", "ok"];

export const NO_HISTORY: Chart = { timesMs: [], lines: {} };

interface Node {
  readonly place: Place;
  readonly level: string;
  readonly health: string;
}

export interface Arrangement {
  readonly charted: Node[];
  readonly listed: Node[];
}

export function arrange(places: readonly Place[], findings: readonly Finding[]): Arrangement {
  const nodeOf = (place: Place): Node => ({ place, ...healthOf(place, findings) });
  const brokers = places.filter(isBroker).map(nodeOf);
  if (brokers.length > MAX_CHARTED) brokers.sort((a, b) => ORDER.indexOf(a.level) - ORDER.indexOf(b.level));
  const hosts = places.filter(({ kind, peer }) => kind === "host" && !peer).map(nodeOf);
  return { charted: [...brokers.slice(0, MAX_CHARTED), ...hosts], listed: brokers.slice(MAX_CHARTED) };
}

function healthOf(place: Place, findings: readonly Finding[]): Omit<Node, "place"> {
  if (isSilent(place)) return { level: "critical", health: place.peer?.ok === false ? "Silent" : "Not answering" };
  if (place.endpoints[0]?.ok === undefined) return { level: "unknown", health: "Not collected yet" };
  const own = findings.filter(({ sources }) => sources.includes(place.key));
  return own[0] ? { level: own[0].level, health: tallyOf(own) } : { level: "ok", health: "Healthy" };
}

export function nodesView(status: PageStatus, { charted, listed }: Arrangement, charts: Map<string, Chart>): Content {
  const count = charted.filter(({ place }) => isBroker(place)).length + listed.length;
  const unseen = status.peers.filter(({ ok, resources }) => ok === false && resources.length === 0);
  const [troubled, calm] = [listed.filter(({ level }) => level !== "ok"), listed.filter(({ level }) => level === "ok")];
  const unseenView = (url: string): HTMLElement =>
    element("div.identity", element("h3", url), element("p.state.critical", "Silent"), note("It has never answered"));
  return [
    element("h2", "Brokers ", element("span.quiet", whole(count), listed.length > 0 && ", those in trouble first")),
    element(
      "div.card.lines",
      count === 0 && element("p.quiet", "No broker is configured, and none has been found on this host."),
      unseen.map(({ url }) => keyed(url, element("article.node", unseenView(url)))),
      charted.map((node) => nodeView(node, charts.get(node.place.key) ?? NO_HISTORY, status.nowMs)),
    ),
    troubled.length > 0 && element("div.troubled.card", listView(troubled)),
    calm.length > 0 &&
      folded("calm", `${whole(calm.length)} more that are healthy`, element("div.card", listView(calm))),
  ];
}

function nodeView({ place, level, health }: Node, history: Chart, nowMs: number): HTMLElement {
  const { key, role = "", peer } = place;
  const counts = ["queue", "connection"].flatMap((noun) => {
    const count = history.lines[`${noun}s`]?.at(-1);
    return typeof count === "number" ? counted(count, noun) : [];
  });
  const identity = element(
    "div.identity",
    element("div.head", element("h3", link(nodeAddress(key), nameOf(place))), roleView(place)),
    element(`p.state.${level}`, health),
    isBroker(place) && note(describe(place)),
    counts.length > 0 && note(counts.join(" · ")),
    peer?.ok === false && note(`Its gateway last answered ${ago(nowMs, peer.lastSuccessMs)}`),
  );
  const empty = PASSIVE_ROLES.includes(role) ? `None on a ${role}` : undefined;
  const charts = isBroker(place) ? brokerCharts(history, empty).slice(0, 3) : hostCharts(history);
  return keyed(key, element("article.node", identity, peer?.ok !== false && charts.map(chart)));
}

function listView(nodes: readonly Node[]): HTMLElement {
  return table(
    [
      ["Broker", ({ place }) => [link(nodeAddress(place.key), nameOf(place)), note(describe(place))], "wide"],
      ["Role", ({ place }) => roleView(place), "fit"],
      ["State", ({ level, health }) => element(`span.state.${level}`, health), "fit"],
    ],
    nodes,
    ({ place }) => place.key,
  );
}

function describe(place: Place): string {
  return [kindOf(place), place.cluster].filter(Boolean).join(" · ");
}

function roleView(place: Place): Content {
  const role = place.peer?.ok === false ? "unknown" : place.role!;
  return (
    isBroker(place) && element([...PASSIVE_ROLES, "unknown"].includes(role) ? "span.role.passive" : "span.role", role)
  );
}
