/** Writes a notification as plain text, for Slack, Teams, email and PagerDuty. */
import { formatCount } from "../../checks/wording.js";
import { formatElapsed } from "../../model/format.js";
import { incidentLink, queueLink, silenceLink } from "../../model/page-links.js";
import { placeOf, utc } from "../incidents/firing.js";
import type { SendContext } from "./integration.js";
import type { EndedAlert, Notification, NotifiedAlert } from "./notification.js";

/** The most alerts that a message describes one by one. */
export const MAX_DESCRIBED = 10;

const END_TITLES = { resolved: "RESOLVED", unwatched: "NO LONGER WATCHED", deleted: "DELETED" };

export interface Link {
  readonly title: string;
  readonly url: string;
}

/** The alert that a notification's title is about: the first firing alert, or the first ended alert if none fires. */
export function leadOf({ firing, ended }: Notification): NotifiedAlert {
  return (firing[0] ?? ended[0])!;
}

/**
 * A notification's title, such as "[CRITICAL] BrokerDown on mq-1". It says RESOLVED only if the gateway saw every alert
 * recover.
 */
export function titleOf(notification: Notification): string {
  const { labels, nodes, isClusterUnnamed } = leadOf(notification);
  const place = isClusterUnnamed && nodes?.[0] ? `cluster of ${nodes[0]}` : placeOf(labels);
  const severity = labels.severity!.toUpperCase();
  const [reason = "resolved", ...otherReasons] = new Set(notification.ended.map(({ end }) => end.reason));
  const ended = otherReasons.length > 0 ? "ENDED" : END_TITLES[reason];
  const mark = { started: severity, changed: `${severity}, update`, ended, test: "TEST" }[notification.kind];
  return `[${mark}] ${labels.alertname} on ${place}`;
}

/** The notification in one line, for a phone's lock screen or a mail's subject. */
export function headlineOf(notification: Notification): string {
  const { kind, firing, ended, omitted = 0 } = notification;
  const { summary, culprits, unconfirmed } = leadOf(notification);
  const others = (kind === "ended" ? ended.length : firing.length + omitted) - 1;
  const more = others > 0 ? ` (and ${formatCount(others)} more)` : "";
  if (kind === "ended") return `${titleOf(notification)}. The alert was: ${summary}${more}`;
  const doubt = unconfirmed ? " (cannot be confirmed)" : "";
  return `${titleOf(notification)}: ${summary}${doubt}${more}${culprits[0] ? `. Culprit: ${culprits[0]}` : ""}`;
}

/** The text below the title. A paragraph may have several lines. */
export function paragraphsOf(notification: Notification, { nowMs }: SendContext, max = MAX_DESCRIBED): string[] {
  const { kind, firing, ended, omitted = 0, remark } = notification;
  const more = (count: number, verb: string): string[] => (count > 0 ? [`${formatCount(count)} more ${verb}.`] : []);
  return [
    ...firing
      .slice(0, max)
      .map((alert) => (kind === "changed" && alert.isNew ? "New: " : "") + firingText(alert, nowMs)),
    ...more(firing.slice(max).length + omitted, "are affected"),
    ...ended.slice(0, max).map((alert) => `${endSentence(alert)}\nThe alert was: ${withTeam(alert)}.`),
    ...more(ended.length - max, "have ended"),
    ...(firing.length > 0 ? [`What to do: ${leadOf(notification).advice}`] : []),
    ...(remark ? [remark] : []),
  ];
}

function withTeam({ summary, labels: { team } }: NotifiedAlert): string {
  return team ? `${summary} (team ${team})` : summary;
}

function firingText(alert: NotifiedAlert, nowMs: number): string {
  const { sinceMs, nodes, unconfirmed, culprits, changes = [], related = [] } = alert;
  const reporters = nodes?.length ? ` Reported by ${nodes.join(", ")}.` : "";
  return [
    `${withTeam(alert)}.`,
    `Open for ${formatElapsed(nowMs - sinceMs)}, since ${utc(sinceMs)}.${reporters}`,
    ...(unconfirmed ? [unconfirmedSentence(unconfirmed)] : []),
    ...culprits.map((culprit) => `Culprit: ${culprit}`),
    ...changes.map((change) => `Change: ${change}`),
    ...related.map((sentence) => `Also: ${sentence}`),
  ].join("\n");
}

export function unconfirmedSentence(reason: string): string {
  return `This cannot be confirmed at present: the check ${reason.replace(/^./, (first) => first.toLowerCase())}.`;
}

/** How an alert ended. Only a fault that was seen to end is called resolved. */
export function endSentence({ sinceMs, end }: EndedAlert): string {
  const { reason, timeMs, lastSeenMs, detail } = end;
  const when = `${utc(timeMs)}, after ${formatElapsed(timeMs - sinceMs)}`;
  if (reason === "unwatched")
    return `This is no longer watched since ${when}, and the fault may still go on.${detail ? ` ${detail}` : ""}`;
  if (reason === "deleted") return `The queue was deleted. The gateway noticed that at ${when}.`;
  if (lastSeenMs === undefined) return `Resolved at ${when}.`;
  return `Resolved at some time between ${utc(lastSeenMs)} and ${utc(timeMs)}, while the gateway could not check.`;
}

/** The addresses on the status page that concern one alert. There are none without `server.external_url`. */
export function addressesOf(
  { labels, incidentId }: NotifiedAlert,
  { externalUrl }: SendContext,
): { incident?: string; queue?: string } {
  if (externalUrl === undefined) return {};
  const { vhost = "", queue: name, queue_type, broker_cluster: cluster } = labels;
  const type = queue_type === "topic_endpoint" ? queue_type : undefined;
  return {
    incident: incidentId && incidentLink(externalUrl, incidentId),
    queue: name && queueLink(externalUrl, { vhost, name, type, cluster }),
  };
}

/**
 * The links under a notification: to the incident and the queue of its first alert, and to a form that silences all its
 * alerts.
 */
export function linksOf(notification: Notification, context: SendContext): Link[] {
  const { externalUrl } = context;
  if (externalUrl === undefined) return [];
  const lead = leadOf(notification);
  const { incident, queue } = addressesOf(lead, context);
  const shared = Object.entries(commonLabelsOf(notification)).filter(([name]) => name !== "severity");
  const canSilence = notification.kind === "started" || notification.kind === "changed";
  return [
    incident ? { title: "Incident", url: incident } : { title: "Status page", url: externalUrl },
    ...(queue ? [{ title: "Queue", url: queue }] : []),
    ...(canSilence ? [{ title: "Silence", url: silenceLink(externalUrl, Object.fromEntries(shared)) }] : []),
  ];
}

export function commonLabelsOf(notification: Notification): Record<string, string> {
  const all = [...notification.firing, ...notification.ended];
  const isCommon = ([name, value]: [string, string]): boolean => all.every(({ labels }) => labels[name] === value);
  return Object.fromEntries(Object.entries(leadOf(notification).labels).filter(isCommon));
}

/** Shortens a text to `max` UTF-16 units without splitting a character. */
export function truncate(text: string, max: number): string {
  return text.length <= max ? text : `${text.slice(0, max - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}
