/** The host's name in series and alerts. It must not change when a container is created again. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";

/** Docker and Podman name a container after its id, unless it has `--hostname` or the host's network. */
const CONTAINER_ID = /^[\da-f]{12}$/;

let stableName: string | undefined;

export function hostName(): string {
  return stableName ?? hostname();
}

/**
 * In a container that is named after its id, switches to the name of the host under `host.root`. Without a mounted host,
 * switches to the name that the first container on this state directory had.
 * @param save Whether to save this container's name, if none is saved yet.
 */
export function useStableHostName(
  { host, state_dir: stateDirectory }: { host: false | { root: string }; state_dir: string },
  save: boolean,
): void {
  if (!CONTAINER_ID.test(hostname())) return;
  const hostRoot = host ? host.root : "/";
  const savedFile = join(stateDirectory, "host-name");
  stableName = (hostRoot === "/" ? undefined : readName(join(hostRoot, "etc/hostname"))) ?? readName(savedFile);
  if (stableName !== undefined || !save) return;
  try {
    mkdirSync(stateDirectory, { recursive: true, mode: 0o700 });
    writeFileSync(savedFile, `${hostname()}\n`);
  } catch {
    // The gateway reports an unwritable state directory when it opens its saved state.
  }
}

function readName(file: string): string | undefined {
  try {
    return /^[\w.-]+$/m.exec(readFileSync(file, "utf8"))?.[0];
  } catch {
    return undefined;
  }
}
