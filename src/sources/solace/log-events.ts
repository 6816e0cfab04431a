import type { Labels, Metric, Role } from "../../model/metric.js";
import type { Overrule, Polled } from "../../catalog/events.js";
import { broker } from "../../catalog/broker.js";
import { solace } from "../../catalog/solace.js";
import { BRIDGE_DOWN, solaceThresholds } from "../../catalog/solace-events.js";

interface Part {
  /** The start of the events' names, to which the broker adds `_DOWN` or `_UP`. */
  readonly stem: string;
  /** Extracts from a line which object it is about, such as a slot, where the broker has several. */
  readonly object?: RegExp;
  /**
   * `up` is the polled gauge that says whether this kind of component, such as a blade or power module, is up. `label`
   * is the gauge's label that names the component, if it has one.
   */
  readonly up?: Metric;
  readonly label?: string;
  /**
   * The labels that select the series of the gauge `up`, for a component of which the broker has only one, such as the
   * mate link.
   */
  readonly series?: Labels;
}

const SLOT = /\b(\d\d?\/\d\d?(?:\/\d\d?)?)\b/;
/** An address or a dotted name, with any port. */
const SERVER = /(?:^|[ '"(])((?:ldaps?:\/\/)?(?:\[[\da-f:]{2,45}\]|[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})(?::\d{1,5})?)/i;

export const solaceParts: readonly Part[] = [
  { stem: "SYSTEM_CHASSIS_BLADE", object: SLOT, up: solace.bladeUp },
  { stem: "SYSTEM_CHASSIS_POWER_MODULE", object: /Power Module (\d+)/i, up: solace.powerModuleUp, label: "slot" },
  { stem: "SYSTEM_LINK_ADB_LINK", up: solace.mateLinkUp, series: { signal: "link" } },
  { stem: "SYSTEM_LINK_ADB_HELLO_PROTOCOL", up: solace.mateLinkUp, series: { signal: "hello" } },
  { stem: "SYSTEM_LINK_PATH_TO_DISK_ARRAY", object: /\b(\d+(?:[/:]\d+){1,3}|sd[a-z]{1,2})\b/, up: solace.diskPathUp },
  { stem: "SYSTEM_HA_REDUN_STATE", up: solace.redundancyUp },
  { stem: "SYSTEM_ROUTING_CSPF_NBR", object: /CSPF Neighbou?r (\S+)/ },
  { stem: "SYSTEM_CLUSTERING_LINK", object: /\b(?:link|node)(?: to)?(?: node)? '?(?!(?:is|up|down)\b)([^\s',]+)/i },
  { stem: "SYSTEM_DNS_NAME_SERVER", object: SERVER },
  { stem: "SYSTEM_NTP_SERVER", object: SERVER },
  { stem: "SYSTEM_AUTHENTICATION_ADMIN_CONN", object: SERVER },
  { stem: "SYSTEM_AUTHENTICATION_BIND_CONN", object: SERVER },
];

/**
 * A logged condition, such as a `_DOWN` event, that no polled metric confirms is forgotten after this time, because the
 * line that ends it can be lost, or be written to the mate's log.
 */
const UNCONFIRMED_MS = 24 * 3_600_000;

export const solaceSingleEvents: Readonly<Record<string, string>> = {
  CLIENT_CLIENT_EGRESS_MSG_DISCARD: "A slow consumer of direct messages lost some",
  SYSTEM_LOGGING_LOST_EVENTS: "The broker dropped events before it logged them, so the counts are short",
  VPN_REPLICATION_SERVICE_DEGRADED: "Synchronous replication fell back to asynchronous",
};

export const solaceEventNames: readonly string[] = [
  ...solaceThresholds.flatMap(({ stem, atLimit }) => [`${stem}_HIGH`, `${stem}_HIGH_CLEAR`, atLimit ?? []].flat()),
  ...solaceParts.flatMap(({ stem }) => [`${stem}_DOWN`, `${stem}_UP`]),
  ...Object.keys(solaceSingleEvents),
];

export const overruleSolace: Overrule = (state, polled, role, ageMs) =>
  polledState(state, polled, role) ?? (ageMs > UNCONFIRMED_MS && !state.event!.endsWith("_HIGH") ? "gone" : undefined);

function polledState({ event = "", ...subject }: Labels, polled: Polled, role: Role): boolean | "gone" | undefined {
  // After a failover the spool and the VPNs are on the mate, so the log lines that end their `_HIGH` and `_DOWN`
  // conditions will appear in the mate's log.
  if ((role === "standby" || role === "monitor") && /^(?:SYSTEM_AD|VPN)_/.test(event)) return "gone";
  if (event === BRIDGE_DOWN) {
    const link = { kind: "bridge", link: subject.bridge ?? "", vhost: subject.vhost ?? "" };
    return polled(solace.linkEnabled, link) === 0 ? "gone" : isDown(polled(broker.linkUp, link));
  }
  const part = solaceParts.find(({ stem }) => event === `${stem}_DOWN`);
  if (part) {
    const { up, label, series } = part;
    if (!up || subject.subject === undefined) return up && isDown(polled(up, series));
    // If the gauge has no label that matches the name in the log line, a 0 does not say which component is down. The
    // gauge can then only confirm that all of them are up.
    return label ? isDown(polled(up, { [label]: subject.subject })) : polled(up) === 1 ? false : undefined;
  }
  const threshold = solaceThresholds.find(({ stem }) => event === `${stem}_HIGH`);
  if (subject.queue === undefined) return threshold?.limit ? isHigh(threshold.limit, subject, polled) : undefined;
  // A queue that is deleted while it is full never logs that it cleared.
  if (polled(broker.queueDepth, subject) === undefined) {
    return polled(broker.queues) === 0 || polled(broker.queueDepth) !== undefined ? "gone" : undefined;
  }
  return threshold?.queueLimit ? isHigh(threshold.queueLimit, subject, polled) : undefined;
}

function isDown(up: number | undefined): boolean | undefined {
  return up === undefined ? undefined : up === 0;
}

/**
 * Whether the polled utilization is above the set threshold or below the clear threshold. Between the two, the result
 * is `undefined` and the log's last event counts.
 */
function isHigh(limit: string, subject: Labels, polled: Polled): boolean | undefined {
  const labels = { ...subject, limit };
  const used = polled(broker.limitUtilization, labels) ?? NaN;
  const level = (name: string): number | undefined => polled(broker.limitThreshold, { ...labels, level: name });
  if (used >= (level("set") ?? 1)) return true;
  return used <= (level("clear") ?? 0) ? false : undefined;
}
