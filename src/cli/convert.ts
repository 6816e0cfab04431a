import { convertFile } from "../convert/convert.js";
import { printable } from "../model/peer-text.js";
import type { CommandOptions } from "./setup.js";

/** Prints the converted configuration, and on standard error what it lacks. Exits with 1 if it lacks anything. */
export function convert({ file, brokers = false }: CommandOptions & { file: string; brokers?: boolean }): number {
  const { yaml, omissions, notes } = convertFile(file, brokers);
  process.stdout.write(yaml);
  for (const { file: name, line, key, reason } of omissions) {
    console.error(printable(`${name}${line === undefined ? "" : `:${line}`}: ${key} is not carried over: ${reason}`));
  }
  for (const note of notes) console.error(printable(note));
  return omissions.length > 0 ? 1 : 0;
}
