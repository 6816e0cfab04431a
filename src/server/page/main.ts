/**
 * Starts the status page: polls the gateway's status, draws the view that the URL fragment names, and handles input.
 */
import { formatElapsed } from "../../model/format.js";
import type { Labels } from "../../model/metric.js";
import { pageLink } from "../../model/page-links.js";
import type { PageStatus } from "../page-api/status.js";
import { request, urlOf, type RequestError } from "./api.js";
import { element, keyed, link, prose, withAttributes, type Content } from "./dom.js";
import { asSentence, timeOfDay } from "./format.js";
import { Loader } from "./loader.js";
import { byId, show } from "./patch.js";
import { problemsOf } from "./problems.js";
import { resourcesOf } from "./resources.js";
import { parseRoute } from "./route.js";
import { openSilenceForm } from "./silence-form.js";
import type { View, ViewContext } from "./view.js";
import { auditView } from "./views/audit.js";
import { brokerView } from "./views/brokers.js";
import { changesView } from "./views/changes.js";
import { pageHeading, warning } from "./views/common.js";
import { gatewayView } from "./views/gateway.js";
import { incidentsView, incidentView } from "./views/incidents.js";
import { headlineOf, overviewView } from "./views/overview.js";
import { queuesView } from "./views/queue-list.js";
import { queueView } from "./views/queue.js";
import { silencesView } from "./views/silences.js";

const REFRESH_MS = { min: 1000, max: 5000 };
/** A browser tab in the background refreshes this many times more slowly, and only to keep the tab's title current. */
const HIDDEN_SLOWDOWN = 6;
const TYPING_PAUSE_MS = 150;

/**
 * The page's views by their name in the URL fragment. `tab` is the navigation entry that is highlighted while the view
 * is open.
 */
const VIEWS = new Map<string, { draw: View; tab: string }>([
  ["overview", { draw: overviewView, tab: "Overview" }],
  ["queues", { draw: queuesView, tab: "Queues" }],
  ["incidents", { draw: incidentsView, tab: "Incidents" }],
  ["changes", { draw: changesView, tab: "Changes" }],
  ["audit", { draw: auditView, tab: "Audit" }],
  ["silences", { draw: silencesView, tab: "Silences" }],
  ["gateway", { draw: gatewayView, tab: "Gateway" }],
  ["broker", { draw: brokerView, tab: "Overview" }],
  ["queue", { draw: queueView, tab: "Queues" }],
  ["incident", { draw: incidentView, tab: "Incidents" }],
  ["silence", { draw: silencesView, tab: "Silences" }],
]);
const unknownView: View = () => ({
  title: "Page not found",
  content: pageHeading("Page not found", element("p.lead", "The status page has no view at this address.")),
});

let route = parseRoute(location.hash);
let loader = new Loader(drawSoon);
let expansions = new Map<string, number>();
let latest: (Pick<ViewContext, "status" | "resources" | "problems"> & { answeredAtMs: number }) | undefined;
let statusError: RequestError | undefined;
/** The error message to show if the user's last action, such as ending a silence, failed. */
let actionError: string | undefined;
/**
 * The id of the section that the URL names. The page keeps scrolling to it while the content above loads, until the
 * user scrolls or types.
 */
let sectionToShow = route.section;
const timers = { refresh: 0, typing: 0, drawing: 0 };
let statusRequests = 0;

function refreshIn(delayMs: number): void {
  clearTimeout(timers.refresh);
  timers.refresh = window.setTimeout(() => void refresh(), delayMs);
}

async function refresh(): Promise<void> {
  const number = ++statusRequests;
  if (!document.hidden) loader.refresh();
  const status = await request<PageStatus>(urlOf("api/page/status")).catch((error: RequestError) => error);
  if (number !== statusRequests) return;
  statusError = status instanceof Error ? status : undefined;
  const intervalMs = status instanceof Error ? 0 : status.intervalMs;
  refreshIn(Math.min(REFRESH_MS.max, Math.max(REFRESH_MS.min, intervalMs)) * (document.hidden ? HIDDEN_SLOWDOWN : 1));
  if (!(status instanceof Error)) {
    const resources = resourcesOf(status);
    latest = { status, resources, problems: problemsOf(status, resources), answeredAtMs: Date.now() };
  }
  draw();
}

/** Redraws the page after a short delay, so that replies that arrive together cause only one redraw. */
function drawSoon(): void {
  timers.drawing ||= window.setTimeout(draw, 15);
}

function draw(): void {
  clearTimeout(timers.drawing);
  timers.drawing = 0;
  document.body.classList.toggle("offline", statusError !== undefined);
  show("offline", statusError && offlineText(statusError));
  const view = VIEWS.get(route.view);
  show("tabs", tabs(view?.tab));
  if (latest) {
    const { status } = latest;
    const context = { ...latest, nowMs: status.nowMs, parameters: route.parameters, load: loader.load, expansions };
    const { title, content } = loader.draw(() => (view?.draw ?? unknownView)(context));
    const headline = headlineOf(context);
    document.title = `${route.view === "overview" ? "" : `${title} · `}${headline.text} · Brokerscope`;
    show(
      "headline",
      route.view !== "overview" &&
        withAttributes(link("#problems", headline.text), { class: `state ${headline.level}` }),
    );
    show(
      "about",
      `${status.version} · up ${formatElapsed(status.nowMs - status.startedAtMs)} · updated ${timeOfDay(latest.answeredAtMs)}`,
    );
    show("banners", reloadBanner(status), actionError && warning(actionError));
    show("view", keyed(pageIdentity(), element("div", content)));
    if (sectionToShow) document.getElementById(sectionToShow)?.scrollIntoView();
    if (route.view === "silence") openLinkedSilenceForm();
  }
  if (statusError) document.title = `${statusError.status === 401 ? "Login needed" : "Not answering"} · Brokerscope`;
}

