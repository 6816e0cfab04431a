import { Secret } from "./secret.js";

/**
 * Whether two parts of a configuration are equal. Secrets are compared by their current values and their file paths.
 */
export function sameConfig(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  const revealing = (_: string, value: unknown): unknown =>
    value instanceof Secret ? [value.reveal(), value.files] : value;
  return JSON.stringify(a, revealing) === JSON.stringify(b, revealing);
}
