import * as z from "zod";
import { placeOf } from "../alerting/incidents/firing.js";
import { describeMissingPeer, missingPeer } from "../alerting/peers/missing-peer.js";
import { auditReport, type AuditFinding, type AuditReport } from "../audit/finding.js";
import { formatCount } from "../checks/wording.js";
import { loadConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { formatElapsed } from "../model/format.js";
import { printable } from "../model/remote-text.js";
import { createLogger } from "../runtime/log.js";
import { askGateway, isGatewayStopped, parseSpanOption, print, printLines, spansBrokers } from "./gateway-api.js";
import { jsonText } from "./json.js";
import { withLocalBroker, type CommandOptions } from "./setup.js";

/**
 * The text output lists at most this many queues or exchanges for each type of finding and team. `--json` does not have
 * this limit.
 */
const MAX_PRINTED = 20;

const details = auditReport.extend({ missingPeers: z.array(missingPeer) });

/**
 * `brokerscope audit`: prints risky broker settings, such as queues without a length limit. With `--json`, the notes on
 * what could not be audited go to standard error.
 */
export async function audit({
  config: file,
  idle,
  json,
}: CommandOptions & { idle: string; json?: boolean }): Promise<number> {
  const idleMs = parseSpanOption("--idle", idle);
  const config = loadConfig(file);
  const report = await askGateway(config.server, { path: `/api/audit?details&idle=${idleMs}ms` }, details).catch(
    async (error: unknown) => {
      if (!isGatewayStopped(error)) throw error;
      return {
        ...(await auditWithoutGateway(file === undefined ? await withLocalBroker(config) : config, idleMs)),
        missingPeers: [],
      };
    },
  );
  const notes = [
    ...report.observed.map(({ broker, observedMs }) => {
      const limit = observedMs < idleMs ? `, which is too short to call any of them unused for ${idle}` : "";
      return `The queues${report.observed.length > 1 ? ` of ${broker}` : ""} have been observed for ${formatElapsed(observedMs)}${limit}.`;
    }),
    ...report.notes,
    ...report.missingPeers.map((peer) => describeMissingPeer(peer, "findings")),
  ];
  if (json) {
    for (const note of notes) console.error(printable(note));
    await print(jsonText(report.findings));
  } else {
    const none = report.observed.length > 0 ? "The audit found nothing to mend." : "No broker was audited.";
    await printLines([...(report.findings.length > 0 ? findingLines(report.findings) : [none]), ...notes]);
  }
  return report.observed.length > 0 ? 0 : 1;
}

/**
 * Audits the brokers when no gateway is running, by collecting from them once. The idle times of queues come from the
 * state that an earlier run saved, if there is any.
 */
async function auditWithoutGateway(config: Config, idleMs: number): Promise<AuditReport> {
  const [{ Gateway }, auditing] = await Promise.all([import("../gateway/gateway.js"), import("../audit/audit.js")]);
  const gateway = await Gateway.create(config, { log: createLogger("warn"), passive: true });
  try {
    await gateway.collect();
    const { brokerViews: brokers, teamOf } = gateway.alerting;
    const report = await auditing.audit({ brokers, idleMs, nowMs: Date.now(), teamOf });
    return {
      ...report,
      notes: [...report.notes, "No gateway is running, so the brokers were read once, and no peer was asked."],
    };
  } finally {
    await gateway.stop();
  }
}

/** Formats the findings by team. Each remedy is printed once, below all the findings that it applies to. */
function findingLines(findings: readonly AuditFinding[]): string[] {
  const namesPlace = spansBrokers(findings);
  const lineOf = ({ text, labels }: AuditFinding): string => {
    const where = [namesPlace && placeOf(labels), labels.vhost && `vhost ${labels.vhost}`].filter(Boolean).join(", ");
    return `    ${text}.${where && ` [${where}]`}`;
  };
  return groupBy(findings, ({ labels }) => labels.team).flatMap((ofTeam) => [
    ofTeam[0]!.labels.team ? `Team ${ofTeam[0]!.labels.team}` : "No team",
    ...groupBy(ofTeam, ({ finding, risk, remedy }) => `${finding} ${risk} ${remedy}`).flatMap((alike) => {
      const { finding, risk, remedy } = alike[0]!;
      const more = alike.reduce((sum, { omitted = 0 }) => sum + omitted, alike.slice(MAX_PRINTED).length);
      return [
        `  ${finding} (${risk} risk)`,
        ...alike.slice(0, MAX_PRINTED).map(lineOf),
        ...(more > 0 ? [`    The same holds for ${formatCount(more)} more.`] : []),
        `    What to do: ${remedy}.`,
      ];
    }),
    "",
  ]);
}

function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => unknown): Item[][] {
  const groups = new Map<unknown, Item[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return [...groups.values()];
}
