import { GatewayError } from "../../model/errors.js";
import type { Endpoint } from "../source.js";

export type Hints = Readonly<Record<string, string>>;

/** Returns the same error with its general hint replaced by the hint for its code in `hints`, if there is one. */
export function withHint(cause: unknown, hints: Hints): unknown {
  if (!(cause instanceof GatewayError) || !Object.hasOwn(hints, cause.code)) return cause;
  return new GatewayError(cause.code, { message: cause.message, hint: hints[cause.code], cause });
}

export function withHints(hints: Hints, collect: Endpoint["collect"]): Endpoint["collect"] {
  return async (out, signal) => {
    try {
      await collect(out, signal);
    } catch (error) {
      throw withHint(error, hints);
    }
  };
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof GatewayError && codes.includes(error.code);
}
