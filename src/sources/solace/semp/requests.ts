/** Every request that the gateway sends. The broker enforces the order of the elements. */
import { escapeXml } from "../xml/element.js";
import { v2Forms, type V2Form } from "./v2-forms.js";

export interface Request {
  /** The command as it is typed at the broker's command line. It is used in messages. */
  readonly command: string;
  readonly body: string;
  /** The element under `rpc/show` that a good reply has. */
  readonly root: string;
  /** The keyword that selects which fields a `show` command lists, such as `stats` or `detail`. */
  readonly mode?: string;
  /**
   * The request is about a feature that a broker may lack or not use. A refusal or an empty reply then gives no
   * warning, and the request is sent less often.
   */
  readonly optional?: boolean;
}

/** How to list the objects of one kind, either for one VPN or with `*` for all VPNs at once. */
export interface Listing {
  /** Builds the SEMP v1 request. `undefined` if only SEMP v2 has these objects. */
  readonly v1?: (vpn: string, pageSize: number) => Request;
  /** Where the objects are under the request's `root`. */
  readonly objects: string;
  /** The paths of the fields that together identify an object. */
  readonly key: readonly [vpn: string, name: string, ...more: string[]];
  /** How to get the same objects from SEMP v2, for an account to which v1 is refused. */
  readonly v2?: V2Form;
  readonly optional?: boolean;
}

function show(command: string, root: string, inner = "", mode?: string): Request {
  const [tag] = root.split("/");
  return { command: `show ${command}`, root, mode, body: `<rpc><show><${tag}>${inner}</${tag}></show></rpc>` };
}

const optional = (request: Request): Request => ({ ...request, optional: true });
const inVpn = (vpn: string): string => `<vpn-name>${escapeXml(vpn)}</vpn-name>`;
const paged = (size: number): string => `<count/><num-elements>${size}</num-elements>`;
const keywords = (words: string): string => words.replace(/([\w-]+) ?/g, "<$1/>");

function named(kind: string, mode: string, paging = paged, pattern = "*"): NonNullable<Listing["v1"]> {
  return (vpn, size) => {
    const inner = `<name>${escapeXml(pattern)}</name>${inVpn(vpn)}${keywords(mode)}${paging(size)}`;
    return show(`${kind} ${pattern} message-vpn ${vpn} ${mode}`.trim(), kind, inner, mode);
  };
}

function ofVpn(words: string, inner: (size: number) => string): NonNullable<Listing["v1"]> {
  return (vpn, size) => show(`message-vpn ${vpn} ${words}`, "message-vpn", inVpn(vpn) + inner(size), words);
}

export type EndpointKind = "queue" | "topic-endpoint";

/**
 * The keyword after `show queue *` that selects the fields. The empty string gives the short listing, with only the
 * main fields.
 */
export type EndpointView = "" | "detail" | "stats" | "rates";

export function endpoints(kind: EndpointKind, mode: EndpointView): Listing {
  return { v1: named(kind, mode), objects: `${kind}s/${kind}`, key: ["info/message-vpn", "name"], v2: v2Forms[kind] };
}

export const queueSubscriptions = named("queue", "subscriptions");

/**
 * Where the clients are in a reply to `show client`. The `*` in the path stands for the primary, backup or internal
 * virtual router.
 */
const CLIENTS = { objects: "*/client", key: ["message-vpn", "name"] } as const;

export function clients(mode: "stats" | "stats queues" | "connections" | "message-spool-stats"): Listing {
  return { ...CLIENTS, v1: named("client", mode), v2: mode === "stats" ? v2Forms.client : undefined };
}

export function clientsStartingWith(prefix: string): Listing {
  return { ...CLIENTS, v1: named("client", "stats", paged, `${prefix}*`) };
}

export function vpns(mode: "stats" | "detail"): Listing {
  const v1 = ofVpn(mode, (size) => keywords(mode) + paged(size));
  return { v1, objects: "vpn", key: ["name", "name"], v2: v2Forms.vpn };
}

export function bridges(mode: "detail" | "stats" | "client-certificate"): Listing {
  return {
    v1(vpn, size) {
      const which = `<bridge-name-pattern>*</bridge-name-pattern><vpn-name-pattern>${escapeXml(vpn)}</vpn-name-pattern>`;
      return show(`bridge * message-vpn ${vpn} ${mode}`, "bridge", which + keywords(mode) + paged(size), mode);
    },
    objects: "bridges/bridge",
    key: ["local-vpn-name", "bridge-name", "redundancy", "virtual-router"],
    v2: mode === "client-certificate" ? undefined : v2Forms.bridge,
    optional: true,
  };
}

export function replications(mode: "detail" | "stats"): Listing {
  return {
    v1: ofVpn(`replication ${mode}`, () => keywords(`replication ${mode}`)),
    objects: "replication/message-vpns/message-vpn",
    key: ["vpn-name", "vpn-name"],
    v2: v2Forms.replication,
    optional: true,
  };
}

