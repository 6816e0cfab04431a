/** Synthetic replies about the node, built to the SEMP v1 schemas of version 9.9. */
import type { State } from "./state.js";
import { each, type Xml } from "./xml.js";

const MB = 2 ** 20;

export const ownsSpool = (state: State): boolean => spoolStatus(state) === "AD-Active";
const spoolStatus = ({ role, spool }: State) =>
  spool["operational-status"] ?? (role === "standby" ? "AD-Standby" : role === "monitor" ? "AD-Disabled" : "AD-Active");
export const sum = <Item>(items: readonly Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

export function thresholds({ thresholds: { set, clear } }: State, names: string): Xml[] {
  return names.split(" ").map((name) => ({ name, "set-percentage": set, "clear-percentage": clear }));
}

export function version({ platform, uptimeSeconds }: State): Xml {
  return {
    description: `Solace PubSub+ ${platform === "appliance" ? "3560" : "Standard"} Version 9.9.0.45`,
    executables: { executable: { name: "CLI", release: "9.9.0.45", "build-date": "2021-01-01T00:00:00+00:00" } },
    "current-load": "soltr_9.9.0.45",
    "backout-load-not-existant": "",
    loads: {},
    solbases: {},
    uptime: { ...each("days hours mins secs"), "total-secs": Math.floor(uptimeSeconds) },
  };
}

export function redundancy({ role, part, mode, redundancyUp, mateLinkUp }: State): Xml {
  const alone = role === "standalone";
  const paired = !alone && role !== "monitor";
  const router = (name: string) => {
    const own = role === "standby" ? "Mate Active" : role === "monitor" ? "Shutdown" : "Local Active";
    // In Active/Active, the mate's virtual router has the opposite activity to this node's own.
    const other = mode !== "Active/Active" ? "Shutdown" : role === "standby" ? "Local Active" : "Mate Active";
    return {
      config: { "routing-interface": "intf0:1", "vrrp-vrid": -1 },
      status: { activity: name === part ? own : other },
    };
  };
  return {
    "config-status": alone ? "Shutdown" : "Enabled",
    "redundancy-status": !alone && redundancyUp ? "Up" : "Down",
    "operating-mode": role === "monitor" ? "Monitoring Node" : "Message Routing Node",
    "switchover-mechanism": "Hostlist",
    "redundancy-mode": paired ? mode : "N/A",
    "active-standby-role": role === "monitor" ? "None" : part,
    "oper-status": each("adb-link-up adb-hello-up", paired && mateLinkUp),
    "virtual-routers": { primary: router("Primary"), backup: router("Backup") },
  };
}

export function configSync({ role, configSyncUp }: State): Xml {
  const alone = role === "standalone";
  const certificate = {
    "max-certificate-chain-depth": 3,
    ...each("validate-certificate-date server-certificate-configured", true),
  };
  return {
    status: {
      "admin-status": alone ? "Shutdown" : "Enabled",
      "oper-status": !alone && configSyncUp ? "Up" : "Down",
      "oper-status-down-reason": "",
      authentication: { "client-certificate": certificate },
      "client-profile": { tcp: {} },
      client: { name: "#config-sync", "connection-state": "Connected", "last-fail-reason": "" },
    },
  };
}

/** The reply to `show message-spool detail`. A standby repeats its mate's totals, and has no percentages. */
export function spoolDetail(state: State): Xml {
  const endpoints = [...state.queues, ...state.topicEndpoints];
  const percent = ownsSpool(state) ? "0.00" : "-";
  const messages = sum(endpoints, ({ depth }) => depth);
  const usageMb = sum(endpoints, ({ bytes }) => bytes) / MB;
  const limits = `endpoints egress-flows ingress-flows spool-usage cache-usage spool-files message-count delivered-unacked disk-usage`;
  return {
    "config-status": `Enabled (${state.part})`,
    "capability-guaranteed-msging-support": true,
    "max-disk-usage": 10_000,
    ...each("spool-while-charging spool-without-flash", false),
    "using-internal-disk": state.platform !== "appliance",
    ...each("disk-array-wwn disk-array-wwn-v2", "N/A"),
    "operational-status": spoolStatus(state),
    "datapath-up": ownsSpool(state),
    "synchronization-status": ownsSpool(state) ? "Synced" : "Unknown",
    "max-message-count": "240M",
    ...each(
      `message-count-utilization-percentage delivered-unacked-msgs-utilization-percentage
      spool-files-utilization-percentage active-disk-partition-usage`,
      percent,
    ),
    "next-message-id": 1,
    "num-delete-in-progress": 0,
    "message-spool-entities-allowed-by-qendpt": 100_000,
    "message-spool-entities-used-by-queue": state.queues.length,
    "message-spool-entities-used-by-dte": state.topicEndpoints.length,
    "ingress-flow-count": 0,
    ...each("ingress-flows-allowed flows-allowed", 100_000),
    "active-flow-count": sum(endpoints, ({ consumers }) => consumers),
    ...each("inactive-flow-count browser-flow-count current-rfad-usage"),
    ...each("current-disk-usage current-persist-usage", usageMb),
    "rfad-messages-currently-spooled": 0,
    ...each("disk-messages-currently-spooled total-messages-currently-spooled", messages),
    "max-cache-usage": 10,
    "current-cache-usage": "N/A",
    "event-configuration": { "event-thresholds": thresholds(state, limits) },
    ...state.spool,
  };
}

export const LOSSES = `total-deleted-messages total-ttl-expired-discard-messages total-ttl-expired-to-dmq-messages
  total-ttl-expired-to-dmq-failures max-redelivery-exceeded-discard-messages max-redelivery-exceeded-to-dmq-messages
  max-redelivery-exceeded-to-dmq-failures total-ttl-exceeded-discard-messages`;
export const REPLAYS =
  "replays-initiated replays-succeeded replays-failed replayed-messages-sent replayed-messages-acked";

export function spoolStats(state: Pick<State, "spoolStats">): Xml {
  const operations = each("recover start suspend resume end end-fail end-rollback prepare commit rollback forget");
  const sessions = "open-session open-session-success open-session-max-sessions-exceeded open-session-other-failures";
  const work = `transactions-msgs-spooled-to-adb transactions-msgs-retrieved-from-adb-or-disk transactions-msgs-published
    transactions-msgs-consumed max-transactions-exceeded max-transaction-resources-exceeded`;
  const xa = (names: string) => each(names.replace(/\S+/g, "xa-$&"));
  return {
    ...each(`discard-spooling-not-ready discard-ooo discard-nodest discard-spool-over-quota discard-qendpt-over-quota
      discard-max-msg-usage-exceeded discard-remote-router-spooling-not-supported discard-spool-to-adb-fail
      discard-spool-to-disk-fail discard-errored-message discard-queue-not-found discard-other ${LOSSES} ingress-messages
      total-discarded-messages spooled-to-adb egress-messages egress-messages-redelivered confirmed-delivered
      confirmed-delivered-store-and-forward confirmed-delivered-cut-through confirmed-delivered-from-replication-mate
      request-for-redelivery ${sessions} transactions transactions-success transactions-commit transactions-rollback
      transactions-fail ${work}`),
    ...xa(`${sessions} transactions transactions-success`),
    "xa-transactions-success-operations": operations,
    "xa-transactions-fail": 0,
    "xa-transactions-fail-operations": operations,
    ...xa(work),
    ...each(REPLAYS),
    ...state.spoolStats,
  };
}

export function hardware({ hardware: { bladeUp, mateLink, diskPath, powerModule } }: State): Xml {
  const slot = [
    { "slot-number": "1/1", "card-type": "empty" },
    {
      "slot-number": "1/3",
      "card-type": "Assured Delivery Blade",
      "operational-state-up": bladeUp,
      "flash-card-state": "Ready",
      "power-module-state": "Ok",
      ...each("mate-link-1-state mate-link-2-state", mateLink),
    },
    {
      "slot-number": "1/7",
      "card-type": "Host Bus Adapter Blade",
      "fibre-channel": [1, 2].map((number) => ({ number, "operational-state": diskPath })),
      "external-disk-lun": { number: 0, state: diskPath === "Online" ? "Ready" : "Offline" },
    },
  ];
  return {
    platform: "Solace PubSub+ 3560",
    "chassis-product-number": "CHS-3560AC-01-A",
    "power-redundancy": {
      "power-redundancy-config": "1+1",
      "operational-power-supplies": powerModule === "OK" ? 2 : 1,
      "power-modules": {
        "power-module": ["OK", powerModule].map((status, index) => ({
          "power-module-number": index + 1,
          "power-module-status": status,
        })),
      },
    },
    fabric: { "fabric-number": 1, slot },
  };
}

export function disk({ hardware: { disk: second, diskUsedPercent: percent } }: State): Xml {
  const internal = (state: string, index: number) => ({
    number: index + 1,
    "administrative-state-enabled": true,
    state,
    "device-model": "SSD",
    capacity: "120 GB",
  });
  return {
    "disk-infos": {
      "disk-info": {
        blocks: 1e6,
        used: percent * 1e4,
        available: 1e6 - percent * 1e4,
        use: `${percent}%`,
        "mounted-on": "/usr/sw",
      },
      "internal-disks": {
        "disk-info": ["up", second].map(internal),
        "raid-state": second === "up" ? "in fully redundant state" : "degraded",
        "reload-required": "false",
      },
    },
  };
}

export function traps({ thresholds: { set, clear } }: State): Xml {
  const trap = (type: string, high: string | number, low: string | number) => ({
    "trap-type": type,
    configured: "Yes",
    "set-value": high,
    "clear-value": low,
  });
  const rates = ["ingress-msg-rate", "egress-msg-rate"].map((type) => trap(type, 4_000_000, 3_000_000));
  return { "snmp-traps": { traps: { trap: [trap("disk-utilization", `${set}%`, `${clear}%`), ...rates] } } };
}

export function storage({ hardware: { diskUsedPercent: percent }, thresholds: { set } }: State): Xml {
  return {
    "storage-element": {
      name: "spool",
      path: "/usr/sw/internalSpool",
      "last-refresh": "2027-01-01T00:00:00+00:00",
      "device-name": "/dev/sdb",
      "total-blocks": 1e6,
      "used-blocks": percent * 1e4,
      "available-blocks": 1e6 - percent * 1e4,
      "used-percentage": percent,
      "event-threshold": set,
    },
  };
}

export function memory(): Xml {
  const info = { type: "Memory", "total-in-kb": 8_000_000, "used-in-kb": 3_000_000, "free-in-kb": 5_000_000 };
  return { "physical-memory": { "memory-info": info }, "subscriptions-memory": { "memory-info": info } };
}

export function unmatchedTopics(state: State): Xml {
  const entry = state.unmatchedTopics.slice(-1000).map(({ time, client, username, vpn, topic }) => ({
    timestamp: time,
    "client-name": client ?? "publisher",
    "client-username": username ?? "app",
    "vpn-name": vpn ?? "default",
    topic,
  }));
  return { "no-subscription-match": { entry } };
}
