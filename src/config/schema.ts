import { availableParallelism, homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { checks, ownerChecks } from "../checks/config.js";
import { customChecks } from "../checks/custom/config.js";
import { incidents } from "../alerting/incidents/config.js";
import { peers } from "../alerting/peers/config.js";
import { discoveryOf } from "../discovery/config.js";
import { backlog } from "../exporters/config.js";
import { heartbeat, notify } from "../alerting/notify/config.js";
import { silences } from "../alerting/silences/config.js";
import { ownerKeys } from "../process/owners.js";
import { relabel } from "../process/relabel/config.js";
import { anyKindOf } from "../schema/kinds.js";
import { labels } from "../schema/labels.js";
import { limits } from "../schema/limits.js";
import { host } from "../sources/host/config.js";
import { scrape } from "../sources/scrape/config.js";
import { builtInKinds, type Kinds } from "./kinds.js";
import { server } from "./server.js";
import { shard } from "./shard.js";
import { count, interval, text } from "../schema/values.js";
import { telemetry } from "./telemetry.js";

function defaultStateDirectory(): string {
  const { STATE_DIRECTORY, XDG_STATE_HOME } = process.env;
  // systemd separates several state directories with colons.
  return STATE_DIRECTORY?.split(":")[0] || join(XDG_STATE_HOME || join(homedir(), ".local/state"), "brokerscope");
}

/** The schema of the whole configuration file. Each section's schema is defined in the folder that implements it. */
// eslint-disable-next-line @typescript-eslint/explicit-module-boundary-types -- `Config` is inferred from it.
export const schemaOf = (kinds: Kinds) =>
  z.strictObject({
    interval: interval.prefault("15s").describe("How often to collect."),
    state_dir: text
      .default(defaultStateDirectory)
      .describe("Holds the backlog and saved state. Default: `$STATE_DIRECTORY`, else the XDG state folder."),
    naming: z
      .enum(["normalized", "native", "both"])
      .default("normalized")
      .describe("Whether broker metrics get the shared names, the broker's own names, or both."),
    labels: labels.default({}).describe("Labels for every point."),
    log_level: z
      .enum(["debug", "info", "warn", "error", "silent"])
      .default("info")
      .describe("The lowest level that is logged."),
    workers: count
      .min(1)
      .default(() => Math.min(4, Math.max(2, availableParallelism())))
      .describe("The maximum number of worker threads. Default: the number of cores, but from 2 to 4."),
    server: server.prefault({}).describe("The gateway's own HTTP server."),
    host: host.prefault({}).describe("Metrics of the host. `false` turns them off."),
    brokers: z.array(anyKindOf(kinds.brokers)).default([]).describe("The brokers to watch."),
    scrapes: z.array(scrape).default([]).describe("Other Prometheus endpoints, fetched or pushed."),
    receivers: z
      .array(anyKindOf(kinds.receivers))
      .default([])
      .describe("Where applications and other gateways push metrics."),
    discovery: discoveryOf(kinds),
    exporters: z
      .array(anyKindOf(kinds.protocols))
      .default([])
      .describe("Where to send. Default: wherever the `OTEL_EXPORTER_OTLP_*` variables point, nowhere if unset."),
    relabel,
    owners: z
      .array(z.strictObject({ ...ownerKeys, checks: ownerChecks.optional() }))
      .default([])
      .describe("The teams that own queues. The first match wins."),
    telemetry: telemetry
      .optional()
      .describe("Sends the gateway's own metrics directly as OTLP/JSON, without the backlog."),
    backlog: backlog.prefault({}).describe("The disk queue of data that the exporters have not yet delivered."),
    limits: limits.prefault({}).describe("Limits on what one source may send."),
    checks: checks.prefault({}),
    custom_checks: customChecks.default([]),
    notify: notify.default([]).describe("Where to send a message when an alert starts and when it ends."),
    silences: silences
      .prefault({})
      .describe("Limits on silences, which are added through the API or `brokerscope silence`."),
    heartbeat: heartbeat
      .optional()
      .describe("A url that the gateway requests regularly, so that an outside service notices when it stops."),
    peers: peers
      .default([])
      .describe(
        "The gateways of the cluster's other nodes, each as a url or a section. The list may include this gateway. `server.token` is sent to a peer that has no login of its own.",
      ),
    incidents: incidents.prefault({}).describe("The record of checks that have fired."),
    shard: shard.optional().describe("Splits the brokers and scrapes among replicas that share this file."),
  });

export const schema = schemaOf(builtInKinds);

export type Config = z.output<typeof schema>;
