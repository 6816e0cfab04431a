/** The configuration that `init` builds, before it is written. */
import { escaped } from "../../config/load/expansion.js";
import { parseConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";

/** A part of the configuration that `init` will write. Passwords and tokens in it are DraftSecret objects. */
export type Draft = Record<string, unknown>;

/**
 * A password or token that `init` writes to a separate file, named `name`. The configuration only refers to that file.
 */
export class DraftSecret {
  constructor(
    readonly name: string,
    readonly value: string,
  ) {}
}

/**
 * Converts the unwritten configuration to plain data without undefined keys. Each secret is replaced by the text that
 * `secretText` returns for it.
 */
export function toPlain(draft: Draft, secretText: (secret: DraftSecret) => string): unknown {
  const replace = (_: string, value: unknown): unknown =>
    value instanceof DraftSecret ? secretText(value) : typeof value === "string" ? escaped(value) : value;
  return JSON.parse(JSON.stringify(draft, replace));
}

/** Validates the unwritten configuration and returns it as a Config, so that `init` can test its connections. */
export function toConfig(draft: Draft): Config {
  return parseConfig(toPlain(draft, ({ value }) => escaped(value)));
}
