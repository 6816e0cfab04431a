import * as z from "zod";
import { timelineEntry, type TimelineEntry } from "../alerting/changes/change.js";
import { mergeTimelines } from "../alerting/changes/merge.js";
import { Timeline } from "../alerting/changes/timeline.js";
import { placeOf, utc } from "../alerting/incidents/firing.js";
import { describeMissingPeer, missingPeer } from "../alerting/peers/missing-peer.js";
import { loadConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { systemClock } from "../runtime/clock.js";
import { createLogger } from "../runtime/log.js";
import { StateStore } from "../runtime/state/saved-state.js";
import { askGateway, isGatewayStopped, parseSpanOption, print, printLines, spansBrokers } from "./gateway-api.js";
import { jsonText } from "./json.js";
import type { CommandOptions } from "./setup.js";

const details = z.object({ changes: z.array(timelineEntry), missingPeers: z.array(missingPeer) });

/**
 * `brokerscope changes`: prints the recorded broker changes, newest first. Notes on gateways that did not answer go to
 * standard error.
 */
export async function changes({
  config: file,
  since,
  json,
}: CommandOptions & { since?: string; json?: boolean }): Promise<number> {
  const sinceMs = since === undefined ? Infinity : parseSpanOption("--since", since);
  const config = loadConfig(file);
  const path = `/api/changes?details${since === undefined ? "" : `&since=${sinceMs}ms`}`;
  const found = await askGateway(config.server, { path }, details).catch((error: unknown) => {
    if (!isGatewayStopped(error)) throw error;
    console.error(
      `The gateway is not running. These changes are from ${config.state_dir}, without those of its peers.`,
    );
    return { changes: savedChanges(config).filter(({ timeMs }) => timeMs >= Date.now() - sinceMs), missingPeers: [] };
  });
  for (const peer of found.missingPeers) console.error(describeMissingPeer(peer, "changes"));
  const namesPlace = spansBrokers(found.changes);
  if (json) await print(jsonText(found.changes));
  else
    await printLines(
      found.changes.length > 0
        ? found.changes.map((entry) => lineOf(entry, namesPlace))
        : [`No change has been recorded${since ? ` in the last ${since}` : ""}.`],
    );
  return 0;
}

function savedChanges({ state_dir }: Config): TimelineEntry[] {
  const state = new StateStore(state_dir, createLogger("warn"), true);
  return mergeTimelines(new Timeline(state.folder("changes"), systemClock).all());
}

function lineOf({ timeMs, kind, labels, text }: TimelineEntry, namesPlace: boolean): string {
  const isAboutNode = labels.instance !== undefined || text.startsWith(`${labels.broker_node} `);
  const where = [
    namesPlace && !isAboutNode && placeOf(labels),
    labels.vhost && `vhost ${labels.vhost}`,
    labels.team && `team ${labels.team}`,
  ]
    .filter(Boolean)
    .join(", ");
  return `${utc(timeMs)}  ${kind.padEnd("configuration".length)}  ${text}${where && `  [${where}]`}`;
}
