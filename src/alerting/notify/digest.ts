import { hash } from "node:crypto";

/** Sixteen hex digits that stand for a JSON value, and tell nothing of it. */
export function digestOf(value: unknown): string {
  return hash("sha256", JSON.stringify(value)).slice(0, 16);
}
