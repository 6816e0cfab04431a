import { spawnSync } from "node:child_process";
import { dirname, join, resolve } from "node:path";
import type { LocalInstallation } from "../sources/local-installation.js";
import { Answers, initFailed, say, type Flags } from "./init/answers.js";
import { askForBroker } from "./init/broker.js";
import { askForBackend, askForNotifiers, askForPeers } from "./init/destinations.js";
import type { Draft } from "./init/draft.js";
import { checkWritable, grantAccess, writeConfig } from "./init/files.js";
import { DEFAULT_CONFIG_FILE, serviceVariables, UNIT } from "./installed-service.js";
import type { CommandOptions } from "./setup.js";

type Options = CommandOptions & Flags & { brokerConfigDir?: string; yes?: boolean };

/** The error for each flag that stays unused when the flag it belongs to is missing. */
const DEPENDENT_FLAGS = {
  password: "--password needs --username",
  managementUrl: "--management-url needs --username",
  backendUsername: "--backend-username needs --otlp or --remote-write",
  backendSecret: "--backend-secret needs --otlp or --remote-write",
};

/** Writes a tested configuration for the local broker. If the file is the installed service's, restarts the service. */
export async function init(options: Options): Promise<number> {
  const file = resolve(options.config ?? DEFAULT_CONFIG_FILE);
  const service = serviceVariables();
  const isForService = service !== undefined && file === (service.BROKERSCOPE_CONFIG ?? DEFAULT_CONFIG_FILE);
  checkWritable(file, isForService);

  const answers = new Answers(options, process.stdin.isTTY && !options.yes);
  let broker: Draft, draft: Draft;
  try {
    broker = await askForBroker(answers, options.brokerConfigDir);
    const { cluster, server, peers } = await askForPeers(answers);
    draft = {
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
  // A reload would not apply new `server` settings or groups.
  const succeeds = (...args: string[]): boolean => spawnSync("systemctl", args, { stdio: "inherit" }).status === 0;
  if (!succeeds("daemon-reload") || !succeeds("restart", UNIT)) return 1;
  say("The service now runs with this configuration. Check it with: sudo brokerscope doctor");
  return 0;
}
