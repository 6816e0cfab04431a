import { hash } from "node:crypto";

/** Sixteen hex digits of the hash of a JSON value. They identify the value without revealing it. */
export function digestOf(value: unknown): string {
  return hash("sha256", JSON.stringify(value)).slice(0, 16);
}
