/** The deepest and the fastest-growing queues of every node. */
import type { PageQueues } from "../page-data.js";
import type { ListedQueue } from "../page-queues.js";
import { queueAddress } from "./addresses.js";
import { button, element, link, note, table, type Content } from "./dom.js";
import { signed, whole } from "./format.js";
import { isBroker, isSilent, nameOf, type Place } from "./places.js";
import { listed } from "./problems.js";

export function queuesView(ranking: PageQueues, places: readonly Place[], search: string, hasRoom: boolean): Content {
  const { matching, deepest, growing, unanswered } = ranking;
  const nodes = new Map(places.map((place) => [place.key, nameOf(place)]));
  const isUnseen = (place: Place): boolean => isSilent(place) || unanswered.includes(place.peer?.url ?? "");
  const unknown = unanswered.filter((url) => !places.some(({ peer }) => peer?.url === url));
  const unseen = [...places.filter(isBroker).filter(isUnseen).map(nameOf), ...unknown];
  const card = (title: string, queues: ListedQueue[], none: string): HTMLElement =>
    element(
      "div.card",
      table(
        [
          [title, (queue) => nameView(queue, nodes.get(queue.source) ?? queue.source), "wide"],
          ["Depth", ({ depth }) => whole(depth), "number"],
          ["Per second", ({ growthPerSecond }) => signed(growthPerSecond), "number"],
          ["Consumers", ({ consumers }) => whole(consumers), "number"],
        ],
        queues,
        ({ source, vhost, queue, type }) => [source, vhost, queue, type],
      ),
      queues.length === 0 && element("p.none", `${none}${unseen.length > 0 ? " on the nodes that answer" : ""}.`),
    );
  const isPartial = deepest.length === ranking.most && matching > deepest.length;
  return [
    unseen.length > 0 && element("p.unseen.state.warning", `The queues of ${listed(unseen)} cannot be seen now.`),
    element(
      "div.pair",
      card("Deepest", deepest, search ? "No queue matches" : "No queue is reported"),
      card("Fastest growing", growing, search ? "No queue that matches is growing" : "No queue is growing"),
    ),
    isPartial &&
      element(
        "p.extent.quiet",
        `These are the first ${whole(deepest.length)} of ${whole(matching)}${search ? " that match" : ""}. `,
        hasRoom ? button("moreQueues", "Show more") : "Search to see others.",
      ),
  ];
}

function nameView({ source, queue, type, vhost, stale }: ListedQueue, node: string): Content {
  return [
    queue === undefined
      ? element("em", "All queues beyond queues.max")
      : link(queueAddress(source, { vhost, queue, queue_type: type }), element("bdi.name.queue", queue)),
    note(type && `${type.replace("_", " ")} · `, element("bdi", vhost), ` · ${node}`, stale && " · last seen"),
  ];
}
