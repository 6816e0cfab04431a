import { GatewayError } from "../model/errors.js";
import { loadConfig } from "../config/load.js";
import type { CommandOptions } from "./setup.js";

/** Checks a configuration file. `loadConfig` throws what is wrong with it. */
export function validate({ config: file }: CommandOptions): number {
  if (file === undefined)
    throw new GatewayError("CONFIG_INVALID", { message: "there is no file to check", hint: "name one with --config" });
  const { brokers, scrapes, exporters } = loadConfig(file);
  console.log(
    `${file} is valid. Brokers: ${brokers.length}, scrapes: ${scrapes.length}, exporters: ${exporters.length}.`,
  );
  return 0;
}
