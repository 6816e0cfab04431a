/** Decides which boxes and arrows the diagram of a queue's flow has. flow-diagram.ts draws them. */
import { queueLink } from "../../model/page-links.js";
import type { QueueClients, QueueConsumer, QueuePublisher } from "../../sources/shared/queue-clients.js";
import { counted, whole } from "./format.js";
import type { SummaryFigures } from "./queue-summary.js";

export interface FlowBox {
  readonly id: string;
  /**
   * What the box represents. `absent` is a placeholder for publishers or consumers that do not exist or cannot be
   * listed.
   */
  readonly kind: "publisher" | "exchange" | "queue" | "consumer" | "dead-letter" | "loss" | "absent";
  /** The small line above the title. */
  readonly caption?: string;
  readonly title: string;
  /** True if the title is a name from the broker, such as a queue's or a client's, and not the page's own text. */
  readonly isName?: boolean;
  readonly detail?: string;
  readonly href?: string;
  /** True if one of the queue's alerts names this client, or one of the clients in this box, as its cause. */
  readonly isCulprit?: boolean;
}

export interface FlowArrow {
  readonly from: string;
  readonly to: string;
  /** The rate along the arrow in messages a second, or absent if the rate is not known. */
  readonly rate?: number;
  /** Set on an arrow for messages that are not consumed. Says what happened to them, such as "expired". */
  readonly reason?: string;
}

export interface FlowGraph {
  readonly boxes: FlowBox[];
  readonly arrows: FlowArrow[];
}

/**
 * A queue's publishers and consumers. `isCulprit` marks the clients that one of the queue's alerts names as its cause.
 */
export interface MarkedClients extends QueueClients {
  publishers: (QueuePublisher & { isCulprit?: boolean })[];
  consumers: (QueueConsumer & { isCulprit?: boolean })[];
}

const QUEUE = "queue";
/**
 * The diagram's label for each reason why a broker removes a message unconsumed. The broker dead-letters these messages
 * if the queue has a dead-letter target.
 */
const REMOVALS = {
  expired: "expired",
  overflowed: "over the limit",
  rejected: "rejected",
  exhausted: "out of retries",
};

/**
 * Builds the diagram of one queue. `maxBoxes` limits the boxes for publishers, for exchanges and for consumers. If
 * there are more of one kind, the last box represents all the remaining ones.
 */
export function flowGraph(queue: SummaryFigures, clients: MarkedClients | undefined, maxBoxes: number): FlowGraph {
  const { ready, unacked, depth } = queue;
  const detail =
    ready === undefined || unacked === undefined
      ? counted(depth, "message")
      : `${whole(ready)} ready · ${whole(unacked)} unacked`;
  const parts = [
    inflow(queue, clients, maxBoxes),
    {
      boxes: [{ id: QUEUE, kind: "queue" as const, caption: "Queue", title: queue.name, isName: true, detail }],
      arrows: [],
    },
    outflow(queue, clients?.consumers, maxBoxes),
    sideFlows(queue),
  ];
  return {
    boxes: parts.flatMap(({ boxes }): FlowBox[] => boxes),
    arrows: parts.flatMap(({ arrows }): FlowArrow[] => arrows),
  };
}

/**
 * Divides clients or exchanges among at most `maxBoxes` boxes of the diagram. Each box gets one entry, and the last box
 * gets all the remaining entries.
 */
function groupsOf<Entry>(entries: readonly Entry[], maxBoxes: number): Entry[][] {
  if (entries.length <= maxBoxes) return entries.map((entry) => [entry]);
  return [...entries.slice(0, maxBoxes - 1).map((entry) => [entry]), entries.slice(maxBoxes - 1)];
}

/** Adds up numbers, and returns `undefined` if any of them is unknown. */
function sumOf(figures: readonly (number | undefined)[]): number | undefined {
  return figures.includes(undefined) ? undefined : (figures as number[]).reduce((sum, figure) => sum + figure, 0);
}

/**
 * Makes the box for one client or exchange, or for several, as in "3 other consumers". `total` is the number of clients
 * or exchanges of this kind in the whole diagram.
 */
