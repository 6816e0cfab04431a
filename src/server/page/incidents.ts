/** The list of incidents, and one of them in full. */
import { placeOf } from "../../alerting/incidents/firing.js";
import type { Incident, Outline } from "../../alerting/incidents/incident.js";
import type { PageStatus } from "../page-data.js";
import { incidentAddress } from "./addresses.js";
import { chart } from "./chart.js";
import { brokerCharts, hostCharts, queueCharts } from "./charts.js";
import { button, element, link, name, note, prose, table, type Content } from "./dom.js";
import { dateAndTime, span, whole } from "./format.js";
import { culpritsView } from "./problems.js";

export function incidentsView({ incidents, incidentCount, nowMs }: PageStatus, hasRoom: boolean): Content {
  const describe = ({ id, alert, severity, labels, summary, culprits: [culprit] }: Outline): Content => [
    element("div.head", element(`span.state.${severity}`, link(incidentAddress(id), alert)), placeOf(labels)),
    note(summary, culprit && [". Culprit: ", name(culprit.name)]),
  ];
  return [
    element("h2", "Incidents ", element("span.quiet", whole(incidentCount))),
    element(
      "div.card",
      incidents.length === 0
        ? element("p.none", "No check has fired so far.")
        : table(
            [
              ["Incident", describe, "wide"],
              ["Began", ({ startedMs }) => dateAndTime(startedMs), "fit"],
              ["Lasted", (incident) => lengthOf(incident, nowMs), "number"],
            ],
            incidents,
            ({ id }) => id,
          ),
    ),
    incidentCount > incidents.length &&
      element(
        "p.extent.quiet",
        `These are the latest ${whole(incidents.length)}. `,
        hasRoom ? button("moreIncidents", "Show more") : prose("`brokerscope incidents` lists them all."),
      ),
  ];
}

function lengthOf({ startedMs, endedMs }: Outline, nowMs: number): Content {
  return endedMs === null ? element("strong", `${span(nowMs - startedMs)}, open`) : span(endedMs - startedMs);
}

export function incidentView(incident: Incident, nowMs: number): Content {
  const { id, severity, labels, startedMs, endedMs, summary, advice, culprits, course, node, queue } = incident;
  const isHost = Object.keys(node.lines).some((line) => line.startsWith("cpu."));
  const charts = [...(queue ? queueCharts(queue) : []), ...(isHost ? hostCharts(node) : brokerCharts(node))]
    .filter(({ lines }) => lines.some(({ values }) => values))
    .map((settings) => chart({ ...settings, shadedMs: [startedMs, endedMs ?? nowMs] }));
  return [
    element(
      "div.head",
      element(`span.badge.${severity}`, severity),
      element("span", `Began ${dateAndTime(startedMs)}, and lasted `, lengthOf(incident, nowMs)),
      labels.team && element("span.quiet", "team ", name(labels.team)),
      link(`api/incidents/${id}?format=text`, "As text"),
    ),
    element("p.summary", summary),
    labels.queue !== undefined && !summary.includes(labels.queue) && note("queue ", name(labels.queue)),
    culpritsView(culprits),
    element("p.advice.quiet", prose(advice)),
    element("div.charts", charts),
    element(
      "div.card",
      table(
        [
          ["Time", ({ timeMs }) => dateAndTime(timeMs), "fit"],
          ["Course", ({ kind, text }) => [kind === "culprit" && "Culprit: ", element("bdi", text)], "wide"],
        ],
        course,
        (step) => step,
      ),
    ),
  ];
}
