import { execFileSync } from "node:child_process";
import { errorCode } from "../../src/model/errors.js";

/** Runs a program and returns its standard output. Its standard error goes to the terminal. */
export function run(command: string, ...args: string[]): string {
  try {
    return execFileSync(command, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  } catch (cause) {
    if (errorCode(cause) !== "ENOENT") throw cause;
    throw new Error(
      `${command} is not installed. On Debian or Ubuntu, packaging needs: apt-get install rpm debian-archive-keyring`,
      { cause },
    );
  }
}