function groupBox(
  kind: FlowBox["kind"],
  caption: string,
  names: readonly string[],
  index: number,
  total: number,
): FlowBox {
  const id = `${kind} ${index}`;
  const noun = caption.toLowerCase();
  if (names.length > 1)
    return { id, kind, title: counted(names.length, names.length === total ? noun : `other ${noun}`) };
  return { id, kind, caption, title: names[0] || "default", isName: names[0] !== "" };
}

function inflow(queue: SummaryFigures, clients: MarkedClients | undefined, maxBoxes: number): FlowGraph {
  const bindings = queue.setup?.bindings ?? [];
  const exchanges = [...(clients?.exchanges ?? [])];
  for (const { source } of bindings)
    if (source !== undefined && !exchanges.some(({ name }) => name === source)) exchanges.push({ name: source });
  // Solace has no exchanges. Its queues attract messages through topic subscriptions.
  const topics = bindings.filter(({ source }) => source === undefined).map(({ routingKey }) => ({ name: routingKey }));
  const routes: QueueClients["exchanges"] = exchanges.length > 0 ? exchanges : topics;
  const routeGroups = groupsOf(routes, maxBoxes);
  const graph: FlowGraph = { boxes: [], arrows: [] };

  routeGroups.forEach((group, index) => {
    const names = group.map(({ name }) => name);
    const box = groupBox("exchange", routes === topics ? "Subscription" : "Exchange", names, index, routes.length);
    const keys = bindings.filter(({ source }) => source === names[0]).map(({ routingKey }) => routingKey);
    graph.boxes.push({ ...box, detail: group.length === 1 ? keys.filter(Boolean).join(", ") : undefined });
    const rate = routeGroups.length === 1 ? queue.arrivalRate : sumOf(group.map(({ publish_rate }) => publish_rate));
    graph.arrows.push({ from: box.id, to: QUEUE, rate });
  });

  const destinationsOf = (group: readonly QueuePublisher[]): string[] => {
    const used = new Set(group.flatMap(({ exchanges = [] }) => exchanges));
    const ids = routeGroups.flatMap((some, index) =>
      some.some(({ name }) => used.has(name)) ? `exchange ${index}` : [],
    );
    return ids.length > 0 ? ids : [routeGroups.length === 1 ? "exchange 0" : QUEUE];
  };
  // Publishers are sorted by the exchanges that they publish to, so that their arrows do not cross.
  const publisherGroups = groupsOf(clients?.publishers ?? [], maxBoxes);
  publisherGroups.sort((a, b) => destinationsOf(a).join().localeCompare(destinationsOf(b).join()));
  publisherGroups.forEach((group, index) => {
    const box = groupBox(
      "publisher",
      "Publisher",
      group.map(({ name }) => name),
      index,
      clients!.publishers.length,
    );
    graph.boxes.push({
      ...box,
      detail: group.length === 1 ? group[0]!.address : undefined,
      isCulprit: group.some(({ isCulprit }) => isCulprit),
    });
    const destinations = destinationsOf(group);
    // The broker gives a publisher's total rate, which says nothing of how it is split between exchanges.
    const rate = destinations.length === 1 ? sumOf(group.map(({ publish_rate }) => publish_rate)) : undefined;
    graph.arrows.push(...destinations.map((to) => ({ from: box.id, to, rate })));
  });

  // Publishers are put before exchanges, because a screen reader reads the boxes in the order of this array.
  graph.boxes.sort((a, b) => Number(a.kind === "exchange") - Number(b.kind === "exchange"));
  if (graph.boxes.length > 0) return graph;
  const detail = queue.arrivalRate === 0 ? "none is active" : "not known by name";
  return {
    boxes: [{ id: "publishers", kind: "absent", title: "Publishers", detail }],
    arrows: [{ from: "publishers", to: QUEUE, rate: queue.arrivalRate }],
  };
}

