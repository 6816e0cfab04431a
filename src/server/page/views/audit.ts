/**
 * The Audit view lists the risks found on the brokers, such as unused queues, by team and with the highest risk first.
 */
import type { MissingPeer } from "../../../alerting/peers/missing-peer.js";
import type { AuditFinding, AuditReport } from "../../../audit/finding.js";
import { formatElapsed } from "../../../model/format.js";
import { badge, dotted, element, emptyText, keyed, link, menu, name, note, prose, section, sentence } from "../dom.js";
import type { Content } from "../dom.js";
import { asSentence, counted, listed, whole } from "../format.js";
import { clusterOf, isBroker } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import { missingPeersView, pageHeading, queueHref, shownCount, showMore, whenLoaded } from "./common.js";

type AuditReply = AuditReport & { missingPeers: MissingPeer[] };

/** The gateway examines every queue to produce the audit, so the page requests it at most once a minute. */
const MAX_AGE_MS = 60_000;
const RISK_LEVELS = { high: "critical", medium: "warning", low: "unknown" };
const IDLE_CHOICES = [
  ["1h", "Unused for 1 hour"],
  ["24h", "Unused for 1 day"],
  ["7d", "Unused for 7 days"],
  ["30d", "Unused for 30 days"],
] as const;

function groupBy<Entry>(entries: readonly Entry[], keyOf: (entry: Entry) => string): [string, Entry[]][] {
  const groups = new Map<string, Entry[]>();
  for (const entry of entries) {
    if (!groups.has(keyOf(entry))) groups.set(keyOf(entry), []);
    groups.get(keyOf(entry))!.push(entry);
  }
  return [...groups];
}

function countOf(findings: readonly AuditFinding[]): number {
  return findings.reduce((sum, { omitted = 0 }) => sum + 1 + omitted, 0);
}

export const auditView: View = (context) => {
  const { idle = "7d" } = context.parameters;
  const loaded = context.load<AuditReply>("audit", "api/audit", { idle, details: "" }, MAX_AGE_MS);
  const report = (reply: AuditReply): Content => {
    const teams = groupBy(reply.findings, ({ labels }) => labels.team ?? "");
    const isPartial = reply.notes.length > 0 || reply.missingPeers.length > 0;
    return [
      missingPeersView(reply.missingPeers, "findings", context.nowMs),
      observedView(reply),
      reply.notes.map((text) => element("p.callout", prose(text))),
      teams.length === 0 &&
        element(
          "div.card",
          emptyText(isPartial ? "Nothing was found in what could be audited." : "Nothing was found."),
        ),
      teams.map(([team, findings]) => {
        const title = team ? ["Team ", name(team)] : teams.length > 1 ? "No team" : "Findings";
        const cards = groupBy(findings, ({ finding, risk }) => `${finding} ${risk}`).map(([id, alike]) =>
          findingCard(context, `${team} ${id}`, alike),
        );
        return section(
          `team ${team}`,
          [title, " ", element("span.quiet", whole(countOf(findings)))],
          element("ul.problems", cards),
        );
      }),
    ];
  };
  const content = [
    pageHeading(
      "Audit",
      note("What is not failing yet, but should be mended. The riskiest findings of each team come first."),
    ),
    element("div.filters", menu("When a queue counts as unused", "idle", idle, IDLE_CHOICES)),
    whenLoaded(loaded, report),
  ];
  return { title: "Audit", content };
};

function observedView({ observed, idleMs }: AuditReport): Content {
  const periods = groupBy(observed, ({ observedMs }) => formatElapsed(observedMs));
  const texts = periods.map(([period, brokers]) => `${listed(brokers.map(({ broker }) => broker))} for ${period}`);
  const isTooShort = observed.some(({ observedMs }) => observedMs < idleMs);
  const caveat =
    isTooShort && ` A queue is called unused only after it has been observed for ${formatElapsed(idleMs)}.`;
  return texts.length > 0 && element("p.observed.quiet", `The gateway has observed ${texts.join("; ")}.`, caveat);
}

/**
 * Draws one card for the audit findings of one kind. Findings that have the same remedy are listed together, above a
 * single copy of the remedy.
 */
function findingCard(context: ViewContext, id: string, findings: readonly AuditFinding[]): HTMLElement {
  const { finding, risk } = findings[0]!;
  const shown = findings.slice(0, shownCount(context, id, 5));
  const isFleet = new Set(context.resources.filter(isBroker).map((broker) => clusterOf(broker) ?? broker.key)).size > 1;
  const subject = ({ labels, text }: AuditFinding): HTMLElement => {
    const href = queueHref(context, labels);
    const details = dotted(
      labels.vhost !== undefined && ["vhost ", name(labels.vhost)],
      isFleet && (labels.broker_cluster ?? labels.broker_node),
      href && link(href, "Queue"),
    );
    return keyed(
      labels,
      element("div.subject.line", element("p", sentence(text)), element("div.actions.quiet", element("span", details))),
    );
  };
  const omitted = countOf(findings) - findings.length;
  const card = element(
    `li.card.${RISK_LEVELS[risk]}`,
    element(
      "div.head",
      badge(RISK_LEVELS[risk], `${risk} risk`),
      element("strong", finding),
      countOf(findings) > 1 && note(counted(countOf(findings), "case")),
    ),
    groupBy(shown, ({ remedy }) => remedy).map(([remedy, alike]) => [
      alike.map(subject),
      element("p.advice.quiet", prose(asSentence(remedy))),
    ]),
    showMore(id, shown.length, findings.length),
    omitted > 0 && element("p.omitted", `The same holds for ${whole(omitted)} more, which are not listed.`),
  );
  return keyed(id, card);
}
