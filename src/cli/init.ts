import { spawnSync } from "node:child_process";
import { dirname, join, resolve } from "node:path";
import { isLocal } from "../model/address.js";
import type { LocalInstallation } from "../sources/local-installation.js";
import { Answers, initFailed, say, type Flags } from "./init/answers.js";
import { askForBroker } from "./init/broker.js";
import { askForBackend, askForNotifiers, askForPeers } from "./init/destinations.js";
import type { Draft } from "./init/draft.js";
import { checkWritable, grantAccess, writeConfig } from "./init/files.js";
import { askForManagedBroker, type ManagedType } from "./init/managed-broker.js";
import { DEFAULT_CONFIG_FILE, serviceVariables, UNIT } from "./installed-service.js";
import type { CommandOptions } from "./setup.js";

type Options = CommandOptions & Flags & { type?: ManagedType; brokerConfigDir?: string; yes?: boolean };

/** Flags that work only together with another flag, each with the error to show when that other flag is missing. */
const DEPENDENT_FLAGS = {
  password: "--password needs --username",
  managementUrl: "--management-url needs --username",
  backendUsername: "--backend-username needs --otlp or --remote-write",
  backendSecret: "--backend-secret needs --otlp or --remote-write",
};

/**
 * Tests and writes a configuration for one broker. If the installed systemd service uses the written file,
 * restarts that service.
 */
export async function init(options: Options): Promise<number> {
  const file = resolve(options.config ?? DEFAULT_CONFIG_FILE);
  const service = serviceVariables();
  const isForService = service !== undefined && file === (service.BROKERSCOPE_CONFIG ?? DEFAULT_CONFIG_FILE);
  checkWritable(file, isForService);

  const answers = new Answers(options, process.stdin.isTTY && !options.yes);
  let broker: Draft, draft: Draft;
  try {
    const managed = options.type && (await askForManagedBroker(answers, options.type));
    broker = managed?.broker ?? (await askForBroker(answers, options.brokerConfigDir));
    const { cluster, server, peers } = await askForPeers(answers);
    draft = {
      // This host's metrics say nothing about a broker that runs elsewhere.
      host: managed && !isLocal(managed.url) ? false : undefined,
      brokers: [{ ...broker, cluster }],
      server,
      peers,
      ...(await askForBackend(answers)),
      ...(await askForNotifiers(answers)),
    };
  } finally {
    answers.close();
  }

  for (const [flag, message] of Object.entries(DEPENDENT_FLAGS)) if (answers.has(flag)) throw initFailed(message);

  say("");
  writeConfig(file, draft, isForService);
  if (draft.peers)
    say(
      `Copy ${join(dirname(file), "secrets/token")} to each other node, and give it to init there with --token @FILE.`,
    );
  if (isForService) return applyToService(broker);
  say(`Start the gateway with: brokerscope run --config ${file}`);
  return 0;
}

function applyToService({ logs, data_dir }: Partial<LocalInstallation["settings"]>): number {
  grantAccess({ logFile: logs && "file" in logs ? logs.file : undefined, dataDirectory: data_dir });
  // The service is restarted, because a reload would apply neither new `server` settings nor new Unix group
  // memberships.
  const succeeds = (...args: string[]): boolean => spawnSync("systemctl", args, { stdio: "inherit" }).status === 0;
  if (!succeeds("daemon-reload") || !succeeds("restart", UNIT)) return 1;
  say("The service now runs with this configuration. Check it with: sudo brokerscope doctor");
  return 0;
}
