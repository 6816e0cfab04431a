import { closeSync, mkdirSync, openSync, readdirSync } from "node:fs";
import { unlink } from "node:fs/promises";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import type { Logger } from "../log.js";

const LOCK_NAME = /^lock-[0-9a-z]+\.sock$/;

/**
 * Keeps a second gateway out of a state directory, and returns the function that lets it in again.
 *
 * The lock is a Unix socket in the directory, which the kernel stops answering when its process ends in any way. A
 * process id could not say as much, being 1 in every container. Each gateway listens under a name of its own before
 * it looks for others, so of two that start together at least one sees the other.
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
    // A socket's path holds about a hundred bytes. Linux has a short name for any directory that is open.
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

/** Clears a lock away if its process is gone. */
async function isHeld(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    // The queue of a process that is frozen fills up.
    if (errorCode(error) === "EAGAIN") return true;
    if (errorCode(error) === "ECONNREFUSED") await unlink(path).catch(() => {});
    return false;
  } finally {
    socket.destroy();
  }
}
