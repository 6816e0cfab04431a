/** Synthetic replies about queues, clients and VPNs. Those for queues are as long as a real broker's. */
import { LOSSES, REPLAYS, sum, thresholds } from "./node-replies.js";
import type { Client, Queue, Rates, State, Traffic, Vpn } from "./state.js";
import { each, type Xml } from "./xml.js";

const MB = 2 ** 20;
const roundedMb = (bytes: number): number => Number((bytes / MB).toPrecision(6));

/** The eight rate fields, summed over some objects. */
function rateFields(objects: readonly { rates: Rates }[]): Xml {
  const fields: Xml = {};
  const add = (name: string, key: Exclude<keyof Rates, "average">, average: boolean) =>
    (fields[name] = Math.round(
      sum(objects, ({ rates }) => (average ? rates.average?.[key] : undefined) ?? rates[key] ?? 0),
    ));
  for (const [window, per] of [
    ["current", "second"],
    ["average", "minute"],
  ]) {
    for (const way of ["ingress", "egress"] as const) {
      add(`${window}-${way}-byte-rate-per-${per}`, `${way}Bytes`, window === "average");
      add(`${window}-${way}-rate-per-${per}`, way, window === "average");
    }
  }
  return fields;
}

export const endpointRates = (endpoints: readonly Queue[]): Xml => ({ "qendpt-data-rates": rateFields(endpoints) });

const ENDPOINT_SETTINGS = {
  durable: true,
  "endpt-id": 2100,
  type: "Primary",
  ...each("ingress-config-status egress-config-status", "Up"),
  "access-type": "non-exclusive",
  owner: "",
  "created-by-mgmt": "Yes",
  "others-permission": "Consume (1100)",
  ...each("respect-message-priority respect-ttl reject-low-priority-msg egress-selector-present", "No"),
  ...each(
    "reject-msg-to-sender-on-discard reject-msg-to-sender-on-discard-including-when-shutdown consumer-ack-propagation",
    "Yes",
  ),
  "bind-time-forwarding-mode": "Store-And-Forward",
  "low-priority-msg-congestion-state": "Disabled",
  "dead-message-queue": "#DEAD_MSG_QUEUE",
  ...each(
    "max-ttl total-acked-msgs-in-progress max-redelivery reject-low-priority-msg-limit topic-subscription-count oldest-msg-id newest-msg-id",
  ),
  ...each("max-delivered-unacked-msgs-per-flow max-message-size max-bind-count", 10_000),
  ...each("bind-count-threshold-high-percentage bind-count-threshold-high-clear-percentage", 80),
};

const CONSUMER = {
  "is-active": "Active-Consumer",
  "deliver-from": "input stream",
  "status-updates": "Not Requested",
  ...each("no-local-delivery request-redelivery", "No"),
  "egress-selector": "",
  "window-size": 255,
  ...each("connect-time activation-time", "2027-01-01 00:00:00 UTC"),
  ...each("connect-time-seconds activation-time-seconds", 1_798_761_600),
  ...each("flow-id last-msg-id-delivered", 7),
};

export function endpointDetail(state: State, queue: Queue): Xml {
  const { name, vpn, depth, unacked, bytes, quotaMb, consumers, flows, topics, info } = queue;
  queue.peakBytes = Math.max(queue.peakBytes, bytes);
  return {
    name,
    info: {
      "message-vpn": vpn,
      ...ENDPOINT_SETTINGS,
      quota: quotaMb,
      "num-messages-spooled": depth,
      "current-spool-usage-in-mb": roundedMb(bytes),
      "high-water-mark-in-mb": roundedMb(queue.peakBytes),
      "current-spool-usage-in-bytes": bytes,
      "high-water-mark-in-bytes": queue.peakBytes,
      "total-delivered-unacked-msgs": unacked,
      "bind-count": consumers,
      "topic-subscription-count": topics.length,
      "network-topic": `#P2P/QUE/${name}`,
      clients: flows.length > 0 ? { client: flows.map(({ client }) => ({ name: client, ...CONSUMER })) } : undefined,
      event: { "event-thresholds": thresholds(state, "bind-count spool-usage reject-low-priority-msg-limit") },
      ...info,
    },
  };
}

const ENDPOINT_STATS = {
  ...each(`last-message-id-spooled low-message-id-ack-received high-message-id-ack-received messages-redelivered
    spool-usage-exceeded max-message-size-exceeded spool-shutdown-discard user-profile-deny-guaranteed
    no-local-delivery-discard destination-group-error low-priority-msg-congestion-discard ${LOSSES}
    total-bytes-spooled total-messages-spooled`),
  "replication-stats": {
    active: each("ack-prop-msgs-tx"),
    standby: each("msgs-rx-from-active msgs-acked-via-ack-prop ack-prop-msgs-rx"),
  },
  "replay-stats": each(REPLAYS),
  "bind-stats": each(`bind-requests bind-responses ok-response fail-already-bound fail-exceeded-clients fail-shutdown
    fail-invalid-selector fail-other`),
};

