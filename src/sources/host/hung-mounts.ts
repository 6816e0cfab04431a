import { spawn, type ChildProcess } from "node:child_process";
import { GatewayError } from "../../model/errors.js";
import { formatDuration } from "../../model/format.js";

const TIMEOUT_MS = 2000;
/**
 * The timeout is counted in ticks of a timer. While the gateway itself is stopped or busy it cannot receive an answer,
 * and such a pause counts as one tick however long it is.
 */
const TICK_MS = 100;
/**
 * Paths with a file system call that has timed out and not yet returned. The set is global, like the threads that such
 * calls hold.
 */
const hung = new Set<string>();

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
  return hung.size;
}

/**
 * Runs file system calls that a dead mount could block for ever, and rejects after a timeout. A blocked call cannot be
 * cancelled and holds one of libuv's four threads, so `path` is not tried again until the call returns. Node.js also
 * cannot exit while a thread is held, so a child process first probes the paths in `probeFirst`.
 */
export async function unlessHung<T>(path: string, calls: () => Promise<T>, probeFirst?: readonly string[]): Promise<T> {
  if (hung.has(path)) throw mountHung(path);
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
    let ticks = 0;
    const timer = setInterval(() => {
      if (++ticks * TICK_MS < TIMEOUT_MS) return;
      clearInterval(timer);
      const onExit = (): unknown => abandon();
      const release = (): void => {
        hung.delete(path);
        process.off("exit", onExit);
      };
      hung.add(path);
      process.on("exit", onExit);
      result.then(release, release);
      reject(mountHung(path));
    }, TICK_MS);
    void result.then(resolve, reject).then(() => clearInterval(timer));
  });
}

function mountHung(path: string): GatewayError {
  return new GatewayError("MOUNT_HUNG", {
    message: `the file system under ${path} has not answered for ${formatDuration(TIMEOUT_MS)} or more`,
    hint: "check the device or server behind it; it is read again as soon as it answers",
  });
}
