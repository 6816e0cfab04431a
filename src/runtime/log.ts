import { pino, type Logger } from "pino";

export type { Logger };

// Losing the reader of the log is no reason to stop collecting.
process.stderr.on("error", () => {});

/** JSON lines on standard error, so that standard output stays free for what a command prints. */
export function createLogger(level: string): Logger {
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    process.stderr,
  );
}
