/** Checks on the gateway itself: what it fails to read, and what it fails to deliver. */
import { gateway } from "../../catalog/gateway.js";
import type { Check } from "../check.js";
import { above, below } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { eitherOrSum, level, rate } from "../readings.js";

const ENDPOINT = { by: ["source", "endpoint"] };
const EXPORTER = { by: ["exporter"] };

/** A backend that takes only metrics turns every log record away, which is no fault. */
const dropped = rate(gateway.pointsDropped, { ...EXPORTER, not: { reason: "no_logs_endpoint" } });
const lost = eitherOrSum(dropped, rate(gateway.pointsRejected, EXPORTER));
const skipped = rate(gateway.linesSkipped, ENDPOINT);

const own = { kinds: ["gateway"], severity: "warning", unit: "count" } as const;
const delivery = { ...own, optional: true, needs: "an exporter" } as const;

export const gatewayChecks: readonly Check[] = [
  {
    ...own,
    name: "CollectionFailing",
    forMs: 5 * MINUTE,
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
    condition: () => below(level(gateway.peerUp, { by: ["peer"] }), 1),
    when: "a gateway listed in `peers` does not answer",
    summary: "The gateway at {peer} does not answer",
    advice: "Nobody watches its broker, and the host may be down with it. See that the host and its gateway run.",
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
    condition: ({ threshold }) => above(lost, threshold),
    when: "more points a second than the threshold are dropped, or rejected by the backend",
    summary: "Exporter {exporter} loses {value} points a second",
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
