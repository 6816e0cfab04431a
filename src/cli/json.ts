import { printable } from "../model/peer-text.js";

/** What `--json` prints: indented, and with no text that could steer a terminal. */
export function jsonText(value: unknown): string {
  return `${JSON.stringify(value, (_, part: unknown) => (typeof part === "string" ? printable(part) : part), 2)}\n`;
}
