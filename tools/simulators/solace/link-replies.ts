/** Synthetic replies about links, built to the SEMP v1 schemas of version 9.9. A bridge's is laid out as recorded ones are. */
import { trafficStats } from "./object-replies.js";
import { certificate } from "./platform-replies.js";
import { client, type Client, type Link, type State, type Vpn } from "./state.js";
import { each, type Xml } from "./xml.js";

export const linksOf = ({ links }: State, kind: Link["kind"]): Link[] => links.filter((link) => link.kind === kind);

export function bridges(all: readonly Link[], some: readonly Link[], asked: Xml): Xml {
  const use = (what: string, count: number, most: number): Xml => ({
    [`num-${what}`]: count,
    [`max-num-${what}`]: most,
  });
  return {
    bridges: {
      ...use("total-bridges", all.length, 50),
      ...use("local-bridges", all.length, 25),
      ...use("remote-bridges", 0, 25),
      ...use("total-remote-bridge-subscriptions", 0, 20_000),
      bridge: some.map((link) => bridge(link, asked)),
    },
  };
}

function bridge(link: Link, asked: Xml): Xml {
  const { name, vpn, enabled, up, whole, reason, certificateEndMs, fields } = link;
  const peer = {
    ...each("connect-order queue-bind-uptime-in-seconds message-spool-window-size"),
    "vpn-name": "far",
    "router-name": "v:far",
    ...each("compressed ssl", "No"),
    "admin-state": "Enabled",
    ...each("client-username unidirectional-client-profile last-queue-bind-failure-reason", ""),
    "password-configured": "Yes",
    "connection-state": up ? "Up" : "Down",
    "last-connection-failure-reason": reason,
    "queue-name": "outbound",
    "queue-bind-state": up && whole ? "Up" : "Down",
  };
  return {
    "bridge-name": name,
    "local-vpn-name": vpn,
    "admin-state": enabled ? "Enabled" : "Disabled",
    "connection-establisher": "Local",
    "inbound-operational-state": !enabled ? "Shutdown" : up ? "Ready-InSync" : "NotReady-WaitNext",
    "outbound-operational-state": "NotApplicable",
    "queue-operational-state": up && whole ? "Bound" : "Unbound",
    redundancy: "auto",
    "connection-uptime-in-seconds": up ? 120 : 0,
    "remote-message-vpn-list": "detail" in asked ? { "remote-message-vpn": peer } : undefined,
    client: "stats" in asked ? { "num-subscriptions": 1, stats: trafficStats(link) } : undefined,
    "client-certificate":
      "client-certificate" in asked && certificateEndMs ? certificate([certificateEndMs]) : undefined,
    ...fields,
  };
}

function replicationStats(sent: number, received: number): Xml {
  const results = "success fail".replace(/\S+/g, "$& $&-prepare $&-commit $&-rollback");
  return {
    "active-stats": {
      "message-processing": {
        ...each("sync-msgs-queued-to-standby sync-msgs-queued-to-standby-as-async promoted-msgs-queued-to-standby"),
        "async-msgs-queued-to-standby": sent,
        "pruned-locally-consumed-msgs": 0,
      },
      "sync-replication": each("transitions-to-ineligible"),
      "ack-propagation": each("msgs-tx-to-standby rec-req-from-standby"),
    },
    "standby-stats": {
      "message-processing": { "msgs-rx-from-active": received },
      "ack-propagation": each("ack-prop-msgs-rx recon-req-tx out-of-seq-rx"),
      "transaction-replication": each(`transaction-requests ${results.replace(/\S+/g, "transaction-requests-$&")}`),
    },
  };
}

export function vpnReplication({ name, replication }: Vpn, asked: Xml): Xml {
  if (!replication) return { "vpn-name": name, "admin-state": "shutdown", "config-state": "standby" };
  const { role, up, eligible = true, messages = 0 } = replication;
  const head = { "vpn-name": name, "admin-state": "enabled", "config-state": role };
  const active = role === "active";
  if ("stats" in asked) return { ...head, stats: replicationStats(active ? messages : 0, active ? 0 : messages) };
  const [connection, binding] = up ? ["up", "bound"] : ["down", "unbound"];
  return {
    ...head,
    "local-bridge": active ? {} : { "connection-state": connection, "queue-state": binding },
    "remote-bridge": active ? { "connection-state": connection } : {},
    queue: active ? { "bind-state": binding } : {},
    "sync-replication": active ? { "is-eligible": eligible && up ? "yes" : "no" } : {},
    "transaction-replication-mode": "async",
  };
}

