/**
 * Writes the configuration and secret files for `init`, and gives the systemd service access to them. No existing file
 * is ever replaced.
 */
import {
  accessSync,
  chmodSync,
  chownSync,
  constants,
  existsSync,
  mkdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { UNIT } from "../installed-service.js";
import { initFailed, say } from "./answers.js";
import { toPlain, type Draft } from "./draft.js";

const HEADER = "# Written by `brokerscope init`. After an edit, run `brokerscope validate` and reload the gateway.\n";
const GROUPS_DROP_IN = `/etc/systemd/system/${UNIT}.d/broker-groups.conf`;
const SERVICE_GROUP = "brokerscope";

/** Throws if the configuration file could not be written. `init` calls this before it asks any question. */
export function checkWritable(file: string, isForService: boolean): void {
  if (existsSync(file))
    throw initFailed(
      `${file} already exists, and init never overwrites a file`,
      "edit it, move it away, or name a new file with --config",
    );
  try {
    accessSync(ancestorsOf(file).find(existsSync)!, constants.W_OK);
  } catch {
    throw initFailed(
      `this user cannot write ${file}`,
      "run `sudo brokerscope init`, or name another file with --config",
    );
  }
  if (isForService && !localGroups().has(SERVICE_GROUP))
    throw initFailed(
      `the service needs the group ${SERVICE_GROUP} to read its secrets`,
      `stop the service, and run \`useradd --system --user-group ${SERVICE_GROUP}\``,
    );
}

/** Writes the configuration, and each of its secrets to a file in `secrets` beside it. */
export function writeConfig(file: string, draft: Draft, isForService: boolean): void {
  const directory = join(dirname(file), "secrets");
  const secrets = new Map<string, string>();
  const plain = toPlain(draft, ({ name, value }) => {
    secrets.set(join(directory, name), value);
    return `\${file:secrets/${name}}`;
  });
  // An existing secret file with the same content is accepted, because the operator may have copied the shared token
  // here from another node.
  for (const [path, value] of secrets) {
    if (existsSync(path) && readFileSync(path, "utf8").trim() !== value)
      throw initFailed(`${path} already exists with other content, and init never overwrites a file`, "move it away");
  }

  const restrict = (path: string, mode: number): void => {
    if (isForService) chownSync(path, 0, localGroups().get(SERVICE_GROUP)!);
    chmodSync(path, isForService ? mode : mode & 0o700);
  };
  // The modes below must not depend on the operator's umask.
  process.umask(0o022);
  mkdirSync(dirname(file), { recursive: true });
  for (const [path, value] of secrets) {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    restrict(directory, 0o750);
    if (!existsSync(path)) writeFileSync(path, `${value}\n`, { flag: "wx", mode: 0o600 });
    restrict(path, 0o640);
    say(`Wrote ${path}`);
  }
  writeFileSync(file, HEADER + stringify(plain, { lineWidth: 0 }), { flag: "wx" });
  say(`Wrote ${file}`);
}

/**
 * Adds the systemd service to the Unix groups that it needs to read the broker's log file, and to measure the free
 * space of the broker's data directory.
 */
export function grantAccess({ logFile, dataDirectory }: { logFile?: string; dataDirectory?: string }): void {
  const [READ, ENTER] = [0o4, 0o1];
  const needs = [
    ...(logFile ? [[logFile, READ] as const] : []),
    ...[logFile ?? [], dataDirectory ?? []]
      .flat()
      .flatMap(ancestorsOf)
      .map((path) => [path, ENTER] as const),
  ];
  const groups = new Set<string>();
  for (const [path, permission] of needs) {
    const { mode, gid } = statSync(path);
    if (mode & permission) continue;
    if (gid !== 0 && (mode >> 3) & permission)
      groups.add([...localGroups()].find(([, id]) => id === gid)?.[0] ?? String(gid));
    else
      say(
        `Warning: the service has no access to ${path}. Grant it to the user ${SERVICE_GROUP}, for example with setfacl.`,
      );
  }
  if (groups.size === 0) return;
  const setting = `SupplementaryGroups=${[...groups].join(" ")}`;
  if (existsSync(GROUPS_DROP_IN)) return say(`${GROUPS_DROP_IN} already exists. It should have the line ${setting}`);
  mkdirSync(dirname(GROUPS_DROP_IN), { recursive: true });
  writeFileSync(
    GROUPS_DROP_IN,
    `# Lets the gateway read the broker's log and measure its disk.\n[Service]\n${setting}\n`,
    { flag: "wx" },
  );
  say(`Wrote ${GROUPS_DROP_IN}`);
}

/** The directories above `path`, the nearest first. */
function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestorsOf(parent)];
}

/** The id of each group in /etc/group. That file lacks systemd's dynamic groups, whose ids change. */
function localGroups(): Map<string, number> {
  const rows = readFileSync("/etc/group", "utf8").matchAll(/^([^:\n]+):[^:]*:(\d+):/gm);
  return new Map([...rows].map(([, name, id]) => [name!, Number(id)]));
}
