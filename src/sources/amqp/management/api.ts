import type { ZodType } from "zod";
import { GatewayError } from "../../../model/errors.js";
import type { HttpClient, HttpReply } from "../../../runtime/http/client.js";
import type { Collection } from "../../../store/collection.js";
import { readRows, type Row } from "./json-rows.js";

/** What one endpoint does in a round, with a connection that no other endpoint waits for. */
export type Ask = (client: HttpClient, out: Collection, signal: AbortSignal) => Promise<void>;

/** Calls `onRow` for each object of the list at `path`. */
export async function eachRow(
  client: HttpClient,
  path: string,
  signal: AbortSignal,
  onRow: (row: Row) => void,
): Promise<void> {
  await readRows((await client.request({ path, signal })).body, path.split("?")[0]!, onRow);
}

/** The JSON of a small reply, checked against `schema`. */
export async function readObject<T>(reply: HttpReply, what: string, schema: ZodType<T>): Promise<T> {
  const { data, error } = schema.safeParse(await reply.json());
  if (!error) return data;
  throw unexpectedReply(what, `has no usable ${error.issues[0]?.path.join(".") || "content"}`);
}

export function unexpectedReply(what: string, fault: string): GatewayError {
  return new GatewayError("UNEXPECTED_REPLY", {
    message: `the reply to ${what} ${fault}`,
    hint: "check the url's port and path, and the broker's type",
  });
}

/** The strings of a field that holds a list, or `undefined` if it holds none. */
export function stringsOf(field: unknown): string[] | undefined {
  return Array.isArray(field) ? field.filter((item) => typeof item === "string") : undefined;
}

export type Hints = Readonly<Record<string, string>>;

/** The same failure, with the HTTP client's general advice replaced by what helps for this peer, by error code. */
export function withHint(cause: unknown, hints: Hints): unknown {
  if (!(cause instanceof GatewayError) || !Object.hasOwn(hints, cause.code)) return cause;
  return new GatewayError(cause.code, { message: cause.message, hint: hints[cause.code], cause });
}
