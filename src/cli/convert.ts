import { convertFile } from "../convert/convert.js";
import { printable } from "../model/remote-text.js";
import type { CommandOptions } from "./setup.js";

/**
 * Converts a Prometheus or vmagent configuration and prints the result. Settings that could not be converted are listed
 * on standard error, and the exit code is then 1.
 */
export function convert({ file, brokers = false }: CommandOptions & { file: string; brokers?: boolean }): number {
  const { yaml, omissions, notes } = convertFile(file, brokers);
  process.stdout.write(yaml);
  for (const { file: name, line, key, reason } of omissions) {
    console.error(printable(`${name}${line === undefined ? "" : `:${line}`}: ${key} is not carried over: ${reason}`));
  }
  for (const note of notes) console.error(printable(note));
  return omissions.length > 0 ? 1 : 0;
}
