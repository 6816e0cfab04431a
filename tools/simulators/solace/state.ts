/** What the simulated broker holds. All of it may be changed while the simulator runs. Keys with dashes are SEMP's. */

/** Messages and bytes a second. `average` overrides any of them for the one-minute averages. */
const idle = () => ({ ingress: 0, egress: 0, ingressBytes: 0, egressBytes: 0, average: {} });

/** A queue or topic endpoint. `info` and `stats` override fields of the detail and stats replies. */
export function queue(name, more = {}) {
  const made = { name, vpn: "default", depth: 0, unacked: 0, bytes: 0, quotaMb: 5000, consumers: 1, spooled: 0 };
  return { ...made, info: {}, stats: {}, ...more, rates: { ...idle(), ...more.rates } };
}

/** What the broker counts for a client, a VPN or all clients. Discards are by field: `{ "transmit-congestion": 3 }`. */
function traffic(more = {}) {
  const made = { received: 0, sent: 0, receivedBytes: 0, sentBytes: 0, ingressDiscards: {}, egressDiscards: {} };
  return { ...made, ...more, rates: { ...idle(), ...more.rates } };
}

/** `buffer` overrides fields of its `D-1` egress buffer. */
export function client(name, more = {}) {
  return traffic({ name, vpn: "default", username: "app", slow: false, router: "primary", buffer: {}, ...more });
}

/** `spool` overrides fields of the VPN's spool reply. */
export function vpn(name, more = {}) {
  return traffic({ name, enabled: true, up: true, quotaMb: 1500, spool: {}, ...more });
}

export function initialState(options = {}) {
  return {
    /** `active`, `standby`, `monitor` or `standalone`. */
    role: "standalone",
    /** `software` or `appliance`. */
    platform: "software",
    /** The configured part, `Primary` or `Backup`, which says nothing of who is active. */
    part: "Primary",
    mode: "Active/Standby",
    uptimeSeconds: 86_400,
    redundancyUp: true,
    mateLinkUp: true,
    configSyncUp: true,
    /** Override fields of the spool's detail, such as `"spool-files-utilization-percentage": "91.5"`. */
    spool: {},
    /** Override fields of the spool's stats, such as `"total-ttl-expired-discard-messages": 7`. */
    spoolStats: {},
    /** The set and clear percentages of every limit. */
    thresholds: { set: 80, clear: 60 },
    vpns: [vpn("default")],
    queues: [],
    topicEndpoints: [],
    clients: [],
    /** `{ time, client, username, vpn, topic }`, oldest first. */
    unmatchedTopics: [],
    /** Basic authentication as `{ username, password }`, or `{ token }`. Anyone is let in without it. */
    login: undefined,
    /** Limits the account to these VPNs. */
    visibleVpns: undefined,
    /** Commands that give `parse-error`, by their first element, such as `config-sync`. */
    lacks: [],
    /** `(request) => reply`, which may be async: XML, an HTTP status, or `undefined` for the usual answer. */
    intercept: undefined,
    ...options,
    traffic: traffic(options.traffic),
    hardware: {
      bladeUp: true,
      mateLink: "Ok",
      diskPath: "Online",
      disk: "up",
      diskUsedPercent: 20,
      ...options.hardware,
    },
  };
}
