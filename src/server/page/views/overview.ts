/**
 * The overview is the status page's home view. It shows the current problems, the deepest queues, the brokers, and the
 * latest changes, incidents and log events.
 */
import { dotted, element, emptyText, link, name, note, section, table, withAttributes, type Content } from "../dom.js";
import { moment } from "../format.js";
import { tallyOf } from "../problems.js";
import { isBroker, nameOf } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import { problemList, unjudgedView } from "./alerts.js";
import { brokersSection } from "./brokers.js";
import { changeList, loadChanges } from "./changes.js";
import { missingPeersView, whenLoaded } from "./common.js";
import { incidentList } from "./incidents.js";
import { deepestQueuesSection } from "./queue-list.js";

const SHOWN = { changes: 5, incidents: 5, events: 12 };

/**
 * The page's headline, such as "1 critical, 2 warnings" or "No problems found", and the level that chooses its colour.
 */
export function headlineOf({ status, problems }: ViewContext): { level: string; text: string } {
  const calm = status.ready
    ? { level: "ok", text: "No problems found" }
    : { level: "unknown", text: "Waiting for the first collection" };
  return tallyOf(problems) ?? calm;
}

export const overviewView: View = (context) => {
  const { status, resources, problems } = context;
  const { level, text } = headlineOf(context);
  const hasBrokers = resources.some(isBroker);
  const content = [
    withAttributes(element("div.title", element(`h1.state.${level}`, text)), { "aria-live": "polite" }),
    withAttributes(
      element("section", problemList(context, problems), unjudgedView(status, resources, status.passing)),
      {
        id: "problems",
        "aria-label": "Problems",
      },
    ),
    hasBrokers && deepestQueuesSection(context),
    brokersSection(context),
    hasBrokers && section("changes", "Latest changes", latestChanges(context), link("#changes", "All changes")),
    section(
      "incidents",
      "Latest incidents",
      incidentList(context, {}, SHOWN.incidents, false),
      link("#incidents", "All incidents"),
    ),
    eventsSection(context),
    topicsSection(context),
  ];
  return { title: text, content };
};

function latestChanges(context: ViewContext): Content {
  return whenLoaded(
    loadChanges(context, "changes", { since: "24h", limit: SHOWN.changes }),
    ({ changes, missingPeers }) => [
      missingPeersView(missingPeers, "changes", context.nowMs),
      changes.length > 0
        ? changeList(context, changes, SHOWN.changes, false)
        : element("div.card", emptyText("No change has been recorded in the last 24 hours.")),
    ],
  );
}

function eventsSection({ status: { resources }, nowMs }: ViewContext): Content {
  if (!resources.some(({ events }) => events)) return false;
  const events = resources
    .flatMap((resource) => (resource.events ?? []).map((event) => ({ ...event, node: nameOf(resource) })))
    .sort((a, b) => b.timeMs - a.timeMs);
  const list = table(
    [
      ["Time", ({ timeMs, node }) => [moment(nowMs, timeMs), note(node)], "fit"],
      ["Event", ({ event, text }) => [element("strong", event), note(name(text))], "wide"],
    ],
    events.slice(0, SHOWN.events),
    (event) => event,
  );
  const card = element("div.card", events.length > 0 ? list : emptyText("The brokers have logged no event."));
  return section("events", "Events in the brokers' logs", card);
}

function topicsSection({ status: { resources } }: ViewContext): Content {
  const topics = resources.flatMap((resource) =>
    (resource.unmatchedTopics ?? []).slice(0, SHOWN.events).map((topic) => ({ ...topic, node: nameOf(resource) })),
  );
  const list = table(
    [
      ["Topic", ({ topic, vhost, node }) => [name(topic), note(dotted(element("bdi", vhost), node))], "wide"],
      ["Publisher", ({ client, username }) => [name(client), note(element("bdi", username))], "wide"],
      ["Time", ({ time }) => time, "fit"],
    ],
    topics,
    (topic) => topic,
  );
  return topics.length > 0 && section("topics", "Topics with no subscriber", element("div.card", list));
}
