/** Checks on the gateway itself: what it fails to read, and what it fails to deliver. */
import { gateway } from "../../catalog/gateway.js";
import type { Check } from "../check.js";
import { above, below } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { eitherOrSum, increase, level, rate, RATE_WINDOW_MS } from "../readings.js";
import { NODE_AWAY } from "./node.js";

const ENDPOINT = { by: ["source", "endpoint"] };
const EXPORTER = { by: ["exporter"] };

/** Log records that are dropped because the backend accepts only metrics are not counted as a loss. */
const dropped = increase(gateway.pointsDropped, { ...EXPORTER, not: { reason: "no_logs_endpoint" } });
const lost = eitherOrSum(dropped, increase(gateway.pointsRejected, EXPORTER));
const skipped = rate(gateway.linesSkipped, ENDPOINT);

const own = { kinds: ["gateway"], severity: "warning", unit: "count" } as const;
const delivery = { ...own, optional: true, needs: "an exporter" } as const;

export const gatewayChecks: readonly Check[] = [
  {
    ...own,
    name: "NoTargets",
    optional: true,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    condition: () => above(level(gateway.discoveryEmpty), 0),
    when: "every entry under `discovery` lists no target",
    summary: "Discovery lists no target",
    advice:
      "Nothing that discovery found earlier is watched now, and its alerts end as no longer watched after five " +
      "minutes. Check the files, url, name or selector under `discovery`.",
    needs: "`discovery`",
  },
  {
    ...own,
    name: "LoginRefused",
    forMs: MINUTE,
    atOnce: true,
    inhibitedBy: NODE_AWAY,
    condition: () => above(level(gateway.loginRefused, { by: ["source"] }), 0),
    when: "a broker or another source refuses the gateway's login",
    summary: "Login refused: {source} does not accept the gateway's credentials (HTTP 401 or 403)",
    advice:
      "The checks that need this login are unjudged, and their open alerts stay open. Correct the username, " +
      "password or token in the gateway's configuration, and reload it.",
    needs: "a first collection",
  },
  {
    ...own,
    name: "CollectionFailing",
    forMs: 5 * MINUTE,
    inhibitedBy: [...NODE_AWAY, "LoginRefused"],
    condition: () => below(level(gateway.collectionUp, ENDPOINT), 1),
    when: "an endpoint's collections fail",
    summary: "Collections from {endpoint} of {source} fail",
    advice:
      "Its metrics are missing, and the checks that need them are unjudged. `brokerscope doctor` gives the cause.",
    needs: "a first collection",
  },
  {
    ...own,
    name: "LinesSkipped",
    forMs: 15 * MINUTE,
    threshold: 0,
    condition: ({ threshold }) => above(skipped, threshold),
    when: "more lines a second than the threshold cannot be read",
    summary: "{value} lines a second from {endpoint} of {source} cannot be read",
    advice:
      "Their series are missing. The gateway's log gives the cause, often a name that the source does not escape.",
    needs: "a first collection",
  },
  {
    ...own,
    name: "PeerSilent",
    optional: true,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    clusterWide: true,
    inhibitedBy: ["NodeInMaintenance"],
    condition: () => below(level(gateway.peerUp, { by: ["peer"] }), 1),
    when: "a gateway listed in `peers` does not answer",
    explainedBy: gateway.peerUp,
    summary: "A peer gateway does not answer",
    advice: "The host may be down with it. Check that the host and its gateway are running.",
    needs: "`peers`",
  },
  {
    ...own,
    name: "NotifyFailing",
    optional: true,
    forMs: 5 * MINUTE,
    atOnce: true,
    condition: () => below(level(gateway.notifierUp, { by: ["notifier"] }), 1),
    when: "a notifier cannot deliver",
    summary: "Notifier {notifier} cannot deliver",
    advice: "Its messages wait and are retried. `brokerscope notify --test` shows the service's answer.",
    needs: "`notify`",
  },
  {
    ...delivery,
    name: "ExportFailing",
    forMs: 5 * MINUTE,
    condition: () => below(level(gateway.exporterUp, EXPORTER), 1),
    when: "an exporter cannot deliver",
    summary: "Exporter {exporter} cannot deliver",
    advice: "Points wait in the backlog until it is full. `brokerscope doctor` gives the backend's answer.",
  },
  {
    ...delivery,
    name: "PointsDropped",
    forMs: 0,
    threshold: 0,
    condition: ({ threshold }) => above(lost, (threshold * RATE_WINDOW_MS) / 1000),
    when: "more points a second than the threshold were dropped, or rejected by the backend, in the last five minutes",
    summary: "Exporter {exporter} lost {value} points in the last 5 minutes",
    advice: "The backend has a gap. The gateway's log and `brokerscope_points_dropped_total` give the reason.",
  },
  {
    ...delivery,
    name: "BacklogInMemory",
    forMs: 5 * MINUTE,
    atOnce: true,
    condition: () => below(level(gateway.backlogDurable, EXPORTER), 1),
    when: "an exporter's backlog has fallen back to memory",
    summary: "The backlog of exporter {exporter} is in memory",
    advice: "A restart would lose it. Make `state_dir` writable, and free space on its disk.",
  },
];
