/** The metrics that only Solace has. Which fields feed them is in the tables that ../solace.ts lists. */
import type { Metric } from "../model/metric.js";
import { counter, gauge } from "./broker.js";

const MESSAGES = "{message}";
const VPN = ["vhost"];
const QUEUE = ["vhost", "queue", "queue_type"];
const CLIENT = ["vhost", "client", "client_username"];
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

/** What the broker counts alike for one client, for a VPN's clients and for all clients. */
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

  vpnUp: health("solace.vpn.up", "1 if the VPN is up. Absent while it is turned off.", ...VPN),
  vpnEnabled: health("solace.vpn.enabled", "1 if the VPN is turned on.", ...VPN),
  vpnConnections: gauge("solace.vpn.connections", "{connection}", "The VPN's connections.", { labels: VPN }),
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
