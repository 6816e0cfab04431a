import { closeSync, mkdirSync, openSync, readdirSync } from "node:fs";
import { unlink } from "node:fs/promises";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import type { Logger } from "../log.js";

const LOCK_NAME = /^lock-[0-9a-z]+\.sock$/;

/**
 * Locks a state directory against a second gateway, and returns the function that unlocks it.
 *
 * The lock is a Unix socket in the directory, because the kernel closes it however the process ends. A pid file would
 * not work, since the pid is 1 in every container. Each gateway listens on its own socket before it looks for others,
 * so when two start together, at least one of them sees the other.
 */
export async function lockState(directory: string, log: Logger): Promise<() => Promise<void>> {
  const own = `lock-${Math.random().toString(36).slice(2, 10)}.sock`;
  const server = createServer((socket) => socket.destroy()).unref();
  let descriptor: number | undefined;
  const release = async (): Promise<void> => {
    await new Promise((resolve) => server.close(resolve));
    if (descriptor !== undefined) closeSync(descriptor);
    descriptor = undefined;
  };
  const unlocked = (error: unknown): void => {
    const hint = "make state_dir writable for the gateway's user, and give each gateway its own";
    log.warn({ code: "STATE_UNLOCKED", hint }, `${directory} cannot be locked: ${toProblem(error).message}`);
  };

  let taken = false;
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    descriptor = openSync(directory, "r");
    // The path of a socket is limited to about 100 bytes. On Linux, /proc/self/fd gives a short path to any open
    // directory.
    const base = process.platform === "linux" ? `/proc/self/fd/${descriptor}` : directory;
    await once(server.listen({ path: `${base}/${own}`, writableAll: true }), "listening").catch(unlocked);
    server.on("error", () => {});
    for (const name of readdirSync(directory)) {
      if (name !== own && LOCK_NAME.test(name)) taken ||= await isHeld(`${base}/${name}`);
    }
  } catch (error) {
    unlocked(error);
  }
  if (!taken) return release;
  await release();
  throw new GatewayError("STATE_LOCKED", {
    message: `another gateway is running with the state in ${directory}`,
    hint: "stop it first, or give this one its own state_dir",
  });
}

/** Whether a process still listens on a lock. A lock that nobody holds is deleted. */
async function isHeld(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    // EAGAIN means that the socket's queue of connections is full, which happens when its process is alive but frozen.
    if (errorCode(error) === "EAGAIN") return true;
    if (errorCode(error) === "ECONNREFUSED") await unlink(path).catch(() => {});
    return false;
  } finally {
    socket.destroy();
  }
}