export function rdps(mode: "detail" | "stats"): Listing {
  const which = "<rest/><rest-delivery-point/><rdp-name>*</rdp-name>";
  return {
    v1: ofVpn(`rest rest-delivery-point * ${mode}`, (size) =>
      mode === "stats" ? `${which}<stats/>${paged(size)}` : `${which}${paged(size)}<detail/>`,
    ),
    objects: "rest/rest-delivery-points/rest-delivery-point",
    key: ["message-vpn", "name"],
    v2: mode === "detail" ? v2Forms.rdp : undefined,
    optional: true,
  };
}

/** A listing that only SEMP v2 has. Its fields keep their v2 names. */
export function onlyInV2(path: string, name: string): Listing {
  return { objects: "", key: ["msgVpnName", name], v2: { path, convert: (object) => object }, optional: true };
}

export const listings = {
  vpnSpools: {
    v1: (vpn, size) =>
      show(`message-spool message-vpn ${vpn} detail`, "message-spool", `${inVpn(vpn)}<detail/>${paged(size)}`),
    objects: "message-vpn/vpn",
    key: ["name", "name"],
    v2: v2Forms.vpn,
  },
  /** The broker refuses paging on this request. */
  clientBindings: { ...CLIENTS, v1: named("client", "message-spool egress", () => "") },
  clientDetails: { ...CLIENTS, v1: named("client", "", (size) => `${paged(size)}<detail/>`), v2: v2Forms.client },
  clientProfiles: {
    v1: named("client-profile", "detail"),
    objects: "profiles/profile",
    key: CLIENTS.key,
    optional: true,
  },
  mqttSessions: {
    v1: ofVpn(
      "mqtt mqtt-session *",
      (size) => `<mqtt/><mqtt-session/><client-id-pattern>*</client-id-pattern>${paged(size)}`,
    ),
    objects: "mqtt/mqtt-sessions/mqtt-session",
    key: ["message-vpn", "client-id"],
    optional: true,
  },
  restConsumers: {
    v1: ofVpn(
      "rest rest-consumer * stats",
      (size) => `<rest/><rest-consumer/><rest-consumer-name>*</rest-consumer-name><stats/>${paged(size)}`,
    ),
    objects: "rest-consumer-info/stats-info",
    key: ["vpn-name", "rdp-name", "name"],
    optional: true,
  },
  replayLogs: {
    v1: named("replay-log", "", () => ""),
    objects: "replay-logs/replay-log",
    key: CLIENTS.key,
    v2: v2Forms.replayLog,
    optional: true,
  },
  /** The reply for all VPNs also has the router's own table. */
  configSyncTables: {
    v1(vpn, size) {
      const inner = `<database/>${vpn === "*" ? "" : `<message-vpn/>${inVpn(vpn)}`}${paged(size)}`;
      return show(`config-sync database${vpn === "*" ? "" : ` message-vpn ${vpn}`}`, "config-sync", inner);
    },
    objects: "database/local/tables/table",
    key: ["name", "type"],
    optional: true,
  },
} as const satisfies Record<string, Listing>;

export function spoolRates(vpn: string): Request {
  return vpn === "*"
    ? show("message-spool rates", "message-spool", "<rates/>")
    : show(`message-spool message-vpn ${vpn} rates`, "message-spool", `${inVpn(vpn)}<rates/>`);
}

export function vpnSpoolStats(vpn: string): Request {
  return show(`message-spool message-vpn ${vpn} stats`, "message-spool/message-spool-stats", `${inVpn(vpn)}<stats/>`);
}

const DMR_LINKS = "<cluster-name-pattern>*</cluster-name-pattern><link-name-pattern>*</link-name-pattern>";

export function dmrLinks(size: number): Request {
  return optional(show("cluster * link *", "cluster", DMR_LINKS + paged(size)));
}

export function dmrChannels(size: number): Request {
  const inner = `${DMR_LINKS}<channel/>${inVpn("*")}<detail/>${paged(size)}`;
  return optional(show("cluster * link * channel message-vpn * detail", "cluster", inner));
}

/** Requests about the node as a whole, which need global access. */
export const requests = {
  version: show("version", "version"),
  redundancy: show("redundancy", "redundancy"),
  spool: show("message-spool detail", "message-spool/message-spool-info", "<detail/>"),
  spoolStats: show("message-spool stats", "message-spool/message-spool-stats", "<stats/>"),
  clientTotals: show("stats client", "stats/client/global", "<client/>"),
  configSync: optional(show("config-sync", "config-sync")),
  replication: optional(show("replication stats", "replication", "<stats/>")),
  certificate: optional(
    show("ssl server-certificate detail", "ssl", "<server-certificate><detail/></server-certificate>"),
  ),
  unmatchedTopics: show("log no-subscription-match", "log", "<no-subscription-match><wide/></no-subscription-match>"),
  system: show("system", "system"),
  memory: show("memory", "memory"),
  interfaces: optional(show("interface", "interface")),
  health: show("system health", "system", "<health/>"),
  storage: show("storage-element *", "storage-element", "<pattern>*</pattern>"),
  hardware: show("hardware details", "hardware", "<details/>"),
  disk: show("disk detail", "disk", "<detail/>"),
  traps: show("snmp trap", "snmp", "<trap/>"),
  alarms: optional(show("alarm", "alarm")),
  environment: optional(show("environment", "environment")),
  clock: optional(show("clock detail", "clock", "<detail/>")),
} as const;
