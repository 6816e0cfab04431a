import { existsSync, readFileSync } from "node:fs";
import { shownAddress } from "../runtime/listener/listen.js";

/** What `brokerscope init` learns from the configuration files of a broker on this host. */
export interface LocalInstallation {
  readonly metricsUrl: string;
  readonly managementUrl: string;
  /** Keys for the broker's entry under `brokers`. */
  readonly settings: {
    data_dir: string;
    logs: { file: string } | { journald: string };
    [key: string]: unknown;
  };
}

/** What `brokerscope init` needs to know about one kind of broker. */
export interface LocalBrokerKind {
  /** The directory in which the broker's packages keep its configuration. */
  readonly configDirectory: string;
  /** A missing file means that the broker uses its defaults. */
  read(configDirectory: string): LocalInstallation;
  /** Shell commands that create a user who can see everything and change nothing. */
  userCommands(username: string): string[];
}

/**
 * Reads the `key = value` lines of an INI file, a shell file of variables or rabbitmq.conf. A key under a `[section]`
 * is returned as `section.key`.
 */
export function readSettings(file: string): Record<string, string> {
  const settings: Record<string, string> = {};
  let section = "";
  for (const line of existsSync(file) ? readFileSync(file, "utf8").split("\n") : []) {
    const header = /^\s*\[(\w+)\]/.exec(line);
    if (header) section = `${header[1]}.`;
    const [, key, value] = /^\s*(?:export\s+)?([\w.]+)\s*=\s*(.*?)(?:\s+[#;].*)?\s*$/.exec(line) ?? [];
    if (key && value) settings[section + key] = value.replace(/^(["'])(.*)\1$/, "$2");
  }
  return settings;
}

/** The url at which this host reaches a listener that is bound to `bind`. */
export function listenerUrl(bind: string | undefined, port: string, path = ""): string {
  const host = bind === undefined || bind === "0.0.0.0" || bind === "::" ? "127.0.0.1" : bind;
  return `http://${shownAddress({ host, port: Number(port) })}${path}`;
}
