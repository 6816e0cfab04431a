/**
 * Lets `systemctl start` and `systemctl reload` fail when the gateway refuses its configuration. The gateway writes the
 * result of each attempt to its runtime directory, and the unit's ExecStartPost and ExecReload commands wait for it.
 * They cannot validate the file themselves, because their variables and credentials differ from the running gateway's.
 */
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { GatewayError, type Problem } from "../model/errors.js";

interface LoadResult {
  /** Counts the gateway's attempts to load its configuration. The start is the first. */
  attempt: number;
  error?: Problem;
}

const POLL_MS = 50;

function resultFile(): string | undefined {
  // A gateway that another service starts inherits that service's variable.
  const directory = process.env.RUNTIME_DIRECTORY?.split(":").find((path) => path.includes("brokerscope"));
  return directory && join(directory, "load-result.json");
}

function lastResult(): LoadResult {
  const file = resultFile();
  return file && existsSync(file) ? (JSON.parse(readFileSync(file, "utf8")) as LoadResult) : { attempt: 0 };
}

/** Called by the gateway after its start and after each reload. Does nothing outside systemd. */
export function recordLoadResult(error?: Problem): void {
  const file = resultFile();
  if (!file) return;
  writeFileSync(`${file}.new`, JSON.stringify({ attempt: lastResult().attempt + 1, error }));
  renameSync(`${file}.new`, file);
}

/** The unit's ExecStartPost command. */
export function awaitStart(): Promise<number> {
  return awaitResult(gatewayPid(), 0);
}

/** The unit's ExecReload command. */
export function requestReload(): Promise<number> {
  const [pid, { attempt }] = [gatewayPid(), lastResult()];
  process.kill(pid, "SIGHUP");
  return awaitResult(pid, attempt);
}

function gatewayPid(): number {
  const pid = Number(process.env.MAINPID);
  if (pid > 0 && resultFile()) return pid;
  throw new GatewayError("NOT_IN_SERVICE", {
    message: "only the systemd unit of a running gateway can use this command",
    hint: "run `systemctl reload brokerscope`, or send SIGHUP to the gateway",
  });
}

/** systemd's own timeout ends the wait if the gateway hangs. */
async function awaitResult(pid: number, previousAttempt: number): Promise<number> {
  for (; existsSync(`/proc/${pid}`); await sleep(POLL_MS)) {
    // The gateway has already logged the error to the journal.
    const { attempt, error } = lastResult();
    if (attempt > previousAttempt) return error ? 1 : 0;
  }
  return 1;
}
