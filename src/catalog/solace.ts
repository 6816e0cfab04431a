/** The metrics that only Solace has. The SEMP fields that feed them are in sources/solace/mapping/. */
import type { Metric } from "../model/metric.js";
import { counter, gauge } from "./broker.js";

const MESSAGES = "{message}";
const VPN = ["vhost"];
const QUEUE = ["vhost", "queue", "queue_type"];
const CLIENT = ["vhost", "client", "client_username"];
const LINK = ["kind", "link", "vhost"];
const FLOW = [...CLIENT, "subject"];
const SUBJECT = { labels: ["vhost", "subject"] };
const SENSOR = { labels: ["slot", "subject"] };
const BUFFER = { labels: [...CLIENT, "priority"] };

/** Messages and bytes a second, over the last second and over the last minute. */
export type Rates = Readonly<Record<"messages" | "bytes" | "averageMessages" | "averageBytes", Metric>>;

function rates(prefix: string, subject: string, own: readonly string[]): Rates {
  const labels = [...own, "direction"];
  const rate = (name: string, unit: string, what: string, window: string): Metric =>
    gauge(`${prefix}.${name}`, unit, `${what} a second for ${subject}, over the last ${window}.`, { labels });
  return {
    messages: rate("message_rate", "{message}/s", "Messages", "second"),
    bytes: rate("data_rate", "By/s", "Bytes", "second"),
    averageMessages: rate("message_rate.average", "{message}/s", "Messages", "minute"),
    averageBytes: rate("data_rate.average", "By/s", "Bytes", "minute"),
  };
}

/** The metrics that the broker has at three levels: for one client, for a VPN's clients and for all clients. */
export type Traffic = Readonly<Record<"messages" | "bytes" | "dataBytes" | "discarded", Metric> & { rates: Rates }>;

function traffic(prefix: string, subject: string, own: readonly string[], since: Metric["since"]): Traffic {
  const extras = { labels: [...own, "direction"], since };
  return {
    rates: rates(prefix, subject, own),
    messages: counter(`${prefix}.messages`, MESSAGES, `Messages of ${subject}, control messages included.`, extras),
    bytes: counter(`${prefix}.io`, "By", `Bytes of ${subject}, control messages included.`, extras),
    dataBytes: counter(`${prefix}.data.io`, "By", `Bytes of the application messages of ${subject}.`, extras),
    discarded: counter(`${prefix}.discarded`, MESSAGES, `Messages of ${subject} dropped for any reason.`, extras),
  };
}

function ofObject(name: string, unit: string, help: string, labels: readonly string[]): Metric {
  return counter(name, unit, help, { labels, since: "object" });
}

function health(name: string, help: string, ...labels: string[]): Metric {
  return gauge(name, "", help, { labels });
}

/** The metrics that the broker has both for a REST delivery point and for each of its consumers. */
export type Posts = Readonly<Record<"requests" | "outstanding" | "outcomes" | "bytes", Metric>>;

function posts(prefix: string, subject: string, labels: readonly string[]): Posts {
  const [REQUESTS, outcomes] = ["{request}", "`success`, `error`, `timeout` or `closed`"];
  return {
    requests: ofObject(`${prefix}.requests`, REQUESTS, `HTTP requests sent for ${subject}.`, labels),
    outstanding: gauge(`${prefix}.outstanding`, REQUESTS, "Those that wait for an answer.", { labels }),
    outcomes: ofObject(`${prefix}.outcomes`, REQUESTS, `Those that ended: ${outcomes}.`, [...labels, "outcome"]),
    bytes: ofObject(`${prefix}.io`, "By", "Bytes of those requests and of their answers.", [...labels, "direction"]),
  };
}

