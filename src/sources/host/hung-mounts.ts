import { spawn, type ChildProcess } from "node:child_process";
import { randomBytes } from "node:crypto";
import { GatewayError } from "../../model/errors.js";
import { formatDuration } from "../../model/format.js";

const TIMEOUT_MS = 2000;
/**
 * The timeout is counted in ticks of a timer. While the gateway itself is stopped or busy it cannot receive an answer,
 * and such a pause counts as one tick however long it is.
 */
const TICK_MS = 100;
const TIMEOUT_TICKS = TIMEOUT_MS / TICK_MS;
/**
 * Paths with a file system call that has timed out and not yet returned, with the reason. The map is global, like the
 * threads that such calls hold.
 */
const timedOut = new Map<string, GatewayError>();

/**
 * The running `stat` child processes that test whether a mount hangs, by the paths that they test. Brokers on one host
 * test the same paths, so they share a child process.
 */
const probes = new Map<string, { child: ChildProcess; ended: Promise<unknown> }>();

function probeInChild(paths: readonly string[]): { child: ChildProcess; ended: Promise<unknown> } {
  const key = paths.join("\0");
  if (!probes.has(key)) {
    const child = spawn("stat", ["-f", "--", ...paths], { stdio: "ignore" });
    child.unref();
    const ended = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
    probes.set(key, { child, ended: ended.then(() => probes.delete(key)) });
  }
  return probes.get(key)!;
}

export function hungCalls(): number {
  return [...timedOut.values()].filter(({ code }) => code === "MOUNT_HUNG").length;
}

/**
 * Runs file system calls that a dead mount could block for ever, and rejects after a timeout. A blocked call cannot be
 * cancelled and holds one of libuv's four threads, so `path` is not tried again until the call returns. Node.js also
 * cannot exit while a thread is held, so a child process first probes the paths in `probeFirst`.
 */
export async function unlessHung<T>(path: string, calls: () => Promise<T>, probeFirst?: readonly string[]): Promise<T> {
  if (timedOut.has(path)) throw timedOut.get(path)!;
  // While a thread is blocked, `process.exit` hangs, and only a signal ends the process.
  let abandon = (): unknown => process.removeAllListeners("SIGTERM").kill(process.pid, "SIGTERM");
  const tryInChild = async (): Promise<T> => {
    const byThread = abandon;
    const { child, ended } = probeInChild(probeFirst!);
    abandon = () => child.kill("SIGKILL");
    await ended;
    abandon = byThread;
    return calls();
  };
  const result = probeFirst ? tryInChild() : calls();
  return new Promise((resolve, reject) => {
    let hasTimedOut = false;
    const timer = startTimeout(path, (reason) => {
      if (!hasTimedOut) {
        const onExit = (): unknown => abandon();
        const release = (): void => {
          timedOut.delete(path);
          process.off("exit", onExit);
        };
        process.on("exit", onExit);
        result.then(release, release);
      }
      hasTimedOut = true;
      timedOut.set(path, reason);
      reject(reason);
    });
    void result.then(resolve, reject).then(() => clearInterval(timer));
  });
}

/**
 * Times a call on `path`. A call cannot start while all of libuv's threads are in use, so that time is counted apart and
 * ends in `THREADS_BUSY`. The timer then runs on, and reports `MOUNT_HUNG` if free threads bring no answer either.
 */
function startTimeout(path: string, onTimeout: (reason: GatewayError) => void): NodeJS.Timeout {
  let freeTicks = 0;
  let busyTicks = 0;
  let isWaitingForThread = false;
  const timer = setInterval(() => {
    if (isWaitingForThread) {
      if (++busyTicks !== TIMEOUT_TICKS) return;
      timer.unref();
      return onTimeout(threadsBusy(path));
    }
    // `randomBytes` needs one of the same threads, and touches no file system.
    isWaitingForThread = true;
    randomBytes(1, () => (isWaitingForThread = false));
    if (++freeTicks !== TIMEOUT_TICKS) return;
    clearInterval(timer);
    onTimeout(mountHung(path));
  }, TICK_MS);
  return timer;
}

function threadsBusy(path: string): GatewayError {
  return new GatewayError("THREADS_BUSY", {
    message: `${path} is not measured, because all of the gateway's threads for files and compression are in use`,
    hint: "check the disk under state_dir, and the gateway's CPU limit",
  });
}

function mountHung(path: string): GatewayError {
  return new GatewayError("MOUNT_HUNG", {
    message: `the file system under ${path} has not answered for ${formatDuration(TIMEOUT_MS)} or more`,
    hint: "check the device or server behind it; it is read again as soon as it answers",
  });
}
