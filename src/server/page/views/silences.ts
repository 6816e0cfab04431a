/** The list of silences. */
import { formatElapsed } from "../../../model/format.js";
import { badge, button, element, emptyText, folded, name, note, prose, table, type Content } from "../dom.js";
import { ago, counted, moment } from "../format.js";
import type { Loaded } from "../loader.js";
import type { View, ViewContext } from "../view.js";
import { pageHeading, shownCount, showMore, whenLoaded } from "./common.js";

/** A silence in the format of Alertmanager's API v2. */
interface Silence {
  readonly id: string;
  readonly matchers: readonly { name: string; value: string; isRegex: boolean; isEqual?: boolean }[];
  readonly startsAt: string;
  readonly endsAt: string;
  readonly createdBy: string;
  readonly comment: string;
  readonly status: { state: "active" | "pending" | "expired" };
}

export function loadSilences({ load }: ViewContext): Loaded<Silence[]> {
  return load<Silence[]>("silences", "api/v2/silences");
}

export const silencesView: View = (context) => {
  const list = (silences: Silence[]): Content => {
    const byEnd = silences.toSorted((a, b) => Date.parse(a.endsAt) - Date.parse(b.endsAt));
    const current = byEnd.filter(({ status }) => status.state !== "expired");
    const expired = byEnd.filter(({ status }) => status.state === "expired").reverse();
    const none = prose(
      "No silence is in force. Add one with the Silence button of an alert, or with `brokerscope silence add`.",
    );
    return [
      current.length > 0 ? silenceTable(context, "current", current) : element("div.card", emptyText(none)),
      expired.length > 0 &&
        folded(
          "expired",
          `${counted(expired.length, "silence")} that ended`,
          silenceTable(context, "expired", expired),
        ),
    ];
  };
  const content = [
    pageHeading(
      "Silences",
      note("A silence stops the notifications of the alerts that it matches. The alerts stay on this page."),
    ),
    whenLoaded(loadSilences(context), list),
  ];
  return { title: "Silences", content };
};

function silenceTable(context: ViewContext, id: string, silences: readonly Silence[]): Content {
  const { nowMs, resources } = context;
  const silencedIds = resources.flatMap(({ checks }) => checks.flatMap(({ silencedBy = [] }) => silencedBy));
  const describe = ({ matchers, createdBy, comment }: Silence): Content => [
    element(
      "div.matchers",
      matchers.map(({ name: label, value, isRegex, isEqual = true }) =>
        element("span.matcher", name(label), isRegex ? (isEqual ? "=~" : "!~") : isEqual ? "=" : "!=", name(value)),
      ),
    ),
    note(element("bdi", createdBy), ": ", element("bdi", comment)),
  ];
  const stateOf = ({ id, status, startsAt }: Silence): Content => {
    if (status.state === "expired") return badge("unknown", "ended");
    if (status.state === "pending") return badge("pending", `starts ${moment(nowMs, Date.parse(startsAt))}`);
    return [badge("ok", "in force"), note(counted(silencedIds.filter((each) => each === id).length, "alert"))];
  };
  const endOf = ({ endsAt, status }: Silence): Content => {
    const endMs = Date.parse(endsAt);
    return [
      moment(nowMs, endMs),
      note(status.state === "expired" ? ago(nowMs, endMs) : `in ${formatElapsed(endMs - nowMs)}`),
    ];
  };
  const shown = silences.slice(0, shownCount(context, id, 50));
  const list = table(
    [
      ["Matches", describe, "wide"],
      ["State", stateOf, "fit"],
      ["Until", endOf, "fit"],
      id === "current" && ["", ({ id }) => button("End silence", "expireSilence", id), "fit"],
    ],
    shown,
    ({ id }) => id,
  );
  return [element("div.card", list), showMore(id, shown.length, silences.length)];
}