export const solace = {
  redundancyEnabled: health("solace.redundancy.enabled", "1 if redundancy is turned on."),
  redundancyUp: health("solace.redundancy.up", "1 if the node could fail over. Absent on a standalone node."),
  mateLinkUp: health(
    "solace.mate_link.up",
    "1 if the `link` to the mate is up, and if the mate's `hello` arrives. Absent on a standalone or monitor node.",
    "signal",
  ),
  configSyncEnabled: health("solace.config_sync.enabled", "1 if config-sync is turned on."),
  configSyncUp: health("solace.config_sync.up", "1 if config-sync works. Absent while it is turned off."),
  tableInSync: health(
    "solace.config_sync.table.in_sync",
    "1 if the table of the router, or of the VPN, is the same as the mate's. Absent while config-sync is not set up for it.",
    ...VPN,
  ),
  tableStateAge: gauge("solace.config_sync.table.state_age", "s", "Time since its state changed.", { labels: VPN }),

  spoolState: health("solace.spool.state", "1, with the spool's state, such as `AD-Active` or `AD-Standby`.", "state"),
  spoolUp: health("solace.spool.up", "1 if the spool is active or ready to take over. Absent while it is turned off."),
  spoolOnDiskArray: health("solace.spool.disk_array", "1 if the spool is on an external disk array."),
  spoolDatapathUp: health("solace.spool.datapath.up", "1 if the spool's owner carries guaranteed messages."),
  spoolSynchronized: health("solace.spool.synchronized", "1 if the spool's owner is in step with its mate."),
  spoolQuota: gauge("solace.spool.quota", "By", "The most that the spool may hold."),
  spoolFlows: gauge("solace.spool.flows", "{flow}", "Guaranteed flows.", { labels: ["direction"] }),
  topicEndpoints: gauge("solace.topic_endpoints", "{endpoint}", "Topic endpoints in the spool."),
  spoolTraffic: counter("solace.endpoints.messages", MESSAGES, "Guaranteed messages into and out of the spool.", {
    labels: ["direction"],
  }),
  spoolDiscarded: counter("solace.spool.egress.discarded", MESSAGES, "Spooled messages dropped for any reason."),
  spoolRefused: counter("solace.spool.refused", MESSAGES, "Guaranteed messages that the spool did not take in.", {
    labels: ["reason"],
  }),

  allClients: traffic("solace.clients", "all clients", [], "service"),
  allEndpointRates: rates("solace.endpoints", "all queues and topic endpoints", []),

  vpnUp: health("solace.vpn.up", "1 if the VPN is up. Absent while it is turned off or stands by.", ...VPN),
  vpnEnabled: health("solace.vpn.enabled", "1 if the VPN is turned on.", ...VPN),
  vpnConnections: gauge("solace.vpn.connections", "{connection}", "The VPN's connections.", { labels: VPN }),
  vpnSubscriptions: gauge("solace.vpn.subscriptions", "{subscription}", "Unique `local` and `remote` subscriptions.", {
    labels: [...VPN, "kind"],
  }),
  unmatchedTopic: gauge(
    "solace.unmatched_topic",
    MESSAGES,
    "How often the topic is among the broker's latest 1,000 messages that matched no subscription.",
    { labels: [...VPN, "solace_topic"] },
  ),
  vpnClients: traffic("solace.vpn.clients", "the VPN's clients", VPN, "object"),
  vpnDataMessages: ofObject("solace.vpn.clients.data.messages", MESSAGES, "The VPN's application messages.", [
    ...VPN,
    "direction",
  ]),
  vpnDiscards: ofObject("solace.vpn.clients.discards", MESSAGES, "The VPN's dropped messages, by reason.", [
    ...VPN,
    "direction",
    "reason",
  ]),
  vpnSlowClients: gauge("solace.vpn.clients.slow", "{client}", "Slow subscribers, exported singly or not.", {
    labels: VPN,
  }),
  vpnOmittedClients: gauge("solace.vpn.clients.omitted", "{client}", "Clients that `clients.max` left out.", {
    labels: VPN,
  }),
  vpnEndpointRates: rates("solace.vpn.endpoints", "the VPN's queues and topic endpoints", VPN),
  vpnSpoolTraffic: ofObject("solace.vpn.endpoints.messages", MESSAGES, "The VPN's guaranteed messages.", [
    ...VPN,
    "direction",
  ]),
  vpnSpoolDiscards: ofObject(
    "solace.vpn.spool.discards",
    MESSAGES,
    "The VPN's spooled messages that expired or were deleted.",
    [...VPN, "reason"],
  ),
  vpnSpoolMessages: gauge("solace.vpn.spool.messages", MESSAGES, "The VPN's spooled messages.", { labels: VPN }),
  vpnSpoolUsage: gauge("solace.vpn.spool.usage", "By", "The VPN's spooled bytes.", { labels: VPN }),
  vpnSpoolQuota: gauge("solace.vpn.spool.quota", "By", "The most that the VPN may spool.", { labels: VPN }),

  queueRates: rates("solace.queue", "the queue", QUEUE),
  queueUsage: gauge("solace.queue.spool.usage", "By", "Bytes in the queue.", { labels: QUEUE }),
  queuePeak: gauge("solace.queue.spool.peak", "By", "The most bytes that the queue has held.", { labels: QUEUE }),
  queueQuota: gauge("solace.queue.spool.quota", "By", "The queue's quota; 0 if it has none.", { labels: QUEUE }),
  queueSpooled: ofObject("solace.queue.spooled", "By", "Bytes put into the queue.", QUEUE),
  queueDiscarded: ofObject("solace.queue.discarded", MESSAGES, "Messages refused or dropped for any reason.", QUEUE),
  queueDiscards: ofObject(
    "solace.queue.discards",
    MESSAGES,
    "Messages that the queue refused or dropped, by reason. A reason appears with its first message.",
    [...QUEUE, "direction", "reason"],
  ),
  queueLost: ofObject(
    "solace.queue.lost",
    MESSAGES,
    "Messages refused without telling the sender. Only for a queue that is set to do so.",
    QUEUE,
  ),
  queueDeadLettered: ofObject(
    "solace.queue.dead_lettered",
    MESSAGES,
    "Messages moved to the dead message queue: `expired` or `delivery_limit`.",
    [...QUEUE, "reason"],
  ),

  client: traffic("solace.client", "the client", CLIENT, "object"),
  clientDataMessages: ofObject("solace.client.data.messages", MESSAGES, "The client's application messages.", [
    ...CLIENT,
    "direction",
  ]),
  clientDiscards: ofObject(
    "solace.client.discards",
    MESSAGES,
    "The client's dropped messages, by reason. A reason appears with its first message.",
    [...CLIENT, "direction", "reason"],
  ),
  clientSlow: health("solace.client.slow", "1 if the broker marks the client as a slow subscriber.", ...CLIENT),
  bufferMessages: gauge("solace.client.buffer.messages", MESSAGES, "Messages in an egress buffer.", BUFFER),
  bufferUsage: gauge("solace.client.buffer.usage", "By", "Space in use in an egress buffer.", BUFFER),
  bufferPeak: gauge("solace.client.buffer.peak", "By", "The most space that an egress buffer has used.", BUFFER),
  bufferSize: gauge("solace.client.buffer.size", "By", "The size of an egress buffer.", BUFFER),
  bufferDiscarded: ofObject("solace.client.buffer.discarded", MESSAGES, "Dropped from a full buffer.", BUFFER.labels),
  bufferDelivered: ofObject("solace.client.buffer.delivered", MESSAGES, "Sent from a buffer.", BUFFER.labels),
  clientSubscriptions: gauge("solace.client.subscriptions", "{subscription}", "The client's subscriptions.", {
    labels: CLIENT,
  }),
  clientBound: gauge("solace.client.bound_at", "s", "When the client bound to the endpoint in `subject`.", {
    labels: FLOW,
  }),
  connectionQueued: gauge("solace.client.tcp.queued", "By", "Bytes in the connection's TCP queues.", {
    labels: [...CLIENT, "direction"],
  }),
  connectionRoundTrip: gauge("solace.client.tcp.round_trip", "s", "The smoothed round trip.", { labels: CLIENT }),
  connectionWindow: gauge("solace.client.tcp.window", "By", "The `advertised`, `transmit` and `congestion` windows.", {
    labels: [...CLIENT, "kind"],
  }),
  connectionOutOfOrder: ofObject("solace.client.tcp.out_of_order", "{segment}", "Received out of order.", CLIENT),
  connectionRetransmits: ofObject("solace.client.tcp.retransmits", "{segment}", "`fast` and `timed` retransmits.", [
    ...CLIENT,
    "kind",
  ]),
  flowMessages: ofObject(
    "solace.client.flow.messages",
    MESSAGES,
    "Messages published or acknowledged on the flow whose id is `subject`.",
    [...FLOW, "direction"],
  ),
  flowWindow: gauge("solace.client.flow.window", MESSAGES, "The flow's window.", { labels: [...FLOW, "direction"] }),
  flowWindowUsed: gauge("solace.client.flow.window.used", MESSAGES, "How much of it is in use.", { labels: FLOW }),
  flowWindowClosed: ofObject("solace.client.flow.window.closed", "{event}", "How often it was full.", FLOW),
  flowUnacked: gauge("solace.client.flow.unacked", MESSAGES, "Sent and not acknowledged.", { labels: FLOW }),
  flowRedelivered: ofObject("solace.client.flow.redelivered", MESSAGES, "Delivered again.", FLOW),
  flowRetransmitted: ofObject("solace.client.flow.retransmitted", MESSAGES, "Sent again by the transport.", FLOW),
  flowRefused: ofObject("solace.client.flow.refused", MESSAGES, "Published and not spooled.", [...FLOW, "reason"]),
  mqttEnabled: health("solace.mqtt_session.enabled", "1 if the MQTT session is turned on.", ...CLIENT),
  mqttClean: health("solace.mqtt_session.clean", "1 if it is a clean session.", ...CLIENT),
  mqttDurable: health("solace.mqtt_session.durable", "1 if it outlives its connection.", ...CLIENT),
  mqttSubscriptions: gauge("solace.mqtt_session.subscriptions", "{subscription}", "Its subscriptions.", {
    labels: CLIENT,
  }),
  mqttUptime: gauge("solace.mqtt_session.uptime", "s", "How long it has been up.", { labels: CLIENT }),
  profileUsers: gauge("solace.client_profile.users", "{user}", "Users of the client profile in `subject`.", SUBJECT),
  profileMaximum: gauge("solace.client_profile.maximum", "{object}", "What the profile allows, by `limit`.", {
    labels: [...SUBJECT.labels, "limit"],
  }),

  replayMessages: gauge("solace.replay_log.messages", MESSAGES, "Messages in the replay log in `subject`.", SUBJECT),
  replayUsage: gauge("solace.replay_log.usage", "By", "Bytes in it. A full log trims its oldest.", SUBJECT),
  replayQuota: gauge("solace.replay_log.quota", "By", "The most that it holds.", SUBJECT),
  replayEnabled: health(
    "solace.replay_log.enabled",
    "1 if it logs messages (`ingress`), and if it replays them (`egress`).",
    ...SUBJECT.labels,
    "direction",
  ),

  linkEnabled: health("solace.link.enabled", "1 if the link is turned on.", ...LINK),
  linkComplete: health(
    "solace.link.complete",
    "1 if a link that is up has all of a part: its `queue`, `channels`, `consumers`, `bindings` or `sync` replication.",
    ...LINK,
    "part",
  ),
  linkParts: gauge("solace.link.parts", "{part}", "A link's parts that are `configured`, and those that are `up`.", {
    labels: [...LINK, "part", "state"],
  }),
  linkPeerUp: health("solace.link.peer.up", "1 if the bridge is connected to this remote VPN.", ...LINK, "peer"),
  linkPeerBound: health("solace.link.peer.bound", "1 if it is bound to that VPN's queue.", ...LINK, "peer"),
  linkUptime: gauge("solace.link.uptime", "s", "How long the link has been connected.", { labels: LINK }),
  linkSubscriptions: gauge("solace.link.subscriptions", "{subscription}", "Its subscriptions.", { labels: LINK }),
  linkSlow: health("solace.link.slow", "1 if the broker marks the link as a slow subscriber.", ...LINK),
  link: traffic("solace.link", "the link", LINK, "object"),
  linkDataMessages: ofObject(
    "solace.link.data.messages",
    MESSAGES,
    "The link's application messages, with `persistent`, `non_persistent` or `direct` in `subject`.",
    [...LINK, "direction", "subject"],
  ),
  linkDiscards: ofObject(
    "solace.link.discards",
    MESSAGES,
    "The link's dropped messages, by reason. A reason appears with its first message.",
    [...LINK, "direction", "reason"],
  ),
  bridges: gauge("solace.bridges", "{bridge}", "`local` and `remote` bridges of the node.", { labels: ["kind"] }),
  rdpBlocked: gauge("solace.rdp.blocked", "1", "The share of time that its connections were blocked.", {
    labels: LINK,
  }),
  rdp: posts("solace.rdp", "the REST delivery point", LINK),
  restConsumer: posts("solace.rest_consumer", "the REST consumer in `subject`", [...LINK, "subject"]),
  replicationActive: health("solace.vpn.replication.active", "1 at the active site, 0 at the standby site.", ...VPN),
  replicationSynchronous: health("solace.vpn.replication.sync", "1 if transactions replicate in sync.", ...VPN),
  replicationBridgeUp: health("solace.replication.config_sync.up", "1 if config-sync reaches the other site."),
  replicationMessages: counter("solace.replication.messages", MESSAGES, "Replication's messages, by `operation`.", {
    labels: ["operation"],
  }),
  replicationFallbacks: counter("solace.replication.fallbacks", "{event}", "Times that sync fell back to async."),
  replicationTransactions: counter("solace.replication.transactions", "{request}", "From the active site.", {
    labels: ["operation", "result"],
  }),

  interfaceEnabled: health("solace.interface.enabled", "1 if the network interface is turned on.", "port"),
  interfaceUp: health("solace.interface.up", "1 if it is up. Absent while it is turned off.", "port"),
  interfaceLinkDetected: health("solace.interface.link_detected", "1 if it has a signal.", "port"),
  interfaceComplete: health("solace.interface.complete", "1 if a link aggregation is up with all its members.", "port"),
  interfaceMembers: gauge(
    "solace.interface.members",
    "{port}",
    "`configured`, `available` and `operational` members.",
    {
      labels: ["port", "state"],
    },
  ),
  interfaceBytes: counter("solace.interface.io", "By", "Its bytes.", {
    labels: ["port", "direction"],
    since: "object",
  }),
  interfacePackets: ofObject("solace.interface.packets", "{packet}", "Its packets.", ["port", "direction"]),
  ntpReachable: health("solace.ntp.reachable", "1 if the appliance reaches its time server."),
  alarms: gauge("solace.alarms", "{alarm}", "Alarms that the appliance has raised."),
  sensorUp: health("solace.sensor.ok", "1 if the sensor in `subject` is within its bounds.", ...SENSOR.labels),
  sensorTemperature: gauge("solace.sensor.temperature", "Cel", "A temperature, or a margin to its limit.", SENSOR),
  sensorVoltage: gauge("solace.sensor.voltage", "V", "A voltage.", SENSOR),
  sensorFanSpeed: gauge("solace.sensor.fan_speed", "Hz", "A fan's revolutions a second.", SENSOR),
  powerModuleUp: health("solace.power_module.up", "1 if the power module works.", "slot"),
  powerRedundant: health("solace.power.redundant", "1 if as many power supplies work as are configured."),
  raidReloadRequired: health("solace.raid.reload_required", "1 if the RAID needs the appliance to restart."),
  bladeUp: health("solace.blade.up", "1 if the blade works.", "slot", "blade"),
  bladeFlashReady: health("solace.blade.flash.ready", "1 if the blade's flash card is ready.", "slot", "blade"),
  bladePowerUp: health("solace.blade.power.up", "1 if the blade's power module works.", "slot", "blade"),
  bladeMateLinkUp: health("solace.blade.mate_link.up", "1 if a mate link has a signal.", "slot", "blade", "port"),
  diskPathUp: health("solace.disk_path.up", "1 if a Fibre Channel port is online.", "slot", "port"),
  lunReady: health("solace.disk_array.ready", "1 if a LUN of the disk array is ready.", "slot", "lun"),
  powerSupplies: gauge("solace.power_supplies", "{supply}", "Power supplies that work."),
  diskUp: health("solace.disk.up", "1 if an internal disk is up. Absent while it is turned off.", "disk"),
  raidRedundant: health("solace.raid.redundant", "1 if the internal disks mirror each other."),
  storageSize: gauge("solace.storage.size", "By", "Size of a file system or volume.", { labels: ["disk"] }),
  storageUsed: gauge("solace.storage.used", "By", "Space in use on it.", { labels: ["disk"] }),
  storageAvailable: gauge("solace.storage.available", "By", "Free space on it.", { labels: ["disk"] }),
  latency: gauge(
    "solace.latency",
    "s",
    "The `current`, `average`, `minimum` and `maximum` latency of `disk`, `compute`, `network` and `mate_link`.",
    { labels: ["subject", "statistic"] },
  ),
  memorySize: gauge("solace.memory.size", "By", "Size of `physical` or `subscriptions` memory.", { labels: ["pool"] }),
  memoryUsed: gauge("solace.memory.used", "By", "Memory in use, the page cache included.", { labels: ["pool"] }),
  memoryCached: gauge("solace.memory.cached", "By", "Memory that the page cache holds.", { labels: ["pool"] }),
} as const;

const hidden = (name: string, help: string): Metric => ({ ...gauge(`solace.input.${name}`, "", help), hidden: true });

/** Facts that one of the source's endpoints commits for another to read. They are not exported. */
export const solaceInputs = {
  vpnStandby: hidden("vpn_standby", "1 for each VPN that is the standby of a replicated pair."),
  subscriptions: hidden("subscriptions", "The number of topic subscriptions of all queues."),
};

/**
 * The broker's own queues that need special treatment, as globs. Other queues whose names start with `#` are checked
 * like an application's.
 */
export const internalQueues = {
  /** A replay log is listed as two queues, which are always shut down and whose messages have no consumer. */
  replay: ["#REPLAY_LOG_*", "#REPLAY_TOPICS_*"],
  /** Config-sync queues for one node of a pair normally hold thousands of messages with no consumer. */
  configSync: ["#CFGSYNC/*"],
  /** The partitions of a queue. Their messages and consumers are already counted in the partitioned queue. */
  partitions: ["#pq/*"],
  /**
   * These queues wait for an MQTT client that is away, or for an operator. Having no consumer is normal, and only their
   * growth is a fault.
   */
  unread: ["#mqtt/*", "#DEAD_MSG_QUEUE"],
};