export function replication({ vpns }: State): Xml {
  const used = vpns.some((vpn) => vpn.replication);
  const validation = {
    "enforce-trusted-common-name": false,
    "max-certificate-chain-depth": 3,
    ...each("validate-certificate-date validate-server-name", true),
  };
  const bridge = {
    "admin-state": used ? "Enabled" : "Disabled",
    state: used ? "up" : "n/a",
    authentication: {},
    ...each("compressed-data ssl", false),
    "message-spool": { "window-size": 255 },
    "retry-delay": 3,
    "ssl-server-certificate-validation": validation,
  };
  const via = { address: "", "connect-ports": each("uncompressed compressed ssl", 55_555) };
  const mate = { "router-name": used ? "v:far" : "", "connect-via": via };
  return { interface: "", mate, "config-sync": { bridge }, stats: replicationStats(5, 0) };
}

const channelClientOf = (link: string, vpn: string): string => `#bridge/remote/#cluster:${link}/${vpn}`;

/** The clients behind the channels that are up. Their names are made up, since no recorded reply has one. */
export function channelClients(state: State): Client[] {
  return linksOf(state, "dmr")
    .filter(({ enabled, up }) => enabled && up)
    .map(({ name, ...link }) => client(channelClientOf(name, link.vpn), link));
}

export function cluster(links: readonly Link[], asked: Xml): Xml {
  const channel = (name: string, vpn: string, up: boolean): Xml => ({
    channel: {
      "vpn-name": vpn,
      "oper-up": up,
      "client-name": up ? channelClientOf(name, vpn) : "",
      "oper-uptime": each("days hours mins secs"),
      "oper-uptime-seconds": 0,
      ...each("address oper-fail-reason bridge-name queue-name establisher", ""),
    },
  });
  const link = links.map(({ name, vpn, enabled, up, whole, reason, fields }) => ({
    "remote-node-name": name,
    enabled,
    "oper-up": enabled && up,
    "oper-fail-reason": reason,
    "oper-uptime-seconds": 60,
    "channel-up-count": !up ? 0 : whole ? 2 : 1,
    "channel-count": 2,
    channels: "channel" in asked ? channel(name, vpn, enabled && up) : undefined,
    ...fields,
  }));
  const own = { "cluster-name": "mesh", "node-name": "solace-1", enabled: true, links: { link } };
  return { clusters: { cluster: links.length > 0 ? own : undefined } };
}

export function posts({ sent, sentBytes, receivedBytes }: Link): Xml {
  const fields = {
    "request-messages-sent": sent,
    ...each("outstanding connection-closed timed-out".replace(/\S+/g, "request-messages-sent-$&")),
    ...each("response-messages-received response-messages-received-successful", sent),
    "response-messages-received-error": 0,
    "request-bytes-sent": sentBytes,
    "response-bytes-received": receivedBytes,
  };
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [`http-post-${name}`, value]));
}

export function rdp(link: Link, asked: Xml): Xml {
  const { name, vpn, enabled, up, whole, reason, fields } = link;
  if ("stats" in asked) return { name, "message-vpn": vpn, stats: posts(link) };
  return {
    name,
    "message-vpn": vpn,
    enabled,
    "operating-status": enabled && up,
    "last-failure-reason": reason,
    "consumers-up": !up ? 0 : whole ? 2 : 1,
    consumers: 2,
    ...each("queue-bindings-up queue-bindings", 1),
    "blocked-conns-percent": 25,
    ...fields,
  };
}

export function configSyncTable({ role }: State, type: string, name: string, state = "In-Sync"): Xml {
  const syncState = role === "standalone" ? "Down" : state;
  return {
    type,
    name,
    ownership: "Master",
    "sync-state": syncState,
    "time-in-state": "0d 0h 1m 0s",
    "time-in-state-seconds": 60,
  };
}
