import fs from "node:fs/promises";
import { join, resolve } from "node:path";
import { errorCode } from "../../model/errors.js";

/** The number of symbolic links that Linux follows in one path. */
const MAX_LINKS = 40;

/**
 * The real path of a directory, which may be given as the host sees it or as this container does. A volume mounted into
 * the container is preferred, then the host's directory under `root`, then a directory of the container's image.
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

/** Like `realpath`, but an absolute symbolic link is resolved under `root`, as it would be on the host. */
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
