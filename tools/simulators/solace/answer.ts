/** Answers one SEMP v1 request from the state: paging, and the refusals that arrive as HTTP 200. */
import * as node from "./node-replies.js";
import * as objects from "./object-replies.js";
import { toXml } from "./xml.js";

export function envelope(inner, platform = "software") {
  return `<rpc-reply semp-version="${platform === "appliance" ? "soltr/9_9" : "soltr/9_9VMR"}">\n${inner}</rpc-reply>\n`;
}

/** The insides of replies that refuse. Wrap them in `envelope`. */
export const refusals = {
  parse: "<parse-error>invalid message: schema validation error</parse-error>",
  permission: "<permission-error>insufficient user privileges</permission-error>",
  limit: "<limit-error>response too big: use sequenced get</limit-error>",
  fail: (words, reason, code) =>
    `<!-- ERROR: ${words}\n -->\n<execute-result code="fail" reason="${reason}" reasonCode="${code}"/>`,
};
const NOT_ACTIVE = refusals.fail("message-spool operational status is not AD-ACTIVE", "fail", 2);
const ONLY_ON = { hardware: "appliance", disk: "appliance", snmp: "appliance", "storage-element": "software" };

/** The elements that a cookie adds to the request. The one that names the next object holds its position here. */
const FOLLOWING = {
  queue: (at) => ({ following: "", "queue-name-index-param": at, "vpn-id-index-param": 0 }),
  "topic-endpoint": (at) => ({ following: "", "topic-endpoint-name-index-param": at, "vpn-id-index-param": 0 }),
  client: (at) => ({ "following-client": "", "fc-vr-index": "primary", "fc-client-name": at, "fc-vpn-id": 0 }),
  "message-vpn": (at) => ({ following: "", "following-vpn-name": at }),
  "message-spool": (at) => ({ "following-vpn-name": at }),
};

function page({ command, fields }, all, render) {
  const marks = FOLLOWING[command]("here");
  const from = Number(fields[Object.keys(marks).find((key) => marks[key] === "here")]?.slice(3) ?? 0);
  const to = from + Number(fields["num-elements"] ?? Infinity);
  const reply = render(all.slice(from, to));
  if (to >= all.length) return { reply };
  const asked = Object.entries(fields).filter(([key]) => !(key in marks) && key !== "count" && key !== "num-elements");
  const paging = { count: "", "num-elements": fields["num-elements"] };
  // A client's name may hold an ampersand, which turns a cookie that was unescaped into bad XML.
  const following = FOLLOWING[command](`at${command === "client" ? "&" : ":"}${to}`);
  const rest = command === "message-spool" ? { ...paging, ...following } : { ...following, ...paging };
  return { reply, cookie: { rpc: { show: { [command]: { ...Object.fromEntries(asked), ...rest } } } } };
}

/** Requests about the objects of one VPN or of all. */
function aboutVpns(state, request) {
  const { command, fields } = request;
  const wanted = fields["vpn-name"];
  if (wanted !== "*" && state.visibleVpns?.includes(wanted) === false) return refusals.permission;
  const vpns = state.vpns.filter(({ name }) =>
    wanted === "*" ? (state.visibleVpns?.includes(name) ?? true) : name === wanted,
  );
  if (wanted !== "*" && vpns.length === 0) return refusals.fail(`Message VPN '${wanted}' not found.`, "not found", 6);
  const names = new Set(vpns.map(({ name }) => name));
  const within = (items) => (wanted === "*" && !state.visibleVpns ? items : items.filter(({ vpn }) => names.has(vpn)));

  if (command === "message-vpn") {
    return page(request, vpns, (some) => ({ vpn: some.map((vpn) => objects.vpnReply(state, vpn, "stats" in fields)) }));
  }
  if (command === "client") {
    const under = (some, router) => ({
      client: some
        .filter((client) => client.router === router)
        .map((client) => objects.clientReply(client, "queues" in fields)),
    });
    return page(request, within(state.clients), (some) =>
      Object.fromEntries(
        ["primary", "backup", "internal"].map((router) => [`${router}-virtual-router`, under(some, router)]),
      ),
    );
  }
  if (!node.ownsSpool(state)) return NOT_ACTIVE;
  if (command === "message-spool" && "stats" in fields) {
    const spoolStats = { "ingress-messages": node.sum(objects.endpointsOf(state, wanted), ({ spooled }) => spooled) };
    return { reply: { "message-spool-stats": { "vpn-name": wanted, ...node.spoolStats({ spoolStats }) } } };
  }
  if (command === "message-spool" && "rates" in fields) {
    const rates = ({ name }) => ({
      "vpn-name": name,
      "total-message-spool-rates": objects.endpointRates(objects.endpointsOf(state, name)),
    });
    return { reply: { "message-vpn": vpns.slice(0, 1).map(rates) } };
  }
  if (command === "message-spool") {
    return page(request, vpns, (some) => ({ "message-vpn": { vpn: some.map((vpn) => objects.vpnSpool(state, vpn)) } }));
  }
  const render = (endpoint) =>
    "stats" in fields
      ? objects.endpointStats(endpoint)
      : "rates" in fields
        ? { name: endpoint.name, info: { "message-vpn": endpoint.vpn }, rates: objects.endpointRates([endpoint]) }
        : objects.endpointDetail(state, endpoint);
  return page(request, within(command === "queue" ? state.queues : state.topicEndpoints), (some) => ({
    [`${command}s`]: {
      [command]: some.map(render),
      "total-rates": "rates" in fields ? objects.endpointRates(some) : undefined,
    },
  }));
}

function spool(state, fields) {
  if ("stats" in fields) return { "message-spool-stats": node.spoolStats(state) };
  if (!("rates" in fields)) return { "message-spool-info": node.spoolDetail(state) };
  const ofVpn = ({ name }) => ({ "msg-vpn-name": name, ...objects.endpointRates(objects.endpointsOf(state, name)) });
  return {
    "message-spool-rates": {
      "message-vpn-spool-rates": state.vpns.map(ofVpn),
      "total-message-vpn-spool-rates": objects.endpointRates([...state.queues, ...state.topicEndpoints]),
    },
  };
}

const ABOUT_THE_NODE = {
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

function outcome(state, request) {
  const { command, fields } = request;
  const platform = "health" in fields ? "software" : (ONLY_ON[command] ?? state.platform);
  if (platform !== state.platform || state.lacks.includes(command)) return refusals.parse;
  if (state.role === "monitor" && command !== "version" && command !== "redundancy") return refusals.parse;
  if ("vpn-name" in fields && Object.hasOwn(FOLLOWING, command)) return aboutVpns(state, request);
  if (!Object.hasOwn(ABOUT_THE_NODE, command)) return refusals.parse;
  if (state.visibleVpns && command !== "version") return refusals.permission;
  return { reply: ABOUT_THE_NODE[command](state, fields) };
}

export function answer(state, request) {
  const result = /&(?!\w+;)/.test(request.body) ? refusals.parse : outcome(state, request);
  if (typeof result === "string") return envelope(result, state.platform);
  const xml = toXml({ rpc: { show: { [request.command]: result.reply } }, "more-cookie": result.cookie });
  return envelope(`${xml}  <execute-result code="ok"/>\n`, state.platform);
}
