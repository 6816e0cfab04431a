/**
 * Answers one SEMP v1 request from the simulator's state, including paging and the refusals that have HTTP status 200.
 */
import * as links from "./link-replies.js";
import * as node from "./node-replies.js";
import * as objects from "./object-replies.js";
import { page, type Paged } from "./paging.js";
import * as platforms from "./platform-replies.js";
import type { Client, Link, Queue, State, Vpn } from "./state.js";
import { toXml, type SempRequest, type Xml } from "./xml.js";

export function envelope(inner: string, platform = "software"): string {
  return `<rpc-reply semp-version="${platform === "appliance" ? "soltr/9_9" : "soltr/9_9VMR"}">\n${inner}</rpc-reply>\n`;
}

/** The bodies of refusals, to be wrapped with `envelope`. */
export const refusals = {
  parse: "<parse-error>invalid message: schema validation error</parse-error>",
  permission: "<permission-error>insufficient user privileges</permission-error>",
  limit: "<limit-error>response too big: use sequenced get</limit-error>",
  fail: (words: string, reason: string, code: number) =>
    `<!-- ERROR: ${words}\n -->\n<execute-result code="fail" reason="${reason}" reasonCode="${code}"/>`,
};
const NOT_ACTIVE = refusals.fail("message-spool operational status is not AD-ACTIVE", "fail", 2);
const ONLY_ON: Partial<Record<string, string>> = {
  ...Object.fromEntries(
    ["hardware", "disk", "snmp", "alarm", "environment", "clock"].map((name) => [name, "appliance"]),
  ),
  "storage-element": "software",
};

/** Either the body of a refusal, or the content of the command's element. */
type Outcome = string | Paged;

function aboutVpn(state: State, request: SempRequest, vpns: Vpn[], within: Within): Paged {
  const { fields } = request;
  const rdps = within(links.linksOf(state, "rdp"));
  if ("replication" in fields) {
    const all = vpns.map((vpn) => links.vpnReplication(vpn, fields));
    return { reply: { replication: { "message-vpns": { "message-vpn": all } } } };
  }
  if ("rdp-name" in fields) {
    return page(request, rdps, (some) => ({
      rest: { "rest-delivery-points": { "rest-delivery-point": some.map((rdp) => links.rdp(rdp, fields)) } },
    }));
  }
  if ("rest-consumer" in fields) {
    const consumer = (rdp: Link): Xml => ({
      name: "hook",
      "rdp-name": rdp.name,
      "vpn-name": rdp.vpn,
      ...links.posts(rdp),
    });
    return page(request, rdps, (some) => ({ "rest-consumer-info": { "stats-info": some.map(consumer) } }));
  }
  if ("mqtt" in fields) {
    const sessions = within(state.clients).filter(({ name }) => name.startsWith("mqtt"));
    return page(request, sessions, (some) => ({
      mqtt: { "mqtt-sessions": { "mqtt-session": some.map(objects.mqttSession) } },
    }));
  }
  return page(request, vpns, (some) => ({ vpn: some.map((vpn) => objects.vpnReply(state, vpn, "stats" in fields)) }));
}

type Within = <Item extends { vpn: string }>(items: Item[]) => Item[];

