/** Draws the timeline of changes on the brokers, such as failovers, restarts and new bindings. */
import type { MissingPeer } from "../../../alerting/peers/missing-peer.js";
import type { TimelineEntry } from "../../../alerting/changes/change.js";
import type { Query } from "../api.js";
import { dotted, element, emptyText, keyed, link, menu, name, note, sentence, withAttributes } from "../dom.js";
import type { Content } from "../dom.js";
import { ago, date, dateAndTime, moment, timeOfDay } from "../format.js";
import type { Loaded } from "../loader.js";
import { clusterOf, type Resource } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import {
  HISTORY_MAX_AGE_MS,
  missingPeersView,
  pageHeading,
  queueHref,
  shownCount,
  showMore,
  whenLoaded,
} from "./common.js";

export interface ChangesReply {
  readonly changes: TimelineEntry[];
  readonly missingPeers: MissingPeer[];
}

const KIND_NAMES: Record<TimelineEntry["kind"], string> = {
  role: "Role",
  restart: "Restart",
  version: "Version",
  queue: "Queue",
  binding: "Binding",
  policy: "Policy",
  consumers: "Consumers",
  configuration: "Configuration",
};
const PERIODS = [
  ["", "All that is kept"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
] as const;
/**
 * The gateway detects some changes by comparing two polls of the broker. If the polls are further apart than this, the
 * timeline also shows the earlier poll's time, as "happened after …".
 */
const UNCERTAIN_MS = 2 * 60_000;

export function loadChanges({ load }: ViewContext, name: string, query: Query): Loaded<ChangesReply> {
  return load<ChangesReply>(name, "api/changes", { ...query, details: "" }, HISTORY_MAX_AGE_MS);
}

/** Whether a change happened on this broker, or to its whole cluster. */
export function isChangeOf({ labels }: TimelineEntry, resource: Resource): boolean {
  const [node, cluster] = [resource.node, clusterOf(resource)];
  return (labels.broker_node ?? node) === node && (labels.broker_cluster ?? cluster) === cluster;
}

/** The newest `initialCount` changes, under a heading for each day. */
export function changeList(
  context: ViewContext,
  changes: readonly TimelineEntry[],
  initialCount: number,
  canExpand = true,
): Content {
  const shown = changes.slice(0, canExpand ? shownCount(context, "changes", initialCount) : initialCount);
  const items = shown.map((entry, index) => {
    const day = date(entry.timeMs);
    const isNewDay = day !== date(shown[index - 1]?.timeMs ?? context.nowMs);
    return [isNewDay && keyed(day, element("li.day", day)), changeView(context, entry)];
  });
  return [element("ol.card.timeline", items), canExpand && showMore("changes", shown.length, changes.length)];
}

function changeView(context: ViewContext, entry: TimelineEntry): HTMLElement {
  const { timeMs, afterMs = timeMs, kind, change, labels, text } = entry;
  const { nowMs } = context;
  const href = !(kind === "queue" && change === "removed") && queueHref(context, labels);
  const details = dotted(
    KIND_NAMES[kind],
    labels.broker_cluster ?? labels.broker_node,
    labels.vhost !== undefined && ["vhost ", name(labels.vhost)],
    labels.team && ["team ", name(labels.team)],
    timeMs - afterMs > UNCERTAIN_MS ? `happened after ${moment(nowMs, afterMs)}` : ago(nowMs, timeMs),
    href && link(href, "Open the queue"),
  );
  const time = withAttributes(element("time", timeOfDay(timeMs)), { title: dateAndTime(timeMs) });
  return keyed(
    [timeMs, text],
    element(`li.change.${change}`, time, element("div", element("p", sentence(text)), note(details))),
  );
}

export const changesView: View = (context) => {
  const { since = "", kind = "" } = context.parameters;
  const kinds = [["", "All kinds"] as const, ...Object.entries(KIND_NAMES)];
  const list = ({ changes, missingPeers }: ChangesReply): Content => {
    const matching = changes.filter((entry) => kind === "" || entry.kind === kind);
    const none = since || kind ? "No change matches these filters." : "No change has been recorded yet.";
    return [
      missingPeersView(missingPeers, "changes", context.nowMs),
      matching.length > 0 ? changeList(context, matching, 100) : element("div.card", emptyText(none)),
    ];
  };
  const content = [
    pageHeading(
      "Changes",
      note("Failovers, restarts, upgrades, and changes to queues, bindings, policies and consumers."),
    ),
    element("div.filters", menu("Period", "since", since, PERIODS), menu("Kind of change", "kind", kind, kinds)),
    whenLoaded(loadChanges(context, "changes", { since: since || undefined }), list),
  ];
  return { title: "Changes", content };
};
