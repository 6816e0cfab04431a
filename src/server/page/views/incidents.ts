/** The list of incidents, and the page of one incident. */
import { placeOf } from "../../../alerting/incidents/firing.js";
import type { Incident, Outline } from "../../../alerting/incidents/incident.js";
import { formatElapsed } from "../../../model/format.js";
import { incidentLink } from "../../../model/page-links.js";
import type { IncidentList } from "../../page-api/incident-list.js";
import type { Query } from "../api.js";
import { chart, type ChartSettings } from "../chart.js";
import { brokerCharts, hostCharts, queueCharts } from "../charts.js";
import { badge, dotted, element, emptyText, link, name, note, prose, section, sentence, state, table } from "../dom.js";
import type { Content } from "../dom.js";
import { asSentence, counted, dateAndTime, moment, whole } from "../format.js";
import type { View, ViewContext } from "../view.js";
import { culpritsView, relatedView } from "./alerts.js";
import {
  HISTORY_MAX_AGE_MS,
  labelView,
  missingPeersView,
  pageHeading,
  queueHref,
  shownCount,
  showMore,
  whenLoaded,
} from "./common.js";

/**
 * The start and end of an incident. If the incident covers several queues or nodes, each of them also has its own start
 * and end.
 */
type Period = Pick<Outline, "startedMs" | "endedMs" | "end">;

/**
 * The CSS class that colours the dot of each kind of entry in an incident's timeline. The classes are borrowed from the
 * Changes view.
 */
const STEP_TONES: Record<string, string> = { fired: "removed", ended: "added", change: "changed", role: "changed" };
const END_TEXTS = { resolved: "Resolved", unwatched: "No longer watched", deleted: "Deleted" };

/** @param filter `vhost` and `queue`, or `broker`, to list only the incidents of that queue or broker. */
export function incidentList(context: ViewContext, filter: Query, initialCount: number, canExpand = true): Content {
  const { nowMs } = context;
  const limit = canExpand ? shownCount(context, "incidents", initialCount) : initialCount;
  const describe = ({ id, alert, severity, labels, summary, omitted, culprits: [culprit] }: Outline): Content => [
    element("div.head", state(severity, link(incidentLink("", id), alert)), placeOf(labels)),
    note(
      sentence(summary),
      Boolean(omitted) && ` (and ${whole(omitted)} more)`,
      culprit && [". Culprit: ", name(culprit.name)],
    ),
  ];
  const list = ({ incidents, total, missingPeers }: IncidentList): Content => [
    missingPeersView(missingPeers, "incidents", nowMs),
    element(
      "div.card",
      incidents.length === 0
        ? emptyText(`No incident has been recorded${missingPeers.length > 0 ? " on the gateways that answer" : ""}.`)
        : table<Outline>(
            [
              ["Incident", describe, "wide"],
              ["Began", ({ startedMs }) => moment(nowMs, startedMs), "fit"],
              ["Lasted", (incident) => durationOf(incident, nowMs), "number"],
              ["Outcome", outcomeBadge, "fit"],
            ],
            incidents,
            ({ id }) => id,
          ),
    ),
    canExpand && showMore("incidents", incidents.length, total),
  ];
  return whenLoaded(
    context.load<IncidentList>("incidents", "api/page/incidents", { ...filter, limit }, HISTORY_MAX_AGE_MS),
    list,
  );
}

/**
 * False if the gateway could not see when the fault ended, for example because it stopped watching the queue. The page
 * then gives the duration as "at least".
 */
function isEndKnown({ end }: Period): boolean {
  return end === undefined || (end.reason !== "unwatched" && end.lastSeenMs === undefined);
}

function durationOf(incident: Period, nowMs: number): string {
  const { startedMs, endedMs, end } = incident;
  const duration = formatElapsed((end?.lastSeenMs ?? endedMs ?? nowMs) - startedMs);
  return endedMs === null ? `${duration} so far` : isEndKnown(incident) ? duration : `at least ${duration}`;
}

function outcomeBadge({ endedMs, end, severity }: Period & Pick<Outline, "severity">): HTMLElement {
  if (endedMs === null) return badge(severity, "Open");
  // Incidents that an earlier release recorded do not say how they ended.
  return end ? badge(end.reason === "resolved" ? "ok" : "unknown", END_TEXTS[end.reason]) : badge("unknown", "Ended");
}

