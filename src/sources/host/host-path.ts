import fs from "node:fs/promises";
import { join, resolve } from "node:path";
import { errorCode } from "../../model/errors.js";

/** The kernel's own limit. */
const MAX_LINKS = 40;

/**
 * The real path of a directory that is named as the host or as this container sees it. A volume that is mounted into
 * the container wins, then the host's directory, then one that merely exists in the container's image.
 */
export async function locate(root: string, directory: string): Promise<string> {
  if (resolve(root) === "/") return fs.realpath(directory);
  const own = await fs.stat(directory).catch(() => undefined);
  if (own && own.dev !== (await fs.stat("/")).dev) return fs.realpath(directory);
  try {
    return await realpathUnder(resolve(root), directory);
  } catch (error) {
    if (own) return fs.realpath(directory);
    throw error;
  }
}

/** Like `realpath`, but a link to an absolute path starts again at `root`, as it does on the host. */
async function realpathUnder(root: string, path: string): Promise<string> {
  const ahead = path.split("/").filter(Boolean);
  let reached = "/";
  for (let links = 0; ahead.length > 0;) {
    const next = join(reached, ahead.shift()!);
    try {
      const target = await fs.readlink(join(root, next));
      if (++links > MAX_LINKS) throw Object.assign(new Error("too many symbolic links"), { code: "ELOOP" });
      if (target.startsWith("/")) reached = "/";
      ahead.unshift(...target.split("/").filter(Boolean));
    } catch (error) {
      if (errorCode(error) !== "EINVAL") throw error;
      reached = next;
    }
  }
  return join(root, reached);
}
