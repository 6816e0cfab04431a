/** The page's lower lists: events, unmatched topics, exporters, notifiers and sources. */
import type { ExporterStatus } from "../../exporters/exporter.js";
import type { Problem } from "../../model/errors.js";
import { isInformational } from "../../model/informational.js";
import type { PageStatus } from "../page-data.js";
import { element, folded, name, note, prose, table, type Content } from "./dom.js";
import { ABSENT, ago, bytes, counted, dateAndTime, latency, span, whole } from "./format.js";
import { isSilent, nameOf } from "./places.js";

const MAX_RECENT = 12;
const MAX_ENDPOINTS = 300;

const state = (level: string, text: string): HTMLElement => element(`span.state.${level}`, text);
const section = (title: string, content: Content): Content => [element("h2", title), element("div.card", content)];

function problemText({ code, message, hint }: Problem): Content {
  return [element("div", `${message} (${code})`), hint && note(prose(hint))];
}

/** The state of a way out. */
function wayView(way: { name: string; lastSuccessMs?: number; error?: Problem }, what: string, nowMs: number): Content {
  const { error, lastSuccessMs } = way;
  return [
    state(error ? "warning" : lastSuccessMs === undefined ? "unknown" : "ok", way.name),
    note(`${what} · last delivery: ${ago(nowMs, lastSuccessMs)}`),
    error && problemText(error),
  ];
}

export function eventsView({ resources }: PageStatus): Content {
  if (!resources.some(({ events }) => events)) return [];
  const events = resources
    .flatMap((resource) => (resource.events ?? []).map((event) => ({ ...event, node: nameOf(resource) })))
    .sort((a, b) => b.timeMs - a.timeMs);
  const list = table(
    [
      ["Time", ({ timeMs, node }) => [dateAndTime(timeMs), note(node)], "fit"],
      ["Event", ({ event, text }) => [element("strong", event), note(name(text))], "wide"],
    ],
    events.slice(0, MAX_RECENT),
    (event) => event,
  );
  return section("Recent events", events.length > 0 ? list : element("p.none", "None has been logged."));
}

export function topicsView({ resources }: PageStatus): Content {
  const topics = resources.flatMap((resource) =>
    (resource.unmatchedTopics ?? []).slice(0, MAX_RECENT).map((topic) => ({ ...topic, node: nameOf(resource) })),
  );
  const list = table(
    [
      ["Topic", ({ topic, vhost, node }) => [name(topic), note(element("bdi", vhost), ` · ${node}`)], "wide"],
      ["Publisher", ({ client, username }) => [name(client), note(element("bdi", username))], "wide"],
      ["Time", ({ time }) => time, "fit"],
    ],
    topics,
    (topic) => topic,
  );
  return topics.length > 0 && section("Topics with no subscriber", list);
}

export function exportersView({ exporters, nowMs }: PageStatus): Content {
  const backlogView = ({ backlog }: ExporterStatus): Content => [
    whole(backlog.points),
    backlog.points > 0 && note(`${bytes(backlog.bytes)}, ${span(nowMs - (backlog.oldestMs ?? nowMs))} old`),
    backlog.storage === "memory" && note("in memory only"),
  ];
  const lossView = ({ dropped, rejected }: ExporterStatus): Content => {
    const lost = Object.entries({ ...dropped, rejected }).filter(([, points]) => points > 0);
    const total = lost.reduce((sum, [, points]) => sum + points, 0);
    return [whole(total), lost.map(([reason, points]) => note(`${whole(points)} ${reason}`))];
  };
  const list = table(
    [
      ["Exporter", (exporter) => wayView(exporter, exporter.endpoint, nowMs), "wide"],
      ["Backlog", backlogView, "number"],
      ["Points sent", ({ sent }) => whole(sent), "number"],
      ["Lost", lossView, "number"],
    ],
    exporters,
    (exporter) => exporter.name,
  );
  const none = element("p.none", "Nothing is exported. Configure an exporter, or scrape /metrics.");
  return section("Exporters", exporters.length > 0 ? list : none);
}

export function notifiersView({ notifiers, nowMs }: PageStatus): Content {
  const list = table(
    [
      ["Notifier", (notifier) => wayView(notifier, notifier.type, nowMs), "wide"],
      ["Waiting", ({ waiting }) => whole(waiting), "number"],
      ["Sent", ({ sent }) => whole(sent), "number"],
      ["Refused", ({ refused }) => whole(refused), "number"],
    ],
    notifiers,
    (notifier) => notifier.name,
  );
  const none = element(
    "p.none",
    prose("This gateway tells nobody when a check fires. List whom to tell under `notify`."),
  );
  return section("Notifications", notifiers.length > 0 ? list : none);
}

export function sourcesView({ resources, nowMs }: PageStatus): Content {
  const endpoints = resources.flatMap((resource) =>
    resource.endpoints
      .filter(({ derived, failures }) => !derived || failures > 0)
      .map((endpoint) => {
        const { ok, warnings } = endpoint;
        // What an endpoint last said of a node that has died since proves nothing.
        const isMoot = ok === true && isSilent(resource);
        const level = ok === undefined || isMoot ? "unknown" : ok && warnings.every(isInformational) ? "ok" : "warning";
        return { ...endpoint, source: resource.key, where: nameOf(resource), level, isMoot };
      }),
  );
  const endpointView = ({
    level,
    where,
    name,
    error,
    warnings,
    lastFailure,
    isMoot,
  }: (typeof endpoints)[0]): Content => [
    state(level, where),
    element("span.quiet", ` ${name}`),
    isMoot && note("The broker is not answering"),
    (error ? [error] : warnings).map(problemText),
    !error && lastFailure && note(`Last failed ${ago(nowMs, lastFailure.timeMs)}: ${lastFailure.error.message}`),
  ];
  const card = (some: typeof endpoints): HTMLElement =>
    element(
      "div.card",
      table(
        [
          ["Source", endpointView, "wide"],
          ["Collected", ({ lastSuccessMs }) => ago(nowMs, lastSuccessMs), "number"],
          ["Took", ({ durationMs }) => (durationMs === undefined ? ABSENT : latency(durationMs / 1000)), "number"],
          ["Series", ({ series }) => whole(series), "number"],
          ["Failures", ({ failures }) => whole(failures), "number"],
        ],
        some.slice(0, MAX_ENDPOINTS),
        ({ source, name }) => [source, name],
      ),
      some.length > MAX_ENDPOINTS &&
        element("p.none", `/api/status has the other ${whole(some.length - MAX_ENDPOINTS)}.`),
    );
  const flawless = endpoints.filter(({ level, failures }) => level === "ok" && failures === 0);
  const notable = [
    ...endpoints.filter(({ level }) => level !== "ok"),
    ...endpoints.filter(({ level, failures }) => level === "ok" && failures > 0),
  ];
  return [
    element("h2", "Sources"),
    notable.length > 0 && card(notable),
    flawless.length > 0 &&
      folded("flawless", `${counted(flawless.length, "endpoint")} without a failure`, card(flawless)),
  ];
}
