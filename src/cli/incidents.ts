import { pipeline } from "node:stream/promises";
import * as z from "zod";
import { IncidentFiles, newestFirst } from "../alerting/incidents/files.js";
import { incident, outline, within, type Incident, type Outline } from "../alerting/incidents/incident.js";
import { listText, reportText } from "../alerting/incidents/report.js";
import { loadConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { GatewayError, toProblem } from "../model/errors.js";
import { printable } from "../model/remote-text.js";
import { duration } from "../schema/values.js";
import { gatewayClient } from "./gateway-client.js";
import { jsonText } from "./json.js";
import type { CommandOptions } from "./setup.js";

interface Options extends CommandOptions {
  id?: string;
  since?: string;
  json?: boolean;
}

interface Kept {
  readonly outlines: Outline[];
  read(id: string): Promise<Incident>;
}

/** Lists the recorded incidents, or prints one. */
export async function incidents({ config: file, id, since, json }: Options): Promise<number> {
  const { data: sinceMs = Infinity, error } = duration.optional().safeParse(since);
  if (error) throw new GatewayError("CONFIG_INVALID", { message: `--since: ${error.issues[0]!.message}` });
  const config = loadConfig(file);
  // Only the running gateway can fetch the incidents of the other gateways in `peers`. While it is down, its own
  // incidents are read from the files.
  const ofCluster = config.peers.length > 0 ? await fromGateway(config).catch(() => undefined) : undefined;
  const kept = (ofCluster?.outlines.length ? ofCluster : await fromFiles(config)) ?? (await fromGateway(config));
  const nowMs = Date.now();
  const found = id === undefined ? within(kept.outlines, sinceMs, nowMs) : await kept.read(only(kept, id));
  const text = json ? jsonText(found) : Array.isArray(found) ? listText(found, nowMs) : reportText(found, nowMs);
  await pipeline([text], process.stdout, { end: false });
  return 0;
}

function only({ outlines }: Kept, start: string): string {
  const ids = outlines.map(({ id }) => id).filter((id) => id.startsWith(start));
  if (ids.length === 1) return ids[0]!;
  throw new GatewayError("UNKNOWN_INCIDENT", {
    message: `${ids.length === 0 ? "no incident has" : "several incidents have"} an id that starts with ${JSON.stringify(start)}`,
    hint: "`brokerscope incidents` lists the ids",
  });
}

/**
 * Reads the incidents from `state_dir`, which also works while the gateway is down. `undefined` if the incidents folder
 * does not exist, or the current user may not read it.
 */
async function fromFiles({ state_dir }: Config): Promise<Kept | undefined> {
  const files = new IncidentFiles(state_dir);
  const ids = await files.ids().catch(() => undefined);
  if (!ids) return undefined;
  const outlines: Outline[] = [];
  for (const id of ids) {
    await files.read(id, outline).then(
      (found) => outlines.push(found.incident),
      (error) => console.error(printable(toProblem(error).message)),
    );
  }
  const read = async (id: string): Promise<Incident> => (await files.read(id, incident)).incident;
  return { outlines: outlines.sort(newestFirst), read };
}

/** Asks the running gateway. A service has a `state_dir` of its own, which this user may not be allowed to read. */
async function fromGateway({ server, state_dir }: Config): Promise<Kept> {
  const ask = async <Reply>(path: string, schema: z.ZodType<Reply>): Promise<Reply> => {
    const client = gatewayClient(server);
    try {
      return schema.parse(await (await client.request({ path: `/api/incidents${path}` })).json());
    } finally {
      await client.close();
    }
  };
  const outlines = await ask("", z.array(outline)).catch(async (error) => {
    // A refused connection means that no gateway runs. Reading the folder again then either finds no incidents, or
    // throws the reason why the folder cannot be read.
    if (toProblem(error).code !== "CONNECTION_REFUSED") throw error;
    await new IncidentFiles(state_dir).ids();
    return [];
  });
  return { outlines, read: (id) => ask(`/${id}`, incident) };
}