/** Requests about the objects of one VPN, or of all with `*`. */
function aboutVpns(state: State, request: SempRequest, wanted: string): Outcome {
  const { command, fields } = request;
  if (wanted !== "*" && state.visibleVpns?.includes(wanted) === false) return refusals.permission;
  const vpns = state.vpns.filter(({ name }) =>
    wanted === "*" ? (state.visibleVpns?.includes(name) ?? true) : name === wanted,
  );
  if (wanted !== "*" && vpns.length === 0) return refusals.fail(`Message VPN '${wanted}' not found.`, "not found", 6);
  const names = new Set(vpns.map(({ name }) => name));
  const within: Within = (items) =>
    wanted === "*" && !state.visibleVpns ? items : items.filter(({ vpn }) => names.has(vpn));

  if (command === "message-vpn") return aboutVpn(state, request, vpns, within);
  if (command === "client-profile")
    return page(request, vpns, (some) => ({ profiles: { profile: some.map(objects.clientProfile) } }));
  if (command === "bridge") {
    const all = links.linksOf(state, "bridge");
    return page(request, within(all), (some) => links.bridges(all, some, fields));
  }
  if (command === "config-sync") {
    const ofVpns = vpns.map(({ name, table }) => links.configSyncTable(state, "Vpn", name, table));
    const all = wanted === "*" ? [links.configSyncTable(state, "Router", "site"), ...ofVpns] : ofVpns;
    return page(request, all, (table) => ({ database: { local: { tables: { table } } } }));
  }
  if (command === "client") {
    const under = (some: Client[], router: string): Xml => ({
      client: some
        .filter((client) => client.router === router)
        .map((client) => objects.clientReply(state, client, fields)),
    });
    const start = String(fields.name).replace(/\*$/, "");
    const named = [...state.clients, ...links.channelClients(state)].filter(({ name }) => name.startsWith(start));
    return page(request, within(named), (some) =>
      Object.fromEntries(
        ["primary", "backup", "internal"].map((router) => [`${router}-virtual-router`, under(some, router)]),
      ),
    );
  }
  if (!node.ownsSpool(state)) return NOT_ACTIVE;
  if (command === "replay-log")
    return { reply: { "replay-logs": { "replay-log": within(state.replayLogs).map(objects.replayLog) } } };
  if (command === "message-spool" && "stats" in fields) {
    const spoolStats = { "ingress-messages": node.sum(objects.endpointsOf(state, wanted), ({ spooled }) => spooled) };
    return { reply: { "message-spool-stats": { "vpn-name": wanted, ...node.spoolStats({ spoolStats }) } } };
  }
  if (command === "message-spool" && "rates" in fields) {
    const rates = ({ name }: Vpn) => ({
      "vpn-name": name,
      "total-message-spool-rates": objects.endpointRates(objects.endpointsOf(state, name)),
    });
    return { reply: { "message-vpn": vpns.slice(0, 1).map(rates) } };
  }
  if (command === "message-spool") {
    return page(request, vpns, (some) => ({ "message-vpn": { vpn: some.map((vpn) => objects.vpnSpool(state, vpn)) } }));
  }
  const render = (endpoint: Queue): Xml => {
    if ("stats" in fields) return objects.endpointStats(endpoint);
    if ("subscriptions" in fields) return objects.endpointSubscriptions(endpoint);
    if ("detail" in fields) return objects.endpointDetail(state, endpoint);
    if (!("rates" in fields)) return objects.endpointSummary(state, endpoint);
    return { name: endpoint.name, info: { "message-vpn": endpoint.vpn }, rates: objects.endpointRates([endpoint]) };
  };
  return page(request, within(command === "queue" ? state.queues : state.topicEndpoints), (some) => ({
    [`${command}s`]: {
      [command]: some.map(render),
      "total-rates": "rates" in fields ? objects.endpointRates(some) : undefined,
    },
  }));
}

function spool(state: State, fields: Xml): Xml {
  if ("stats" in fields) return { "message-spool-stats": node.spoolStats(state) };
  if (!("rates" in fields)) return { "message-spool-info": node.spoolDetail(state) };
  const ofVpn = ({ name }: Vpn) => ({
    "msg-vpn-name": name,
    ...objects.endpointRates(objects.endpointsOf(state, name)),
  });
  return {
    "message-spool-rates": {
      "message-vpn-spool-rates": state.vpns.map(ofVpn),
      "total-message-vpn-spool-rates": objects.endpointRates([...state.queues, ...state.topicEndpoints]),
    },
  };
}

const ABOUT_THE_NODE: Record<string, (state: State, fields: Xml) => Xml> = {
  replication: links.replication,
  interface: platforms.interfaces,
  alarm: platforms.alarms,
  environment: platforms.environment,
  clock: platforms.clock,
  ssl: (state) => ({ "server-certificate": platforms.certificate(state.certificateEndsMs) }),
  version: node.version,
  redundancy: node.redundancy,
  "config-sync": node.configSync,
  "message-spool": spool,
  hardware: node.hardware,
  disk: node.disk,
  snmp: node.traps,
  "storage-element": node.storage,
  memory: node.memory,
  log: node.unmatchedTopics,
  stats: ({ traffic, clients }) => ({
    client: { global: { stats: { "total-clients-connected": clients.length, ...objects.trafficStats(traffic) } } },
  }),
  system: (_, fields) =>
    "health" in fields ? { health: { "disk-latency-current-value": 250 } } : { "max-connections": 1000 },
};

function outcome(state: State, request: SempRequest): Outcome {
  const { command, fields } = request;
  if (state.refusesV1) return refusals.permission;
  const platform = "health" in fields ? "software" : (ONLY_ON[command] ?? state.platform);
  if (platform !== state.platform || state.lacks.includes(command)) return refusals.parse;
  if (state.role === "monitor" && command !== "version" && command !== "redundancy") return refusals.parse;
  const vpn = command === "cluster" ? undefined : (fields["vpn-name"] ?? fields["vpn-name-pattern"]);
  if (vpn !== undefined) return aboutVpns(state, request, vpn);
  if (state.visibleVpns && command !== "version") return refusals.permission;
  if ("database" in fields) return aboutVpns(state, request, "*");
  if (command === "cluster") return page(request, links.linksOf(state, "dmr"), (some) => links.cluster(some, fields));
  return Object.hasOwn(ABOUT_THE_NODE, command) ? { reply: ABOUT_THE_NODE[command]!(state, fields) } : refusals.parse;
}

export function answer(state: State, request: SempRequest): string {
  const result = /&(?!\w+;)/.test(request.body) ? refusals.parse : outcome(state, request);
  if (typeof result === "string") return envelope(result, state.platform);
  const xml = toXml({ rpc: { show: { [request.command]: result.reply } }, "more-cookie": result.cookie });
  return envelope(`${xml}  <execute-result code="ok"/>\n`, state.platform);
}
