/** Runs the command that the command line names, and prints its error if it fails. */
import { errorCode, toProblem } from "../model/errors.js";
import { forJournal } from "../runtime/log-priority.js";
import { EXIT_INVALID, program } from "./program.js";

const EXIT_TIMEOUT_MS = 2000;

function report(error: unknown): void {
  const { code, message, hint } = toProblem(error);
  // Configuration faults start with `file:line:`, which editors can jump to, so they get no code in front.
  const line = code === "CONFIG_INVALID" ? message : `${code}: ${message}`;
  console.error(forJournal("error", hint ? `${line}\n${hint}` : line));
  process.exitCode = code === "CONFIG_INVALID" ? EXIT_INVALID : 1;
}

// Node.js's default handler would print a line of the bundled code, and a stack trace that does not point into src/.
process.on("uncaughtException", (error) => {
  report(error);
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  // EPIPE only means that a reader such as `head` has closed the pipe.
  if (errorCode(error) !== "EPIPE") report(error);
}
// A file system call on a dead network mount cannot be cancelled, and would keep the process alive.
process.stdout.write("", () => setTimeout(() => process.exit(), EXIT_TIMEOUT_MS).unref());
