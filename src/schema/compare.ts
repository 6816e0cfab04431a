import { Secret } from "./secret.js";

/** Whether two parts of a configuration say the same, secrets and the files that they follow included. */
export function sameConfig(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  const revealing = (_: string, value: unknown): unknown =>
    value instanceof Secret ? [value.reveal(), value.files] : value;
  return JSON.stringify(a, revealing) === JSON.stringify(b, revealing);
}
