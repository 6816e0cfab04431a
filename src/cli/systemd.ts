/**
 * Lets `systemctl start` and `systemctl reload` fail when the gateway rejects its configuration. The gateway writes the
 * result of each attempt to its runtime directory, and the unit's ExecStartPost and ExecReload commands wait for that
 * result. Those commands cannot validate the file themselves, because their environment variables and credentials
 * differ from the running gateway's.
 */
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { GatewayError, type Problem } from "../model/errors.js";

interface LoadResult {
  /**
   * Counts the gateway's attempts to load its configuration. The load at startup is attempt 1, and each reload adds
   * one.
   */
  attempt: number;
  error?: Problem;
}

const POLL_MS = 50;

function resultFile(): string | undefined {
  // If another systemd service starts the gateway, the gateway inherits that service's RUNTIME_DIRECTORY, which must
  // not be used.
  const directory = process.env.RUNTIME_DIRECTORY?.split(":").find((path) => path.includes("brokerscope"));
  return directory && join(directory, "load-result.json");
}

function lastResult(): LoadResult {
  const file = resultFile();
  return file && existsSync(file) ? (JSON.parse(readFileSync(file, "utf8")) as LoadResult) : { attempt: 0 };
}

/**
 * Saves whether the gateway could load its configuration, for `systemctl start` or `systemctl reload` to report. Does
 * nothing outside systemd.
 */
export function recordLoadResult(error?: Problem): void {
  const file = resultFile();
  if (!file) return;
  writeFileSync(`${file}.new`, JSON.stringify({ attempt: lastResult().attempt + 1, error }));
  renameSync(`${file}.new`, file);
}

/** The systemd unit's ExecStartPost command. Waits until the gateway has started, and returns 1 if it exits first. */
export function awaitStart(): Promise<number> {
  return awaitResult(gatewayPid(), 0);
}

/**
 * The systemd unit's ExecReload command. Sends SIGHUP to the gateway, and returns 1 if the gateway rejects the new
 * configuration.
 */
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

/**
 * Waits for the result of the gateway's next attempt to load its configuration. If the gateway hangs, systemd's own
 * timeout ends the wait.
 */
async function awaitResult(pid: number, previousAttempt: number): Promise<number> {
  for (; existsSync(`/proc/${pid}`); await sleep(POLL_MS)) {
    // An error is not printed here, because the gateway has already logged it to the journal.
    const { attempt, error } = lastResult();
    if (attempt > previousAttempt) return error ? 1 : 0;
  }
  return 1;
}
