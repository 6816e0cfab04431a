/** The configuration that `init` builds, before it is written. */
import { escaped } from "../../config/load/expansion.js";
import { parseConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";

/** A part of the configuration as it will stand in the file. It may hold DraftSecrets. */
export type Draft = Record<string, unknown>;

/** A value that goes into a file of its own, named `name`. The configuration refers to that file. */
export class DraftSecret {
  constructor(
    readonly name: string,
    readonly value: string,
  ) {}
}

/** The draft as plain data without undefined keys, in which `secretText` gives the text for each secret. */
export function toPlain(draft: Draft, secretText: (secret: DraftSecret) => string): unknown {
  const replace = (_: string, value: unknown): unknown =>
    value instanceof DraftSecret ? secretText(value) : typeof value === "string" ? escaped(value) : value;
  return JSON.parse(JSON.stringify(draft, replace));
}

/** Validates a draft, so that it can be tested. */
export function toConfig(draft: Draft): Config {
  return parseConfig(toPlain(draft, ({ value }) => escaped(value)));
}
