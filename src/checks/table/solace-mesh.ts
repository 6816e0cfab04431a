/** Checks that only Solace has, on its VPNs, its links, config-sync, silent drops and its event log. */
import { broker } from "../../catalog/broker.js";
import { events } from "../../catalog/events.js";
import { solace } from "../../catalog/solace.js";
import { globPattern } from "../../model/patterns.js";
import { BRIDGE_DOWN, PORT_DISABLED, solaceThresholds } from "../../catalog/solace-events.js";
import { PASSIVE, type Check, type Tuning } from "../check.js";
import { above, below, type Condition } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { level, rate } from "../readings.js";

/** EventRaised ignores these events, because LimitHigh and LinkDown report the same faults from polled values. */
const POLLED = [
  ...solaceThresholds.flatMap(({ stem, limit, queueLimit }) => ((limit ?? queueLimit) ? `${stem}_HIGH` : [])),
  BRIDGE_DOWN,
];
/**
 * Events that have no matching event to end them, so their rate is checked. Events about a single client are left out.
 */
const UNPAIRED_EVENTS =
  "(SYSTEM|VPN)_.*_(EXCEED|EXCEEDED|UTILIZATION_MAX)|SYSTEM_LOGGING_LOST_EVENTS|VPN_REPLICATION_SERVICE_DEGRADED";

const vpns = level(solace.vpnUp, { by: ["vhost"] });
const linkParts = level(solace.linkComplete, { by: ["kind", "link", "vhost", "part"] });
const tables = level(solace.tableInSync, { by: ["vhost"] });
const raised = level(events.state, {
  by: ["event", "vhost", "subject", "client_username"],
  where: { event: "(SYSTEM|VPN)_.*" },
  not: { event: [...POLLED, PORT_DISABLED].join("|") },
});
const unpairedEvents = rate(broker.events, { by: ["event"], where: { event: UNPAIRED_EVENTS } });

const mesh = { kinds: ["solace"], optional: true, severity: "warning", unit: "count" } as const;

export const meshChecks: readonly Check[] = [
  {
    ...mesh,
    name: "VpnDown",
    exceptRoles: PASSIVE,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    explainedBy: solace.vpnUp,
    condition: () => below(vpns, 1),
    when: "a Message VPN is turned on but is not up, other than at the standby site of a replicated pair",
    summary: "Message VPN {vhost} is down",
    advice: "Its clients cannot connect. `show message-vpn NAME` gives the reason.",
    needs: "the VPNs' states",
  },
  {
    ...mesh,
    name: "LinkDegraded",
    inhibitedBy: ["LinkDown"],
    forMs: 5 * MINUTE,
    atOnce: true,
    condition: () => below(linkParts, 1),
    when:
      "a link is up without all of its parts: a bridge's queue, a DMR link's channels, the consumers or bindings " +
      "of a REST delivery point or Kafka bridge, or synchronous replication",
    summary: "The {kind} link {link}[ in VPN {vhost}] is up, but lacks its {part}",
    advice:
      "Without its `queue`, guaranteed messages do not cross a bridge. Without `sync`, replication is asynchronous " +
      "or publishers are refused. The link's `show` command with `detail` gives the last failure.",
    needs: "a link",
  },
  {
    ...mesh,
    name: "ConfigOutOfSync",
    clusterWide: true,
    // A table takes some minutes to reconcile after each restart.
    forMs: 10 * MINUTE,
    condition: () => below(tables, 1),
    when: "a config-sync table is not `In-Sync`",
    summary: "The configuration[ of VPN {vhost}] is not the same as the mate's",
    advice:
      "A failover would change it. Run `show config-sync database`, then assert the node that is right as leader.",
    needs: "config-sync",
  },
  {
    ...mesh,
    name: "QueueDropsSilently",
    exceptRoles: PASSIVE,
    forMs: 0,
    threshold: 0,
    perQueue: true,
    suspects: "publishing",
    condition({ threshold, exclude }: Tuning): Condition {
      const not = exclude.length > 0 ? { queue: globPattern(exclude) } : undefined;
      return above(rate(solace.queueLost, { by: ["vhost", "queue", "queue_type"], not }), threshold);
    },
    when: "a queue that is set not to tell the sender refuses more messages a second than the threshold",
    summary: "Queue {queue}[ ({queue_type})] in VPN {vhost} drops {value} messages a second without telling the sender",
    advice: "Drain it or raise its quota. With `reject-msg-to-sender-on-discard`, its publishers would be told.",
    needs: "a queue with `reject-msg-to-sender-on-discard` off",
  },
  {
    ...mesh,
    name: "EventRaised",
    forMs: 2 * MINUTE,
    atOnce: true,
    condition: () => above(raised, 0, events.lines),
    when: "the log has raised a state, such as a `_DOWN`, that has not ended and that no limit or bridge check covers",
    summary: "The broker logged {event}[ for {subject}][ for user {client_username}][ in VPN {vhost}], and not its end",
    advice: "The broker's event log has the whole line.",
    needs: "`logs`",
  },
  {
    ...mesh,
    name: "EventLogged",
    forMs: 0,
    threshold: 0,
    condition: ({ threshold }) => above(unpairedEvents, threshold),
    when: "the log said in the last five minutes that a limit was exceeded, events were lost or replication degraded",
    summary: "The broker logged {event}",
    advice: "The broker's event log names the VPN, queue or client.",
    needs: "`logs`",
  },
];
