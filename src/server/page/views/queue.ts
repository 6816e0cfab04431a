/** The page of one queue. */
import { pageLink, queueLink } from "../../../model/page-links.js";
import type { QueueClient, QueueClients } from "../../../sources/shared/queue-clients.js";
import type { QueueDetail, QueuePage } from "../../page-api/queue-detail.js";
import { chart } from "../chart.js";
import { queueCharts } from "../charts.js";
import {
  badge,
  button,
  dotted,
  element,
  emptyText,
  facts,
  link,
  name,
  note,
  prose,
  section,
  sentence,
  table,
} from "../dom.js";
import type { Content } from "../dom.js";
import { flowDiagram } from "../flow-diagram.js";
import { flowGraph, type MarkedClients } from "../flow-graph.js";
import { ago, asSentence, bytes, counted, elapsedSeconds, moment, perSecond, whole } from "../format.js";
import type { Loaded } from "../loader.js";
import { alertCards, alertsOf, type Alert } from "../problems.js";
import { queueSummary } from "../queue-summary.js";
import { clusterOf, productOf } from "../resources.js";
import type { View, ViewContext } from "../view.js";
import { clientDetails, problemList } from "./alerts.js";
import { changeList, isChangeOf, loadChanges } from "./changes.js";
import { missingPeersView, pageHeading, shownCount, showMore, whenLoaded } from "./common.js";
import { incidentList } from "./incidents.js";
import { alertsOfQueue, queueTable, unseenView } from "./queue-list.js";

/**
 * The gateway caches a queue's list of clients, so the page would get nothing new by requesting it more often than
 * this.
 */
const CLIENTS_MAX_AGE_MS = 4000;
const SHOWN_CLIENTS = 10;

const USAGE_TEXTS: Record<string, string> = {
  polled: "Clients poll it",
  batch: "Emptied in batches",
  delay: "Delay queue",
  "dead-letter": "Collects dead letters",
  internal: "Internal to the broker",
  standby: "Standby replica",
};

/** Identifies a queue: either by the parameters in the page's URL, or by the gateway's full record of the queue. */
type QueueIdentity = Parameters<typeof alertsOfQueue>[1];

export const queueView: View = (context) => {
  const { vhost = "/", name: queueName = "", type, cluster, broker } = context.parameters;
  const asked = { vhost, name: queueName, type, cluster, broker };
  const loaded = context.load<QueuePage>("queue", "api/page/queue", asked);
  const page = ({ found, unseen }: QueuePage): Content => {
    if (found.length === 1) return queuePage(context, found[0]!, unseen);
    if (found.length === 0) return missingQueuePage(context, asked, unseen);
    const text = `${found.length} brokers or clusters have a queue of this name. Choose one.`;
    return [pageHeading(name(queueName), element("p.lead", text)), element("div.card", queueTable(context, found))];
  };
  return { title: queueName, content: [!loaded.data && pageHeading(name(queueName)), whenLoaded(loaded, page)] };
};

/**
 * Draws the page of a queue that is deleted or cannot be read now. The page still lists the queue's alerts, incidents
 * and changes, which often explain what happened to it.
 */
function missingQueuePage(context: ViewContext, asked: QueueIdentity, unseen: QueuePage["unseen"]): Content {
  const isHidden = unseen.some(({ isFailure }) => isFailure);
  const [title, text] = isHidden
    ? [
        "Queue cannot be seen",
        "is not among the queues that can be seen now. It may be on a node that does not answer.",
      ]
    : [
        "Queue not found",
        `is not reported by any broker. It may have been deleted${unseen.length > 0 ? ", or be left out" : ""}.`,
      ];
  return [
    pageHeading(
      title,
      element("p.lead", "The queue ", name(asked.name), " in vhost ", name(asked.vhost), ` ${text} `),
      link(pageLink("", "queues", { search: asked.name }), "Search for similar names"),
    ),
    unseenView(unseen, true, context.nowMs),
    alertsView(context, alertsOn(context, asked)),
    historySections(context, asked),
  ];
}

