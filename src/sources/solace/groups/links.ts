/**
 * Collects the states of bridges, replication, DMR links, REST delivery points and Kafka bridges. An unknown state
 * counts as down.
 */
import { linkTables } from "../mapping/links.js";
import { report } from "../mapping/report.js";
import type { Poll } from "../semp/poll.js";
import { replyOrRefusal, SempError } from "../semp/reply.js";
import { bridges, dmrLinks, onlyInV2, rdps, replications, type Request } from "../semp/requests.js";
import { v2Path } from "../semp/session.js";
import { findAll, numberOf, textOf, wordOf, type Element } from "../xml/element.js";
import { LinkStates, type LinkState } from "./link-states.js";

const NO_STATE = "the broker gives no state";
/** The reasons for which an enabled bridge is shut down on purpose. */
const INTENDED = /^(?:Not active|Replication standby|Local message-vpn is disabled|Remote message-vpns disabled)$/i;

/** The state of a link whose reply has an `enabled` field, a boolean for being up, and a failure reason. */
function flagged(link: Element, upPath: string, reasonPath: string, parts?: LinkState["parts"]): LinkState | undefined {
  if (wordOf(link, "enabled") === "false") return undefined;
  const up = wordOf(link, upPath);
  return up === "true" ? { parts } : { fault: wordOf(link, reasonPath) ?? (up === undefined ? NO_STATE : "down") };
}

function isWhole(link: Element, upPath: string, allPath: string): boolean | undefined {
  const [up, all] = [numberOf(link, upPath), numberOf(link, allPath)];
  return up === undefined || all === undefined ? undefined : up >= all;
}

function bridgeState(bridge: Element, name: string): LinkState | undefined {
  if (wordOf(bridge, "admin-state") !== "Enabled") return undefined;
  const inbound = wordOf(bridge, "inbound-operational-state") ?? NO_STATE;
  if (/^(?:Ready(?:-InSync|-in-sync|-Subscribing)?|Not-?Applicable)$/i.test(inbound)) {
    const queue = wordOf(bridge, "queue-operational-state") ?? "NotApplicable";
    // The broker's own bridges can work without their queue.
    return { parts: { queue: queue === "NotApplicable" || name.startsWith("#") ? undefined : queue === "Bound" } };
  }
  const reason = wordOf(bridge, "inbound-operational-failure-reason");
  if (INTENDED.test(reason ?? "")) return undefined;
  // The bridge's own failure reason stays empty when the remote broker cannot be reached or refuses the login, so the
  // remote VPNs' reasons are used.
  const ofPeers = peersOf(bridge).flatMap((peer) => wordOf(peer, "last-connection-failure-reason") ?? []);
  return { fault: [inbound, ...new Set(reason ? [reason] : ofPeers)].join(": ") };
}

const peersOf = (bridge: Element): Element[] => findAll(bridge, "remote-message-vpn-list/remote-message-vpn");

export async function collectBridges(poll: Poll): Promise<void> {
  const { out } = poll;
  const states = new LinkStates();
  await poll.objects(
    bridges("detail"),
    (bridge, { vhost, name }) => {
      const labels = { kind: "bridge", link: name, vhost };
      const state = bridgeState(bridge, name);
      // The far end of another VPN's bridge has no state of its own.
      if (wordOf(bridge, "admin-state") !== undefined) states.add(labels, state);
      if (!state) return;
      report(out, linkTables.bridge, bridge, labels);
      for (const peer of peersOf(bridge)) {
        const via =
          wordOf(peer, "router-name") ?? wordOf(peer, "connect-via-addr-and-port") ?? wordOf(peer, "connect-via-addr");
        report(out, linkTables.bridgePeer, peer, {
          ...labels,
          peer: `${textOf(peer, "vpn-name")}${via ? `@${via}` : ""}`,
        });
      }
    },
    { rest: (content) => report(out, linkTables.bridgeTotals, content) },
  );
  states.report(out);
}

/**
 * The state of a VPN's replication link. The standby site opens the bridge and consumes from the active site, so each
 * site checks other fields.
 */
function replicationState(vpn: Element): LinkState {
  const role = wordOf(vpn, "config-state");
  const summary = wordOf(vpn, "local-bridge/bridge-state");
  const needs: Record<string, [found: string | undefined, good: string]> =
    role === "standby"
      ? {
          "the local bridge": [wordOf(vpn, "local-bridge/connection-state") ?? summary, "up"],
          "its queue": [wordOf(vpn, "local-bridge/queue-state") ?? (summary === "up" ? "bound" : summary), "bound"],
        }
      : {
          "the site's role": [role, "active"],
          "the remote bridge": [wordOf(vpn, "remote-bridge/connection-state"), "up"],
          "the replication queue": [wordOf(vpn, "queue/bind-state"), "bound"],
        };
  for (const [what, [found = "unknown", good]] of Object.entries(needs)) {
    if (found !== good) return { fault: `${what} is ${found}` };
  }
  const eligible = role === "active" ? wordOf(vpn, "sync-replication/is-eligible") : undefined;
  return { parts: { sync: eligible === undefined ? undefined : eligible === "yes" } };
}

