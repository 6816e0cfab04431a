import { printable } from "../model/remote-text.js";

/** The output of `--json`: indented, and with terminal control characters replaced. */
export function jsonText(value: unknown): string {
  return `${JSON.stringify(value, (_, part: unknown) => (typeof part === "string" ? printable(part) : part), 2)}\n`;
}
