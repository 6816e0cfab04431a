import { spawn, type ChildProcess } from "node:child_process";
import { GatewayError } from "../../model/errors.js";
import { formatDuration } from "../../model/format.js";

const TIMEOUT_MS = 2000;
/** Paths with a call that is past its deadline. Shared, since the threads that they hold are the whole process's. */
const hung = new Set<string>();

/** The children that are trying paths now. Brokers on one host ask about the same ones. */
const trials = new Map<string, { child: ChildProcess; ended: Promise<unknown> }>();

function trialOf(paths: readonly string[]): { child: ChildProcess; ended: Promise<unknown> } {
  const key = paths.join("\0");
  if (!trials.has(key)) {
    const child = spawn("stat", ["-f", "--", ...paths], { stdio: "ignore" });
    child.unref();
    const ended = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
    trials.set(key, { child, ended: ended.then(() => trials.delete(key)) });
  }
  return trials.get(key)!;
}

export function hungCalls(): number {
  return hung.size;
}

/**
 * Runs file system calls that a dead mount would block for ever. They cannot be cancelled, and each holds one of
 * libuv's four threads, so `path` is not tried again until they have returned.
 *
 * Node.js cannot exit while one of those threads is held. So a child process first tries the `doubted` paths.
 */
export async function unlessHung<T>(path: string, calls: () => Promise<T>, doubted?: readonly string[]): Promise<T> {
  if (hung.has(path)) throw mountHung(path);
  // With a thread held, only a signal ends the process.
  let abandon = (): unknown => process.removeAllListeners("SIGTERM").kill(process.pid, "SIGTERM");
  const tryInChild = async (): Promise<T> => {
    const byThread = abandon;
    const { child, ended } = trialOf(doubted!);
    abandon = () => child.kill("SIGKILL");
    await ended;
    abandon = byThread;
    return calls();
  };
  const result = doubted ? tryInChild() : calls();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      const onExit = (): unknown => abandon();
      const release = (): void => {
        hung.delete(path);
        process.off("exit", onExit);
      };
      hung.add(path);
      process.on("exit", onExit);
      result.then(release, release);
      reject(mountHung(path));
    }, TIMEOUT_MS);
    void result.then(resolve, reject).then(() => clearTimeout(timer));
  });
}

function mountHung(path: string): GatewayError {
  return new GatewayError("MOUNT_HUNG", {
    message: `the file system under ${path} has not answered for ${formatDuration(TIMEOUT_MS)} or more`,
    hint: "check the device or server behind it; it is read again as soon as it answers",
  });
}