export const replicates = (vpn: Element): boolean => wordOf(vpn, "admin-state") === "enabled";

export async function collectReplication(poll: Poll): Promise<void> {
  const states = new LinkStates();
  await poll.objects(replications("detail"), (vpn, { vhost }) => {
    if (!replicates(vpn)) return false;
    states.add({ kind: "replication", link: vhost, vhost }, replicationState(vpn));
    return report(poll.out, linkTables.replication, vpn, { vhost });
  });
  states.report(poll.out);
}

/** Calls `visit` for each DMR link in the reply. If there is none, the request is not sent again for a few minutes. */
export async function eachDmrLink(
  poll: Poll,
  request: Request,
  visit: (name: string, link: Element, cluster: Element) => void,
): Promise<void> {
  let used = false;
  const answered = await poll.pages(request, (content) => {
    for (const cluster of findAll(content, "clusters/cluster")) {
      for (const link of findAll(cluster, "links/link")) {
        const name = textOf(link, "remote-node-name");
        // `#ACTIVE` is a built-in link to the node's own mate.
        if (name === undefined || name === "#ACTIVE") continue;
        visit(name, link, cluster);
        used = true;
      }
    }
  });
  if (answered && !used) poll.unused(request);
}

export async function collectDmr(poll: Poll): Promise<void> {
  const states = new LinkStates();
  if (poll.node.limited) {
    await poll.objects(onlyInV2("/dmrBridges", "remoteNodeName"), (bridge, { vhost, name }) =>
      states.add({ kind: "dmr", link: name, vhost }, flagged(bridge, "up", "failureReason")),
    );
    return states.report(poll.out);
  }
  await eachDmrLink(poll, dmrLinks(poll.config.page_size), (name, link, cluster) => {
    const labels = { kind: "dmr", link: name };
    const channels = isWhole(link, "channel-up-count", "channel-count");
    const enabled = wordOf(cluster, "enabled") !== "false";
    const state = enabled ? flagged(link, "oper-up", "oper-fail-reason", { channels }) : undefined;
    states.add(labels, state);
    if (state) report(poll.out, linkTables.dmr, link, labels);
  });
  states.report(poll.out);
}

export async function collectRdps(poll: Poll): Promise<void> {
  const states = new LinkStates();
  await poll.objects(rdps("detail"), (rdp, { vhost, name }) => {
    const labels = { kind: "rdp", link: name, vhost };
    const consumers = isWhole(rdp, "consumers-up", "consumers");
    const bindings = isWhole(rdp, "queue-bindings-up", "queue-bindings");
    const state = flagged(rdp, "operating-status", "last-failure-reason", { consumers, bindings });
    states.add(labels, state);
    if (state) report(poll.out, linkTables.rdp, rdp, labels);
  });
  states.report(poll.out);
}

const KAFKA = [
  { path: "kafkaReceivers", name: "kafkaReceiverName", bindings: "topicBindings", table: linkTables.kafkaReceiver },
  { path: "kafkaSenders", name: "kafkaSenderName", bindings: "queueBindings", table: linkTables.kafkaSender },
];

export async function collectKafka(poll: Poll): Promise<void> {
  if (poll.node.platform === "appliance") return;
  const states = new LinkStates();
  for (const { path, name: nameField, bindings, table } of KAFKA) {
    const found: [{ link: string; vhost: string }, LinkState | undefined][] = [];
    await poll.objects(onlyInV2(`/${path}`, nameField), (element, { vhost, name }) => {
      const labels = { kind: "kafka", link: name, vhost };
      const state = flagged(element, "up", "failureReason");
      found.push([labels, state]);
      if (state) report(poll.out, table, element, labels);
    });
    for (const [labels, state] of found) {
      const isUp = state && state.fault === undefined;
      const bound = isUp
        ? await allBound(poll, v2Path("msgVpns", labels.vhost, path, labels.link, bindings))
        : undefined;
      states.add(labels, state && { ...state, parts: { bindings: bound } });
    }
  }
  states.report(poll.out);
}

async function allBound({ session, scheduling: turn }: Poll, path: string): Promise<boolean | undefined> {
  let bound = true;
  const walk = session.walkV2(path, {}, turn, ({ enabled, up }) => (bound &&= enabled === false || up === true));
  // An error is ignored, since the link may have been deleted after it was listed.
  return (await replyOrRefusal(walk)) instanceof SempError ? undefined : bound;
}
