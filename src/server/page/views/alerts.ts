/**
 * Draws the cards that say what is wrong, which client causes it and what to do, and the list of checks that cannot be
 * evaluated.
 */
import { accusationOf, type Culprit } from "../../../model/culprit.js";
import { formatElapsed } from "../../../model/format.js";
import { incidentLink } from "../../../model/page-links.js";
import type { PageStatus } from "../../page-api/status.js";
import { badge, button, dotted, element, folded, keyed, link, name, note, prose, sentence } from "../dom.js";
import type { Content } from "../dom.js";
import { asSentence, counted, listed, moment, whole } from "../format.js";
import type { Alert, Level, ProblemCard } from "../problems.js";
import { nameOf, type Resource } from "../resources.js";
import type { ViewContext } from "../view.js";
import { labelView, queueHref, shownCount, showMore } from "./common.js";
import { loadSilences } from "./silences.js";

const SHOWN = { cards: 8, alerts: 3 };
const BADGE_TEXTS: Partial<Record<Level, string>> = { watching: "pending", inhibited: "has another cause" };

export function problemList(context: ViewContext, cards: readonly ProblemCard[]): Content {
  const count = shownCount(context, "problems", SHOWN.cards);
  // A card for a failed export or notification is shown even beyond the limit on cards, because the status page may be
  // the only way to learn of that failure.
  const shown = cards.filter(
    ({ failure, resourceKeys }, index) => index < count || (failure && resourceKeys.length === 0),
  );
  const views = shown.map((card) => cardView(context, card));
  return [element("ul.problems", views), showMore("problems", shown.length, cards.length)];
}

function levelBadge(level: Level): HTMLElement {
  return badge(level, BADGE_TEXTS[level] ?? level);
}

function cardView(context: ViewContext, card: ProblemCard): HTMLElement {
  const { id, level, title, where, alerts, failure } = card;
  const advice = failure?.hint ? asSentence(failure.hint) : alerts[0]?.advice;
  const shown = alerts.slice(0, shownCount(context, id, SHOWN.alerts));
  const omitted = alerts.flatMap(({ omitted, labels: { team } }) =>
    omitted
      ? element(
          "p.omitted",
          `The same holds for ${whole(omitted)} more`,
          team && [" of team ", name(team)],
          ", which are not listed.",
        )
      : [],
  );
  const view = element(
    `li.card.${level}`,
    element("div.head", levelBadge(level), element("strong", title), element("span", listed(where))),
    failure && element("p", sentence(`${asSentence(failure.message)} `), element("span.quiet", failure.code)),
    shown.map((alert) => alertView(context, alert, level)),
    showMore(id, shown.length, alerts.length),
    omitted,
    effectsView(card),
    advice && level !== "pending" && level !== "watching" && element("p.advice.quiet", prose(advice)),
  );
  return keyed(id, view);
}

/**
 * Lists the alerts and failures that a problem causes. An alert that the gateway already names in `related` is not
 * listed twice.
 */
function effectsView({ alerts, effects }: ProblemCard): Content {
  const related = [...new Set(alerts.flatMap(({ related = [] }) => related))];
  const lines = effects.flatMap(({ title, where, alerts, failure }) => {
    if (failure) return `${title}: ${failure.message}`;
    if (related.some((line) => line.includes(title))) return [];
    const others = alerts.length > 1 ? `, and ${whole(alerts.length - 1)} more` : "";
    return `${title} on ${listed(where)}: ${alerts[0]!.lastSummary ?? alerts[0]!.summary}${others}`;
  });
  return relatedView([...related, ...lines]);
}

export function relatedView(lines: readonly string[]): Content {
  const items = lines.map((line) => element("li", sentence(line)));
  return lines.length > 0 && element("div.aside-box.related", element("span.caption", "Related"), element("ul", items));
}

