import { pino, type Logger } from "pino";
import { forJournal } from "./log-priority.js";

export type { Logger };

// The gateway keeps collecting if the process that reads its log has gone.
process.stderr.on("error", () => {});

/** Logs JSON lines to standard error, which leaves standard output for a command's result. */
export function createLogger(level: string): Logger {
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    { write: (line) => process.stderr.write(forJournal(/^\{"level":"(\w+)"/.exec(line)![1]!, line)) },
  );
}
