import { stackFrames } from "./stack.js";

/** An error or warning, as the operator reads it in the log, on the status page or from `doctor`. */
export interface Problem {
  /** A stable identifier that the operator can search for, such as `BODY_TOO_LARGE`. */
  code: string;
  /** What failed and where. Never holds a secret. */
  message: string;
  /** What the operator should change to fix the problem. */
  hint?: string;
}

export class GatewayError extends Error {
  readonly code: string;
  readonly hint: string | undefined;

  constructor(code: string, { message, hint, cause }: { message: string; hint?: string; cause?: unknown }) {
    super(message, { cause });
    this.name = "GatewayError";
    this.code = code;
    this.hint = hint;
  }
}

/**
 * Converts anything thrown into a Problem. For an unexpected error, the hint holds the stack trace, so that the log
 * shows where the error was thrown.
 */
export function toProblem(error: unknown): Problem {
  if (error instanceof GatewayError) return { code: error.code, message: error.message, hint: error.hint };
  if (!(error instanceof Error)) return { code: "UNEXPECTED", message: String(error) };
  return {
    code: "UNEXPECTED",
    message: error.message,
    // A getter, because many callers only want the message of a system error, and mapping a stack reads source maps.
    get hint() {
      return `if this looks like a bug, report it with this stack: ${stackFrames(error).join(" < ")}`;
    },
  };
}

/** The `code` of a Node.js system error, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
