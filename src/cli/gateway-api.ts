/** Helpers for the commands that query the running gateway's HTTP API and print its answer. */
import { pipeline } from "node:stream/promises";
import type * as z from "zod";
import { serverUrl, type ServerConfig } from "../config/server.js";
import { GatewayError, toProblem } from "../model/errors.js";
import type { Labels } from "../model/metric.js";
import { printable } from "../model/remote-text.js";
import type { HttpRequest } from "../runtime/http/client.js";
import { timeSpan } from "../schema/values.js";
import { gatewayClient } from "./gateway-client.js";

/**
 * Sends one request to the running gateway. If the gateway rejects the request, throws an error with the gateway's own
 * explanation.
 */
export async function askGateway<Reply>(
  server: ServerConfig,
  request: HttpRequest,
  schema: z.ZodType<Reply>,
): Promise<Reply> {
  const client = gatewayClient(server);
  try {
    const reply = await client.request({ ...request, allow: [400, 403, 404] });
    const body = await reply.json();
    if (reply.status >= 400) throw refusalIn(body, reply.status);
    const { data, success } = schema.safeParse(body);
    if (success) return data;
    throw new GatewayError("NOT_A_GATEWAY", { message: `what answers on ${serverUrl(server)} is not Brokerscope` });
  } catch (error) {
    if (toProblem(error).code !== "CONNECTION_REFUSED") throw error;
    const hint = "start the gateway, or name its configuration file with --config";
    throw new GatewayError("CONNECTION_REFUSED", { message: `no gateway runs on ${serverUrl(server)}`, hint });
  } finally {
    await client.close();
  }
}

export function isGatewayStopped(error: unknown): boolean {
  return toProblem(error).code === "CONNECTION_REFUSED";
}

/**
 * Converts the body of an error reply into an error. The gateway's Alertmanager-compatible routes reply with a bare
 * string, and its other routes with a code, a message and a hint.
 */
function refusalIn(body: unknown, status: number): GatewayError {
  const fields: Record<string, unknown> =
    typeof body === "string" ? { message: body } : (Object(body) as Record<string, unknown>);
  const text = (name: "code" | "message" | "hint"): string | undefined => {
    const value = fields[name];
    return typeof value === "string" ? printable(value) : undefined;
  };
  const code = text("code") ?? (status === 404 ? "UNKNOWN_SILENCE" : "BAD_REQUEST");
  return new GatewayError(code, { message: text("message") ?? `the gateway answered ${status}`, hint: text("hint") });
}

/**
 * Parses a duration option such as `--since 30m` into milliseconds. An invalid value throws `CONFIG_INVALID`, which
 * makes the command exit with 2.
 */
export function parseSpanOption(flag: string, value: string): number {
  const { data, error } = timeSpan.refine((ms) => ms > 0, "must be more than 0").safeParse(value);
  if (error) throw new GatewayError("CONFIG_INVALID", { message: `${flag}: ${error.issues[0]!.message}` });
  return data;
}

/** Prints lines that may hold names from brokers, after replacing terminal control characters. */
export async function printLines(lines: readonly string[]): Promise<void> {
  await print(lines.map((line) => `${printable(line)}\n`).join(""));
}

export async function print(text: string): Promise<void> {
  await pipeline([text], process.stdout, { end: false });
}

/**
 * Whether the items' labels name more than one broker or cluster. If they name only one, the output can leave that name
 * out of each line.
 */
export function spansBrokers(items: readonly { labels: Labels }[]): boolean {
  return new Set(items.flatMap(({ labels }) => labels.broker_cluster ?? labels.broker_node ?? [])).size > 1;
}
