/** Something that is wrong, as the operator reads it in a log, on the status page or from `doctor`. */
export interface Problem {
  /** Stable and searchable, such as `BODY_TOO_LARGE`. */
  code: string;
  /** What failed and where. Never holds a secret. */
  message: string;
  /** What to change. */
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

export function toProblem(error: unknown): Problem {
  if (error instanceof GatewayError) return { code: error.code, message: error.message, hint: error.hint };
  return { code: "UNEXPECTED", message: error instanceof Error ? error.message : String(error) };
}

/** The `code` of a Node.js system error, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