function queuePage(context: ViewContext, queue: QueueDetail, unseen: QueuePage["unseen"]): Content {
  const { vhost, node, cluster, broker, type, team, staleSinceMs, history } = queue;
  const isStale = staleSinceMs !== undefined;
  const resource = context.resources.find(({ key }) => key === broker);
  const where = cluster === undefined ? { node } : { cluster };
  const clients: Loaded<QueueClients> | undefined =
    type === undefined
      ? context.load("clients", "api/queue/clients", { vhost, name: queue.name, ...where }, CLIENTS_MAX_AGE_MS)
      : undefined;
  const alerts = alertsOn(context, queue, queue.alerts);
  const currentClients = clients?.data && !clients.error ? markCulprits(clients.data, alerts) : undefined;
  const markedMs = changesOf(context, queue).data?.changes.map(({ timeMs }) => timeMs) ?? [];
  const hasMarks = markedMs.some((timeMs) => timeMs >= (history.timesMs[0] ?? Infinity));
  const isHistoryNew = (history.lines.depth?.[0] ?? null) === null;
  const matchers = {
    vhost,
    queue: queue.name,
    broker_cluster: resource?.cluster,
    broker_node: cluster === undefined ? node : undefined,
  };
  return [
    pageHeading(
      [
        name(queue.name),
        alerts.filter(({ level }) => level !== "watching").map(({ alert, level }) => [" ", badge(level, alert)]),
      ],
      note(
        dotted(
          type === undefined ? "Queue" : "Topic endpoint",
          ["vhost ", name(vhost)],
          [resource && `${productOf(resource)} `, link(pageLink("", "broker", { key: broker }), node)],
          resource?.cluster && `cluster ${resource.cluster}`,
          team && ["team ", link(pageLink("", "queues", { team }), name(team))],
          isStale && `last seen ${moment(context.nowMs, staleSinceMs)}`,
        ),
      ),
      element("div.tools", button("Silence this queue", "silence", JSON.stringify(matchers))),
    ),
    element("p.lead.verdict", queueSummary(queue)),
    isStale && unseenView(unseen, false, context.nowMs),
    !isStale &&
      section(
        "flow",
        "Flow",
        element(
          "div.card.flow",
          flowDiagram((max) => flowGraph(queue, currentClients, max)),
        ),
        "Messages a second",
      ),
    alertsView(context, alerts),
    section(
      "charts",
      "Last half hour",
      [
        element(
          "div.card.charts.three",
          queueCharts(history)
            .slice(0, 3)
            .map((settings) => chart({ ...settings, markedMs })),
        ),
        isHistoryNew &&
          element(
            "p.extent.quiet",
            "A queue's history starts when it is among the deepest, has an alert, or is opened here.",
          ),
      ],
      hasMarks && "Dashed lines mark changes",
    ),
    element(
      "div.columns",
      element("div", clients && clientSections(context, { ...clients, data: currentClients })),
      section("settings", "Limits and owner", settingsView(context, queue)),
    ),
    historySections(context, queue),
  ];
}

/**
 * Collects the alerts of one queue. `ownAlerts` is the complete list from `/api/page/queue`, which is needed because
 * the status reply lists only the worst alerts of each check.
 */
function alertsOn({ resources }: ViewContext, queue: QueueIdentity, ownAlerts: QueueDetail["alerts"] = []): Alert[] {
  const own = resources
    .filter(({ key }) => key === queue.broker)
    .map((resource) => ({ ...resource, checks: ownAlerts }));
  const alerts = alertsOfQueue([...resources, ...own].flatMap(alertsOf), queue);
  const unique = new Map(alerts.toReversed().map((alert) => [JSON.stringify([alert.alert, alert.labels]), alert]));
  // `omitted` counts the alerts of other queues that the status reply left out, so it is not shown on this queue's
  // page.
  return [...unique.values()].reverse().map((alert) => ({ ...alert, omitted: undefined }));
}

function alertsView(context: ViewContext, alerts: readonly Alert[]): Content {
  return (
    alerts.length > 0 &&
    section("alerts", "Alerts", problemList(context, alertCards(alerts, context.status.clusterWide)))
  );
}

/**
 * Marks the clients that one of the queue's alerts names as its cause. A client's rate alone never marks it, because a
 * rate of 0 over a few seconds is normal for a consumer with long jobs.
 */