const SUMMARY_FIELDS = `message-vpn durable type num-messages-spooled current-spool-usage-in-mb high-water-mark-in-mb
  bind-count ingress-config-status egress-config-status access-type egress-selector-present topic-subscription-count`;

/** The short listing, which has the fields of a recorded `show queue *`. */
export function endpointSummary(state: State, queue: Queue): Xml {
  const info = endpointDetail(state, queue).info as Xml;
  return {
    name: queue.name,
    info: Object.fromEntries(SUMMARY_FIELDS.split(/\s+/).map((field) => [field, info[field]])),
  };
}

export function endpointSubscriptions({ name, vpn, topics }: Queue): Xml {
  const subscription = topics.map((topic) => ({ creator: "Management", topic }));
  return { name, info: { "message-vpn": vpn }, subscriptions: { subscription } };
}

/** The counters of a queue. Every message that has left it counts as acknowledged, unless `stats` says otherwise. */
export function endpointCounters({ spooled, depth, stats }: Queue): Xml {
  const acknowledged = each("high-message-id-ack-received low-message-id-ack-received", Math.max(0, spooled - depth));
  return { ...ENDPOINT_STATS, ...acknowledged, "total-messages-spooled": spooled, ...stats };
}

export function endpointStats(queue: Queue): Xml {
  const stats = { "message-spool-stats": endpointCounters(queue) };
  return { name: queue.name, info: { "message-vpn": queue.vpn }, stats };
}

const bothWays = (stems: string) => stems.replace(/\S+/g, "$&-received $&-sent");
const UNCOUNTED = each(`${bothWays(`client-persistent-messages client-non-persistent-messages client-direct-messages
  client-control-messages login-msgs update-msgs keepalive-msgs add-subscription-msgs remove-subscription-msgs
  client-persistent-bytes client-non-persistent-bytes client-direct-bytes client-control-bytes`)} large-messages-received
  dto-messages-received denied-duplicate-clients already-exists-msgs-sent not-enough-space-msgs-sent max-exceeded-msgs-sent
  parse-error-on-add-msgs-sent denied-subscribe-topic-acl denied-subscribe-topic-reserved not-found-msgs-sent
  parse-error-on-remove-msgs-sent`);

export function trafficStats(subject: Traffic): Xml {
  const discards = (way: "ingress" | "egress", names: string) => {
    const given = subject[`${way}Discards`];
    return { [`total-${way}-discards`]: sum(Object.values(given), Number), ...each(names), ...given };
  };
  return {
    ...UNCOUNTED,
    ...each("total-client-messages-received client-data-messages-received", subject.received),
    ...each("total-client-messages-sent client-data-messages-sent", subject.sent),
    ...each("total-client-bytes-received client-data-bytes-received", subject.receivedBytes),
    ...each("total-client-bytes-sent client-data-bytes-sent", subject.sentBytes),
    ...rateFields([subject]),
    "ingress-discards": discards(
      "ingress",
      "no-subscription-match topic-parse-error parse-error msg-too-big ttl-exceeded publish-topic-acl msg-spool-discards",
    ),
    "egress-discards": discards(
      "egress",
      "transmit-congestion message-elided client-not-connected msg-spool-egress-discards",
    ),
  };
}

const CONNECTION = {
  protocol: "tcp",
  ...each("receive-queue-bytes receive-queue-segments send-queue-segments"),
  "send-queue-bytes": 512,
  ...each("local-address foreign-address", "192.0.2.1:55555"),
  state: "ESTABLISHED",
  ...each(`maximum-segment-size bytes-sent-32bits bytes-received-32bits retransmit-time-ms round-trip-time-smooth-ns
    round-trip-time-minimum-us round-trip-time-variance-us advertised-window-size transmit-window-size
    bandwidth-window-size congestion-window-size slow-start-threshold-size segments-received-out-of-order
    timed-retransmits connection-uptime-s blocked-cycles-percent`),
  "round-trip-time-smooth-us": 250,
  "fast-retransmits": 3,
  interface: "intf0",
};

