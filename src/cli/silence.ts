/** `brokerscope silence add`, `list` and `expire`, which work through the running gateway's API. */
import * as z from "zod";
import { utc } from "../alerting/incidents/firing.js";
import { listedSilence, type ListedSilence } from "../alerting/silences/api-format.js";
import { formatMatcher, parseMatcher, type LabelMatcher } from "../alerting/silences/matchers.js";
import { loadConfig } from "../config/load.js";
import type { ServerConfig } from "../config/server.js";
import { GatewayError } from "../model/errors.js";
import { printable } from "../model/remote-text.js";
import { askGateway, parseSpanOption, print, printLines } from "./gateway-api.js";
import { jsonText } from "./json.js";
import type { CommandOptions } from "./setup.js";

interface AddOptions extends CommandOptions {
  matchers: string[];
  duration: string;
  start?: string;
  comment: string;
  author?: string;
}

/** Prints the new silence's id on standard output, and what it covers on standard error. */
export async function addSilence(options: AddOptions): Promise<number> {
  const { server } = loadConfig(options.config);
  const { comment, start, author: createdBy = process.env.SUDO_USER ?? process.env.USER ?? "brokerscope" } = options;
  const matchers = options.matchers.map(readMatcher);
  const startsMs = start === undefined ? Date.now() : Date.parse(start);
  if (Number.isNaN(startsMs))
    throw new GatewayError("CONFIG_INVALID", { message: "--start: expected a time such as 2027-01-31T22:00:00Z" });
  const endsMs = startsMs + parseSpanOption("--duration", options.duration);
  const times = { startsAt: start && new Date(startsMs).toISOString(), endsAt: new Date(endsMs).toISOString() };
  const body = JSON.stringify({ matchers, ...times, createdBy, comment });
  const request = {
    path: "/api/v2/silences",
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  } as const;
  const { silenceID } = await askGateway(server, request, z.object({ silenceID: z.string() }));
  await printLines([silenceID]);

  const query = new URLSearchParams(matchers.map((matcher): [string, string] => ["filter", formatMatcher(matcher)]));
  const { length } = await askGateway(server, { path: `/api/v2/alerts?${String(query)}` }, z.array(z.unknown()));
  const covered =
    length === 0 ? "no alert that fires" : length === 1 ? "1 alert that fires" : `${length} alerts that fire`;
  console.error(printable(`Silenced until ${utc(endsMs)}. It matches ${covered} on this gateway now.`));
  return 0;
}

export async function listSilences(options: CommandOptions & { expired?: boolean; json?: boolean }): Promise<number> {
  const all = await fetchSilences(loadConfig(options.config).server);
  const shown = all.filter(({ status }) => options.expired || status.state !== "expired");
  if (options.json) await print(jsonText(shown));
  else await printLines(shown.length === 0 ? ["There are no silences."] : shown.flatMap(linesOf));
  return 0;
}

export async function expireSilences({ config, ids }: CommandOptions & { ids: string[] }): Promise<number> {
  const { server } = loadConfig(config);
  const all = await fetchSilences(server);
  const wanted = ids.map((start) => {
    const [found, ...others] = all.filter(({ id }) => start !== "" && id.startsWith(start.toLowerCase()));
    if (found && others.length === 0) return found.id;
    const message = printable(
      `${found ? "several silences have" : "no silence has"} an id that starts with "${start}"`,
    );
    throw new GatewayError("UNKNOWN_SILENCE", { message, hint: "`brokerscope silence list` prints the ids" });
  });
  for (const id of wanted) {
    await askGateway(server, { path: `/api/v2/silence/${id}`, method: "DELETE" }, z.unknown());
    await printLines([`Expired ${id}.`]);
  }
  return 0;
}

/** As with `amtool`, a first argument that is a bare word, such as `QueueStuck`, means `alertname=QueueStuck`. */
function readMatcher(text: string, index: number): LabelMatcher {
  return parseMatcher(index === 0 && /^\w+$/.test(text) ? `alertname=${text}` : text);
}

function fetchSilences(server: ServerConfig): Promise<ListedSilence[]> {
  return askGateway(server, { path: "/api/v2/silences" }, z.array(listedSilence));
}

function linesOf({ id, matchers, startsAt, endsAt, createdBy, comment, status: { state } }: ListedSilence): string[] {
  const [start, end] = [utc(Date.parse(startsAt)), utc(Date.parse(endsAt))];
  const period = {
    active: `active until ${end}`,
    pending: `pending, from ${start} to ${end}`,
    expired: `expired at ${end}`,
  }[state];
  return [
    `${id}  ${matchers.map(formatMatcher).join(" ")}`,
    `  ${period}, by ${createdBy}${comment && `: ${comment}`}`,
  ];
}
