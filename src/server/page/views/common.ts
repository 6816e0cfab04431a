/** Parts that several views share. */
import type { MissingPeer } from "../../../alerting/peers/missing-peer.js";
import type { Labels } from "../../../model/metric.js";
import { queueLink } from "../../../model/page-links.js";
import { button, element, emptyText, link, name, note, prose, sentence, state, type Content } from "../dom.js";
import { asSentence, listed, moment, whole } from "../format.js";
import type { Loaded } from "../loader.js";
import { clusterOf, isBroker, type Resource } from "../resources.js";
import type { ViewContext } from "../view.js";

/**
 * The minimum time between two requests for the list of incidents or changes. Each such request is forwarded to all the
 * other gateways, so it is costlier than a request for the status.
 */
export const HISTORY_MAX_AGE_MS = 2900;
/** Each click on "Show more" makes a list this many times longer. */
const EXPANSION_FACTOR = 5;

export function pageHeading(title: Content, ...below: Content[]): HTMLElement {
  return element("div.title", element("h1", title), below);
}

/**
 * Draws a reply with `view` once the reply has arrived. Shows "Loading…" until then, and an error message if the
 * request or a later refresh fails.
 */
export function whenLoaded<Reply>({ data, error }: Loaded<Reply>, view: (reply: Reply) => Content): Content {
  // A refresh that got no answer at all adds no warning here, because the banner at the top of the page already reports
  // it.
  if (data !== undefined)
    return [error?.status !== undefined && warning(`This could not be updated: ${error.message}.`), view(data)];
  if (!error) return element("div.card.loading", emptyText("Loading…"));
  const hint = error.hint && note(prose(asSentence(error.hint)));
  return element("div.card.failed", element("div.none", sentence(`This cannot be shown: ${error.message}.`), hint));
}

export function warning(...content: Content[]): HTMLElement {
  return element("p.callout.warning", state("warning", content));
}

/**
 * Warns that a list is incomplete, once for each other gateway that did not answer. `what` names the list's entries,
 * such as "incidents".
 */
export function missingPeersView(peers: readonly MissingPeer[], what: string, nowMs: number): Content {
  return peers.map(({ url, nodes, silentSinceMs }) => {
    const since =
      silentSinceMs === undefined ? "is not answering" : `has not answered since ${moment(nowMs, silentSinceMs)}`;
    return warning(
      nodes.length > 0
        ? `The ${what} of ${listed(nodes)} are missing: the gateway at ${url} ${since}.`
        : `The ${what} of the gateway at ${url} are missing: it ${since}.`,
    );
  });
}

/** How many entries of a list to show: `initial`, or more if the user has asked for more. */
export function shownCount({ expansions }: ViewContext, id: string, initial: number): number {
  return initial * EXPANSION_FACTOR ** (expansions.get(id) ?? 0);
}

export function showMore(id: string, shown: number, total: number): Content {
  return (
    total > shown &&
    element("p.extent.quiet", `Showing ${whole(shown)} of ${whole(total)}. `, button("Show more", "expand", id))
  );
}

/**
 * Returns the link to the page of the queue that `labels` name, or `undefined` if they name no queue. The labels come
 * from an alert, a change or an audit finding.
 */
export function queueHref({ resources, parameters }: ViewContext, labels: Labels, on?: Resource): string | undefined {
  const { vhost, queue, queue_type: type, broker_node: node, broker_cluster: cluster } = labels;
  if (vhost === undefined || queue === undefined) return undefined;
  // The page of a queue does not link to itself.
  if (parameters.name === queue && (parameters.vhost ?? "/") === vhost) return undefined;
  const broker =
    on ??
    resources.find(
      (resource) =>
        isBroker(resource) && resource.node === node && (cluster ?? clusterOf(resource)) === clusterOf(resource),
    );
  return queueLink("", {
    vhost,
    name: queue,
    type,
    cluster: broker ? clusterOf(broker) : cluster,
    broker: broker?.key,
  });
}

/** Shows a label's name and value, such as "team payments". */
export function labelView(key: string, value: string, href?: string): HTMLElement {
  return element("span.label", `${key} `, href ? link(href, name(value)) : name(value));
}