function markCulprits(clients: QueueClients, alerts: readonly Alert[]): MarkedClients {
  const culprits = alerts.flatMap(({ culprits = [] }) => culprits);
  const marked = <Client extends QueueClient>(client: Client): Client & { isCulprit: boolean } => ({
    ...client,
    isCulprit: culprits.some(({ name, address }) => name === client.name && address === client.address),
  });
  return { ...clients, publishers: clients.publishers.map(marked), consumers: clients.consumers.map(marked) };
}

/** Loads the recorded changes to one queue, without the changes to queues of the same name in other clusters. */
function changesOf(context: ViewContext, { vhost, name, broker }: QueueIdentity): ReturnType<typeof loadChanges> {
  const loaded = loadChanges(context, "changes", { vhost, queue: name });
  const resource = context.resources.find(({ key }) => key === broker);
  if (!loaded.data || !resource) return loaded;
  const cluster = clusterOf(resource);
  const nodes = context.resources.filter((other) =>
    cluster === undefined ? other === resource : clusterOf(other) === cluster,
  );
  const changes = loaded.data.changes.filter((entry) => nodes.some((node) => isChangeOf(entry, node)));
  return { ...loaded, data: { ...loaded.data, changes } };
}

function historySections(context: ViewContext, queue: QueueIdentity): Content {
  const changes = whenLoaded(changesOf(context, queue), ({ changes, missingPeers }) => [
    missingPeersView(missingPeers, "changes", context.nowMs),
    changes.length > 0
      ? changeList(context, changes, 10)
      : element("div.card", emptyText("No change to this queue has been recorded.")),
  ]);
  const { vhost, name, cluster, broker } = queue;
  return [
    section("changes", "Changes", changes),
    section(
      "incidents",
      "Incidents",
      incidentList(context, { vhost, queue: name, cluster, broker: cluster ? undefined : broker }, 10),
    ),
  ];
}

function clientSections(context: ViewContext, { data, error }: Loaded<MarkedClients>): Content {
  if (!data) {
    const hint = error?.hint && note(prose(asSentence(error.hint)));
    const text = error ? sentence(asSentence(error.message)) : "Asking the broker…";
    return section("consumers", "Consumers", element("div.card", element("div.none", text, hint)));
  }
  const { consumers, publishers, notes, timeMs } = data;
  const nameCell = (client: QueueClient & { isCulprit?: boolean }): Content => [
    element("div", name(client.name), client.isCulprit && [" ", badge("warning", "culprit")]),
    note(clientDetails(client)),
  ];
  const keyOf = ({ name, address }: QueueClient): unknown => [name, address];
  const [someConsumers, somePublishers] = [
    consumers.slice(0, shownCount(context, "consumers", SHOWN_CLIENTS)),
    publishers.slice(0, shownCount(context, "publishers", SHOWN_CLIENTS)),
  ];
  const consumerTable = table(
    [
      ["Connection", nameCell, "wide"],
      ["Holds", ({ unacked }) => whole(unacked), "number"],
      ["Prefetch", ({ prefetch }) => (prefetch === 0 ? "no limit" : whole(prefetch)), "number"],
      ["Delivered", ({ deliver_rate }) => perSecond(deliver_rate), "number"],
      ["Acknowledged", ({ ack_rate }) => perSecond(ack_rate), "number"],
    ],
    someConsumers,
    keyOf,
  );
  const publisherTable = table(
    [
      ["Connection", nameCell, "wide"],
      [
        "Exchange",
        ({ exchanges = [] }) => dotted(...exchanges.map((exchange) => (exchange ? name(exchange) : "default"))),
        "text",
      ],
      ["Publishes", ({ publish_rate }) => perSecond(publish_rate), "number"],
    ],
    somePublishers,
    keyOf,
  );
  const title = (text: string, count: number): Content => [
    `${text} `,
    element("span.quiet", counted(count, "connection")),
  ];
  return [
    section(
      "consumers",
      title("Consumers", consumers.length),
      [
        element(
          "div.card",
          consumers.length > 0 ? consumerTable : emptyText("The broker lists no consumer of this queue."),
        ),
        showMore("consumers", someConsumers.length, consumers.length),
      ],
      `Read ${ago(context.nowMs, timeMs)}`,
    ),
    publishers.length > 0 &&
      section("publishers", title("Publishers", publishers.length), [
        element("div.card", publisherTable),
        showMore("publishers", somePublishers.length, publishers.length),
      ]),
    notes.map((text) => element("p.extent.quiet", prose(text))),
  ];
}