function courseOf(incident: Outline, nowMs: number): string {
  const { startedMs, endedMs, end } = incident;
  const began = `The fault began on ${dateAndTime(startedMs)}`;
  if (endedMs === null) return `${began}, and has lasted ${formatElapsed(nowMs - startedMs)}.`;
  const at = moment(startedMs, endedMs);
  const lasted = `${began}, and lasted ${durationOf(incident, nowMs)}.`;
  if (end?.reason === "unwatched")
    return `${lasted} It has not been watched since ${at}, so it may still go on. ${end.detail ?? ""}`;
  if (end?.reason === "deleted") return `${lasted} The gateway found at ${at} that its subject had been deleted.`;
  if (end?.lastSeenMs === undefined) return lasted;
  return `${lasted} It ended between ${moment(startedMs, end.lastSeenMs)} and ${at}, while the gateway could not check it.`;
}

export const incidentsView: View = (context) => {
  const heading = pageHeading(
    "Incidents",
    note("Every alert that has fired, with its culprits and the charts of that time."),
  );
  return { title: "Incidents", content: [heading, incidentList(context, {}, 50)] };
};

export const incidentView: View = (context) => {
  const loaded = context.load<Incident>(
    "incident",
    `api/incidents/${encodeURIComponent(context.parameters.id ?? "-")}`,
  );
  const { data, error } = loaded;
  if (data) {
    const title = `${data.alert} on ${placeOf(data.labels)}`;
    return { title, content: whenLoaded(loaded, (incident) => incidentPage(context, incident, title)) };
  }
  if (error?.status !== 404)
    return { title: "Incident", content: [pageHeading("Incident"), whenLoaded(loaded, () => [])] };
  const reason = element(
    "p.lead",
    asSentence(error.message),
    " The oldest incidents are deleted when they take too much space.",
  );
  return {
    title: "Incident not found",
    content: pageHeading("Incident not found", reason, link("#incidents", "See all incidents")),
  };
};

function incidentPage(context: ViewContext, incident: Incident, title: string): Content {
  const { nowMs, resources } = context;
  const { id, severity, labels, source, startedMs, endedMs, summary, advice, node, queue } = incident;
  const { others = [], course } = incident;
  const changes = course.filter(({ kind }) => kind === "change");
  const broker = resources.find(({ key }) => key === source);
  const isHost = Object.keys(node.lines).some((line) => line.startsWith("cpu."));
  const markedMs = changes.map(({ timeMs }) => timeMs);
  const chartSection = (id: string, title: string, all: ChartSettings[]): Content => {
    const charts = all
      .filter(({ lines }) => lines.some(({ values }) => values))
      .map((settings) => chart({ ...settings, shadedMs: [startedMs, endedMs ?? nowMs], markedMs }));
    return charts.length > 0 && section(id, title, element("div.card.charts", charts), "The incident is shaded");
  };
  const subjectView = (subject: Record<string, string>): Content =>
    Object.entries(subject).map(([key, value]) =>
      labelView(key, value, key === "queue" ? queueHref(context, subject, broker) : undefined),
    );
  const timeline = (steps: Incident["course"]): HTMLElement => {
    const items = steps.map(({ timeMs, kind, text }) =>
      element(
        `li.change.${STEP_TONES[kind] ?? "plain"}`,
        element("time", moment(startedMs, timeMs)),
        element("div", kind === "culprit" && "Culprit: ", sentence(text)),
      ),
    );
    return element("ol.card.timeline", items);
  };
  const shownOthers = others.slice(0, shownCount(context, "others", 20));
  return [
    pageHeading(
      title,
      note(dotted([badge(severity, severity), " ", outcomeBadge(incident)], courseOf(incident, nowMs))),
      element("div.tools", link(`api/incidents/${id}?format=text`, "As text")),
    ),
    element(
      "div.card.padded",
      element("p.lead", sentence(summary)),
      note(subjectView({ ...incident.subject, ...(labels.team && { team: labels.team }) })),
      culpritsView(incident.culprits),
      relatedView(incident.related ?? []),
      element("p.advice.quiet", prose(advice)),
    ),
    changes.length > 0 && section("changes", "Changes before and during the incident", timeline(changes)),
    others.length > 0 &&
      section("others", `The check fired for ${counted(others.length, "subject")}`, [
        element(
          "div.card",
          table(
            [
              [
                "Subject",
                ({ subject, summary }) => [element("div", subjectView(subject)), note(sentence(summary))],
                "wide",
              ],
              ["Began", ({ startedMs }) => moment(nowMs, startedMs), "fit"],
              ["Lasted", (member) => durationOf(member, nowMs), "number"],
              ["Outcome", (member) => outcomeBadge({ ...member, severity }), "fit"],
            ],
            shownOthers,
            ({ subject, startedMs }) => [subject, startedMs],
          ),
        ),
        showMore("others", shownOthers.length, others.length),
      ]),
    queue && chartSection("queue-charts", "The queue", queueCharts(queue)),
    chartSection("node-charts", isHost ? "The host" : "The broker", isHost ? hostCharts(node) : brokerCharts(node)),
    section("course", "What happened", timeline(course.filter(({ kind }) => kind !== "change"))),
  ];
}
