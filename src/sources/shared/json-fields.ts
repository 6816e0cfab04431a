/** Reads fields of JSON that has not been checked against a schema. */
import type { Item } from "./json-list.js";

function valueAt(item: unknown, keys: readonly string[]): unknown {
  let value = item;
  for (const key of keys) value = (value as Item | null | undefined)?.[key];
  return value;
}

/** The number under these nested keys, or `undefined` if there is anything else. */
export function numberAt(item: unknown, ...keys: string[]): number | undefined {
  const value = valueAt(item, keys);
  return typeof value === "number" ? value : undefined;
}

/** The string under these nested keys, or `undefined` if it is empty or there is anything else. */
export function textAt(item: unknown, ...keys: string[]): string | undefined {
  const value = valueAt(item, keys);
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** The strings in a field that holds a list, or `undefined` if the field is not a list. */
export function stringsOf(field: unknown): string[] | undefined {
  return Array.isArray(field) ? field.filter((item) => typeof item === "string") : undefined;
}