function settingsView({ resources }: ViewContext, queue: QueueDetail): HTMLElement {
  const { team, limits, setup, usage, idleSeconds = 0, rates } = queue;
  const isLimited = limits?.maxLength !== undefined || limits?.maxBytes !== undefined;
  // RabbitMQ names a replica by its Erlang node name. The page shows the `node` name from the gateway's configuration
  // instead, as it does everywhere else.
  const nodeOf = (member: string): string =>
    resources.find((each) => each.nodeName === member && clusterOf(each) === queue.cluster)?.node ?? member;
  const others = setup?.members?.filter((member) => member !== setup.leader) ?? [];
  const bindings = setup?.bindings.map(({ source, routingKey }) =>
    element(
      "div",
      source === undefined ? name(routingKey) : [name(source), routingKey && [" with key ", name(routingKey)]],
    ),
  );
  return element(
    "div.card",
    facts([
      ["Owner", team ? ["Team ", name(team)] : prose("None. Name a team under `owners`.")],
      ["Type", setup?.type],
      ["Use", USAGE_TEXTS[usage ?? ""]],
      ["Policy", setup?.policy && name(setup.policy)],
      ["Limits", !limits && "Not known, because the queue's settings have not been read from the management API."],
      [
        limits?.maxBytes === undefined ? "Length limit" : "Size limit",
        limits &&
          (isLimited
            ? dotted(
                limits.maxLength !== undefined && counted(limits.maxLength, "message"),
                limits.maxBytes !== undefined && bytes(limits.maxBytes),
              )
            : "None"),
      ],
      ["When full", isLimited && (limits?.refusesWhenFull ? "Refuses new messages" : "Pushes out the oldest")],
      ["Message TTL", limits && (limits.messageTtlSeconds === undefined ? "None" : ttlText(limits.messageTtlSeconds))],
      ["Delivery limit", limits?.deliveryLimit !== undefined && whole(limits.deliveryLimit)],
      ["Dead letters", deadLettersView(queue)],
      ["Redelivered", Boolean(rates.redelivered) && perSecond(rates.redelivered)],
      ["Idle for", idleSeconds >= 60 && elapsedSeconds(idleSeconds)],
      ["Leader", others.length > 0 && setup?.leader && nodeOf(setup.leader)],
      ["Replicas", others.map(nodeOf).join(", ")],
      [
        "Bindings",
        setup &&
          setup.bindingCount > 0 && [
            bindings,
            setup.bindingCount > setup.bindings.length &&
              note(`and ${whole(setup.bindingCount - setup.bindings.length)} more`),
          ],
      ],
    ]),
  );
}

/** Writes a TTL in the largest unit that divides it evenly. A TTL is a configured value, so it must not be rounded. */
function ttlText(seconds: number): string {
  const ms = Math.round(seconds * 1000);
  const [unit, size] = (
    [
      ["d", 86_400_000],
      ["h", 3_600_000],
      ["min", 60_000],
      ["s", 1000],
    ] as const
  ).find(([, size]) => ms > 0 && ms % size === 0) ?? ["ms", 1];
  return `${whole(ms / size)} ${unit}`;
}

function deadLettersView({ limits, setup, vhost, cluster, broker }: QueueDetail): Content {
  const exchange = setup?.deadLetterExchange;
  const through = exchange && note("through exchange ", name(exchange));
  const targets =
    setup?.deadLetterQueues.map((target) =>
      link(queueLink("", { vhost, name: target, cluster, broker }), name(target)),
    ) ?? [];
  if (targets.length > 0) return [dotted(...targets), through];
  if (!limits) return undefined;
  const texts = {
    none: "Dropped, since there is no target",
    present: "Kept",
    missing: badge("warning", "Routed to no queue"),
  };
  return [texts[limits.deadLetterTarget], through];
}