function tabs(current: string | undefined): Content {
  const firstViews = [...VIEWS].filter(
    ([, { tab }], index, all) => all.findIndex(([, each]) => each.tab === tab) === index,
  );
  return firstViews.map(([view, { tab }]) =>
    withAttributes(link(`#${view}`, tab), { "aria-current": tab === current ? "page" : undefined }),
  );
}

function offlineText({ status, message, hint }: RequestError): Content {
  const age = latest ? ` What you see is from ${timeOfDay(latest.answeredAtMs)}.` : "";
  if (status === 401)
    return [
      element("strong", "The gateway does not accept your login."),
      ` Reload the page, and enter its token as the password.${age}`,
    ];
  const cause =
    status === undefined ? "The gateway is not answering." : `The gateway's status cannot be read: ${message}.`;
  return [element("strong", cause), hint && [" ", prose(asSentence(hint))], `${age} This page keeps trying.`];
}

function reloadBanner({ reloadError }: PageStatus): Content {
  const intro = "The last reload was refused, so the gateway still runs with its earlier configuration. ";
  return reloadError && warning(intro, element("span.verbatim", prose(asSentence(reloadError.message))));
}

/**
 * A value that changes when the user has moved to another page, and not merely changed a list's filters. Each queue,
 * incident and broker counts as a page of its own.
 */
function pageIdentity(): unknown {
  return ["queue", "incident", "broker"].includes(route.view) ? [route.view, route.parameters] : route.view;
}

function navigate(): void {
  const before = { identity: JSON.stringify(pageIdentity()), after: route.parameters.after };
  route = parseRoute(location.hash);
  sectionToShow = route.section;
  actionError = undefined;
  const isNewPage = JSON.stringify(pageIdentity()) !== before.identity;
  if (isNewPage) [loader, expansions] = [new Loader(drawSoon), new Map<string, number>()];
  draw();
  if (!sectionToShow && (isNewPage || route.parameters.after !== before.after)) scrollTo(0, 0);
  // The link that had the keyboard focus has been removed with the old view, so the focus moves to the top of the new
  // view.
  if (isNewPage && document.activeElement === document.body) byId("view").focus({ preventScroll: true });
}

/** Changes the URL fragment and redraws the page, without adding an entry to the browser's history. */
function replaceAddress(hash: string): void {
  history.replaceState(null, "", hash);
  navigate();
}

function silence(labels: Labels): void {
  const openAlerts = latest!.resources.flatMap(({ checks }) =>
    checks.flatMap(({ alertLabels }) => (alertLabels ? [alertLabels] : [])),
  );
  const now = (): number => latest!.status.nowMs + Date.now() - latest!.answeredAtMs;
  openSilenceForm({ labels, openAlerts, now, onAdded: () => refreshIn(0) });
}

/**
 * Opens the form for a new silence when the URL is `#silence?filter=LABELS`. Alert notifications contain such links.
 */
function openLinkedSilenceForm(): void {
  const { filter = "" } = route.parameters;
  replaceAddress("#silences");
  try {
    const labels = Object.entries(JSON.parse(filter) as object).filter(([, value]) => typeof value === "string");
    silence(Object.fromEntries(labels));
  } catch {
    actionError = "This link is damaged, so it does not say which alerts to silence.";
    draw();
  }
}

/** What buttons do, by their `data-action`. The argument is the button's `data-value`. */
const ACTIONS: Record<string, (value: string) => void> = {
  expand(id) {
    expansions.set(id, (expansions.get(id) ?? 0) + 1);
    draw();
  },
  silence: (labels) => silence(JSON.parse(labels) as Labels),
  expireSilence(id) {
    actionError = undefined;
    void request(urlOf(`api/v2/silence/${encodeURIComponent(id)}`), "DELETE")
      .catch(
        ({ message, hint = "" }: RequestError) =>
          (actionError = `The silence was not ended: ${message}. ${hint && asSentence(hint)}`),
      )
      .then(() => refreshIn(0));
  },
};

document.addEventListener("click", ({ target }) => {
  const { action = "", value = "" } = (target as HTMLElement).dataset;
  ACTIONS[action]?.(value);
});
document.addEventListener("input", ({ target }) => {
  const { dataset, value } = target as HTMLInputElement;
  if (!dataset.parameter) return;
  const { view } = route;
  const apply = (): void => {
    if (route.view === view)
      replaceAddress(pageLink("", view, { ...route.parameters, after: undefined, [dataset.parameter!]: value }));
  };
  if (target instanceof HTMLSelectElement) return apply();
  clearTimeout(timers.typing);
  timers.typing = window.setTimeout(apply, TYPING_PAUSE_MS);
});
document.addEventListener("keydown", (event) => {
  const isTyping = (event.target as Element).closest("input, select, textarea, dialog") !== null;
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (route.view !== "queues") location.hash = "#queues";
  navigate();
  document.getElementById("search")?.focus();
});
for (const type of ["wheel", "touchmove", "pointerdown", "keydown"])
  addEventListener(type, () => (sectionToShow = undefined), { passive: true });
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || refreshIn(0));
draw();
void refresh();
