/** The list of queues, with its search, filters and pages. */
import { pageLink, queueLink } from "../../../model/page-links.js";
import type { QueueList } from "../../page-api/queue-list.js";
import type { QueueRow } from "../../page-api/queue-row.js";
import type { QueueSort, QueueState } from "../../page-api/queue-search.js";
import type { UnseenQueues } from "../../page-api/unseen-queues.js";
import { badge, dotted, element, emptyText, link, menu, note, prose, section, table, withAttributes } from "../dom.js";
import type { Content } from "../dom.js";
import { ABSENT, counted, elapsedSeconds, listed, moment, perSecond, signed, whole } from "../format.js";
import { alertsOf, byUrgency, type Alert } from "../problems.js";
import { isWaitRough, trendOf } from "../queue-summary.js";
import { clusterOf } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import { pageHeading, warning, whenLoaded } from "./common.js";

const OVERVIEW_LENGTH = 5;
/**
 * The minimum time between two refreshes of the list of queues. Searching very many queues costs the gateway tens of
 * milliseconds.
 */
const MAX_AGE_MS = 1900;

const SORTS: Record<QueueSort, string> = {
  depth: "Deepest first",
  wait: "Longest wait first",
  growth: "Fastest growing first",
  arrived: "Most arrivals first",
  consumed: "Most consumed first",
  name: "By name",
};
const STATES: Record<QueueState, string> = {
  alerting: "With an alert",
  growing: "Growing",
  backlog: "With messages",
  unconsumed: "Without consumers",
  empty: "Empty",
};

/** The open alerts of one queue, on any node of its cluster. */
export function alertsOfQueue(
  alerts: readonly Alert[],
  queue: Pick<QueueRow, "vhost" | "name" | "type"> & Partial<QueueRow>,
): Alert[] {
  const { vhost, name, type, cluster, broker } = queue;
  return alerts
    .filter(({ labels }) => labels.queue === name && labels.vhost === vhost && labels.queue_type === type)
    .filter(({ resource }) => (cluster ? clusterOf(resource) === cluster : (broker ?? resource.key) === resource.key))
    .sort(byUrgency);
}

/**
 * Tells the user which queues cannot be shown, and why. Queues that a failure hides are always mentioned. Queues that
 * the configuration leaves out are mentioned only if `showsSettings` is true.
 */
export function unseenView(unseen: readonly UnseenQueues[], showsSettings: boolean, nowMs: number): Content {
  return unseen.map(({ where, reason, isFailure, sinceMs }) => {
    const since = sinceMs !== undefined && ` It last answered at ${moment(nowMs, sinceMs)}.`;
    if (isFailure) return warning(`The queues of ${listed(where)} cannot be seen now. `, prose(reason), since);
    return showsSettings && element("p.callout", `Some queues of ${listed(where)} are not shown. `, prose(reason));
  });
}

/** @param heading Gives the heading of a column that the list can be sorted by. */
export function queueTable(
  context: ViewContext,
  queues: readonly QueueRow[],
  heading: (text: string, by: QueueSort) => Content = (text) => text,
): HTMLElement {
  const alerts = context.resources.flatMap(alertsOf).filter(({ level }) => level !== "watching");
  const nameCell = (queue: QueueRow): Content => {
    const { vhost, node, type, team, staleSinceMs } = queue;
    const badges = alertsOfQueue(alerts, queue).map(({ alert, level }) => [" ", badge(level, alert)]);
    return [
      element("div", link(queueLink("", queue), element("bdi.name.queue", queue.name)), badges),
      note(
        dotted(
          type?.replace("_", " "),
          element("bdi", vhost),
          node,
          team && ["team ", element("bdi", team)],
          staleSinceMs !== undefined && `last seen ${moment(context.nowMs, staleSinceMs)}`,
        ),
      ),
    ];
  };
  const waitCell = (queue: QueueRow): string => {
    const { waitSeconds = 0, ready, depth } = queue;
    if ((ready ?? depth) === 0) return elapsedSeconds(0);
    return waitSeconds < 1 ? ABSENT : `${isWaitRough(queue) ? "≥ " : ""}${elapsedSeconds(waitSeconds)}`;
  };
  const depthCell = (queue: QueueRow): Content => [
    whole(queue.depth),
    trendOf(queue) && note(`${signed(queue.growthRate)}/s`),
  ];
  return table(
    [
      [heading("Queue", "name"), nameCell, "wide"],
      [heading("Wait", "wait"), waitCell, "number"],
      [heading("Depth", "depth"), depthCell, "number"],
      [heading("Arriving", "arrived"), ({ arrivalRate }) => perSecond(arrivalRate), "number"],
      [heading("Consumed", "consumed"), ({ consumeRate }) => perSecond(consumeRate), "number"],
      ["Consumers", ({ consumers }) => whole(consumers), "number"],
    ],
    queues,
    ({ broker, cluster, vhost, name, type }) => [cluster ?? broker, vhost, name, type],
  );
}

