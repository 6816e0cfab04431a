/**
 * The Gateway view shows the state of the gateway's exporters and notifiers, of the other gateways, and of the
 * endpoints that it scrapes.
 */
import type { Problem } from "../../../model/errors.js";
import { formatElapsed } from "../../../model/format.js";
import { isInformational } from "../../../model/informational.js";
import type { PageStatus } from "../../page-api/status.js";
import { element, emptyText, folded, note, prose, section, sentence, state, table, type Content } from "../dom.js";
import { ABSENT, ago, asSentence, bytes, counted, latency, listed, whole } from "../format.js";
import { isBroker, isSilent, nameOf } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import { pageHeading, shownCount, showMore } from "./common.js";

type Exporter = PageStatus["exporters"][number];

export const gatewayView: View = (context) => {
  const { version, nowMs, startedAtMs, peers } = context.status;
  const content = [
    pageHeading("Gateway", note(`Brokerscope ${version} has been running for ${formatElapsed(nowMs - startedAtMs)}.`)),
    section("exporters", "Exporters", element("div.card", exportersView(context.status))),
    section("notifiers", "Notifiers", element("div.card", notifiersView(context.status))),
    peers.length > 0 && section("peers", "Peers", element("div.card", peersView(context.status))),
    section("sources", "Sources", sourcesView(context)),
  ];
  return { title: "Gateway", content };
};

function problemView({ code, message, hint }: Problem): Content {
  return [
    element("div", sentence(`${asSentence(message)} `), element("span.quiet", code)),
    hint && note(prose(asSentence(hint))),
  ];
}

/** Shows the state of an exporter or a notifier. `detail` is the exporter's URL or the notifier's type. */
function destinationView(
  destination: { name: string; lastSuccessMs?: number; error?: Problem },
  detail: string,
  nowMs: number,
): Content {
  const { name, error, lastSuccessMs } = destination;
  const last =
    lastSuccessMs === undefined
      ? "no delivery since the gateway started"
      : `last delivery ${ago(nowMs, lastSuccessMs)}`;
  return [
    state(error ? "warning" : lastSuccessMs === undefined ? "unknown" : "ok", name),
    note(`${detail} · ${last}`),
    error && problemView(error),
  ];
}

function exportersView({ exporters, nowMs }: PageStatus): Content {
  if (exporters.length === 0)
    return emptyText(prose("Nothing is exported. Add an entry under `exporters`, or scrape `/metrics`."));
  const backlogView = ({ backlog }: Exporter): Content => [
    whole(backlog.points),
    backlog.points > 0 && note(`${bytes(backlog.bytes)}, ${formatElapsed(nowMs - (backlog.oldestMs ?? nowMs))} old`),
    backlog.storage === "memory" && note("in memory only"),
  ];
  const lossView = ({ dropped, rejected, lastLossMs }: Exporter): Content => {
    const lost = Object.entries({ ...dropped, rejected }).filter(([, points]) => points > 0);
    return [
      whole(lost.reduce((sum, [, points]) => sum + points, 0)),
      lost.map(([reason, points]) => note(`${whole(points)} ${reason.replaceAll("_", " ")}`)),
      lastLossMs !== undefined && note(`last loss ${ago(nowMs, lastLossMs)}`),
    ];
  };
  return table(
    [
      ["Exporter", (exporter) => destinationView(exporter, exporter.endpoint, nowMs), "wide"],
      ["Backlog", backlogView, "number"],
      ["Points sent", ({ sent }) => whole(sent), "number"],
      ["Points lost", lossView, "number"],
    ],
    exporters,
    (exporter) => exporter.name,
  );
}

function notifiersView({ notifiers, nowMs }: PageStatus): Content {
  if (notifiers.length === 0)
    return emptyText(prose("This gateway notifies nobody when an alert fires. Add an entry under `notify`."));
  return table(
    [
      ["Notifier", (notifier) => destinationView(notifier, notifier.type, nowMs), "wide"],
      ["Waiting", ({ waiting }) => whole(waiting), "number"],
      ["Sent", ({ sent }) => whole(sent), "number"],
      ["Refused", ({ refused }) => whole(refused), "number"],
    ],
    notifiers,
    (notifier) => notifier.name,
  );
}

function peersView({ peers, nowMs }: PageStatus): Content {
  return table(
    [
      [
        "Peer",
        ({ url, ok, error }) => [
          state(ok === undefined ? "unknown" : ok ? "ok" : "warning", url),
          error && problemView(error),
        ],
        "wide",
      ],
      [
        "Watches",
        ({ resources }) =>
          listed(
            resources
              .map((each) => ({ ...each, checks: [] }))
              .filter(isBroker)
              .map(nameOf),
          ) || ABSENT,
        "text",
      ],
      [
        "Last answer",
        ({ lastSuccessMs }) => (lastSuccessMs === undefined ? "none yet" : ago(nowMs, lastSuccessMs)),
        "number",
      ],
    ],
    peers,
    ({ url }) => url,
  );
}

function sourcesView(context: ViewContext): Content {
  const { resources, nowMs } = context.status;
  const endpoints = resources.flatMap((resource) =>
    resource.endpoints
      .filter(({ derived, failures }) => !derived || failures > 0)
      .map((endpoint) => {
        const { ok, warnings } = endpoint;
        // An endpoint with a long scrape interval may not have been scraped since its broker went down, so its last
        // success proves nothing.
        const isOutdated = ok === true && isSilent(resource);
        const level =
          ok === undefined || isOutdated ? "unknown" : ok && warnings.every(isInformational) ? "ok" : "warning";
        return { ...endpoint, key: resource.key, where: nameOf(resource), level, isOutdated };
      }),
  );
  const endpointView = ({
    level,
    where,
    name,
    error,
    warnings,
    lastFailure,
    isOutdated,
  }: (typeof endpoints)[0]): Content => [
    state(level, where),
    element("span.quiet", ` ${name}`),
    isOutdated && note("The broker is not answering."),
    (error ? [error] : warnings).map(problemView),
    !error &&
      lastFailure &&
      note(sentence(`Last failed ${ago(nowMs, lastFailure.timeMs)}: ${lastFailure.error.message}`)),
  ];
  const card = (id: string, all: typeof endpoints): Content => {
    const shown = all.slice(0, shownCount(context, id, 100));
    const list = table(
      [
        ["Source", endpointView, "wide"],
        [
          "Collected",
          ({ lastSuccessMs }) => (lastSuccessMs === undefined ? "not yet" : ago(nowMs, lastSuccessMs)),
          "number",
        ],
        ["Took", ({ durationMs }) => (durationMs === undefined ? ABSENT : latency(durationMs / 1000)), "number"],
        ["Series", ({ series }) => whole(series), "number"],
        ["Failures", ({ failures }) => whole(failures), "number"],
      ],
      shown,
      ({ key, name }) => [key, name],
    );
    return [element("div.card", list), showMore(id, shown.length, all.length)];
  };
  const faultless = endpoints.filter(({ level, failures }) => level === "ok" && failures === 0);
  const notable = [
    ...endpoints.filter(({ level }) => level !== "ok"),
    ...endpoints.filter(({ level, failures }) => level === "ok" && failures > 0),
  ];
  if (notable.length === 0) return card("faultless", faultless);
  const summary = `${counted(faultless.length, "endpoint")} without a failure`;
  return [card("notable", notable), faultless.length > 0 && folded("faultless", summary, card("faultless", faultless))];
}
