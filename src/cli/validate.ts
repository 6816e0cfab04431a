import { GatewayError } from "../model/errors.js";
import { loadConfig } from "../config/load.js";
import { DEFAULT_CONFIG_FILE } from "./installed-service.js";
import type { CommandOptions } from "./setup.js";

/** Checks a configuration file. `loadConfig` throws an error that lists the file's faults. */
export function validate({ config: file }: CommandOptions): number {
  if (file === undefined)
    throw new GatewayError("CONFIG_INVALID", {
      message: `there is no file to check: ${DEFAULT_CONFIG_FILE} does not exist`,
      hint: "name a file with --config, or write one with `brokerscope init`",
    });
  const { brokers, scrapes, exporters } = loadConfig(file);
  console.log(
    `${file} is valid. Brokers: ${brokers.length}, scrapes: ${scrapes.length}, exporters: ${exporters.length}.`,
  );
  return 0;
}
