import type { ZodType } from "zod";
import { GatewayError } from "../../../model/errors.js";
import type { HttpClient, HttpReply } from "../../../runtime/http/client.js";
import type { Collection } from "../../../store/collection.js";
import { readItems, type Item } from "../../shared/json-list.js";

/** One peer, and the signal that ends what is being asked of it. */
export interface Call {
  readonly client: HttpClient;
  readonly signal: AbortSignal;
}

/** What one endpoint does in a round, with a connection that no other endpoint waits for. */
export type Ask = (call: Call, out: Collection) => Promise<void>;

/**
 * Calls `onItem` for each object of the list at `path`, and returns how many there were.
 * @param absent Statuses which mean that there is no such list for this user. They give `undefined`.
 */
export async function eachItem(
  { client, signal }: Call,
  path: string,
  onItem: (item: Item) => void,
  absent: readonly number[] = [],
): Promise<number | undefined> {
  const reply = await client.request({ path, signal, allow: absent });
  if (absent.includes(reply.status)) return void (await reply.text());
  return readItems(reply.body, path.split("?")[0]!, onItem);
}

/** A list that is short enough to hold. */
export async function listItems(call: Call, path: string, absent?: readonly number[]): Promise<Item[] | undefined> {
  const items: Item[] = [];
  return (await eachItem(call, path, (item) => items.push(item), absent)) === undefined ? undefined : items;
}

/** The JSON of a small reply, checked against `schema`. */
export async function readObject<T>(reply: HttpReply, what: string, schema: ZodType<T>): Promise<T> {
  const { data, error } = schema.safeParse(await reply.json());
  if (!error) return data;
  throw unexpectedReply(what, `has no usable ${error.issues[0]?.path.join(".") || "content"}`);
}

export async function getObject<T>({ client, signal }: Call, path: string, schema: ZodType<T>): Promise<T> {
  return readObject(await client.request({ path, signal }), path.split("?")[0]!, schema);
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

function at(value: unknown, keys: readonly string[]): unknown {
  return keys.reduce((outer, key) => (outer as Item | null | undefined)?.[key], value);
}

/** The number under these keys. Both brokers leave out what they have not counted yet, or give a list in its place. */
export function numberAt(item: unknown, ...keys: string[]): number | undefined {
  const value = at(item, keys);
  return typeof value === "number" ? value : undefined;
}

/** The text under these keys, unless it is empty. */
export function textAt(item: unknown, ...keys: string[]): string | undefined {
  const value = at(item, keys);
  return typeof value === "string" && value !== "" ? value : undefined;
}
