/** The top of the page: what is wrong, who is behind it, what to do, and what could not be judged. */
import { accusationOf, type Culprit } from "../../model/culprit.js";
import type { PageStatus } from "../page-data.js";
import { queueAddress } from "./addresses.js";
import { element, folded, keyed, link, name, note, prose, type Content } from "./dom.js";
import { tallyOf, type Finding, type Subject } from "./findings.js";
import { counted, span, whole } from "./format.js";
import { nameOf, type Place } from "./places.js";

const SHOWN = { present: 6, pending: 3, subjects: 3, places: 5 };

/** The state of the whole in a few words, with the level that colours them. */
export function headlineOf({ ready }: PageStatus, findings: readonly Finding[]): { level: string; text: string } {
  if (findings[0]) return { level: findings[0].level, text: tallyOf(findings) };
  return ready
    ? { level: "ok", text: "No problems found" }
    : { level: "unknown", text: "Waiting for the first collection" };
}

export function problemsView(status: PageStatus, places: readonly Place[], findings: readonly Finding[]): Content {
  const list = (some: Finding[]): HTMLElement =>
    element(
      "ul.problems",
      some.map((finding) => findingView(finding, status.nowMs)),
    );
  const part = (className: string, all: Finding[], most: number): HTMLElement => {
    const shown = all.filter(({ isOutward }, index) => isOutward || index < most);
    const rest = all.filter((finding) => !shown.includes(finding));
    const titles = [...new Set(rest.map(({ title }) => title))].join(", ");
    return element(
      `div.${className}`,
      list(shown),
      rest.length > 0 && folded("more", `${rest.length} more: ${titles}`, list(rest)),
    );
  };
  const pending = findings.filter(({ level }) => level === "pending");
  const present = findings.filter(({ level }) => level !== "pending");
  return [
    part("present", present, SHOWN.present),
    part("waiting", pending, SHOWN.pending),
    unjudgedView(status, places),
  ];
}

function findingView({ level, title, where, sources, subjects, problem }: Finding, nowMs: number): HTMLElement {
  const advice = problem?.hint ?? subjects[0]?.advice;
  const omitted = subjects.reduce((sum, { omitted = 0 }) => sum + omitted, 0);
  const views = subjects.map((subject) => subjectView(subject, nowMs));
  const rest = views.slice(SHOWN.subjects);
  const card = element(
    `li.card.${level}`,
    element(
      "div.head",
      element(`span.badge.${level}`, level),
      element("strong", title),
      element("span", listed(where)),
    ),
    problem && element("p", `${problem.message} (${problem.code})`),
    views.slice(0, SHOWN.subjects),
    rest.length > 0 && folded("subjects", `${rest.length} more`, rest),
    omitted > 0 && element("p.omitted", `The same holds for ${whole(omitted)} more that are not listed.`),
    advice && level !== "pending" && element("p.advice.quiet", prose(advice)),
  );
  return keyed([title, sources[0] ?? where[0], problem?.code], card);
}

function subjectView(subject: Subject, nowMs: number): HTMLElement {
  const { source, labels, summary, sinceMs, firesAtMs, interrupted, culprits = [], culpritsError } = subject;
  const fires = firesAtMs === undefined ? "" : `, fires in ${span(firesAtMs - nowMs)}`;
  // A summary cuts long names short.
  const unsaid = Object.entries(labels).filter(([key, value]) => key === "team" || !summary.includes(value));
  const view = element(
    "div.subject",
    element(
      "div.line",
      element(
        "p",
        interrupted ? ["It was firing, and cannot be judged now: ", prose(summary)] : summary,
        labels.queue !== undefined && [" ", link(queueAddress(source, labels), "History")],
      ),
      element("span.since.quiet", `for ${span(nowMs - sinceMs!)}${fires}`),
    ),
    unsaid.length > 0 && note(unsaid.map(([key, value]) => element("span.label", `${key} `, name(value)))),
    culpritsView(culprits),
    culpritsError && note(`The broker could not be asked for the culprit: ${culpritsError}`),
  );
  return keyed(labels, view);
}

export function culpritsView(culprits: readonly Culprit[]): Content {
  const view = (culprit: Culprit): HTMLElement => {
    const { user, address } = culprit;
    const known = [user && `user ${user}`, address !== culprit.name && address].filter(Boolean).join(" · ");
    const parts = [element("strong", name(culprit.name)), element("span", accusationOf(culprit)), note(known)];
    return keyed([culprit.name, address], element("li.head", parts));
  };
  const title = element("span.title", culprits.length === 1 ? "Culprit" : "Culprits");
  return culprits.length > 0 && element("div.culprits", title, element("ul", culprits.map(view)));
}

/** One line for each check and reason, however many brokers share them. */
function unjudgedView(status: PageStatus, places: readonly Place[]): HTMLElement {
  const reasons = new Map<string, { alert: string; summary: string; where: string[] }>();
  let count = 0;
  for (const place of places) {
    for (const { alert, summary } of place.checks.filter(
      ({ state, interrupted }) => state === "unjudged" && !interrupted,
    )) {
      const reason = reasons.get(alert + summary) ?? { alert, summary, where: [] };
      reasons.set(alert + summary, reason);
      reason.where.push(nameOf(place));
      count++;
    }
  }
  const passing = `${counted(status.passing, "check")} passing`;
  if (count === 0) return element("p.tally.quiet", passing);
  const lines = [...reasons].map(([key, { alert, summary, where }]) => {
    const parts = [element("strong", alert), element("span", listed(where)), note(prose(summary))];
    return keyed(key, element("li.head", element("span.badge.unknown", "unjudged"), parts));
  });
  return folded("unjudged", `${passing}, ${whole(count)} unjudged`, element("ul.card.lines", lines));
}

export function listed(names: readonly string[]): string {
  const rest = names.length - SHOWN.places;
  return names.slice(0, SHOWN.places).join(", ") + (rest > 0 ? ` and ${whole(rest)} more` : "");
}