function outflow(queue: SummaryFigures, consumers: MarkedClients["consumers"] = [], maxBoxes: number): FlowGraph {
  if (consumers.length === 0) {
    const { consumers: count, consumeRate, usage } = queue;
    const unlisted = count === undefined ? "Consumers" : counted(count, "consumer");
    const title = count !== 0 ? unlisted : usage === "polled" ? "Clients that poll" : "No consumer";
    return {
      boxes: [{ id: "consumers", kind: count ? "consumer" : "absent", title }],
      arrows: [{ from: QUEUE, to: "consumers", rate: consumeRate }],
    };
  }
  const groups = groupsOf(consumers, maxBoxes);
  const boxes = groups.map((group, index): FlowBox => {
    const unacked = sumOf(group.map((consumer) => consumer.unacked));
    const prefetch = group.length === 1 && group[0]!.prefetch ? ` of ${whole(group[0]!.prefetch)}` : "";
    return {
      ...groupBox(
        "consumer",
        "Consumer",
        group.map(({ name }) => name),
        index,
        consumers.length,
      ),
      detail:
        unacked === undefined ? undefined : `${group.length === 1 ? "holds" : "hold"} ${whole(unacked)}${prefetch}`,
      isCulprit: group.some(({ isCulprit }) => isCulprit),
    };
  });
  // The queue's total consumption rate labels the arrow only if a single box represents all of the queue's consumers.
  const isWholeQueue = groups.length === 1 && consumers.length >= (queue.consumers ?? 0);
  const arrows = groups.map((group, index) => ({
    from: QUEUE,
    to: boxes[index]!.id,
    // A consumer in auto-ack mode has no ack rate, so its delivery rate is used.
    rate: isWholeQueue ? queue.consumeRate : sumOf(group.map((each) => each.ack_rate ?? each.deliver_rate)),
  }));
  return { boxes, arrows };
}

/**
 * Builds the boxes and arrows for the messages that are not consumed: those that are dead-lettered, dropped or refused,
 * or that leave in another way, such as a purge.
 */
function sideFlows(queue: SummaryFigures): FlowGraph {
  const { rates, limits, setup } = queue;
  const graph: FlowGraph = { boxes: [], arrows: [] };
  const add = (box: FlowBox, rate: number | undefined, reason: string): void => {
    graph.boxes.push(box);
    graph.arrows.push({ from: QUEUE, to: box.id, rate, reason });
  };
  const removals = (Object.keys(REMOVALS) as (keyof typeof REMOVALS)[]).filter((term) => rates[term]);
  const reasons = removals.map((term) => REMOVALS[term]).join(", ");
  const targets = setup?.deadLetterQueues ?? [];

  if (limits?.deadLetterTarget === "present" || targets.length > 0) {
    const [name] = targets;
    const { vhost, cluster, broker } = queue;
    const box = { id: "dead-letter", kind: "dead-letter" as const, isName: true };
    add(
      name === undefined
        ? { ...box, caption: "Dead-letter exchange", title: setup?.deadLetterExchange || "default" }
        : {
            ...box,
            caption: "Dead letters",
            title: name,
            detail: targets.length > 1 ? `and ${counted(targets.length - 1, "other")}` : undefined,
            href: queueLink("", { vhost, name, cluster, broker }),
          },
      // The dead-letter rate counts only the messages that have certainly left the queue, so a rate of 0 may miss a few
      // and is shown as unknown.
      rates.deadLettered || undefined,
      removals.length === 1 ? reasons : "dead letters",
    );
  } else if (removals.length > 0 || limits?.deadLetterTarget === "missing") {
    const detail =
      limits && (limits.deadLetterTarget === "missing" ? "dead letters go nowhere" : "no dead-letter target");
    const rate = sumOf(removals.map((term) => rates[term]));
    add(
      { id: "dropped", kind: "loss", title: limits ? "Dropped" : "Removed", detail },
      rate,
      removals.length === 1 ? reasons : "dropped",
    );
  }
  if (rates.refused)
    add({ id: "refused", kind: "loss", title: "Refused", detail: "never entered the queue" }, rates.refused, "refused");
  if (rates.unexplained)
    add(
      { id: "unexplained", kind: "loss", title: "Left otherwise", detail: "such as by a purge" },
      rates.unexplained,
      "unexplained",
    );
  return graph;
}
