/** The dialog in which a queue, a node or an incident opens. */
import { placeOf } from "../../alerting/incidents/firing.js";
import type { Chart, Incident } from "../../alerting/incidents/incident.js";
import type { Labels } from "../../model/metric.js";
import { opened } from "./addresses.js";
import { read } from "./api.js";
import { chart } from "./chart.js";
import { brokerCharts, hostCharts, queueCharts } from "./charts.js";
import { element, keyed, name, note, type Content } from "./dom.js";
import { incidentView } from "./incidents.js";
import { byId, show } from "./patch.js";
import { nameOf, type Place } from "./places.js";

const dialog = byId("detail") as HTMLDialogElement;

dialog.addEventListener("close", () => opened() && history.replaceState(null, "", location.href.replace(/#.*/, "")));
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

/** Shows what the address asks for, as it is now. */
export async function refreshDetail(places: readonly Place[], nowMs: number): Promise<void> {
  const [asked, { hash }] = [opened(), location];
  if (!asked) return dialog.close();
  const view = await detailView(asked, places, nowMs).catch((error: Error) => error);
  if (hash !== location.hash || (view instanceof Error && dialog.open)) return;
  const [title, body] = view instanceof Error ? ["Not available", note(`It cannot be read: ${view.message}.`)] : view;
  if (!dialog.open) dialog.showModal();
  show("detail-title", title);
  show("detail-body", keyed(hash, element("div", body)));
}

async function detailView(asked: Labels, places: readonly Place[], nowMs: number): Promise<[Content, Content]> {
  if (asked.incident) {
    const incident = await read<Incident>(`api/incidents/${encodeURIComponent(asked.incident)}`);
    return [`${incident.alert} on ${placeOf(incident.labels)}`, incidentView(incident, nowMs)];
  }
  const history = await read<Chart>("api/page/chart", asked);
  const place = places.find(({ key }) => key === asked.source);
  const where = place ? nameOf(place) : asked.source;
  if (asked.queue === undefined) {
    const charts = place?.kind === "host" ? hostCharts(history) : brokerCharts(history);
    return [where, element("div.charts", charts.map(chart))];
  }
  const isNew = (history.lines.depth?.[0] ?? null) === null;
  return [
    name(asked.queue),
    [
      note("vhost ", name(asked.vhost), ` · ${where}`),
      element("div.charts", queueCharts(history).map(chart)),
      isNew && note("A queue's history starts when it is among the deepest, a check holds for it, or it is opened."),
    ],
  ];
}