export function clientReply(state: State, client: Client, asked: Xml): Xml {
  const buffer = (priority: string): Xml => ({
    "queue-priority": priority,
    ...each("length-msgs length-work high-water-mark-work discards-msgs delivered-msgs"),
    "max-work": 20_000,
    ...(priority === "D-1" ? client.buffer : {}),
  });
  const bound = () =>
    state.queues.flatMap(({ name, flows }) =>
      flows.filter((flow) => flow.client === client.name).map(({ unacked }) => ({ name, unacked })),
    );
  const views: Record<string, () => Xml> = {
    queues: () => ({ "client-queue": ["C-1", "D-1", "D-2", "D-3", "G-1"].map(buffer) }),
    stats: () => ({ stats: trafficStats(client) }),
    connections: () => ({ connection: CONNECTION }),
    egress: () => {
      const flow = bound().map(({ name }, id) => ({ "flow-id": id, name, "bind-time-seconds": 1_798_761_600 }));
      return { "message-spool": { "flows-to-client": { flow } } };
    },
    "message-spool-stats": () => {
      const egress = bound().map(({ unacked }, id) => ({
        "flow-id": id,
        "window-size": 255,
        "used-window": 1,
        "unacked-messages": unacked,
      }));
      const ingress = {
        "flow-id": 0,
        "qendpt-over-quota": 2,
        "window-size": 50,
        "guaranteed-messages": client.received,
      };
      return {
        "message-spool-stats": {
          "egress-flow-stats": { "egress-flow-stat": egress },
          "ingress-flow-stats": { "ingress-flow-stat": ingress },
        },
      };
    },
  };
  return {
    "client-address": client.address,
    name: client.name,
    "num-subscriptions": 2,
    "message-vpn": client.vpn,
    "uptime-seconds": "detail" in asked ? client.uptimeSeconds : undefined,
    "slow-subscriber": client.slow,
    "client-username": client.username,
    ...Object.entries(views).find(([view]) => view in asked)?.[1](),
  };
}

/** A client whose name starts with `mqtt` has a session. */
export function mqttSession({ name, vpn, username, uptimeSeconds }: Client): Xml {
  const uptime = { ...each("days hours mins secs"), "total-secs": uptimeSeconds };
  return {
    "client-id": name,
    "message-vpn": vpn,
    owner: username,
    enabled: "Yes",
    durable: true,
    clean: "No",
    uptime,
    "num-subscriptions": 4,
  };
}

export function clientProfile({ name }: Vpn): Xml {
  return { name: "default", "message-vpn": name, "num-users": 1, "max-connections-per-client-username": 100 };
}

export function replayLog({ name, vpn, depth, bytes, quotaMb }: Queue): Xml {
  const usage = { "messages-logged": depth, "log-usage-mb": bytes / MB, "log-usage-bytes": bytes, "quota-mb": quotaMb };
  return { name, "message-vpn": vpn, ...usage, ...each("ingress-config-status egress-config-status", "Up") };
}

export function vpnReply(state: State, vpn: Vpn, withStats: boolean): Xml {
  const rates = ["ingress-message-rate", "egress-message-rate"].map((name) => ({
    name,
    "set-value": 4e6,
    "clear-value": 3e6,
  }));
  const events = {
    "large-message-threshold": 1024,
    "event-log-tag": "",
    "publish-topic-format": each("smf mqtt", false),
    ...each("client message-vpn subscription".replace(/\S+/g, "publish-$&-event-messages-enabled"), false),
    "event-thresholds": [...thresholds(state, "connections subscriptions"), ...rates],
  };
  return {
    name: vpn.name,
    enabled: vpn.enabled,
    "local-status": !vpn.enabled || !vpn.up ? "Down" : vpn.replication?.role === "standby" ? "Standby" : "Up",
    "down-reason": !vpn.enabled ? "Message VPN Disabled" : vpn.up ? undefined : "Synthetic fault",
    connections: state.clients.filter((client) => client.vpn === vpn.name).length,
    "max-connections": 1000,
    ...(withStats ? { stats: trafficStats(vpn) } : { "event-configuration": events }),
  };
}

export function endpointsOf(state: State, vpnName: string): Queue[] {
  return [...state.queues, ...state.topicEndpoints].filter(({ vpn }) => vpn === vpnName);
}

export function vpnSpool(state: State, { name, quotaMb, spool }: Vpn): Xml {
  const endpoints = endpointsOf(state, name);
  const bytes = sum(endpoints, (endpoint) => endpoint.bytes);
  return {
    name,
    ...each("num-queues current-queues-and-topic-endpoints", endpoints.length),
    ...each("num-topic-endpoints num-sequenced-topics current-ingress-flows"),
    "current-messages-spooled": sum(endpoints, ({ depth }) => depth),
    "current-spool-usage-mb": bytes / MB,
    "current-spool-usage-bytes": bytes,
    "maximum-spool-usage-mb": quotaMb,
    "current-egress-flows": sum(endpoints, ({ consumers }) => consumers),
    ...each("maximum-queues-and-topic-endpoints maximum-egress-flows maximum-ingress-flows", 16_000),
    "event-configuration": {
      "event-thresholds": thresholds(state, "spool-usage ingress-flows egress-flows endpoints"),
    },
    ...spool,
  };
}