export function deepestQueuesSection(context: ViewContext): HTMLElement {
  const loaded = context.load<QueueList>("queues", "api/page/queues", { limit: OVERVIEW_LENGTH }, MAX_AGE_MS);
  const list = ({ queues, unseen }: QueueList): Content => [
    unseenView(unseen, queues.length === 0, context.nowMs),
    element("div.card", queues.length > 0 ? queueTable(context, queues) : emptyText(noneText(unseen, false))),
  ];
  const total = loaded.data?.total ?? 0;
  return section(
    "queues",
    "Deepest queues",
    whenLoaded(loaded, list),
    link("#queues", total > 1 ? `All ${whole(total)} queues` : "All queues"),
  );
}

function noneText(unseen: readonly UnseenQueues[], isFiltered: boolean): string {
  if (unseen.length > 0) return isFiltered ? "None of the queues that can be seen matches." : "No queue can be seen.";
  return isFiltered ? "No queue matches." : "No queue is reported.";
}

export const queuesView: View = (context) => {
  const { parameters } = context;
  const { search = "", sort = "depth", state, vhost, team, after } = parameters;
  const loaded = context.load<QueueList>(
    "queues",
    "api/page/queues",
    { search, sort, state, vhost, team, after },
    MAX_AGE_MS,
  );
  const { vhosts = [], teams = [], total } = loaded.data ?? {};
  const isFiltered = Boolean(search.trim() || state || vhost || team);
  const hrefWith = (changed: ViewContext["parameters"]): string =>
    pageLink("", "queues", { ...parameters, after: undefined, ...changed });
  const choices = (all: string, names: readonly string[]) => [
    ["", all] as const,
    ...names.map((each) => [each, each] as const),
  ];
  const heading = (text: string, by: QueueSort): Content =>
    withAttributes(link(hrefWith({ sort: by }), text), { "aria-current": by === sort ? "true" : undefined });

  const list = ({ queues, next, matching, unseen }: QueueList): Content => [
    unseenView(unseen, true, context.nowMs),
    withAttributes(
      element(
        "div.card.queues",
        queues.length > 0 ? queueTable(context, queues, heading) : emptyText(noneText(unseen, isFiltered)),
      ),
      { "aria-busy": loaded.isOutdated ? "true" : undefined },
    ),
    element(
      "p.extent.quiet",
      matching > queues.length ? `Showing ${whole(queues.length)} of ` : "",
      matching > (isFiltered ? 0 : queues.length) &&
        `${counted(matching, "queue")}${isFiltered ? (matching === 1 ? " that matches" : " that match") : ""}. `,
      after && withAttributes(link(hrefWith({}), "First page"), { class: "button" }),
      next && withAttributes(link(hrefWith({ after: next }), "Next page"), { class: "button next" }),
    ),
  ];
  const searchBox = withAttributes(element("input"), {
    id: "search",
    type: "search",
    maxlength: "600",
    placeholder: "Search by name, or vhost/name",
    "aria-label": "Search queues",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    "data-parameter": "search",
  });
  (searchBox as HTMLInputElement).value = search;
  const content = [
    pageHeading(["Queues ", total !== undefined && element("span.count.quiet", whole(total))]),
    element(
      "div.filters",
      searchBox,
      (teams.length > 0 || team) && menu("Team", "team", team ?? "", choices("All teams", teams)),
      menu("Vhost", "vhost", vhost ?? "", choices("All vhosts", vhosts)),
      menu("State", "state", state ?? "", [["", "Any state"], ...Object.entries(STATES)]),
      menu("Order", "sort", sort, Object.entries(SORTS)),
    ),
    whenLoaded(loaded, list),
  ];
  return { title: "Queues", content };
};
