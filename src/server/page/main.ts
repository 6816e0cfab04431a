import type { Chart } from "../../alerting/incidents/incident.js";
import type { PageQueues, PageStatus } from "../page-data.js";
import { read } from "./api.js";
import { refreshDetail } from "./detail.js";
import { element } from "./dom.js";
import { findingsOf } from "./findings.js";
import { span, timeOfDay, whole } from "./format.js";
import { incidentsView } from "./incidents.js";
import { arrange, nodesView } from "./nodes.js";
import { byId, show } from "./patch.js";
import { isBroker, placesOf, type Place } from "./places.js";
import { headlineOf, problemsView } from "./problems.js";
import { queuesView } from "./queues.js";
import { eventsView, exportersView, notifiersView, sourcesView, topicsView } from "./tables.js";

const REFRESH_MS = { least: 1000, most: 5000 };
const TYPING_MS = 150;
const LIST_LENGTHS = { first: 10, factor: 5, most: 250 };

const searchBox = byId("search") as HTMLInputElement;
const lengths = { queues: LIST_LENGTHS.first, incidents: LIST_LENGTHS.first };
const charts = new Map<string, Chart>();
let latest: { status: PageStatus; places: Place[]; answeredMs: number } | undefined;
const timers = { refresh: 0, typing: 0 };
/** Only the answer to the newest request of each kind is shown. */
const turns = { status: 0, queues: 0 };

function refreshIn(delayMs: number): void {
  clearTimeout(timers.refresh);
  timers.refresh = window.setTimeout(() => void refresh(), delayMs);
}

/** The status is shown at once. Charts and queues may have to come from a peer, and follow when they are there. */
async function refresh(): Promise<void> {
  const turn = ++turns.status;
  const status = await read<PageStatus>("api/page/status", { incidents: lengths.incidents }).catch(
    (error: Error) => error,
  );
  if (turn !== turns.status) return;
  const isOffline = status instanceof Error;
  document.body.classList.toggle("offline", isOffline);
  // A tab in the background goes on, more slowly, to keep its title true.
  const intervalMs = Math.min(REFRESH_MS.most, Math.max(REFRESH_MS.least, isOffline ? 0 : status.intervalMs));
  try {
    if (isOffline) showOffline(status);
    else await showAll(status, turn);
  } finally {
    if (turn === turns.status) refreshIn(intervalMs * (document.hidden ? 6 : 1));
  }
}

function showOffline({ message }: Error): void {
  const cause = message.startsWith("HTTP") ? ` (${message})` : "";
  const age = latest ? ` What you see is from ${timeOfDay(latest.answeredMs)}.` : "";
  document.title = "Not answering · Brokerscope";
  show("offline", element("strong", `The gateway is not answering${cause}.`), `${age} This page keeps trying.`);
}

async function showAll(status: PageStatus, turn: number): Promise<void> {
  const places = placesOf(status);
  const findings = findingsOf(status, places);
  const headline = headlineOf(status, findings);
  const nodes = arrange(places, findings);
  latest = { status, places, answeredMs: Date.now() };
  document.title = `${headline.text} · Brokerscope`;
  byId("queues").hidden = !places.some(isBroker);
  show("offline");
  show("about", `${status.version} · up ${span(status.nowMs - status.startedAtMs)} · updated ${timeOfDay(Date.now())}`);
  show("headline", element(`h1.state.${headline.level}`, headline.text));
  show("problems", problemsView(status, places, findings));
  show("brokers", nodesView(status, nodes, charts));
  show("incidents", incidentsView(status, lengths.incidents < LIST_LENGTHS.most));
  show("events", eventsView(status));
  show("topics", topicsView(status));
  show("exporters", exportersView(status));
  show("notifiers", notifiersView(status));
  show("sources", sourcesView(status));
  if (document.hidden) return;

  const readCharts = async (ofPeers: boolean): Promise<void> => {
    const keys = nodes.charted.filter(({ place }) => Boolean(place.peer) === ofPeers).map(({ place }) => place.key);
    await Promise.all(keys.map(async (source) => charts.set(source, await read<Chart>("api/page/chart", { source }))));
    if (keys.length > 0 && turn === turns.status) show("brokers", nodesView(status, nodes, charts));
  };
  // What fails here is asked for again with the next status, which also tells if the gateway has gone.
  await Promise.allSettled([readCharts(false), readCharts(true), refreshQueues(), refreshDetail(places, status.nowMs)]);
}

async function refreshQueues(): Promise<void> {
  const [turn, search] = [++turns.queues, searchBox.value.trim()];
  const ranking = await read<PageQueues>("api/page/queues", { search, most: lengths.queues });
  if (turn !== turns.queues) return;
  show("queue-count", whole(ranking.total));
  show("rankings", queuesView(ranking, latest?.places ?? [], search, lengths.queues < LIST_LENGTHS.most));
}

/** By the `data-action` of a button. */
const actions: Record<string, () => void> = {
  moreQueues: () => (lengths.queues *= LIST_LENGTHS.factor),
  moreIncidents: () => (lengths.incidents *= LIST_LENGTHS.factor),
};

document.addEventListener("click", ({ target }) => {
  const action = actions[(target as HTMLElement).dataset.action ?? ""];
  action?.();
  if (action) refreshIn(0);
});
searchBox.addEventListener("input", () => {
  lengths.queues = LIST_LENGTHS.first;
  clearTimeout(timers.typing);
  timers.typing = window.setTimeout(() => void refreshQueues().catch(() => {}), TYPING_MS);
});
addEventListener("hashchange", () => latest && void refreshDetail(latest.places, latest.status.nowMs));
document.addEventListener("visibilitychange", () => document.hidden || refreshIn(0));
void refresh();
