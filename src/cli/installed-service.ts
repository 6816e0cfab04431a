/** Gives commands such as `doctor` the configuration file and the variables of the installed systemd service. */
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";

export const DEFAULT_CONFIG_FILE = "/etc/brokerscope/brokerscope.yaml";
export const UNIT = "brokerscope.service";

type Variables = Record<string, string>;

/** `NAME=value` in an EnvironmentFile. The value is in single quotes, in double quotes, or runs to the end of the line. */
const ASSIGNMENT = /^[ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\[^])*)"|((?:[^\\\n]|\\[^])*))/gm;

/** The configuration file to use when the command line names none. */
export function defaultConfigFile(): string | undefined {
  return existsSync(DEFAULT_CONFIG_FILE) ? DEFAULT_CONFIG_FILE : undefined;
}

/**
 * Returns the configuration file for a command, and adds the systemd service's environment variables to `process.env`.
 * A variable that is already set keeps its value. If `named`, the file on the command line, is outside the service's
 * configuration directory, it belongs to another gateway, and no variables are added.
 */
export function useServiceSettings(named: string | undefined): string | undefined {
  const variables = serviceVariables() ?? {};
  const serviceFile = variables.BROKERSCOPE_CONFIG;
  if (named === undefined || dirname(resolve(named)) === dirname(serviceFile ?? DEFAULT_CONFIG_FILE)) {
    for (const [name, value] of Object.entries(variables)) process.env[name] ??= value;
  }
  return named ?? serviceFile ?? defaultConfigFile();
}

/**
 * The environment variables that the systemd service gets at its next start, or `undefined` if the service is not
 * installed.
 */
export function serviceVariables(): Variables | undefined {
  const { status, stdout } = spawnSync(
    "systemctl",
    ["show", UNIT, "--property=LoadState,Environment,EnvironmentFiles"],
    {
      encoding: "utf8",
      timeout: 5000,
    },
  );
  if (status !== 0 || !/^LoadState=loaded$/m.test(stdout)) return undefined;
  const files = [...stdout.matchAll(/^EnvironmentFiles=(.*) \(ignore_errors=\w+\)$/gm)];
  return Object.assign(
    { STATE_DIRECTORY: "/var/lib/brokerscope", CREDENTIALS_DIRECTORY: `/run/credentials/${UNIT}` },
    parseEnvironmentProperty(/^Environment=(.*)$/m.exec(stdout)?.[1] ?? ""),
    ...files.map(([, path]) => parseEnvironmentFile(readIfPermitted(path!))),
  ) as Variables;
}

/**
 * Returns "" for a file that cannot be read, because a systemd EnvironmentFile is optional and usually readable by root
 * alone. If the configuration needs a variable from that file, loading the configuration reports the variable as
 * missing.
 */
function readIfPermitted(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** Parses `A=1 "B=two words"`, as `systemctl show` prints the `Environment=` lines of a unit. */
export function parseEnvironmentProperty(text: string): Variables {
  const words = [...text.matchAll(/"((?:[^"\\]|\\.)*)"|\S+/g)].map(
    ([word, quoted]) => quoted?.replace(/\\(.)/g, "$1") ?? word,
  );
  return Object.fromEntries(words.map((word) => word.split(/=(.*)/s, 2) as [string, string]));
}

/** Parses an EnvironmentFile by systemd's rules. Node's `parseEnv` differs: it ends a value at `#`, which a password may hold. */
export function parseEnvironmentFile(text: string): Variables {
  const unescaped = (value: string, escape: RegExp): string =>
    value.replace(escape, (_, next: string) => (next === "\n" ? "" : next));
  return Object.fromEntries(
    [...text.matchAll(ASSIGNMENT)].map(([, name, single, double, bare]) => [
      name!,
      single ?? (double === undefined ? unescaped(bare!.trimEnd(), /\\([^])/g) : unescaped(double, /\\(["\\`$\n])/g)),
    ]),
  );
}