function alertView(context: ViewContext, alert: Alert, cardLevel: Level): HTMLElement {
  const { nowMs } = context;
  const { resource, level, labels, sinceMs, firesAtMs, interrupted, alertLabels, incidentId } = alert;
  const summary = interrupted ? (alert.lastSummary ?? "This alert was firing") : alert.summary;
  const untilFiringMs = alert.state === "pending" && firesAtMs !== undefined ? firesAtMs - nowMs : undefined;
  const fires =
    untilFiringMs !== undefined &&
    (untilFiringMs < 1000 ? ", about to fire" : `, fires in ${formatElapsed(untilFiringMs)}`);
  // The alert's summary shortens long names and omits some labels, so the labels whose values it lacks are shown after
  // it.
  const unmentioned = Object.entries(labels).filter(([key, value]) => key === "team" || !summary.includes(value));
  const href = queueHref(context, labels, resource);
  const matchers = alertLabels && Object.entries(alertLabels).filter(([key]) => key !== "severity");
  const view = element(
    "div.subject",
    element(
      "div.line",
      element(
        "p",
        level !== cardLevel && [levelBadge(level), " "],
        element("span.summary", sentence(summary)),
        unmentioned.map(([key, value]) => [" ", labelView(key, value)]),
      ),
      element(
        "div.actions",
        element("span.since.quiet", `for ${formatElapsed(nowMs - sinceMs!)}`, fires),
        href && link(href, "Queue"),
        incidentId && link(incidentLink("", incidentId), "Incident"),
        matchers && level !== "silenced" && button("Silence", "silence", JSON.stringify(Object.fromEntries(matchers))),
      ),
    ),
    interrupted &&
      element(
        "p.unconfirmed",
        badge("unknown", "unconfirmed"),
        " It stays open, because it cannot be checked now. ",
        prose(asSentence(alert.summary)),
      ),
    silencedView(context, alert.silencedBy ?? []),
    culpritsView(alert.culprits ?? []),
    alert.culpritsError && note(sentence(`The broker could not be asked for the culprit: ${alert.culpritsError}`)),
  );
  return keyed(labels, view);
}

function silencedView(context: ViewContext, ids: readonly string[]): Content {
  if (ids.length === 0) return false;
  const silences = loadSilences(context).data?.filter(({ id }) => ids.includes(id)) ?? [];
  return silences.map(({ id, createdBy, comment, endsAt }) =>
    element(
      "p.silenced-by.quiet",
      [
        "Silenced by ",
        element("bdi", createdBy),
        ` until ${moment(context.nowMs, Date.parse(endsAt))}: `,
        element("bdi", comment),
        " ",
      ],
      button("End silence", "expireSilence", id),
    ),
  );
}

/** Shows a client's user and address, such as "user mailer · 10.0.4.17:51234". */
export function clientDetails({ name, user, address }: Pick<Culprit, "name" | "user" | "address">): Content {
  return dotted(user && ["user ", element("bdi", user)], address && address !== name && element("bdi", address));
}

export function culpritsView(culprits: readonly Culprit[]): Content {
  const items = culprits.map((culprit) => {
    const parts = [
      element("strong", name(culprit.name)),
      element("span", accusationOf(culprit)),
      note(clientDetails(culprit)),
    ];
    return keyed([culprit.name, culprit.address], element("li.head", parts));
  });
  const caption = element("span.caption", culprits.length === 1 ? "Culprit" : "Culprits");
  return culprits.length > 0 && element("div.aside-box.culprits", caption, element("ul", items));
}

/**
 * Lists the checks that cannot be evaluated because their metrics are missing. Brokers on which the same check has the
 * same reason share one line.
 */
export function unjudgedView(
  { unjudged, resources }: PageStatus,
  shown: readonly Resource[],
  passing?: number,
): Content {
  const names = new Map(shown.map((resource) => [resource.key, nameOf(resource)]));
  const reasons = unjudged
    .map((check) => ({ ...check, where: check.resources.flatMap((index) => names.get(resources[index]!.key) ?? []) }))
    .filter(({ where }) => where.length > 0);
  const count = reasons.reduce((sum, { where }) => sum + where.length, 0);
  const tally = [
    passing !== undefined && `${counted(passing, "check")} passing`,
    count > 0 && `${whole(count)} unjudged`,
  ];
  const text = tally.filter(Boolean).join(", ");
  if (count === 0) return text && element("p.tally.quiet", text);
  const lines = reasons.map(({ alert, summary, where }) => {
    const parts = [element("strong", alert), element("span", listed(where)), note(prose(summary))];
    return keyed(alert + summary, element("li.head", badge("unknown", "unjudged"), parts));
  });
  return folded("unjudged", text, element("ul.card.lines", lines));
}
