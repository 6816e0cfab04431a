/** Variations of the package, for measurements only. Each function returns a `brokerscope` command. */
import assert from "node:assert/strict";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { run } from "../tools/package/run.js";
import { ROOT, temporaryDirectory, type Scope } from "../tools/rig/basics.js";
import { GATEWAY, PACKAGE } from "./rig.js";

/** Replaces text that occurs exactly once in a source file. */
export interface Edit {
  readonly file: string;
  readonly text: string;
  readonly replacement: string;
}

const BUILD_INPUTS = ["src", "workers", "scripts", "deploy", "package.json", "tsconfig.json", "LICENSE"];

export function edited(source: string, { file, text, replacement }: Edit): string {
  const parts = source.split(text);
  assert.equal(parts.length, 2, `${file} must contain this text exactly once: ${text}`);
  return parts.join(replacement);
}

/** Builds the package from an edited copy of the source, to run on the Node.js that is unpacked in the folder `node`. */
export function buildWith(t: Scope, edits: readonly Edit[], node = join(PACKAGE, "node")): string {
  const directory = temporaryDirectory(t);
  for (const path of BUILD_INPUTS) cpSync(join(ROOT, path), join(directory, path), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(directory, "node_modules"));
  for (const edit of edits) {
    const path = join(directory, edit.file);
    writeFileSync(path, edited(readFileSync(path, "utf8"), edit));
  }
  const folder = join(directory, "package");
  run(process.execPath, join(directory, "scripts/build.js"), folder);
  symlinkSync(resolve(node), join(folder, "node"));
  return join(folder, "bin/brokerscope");
}

/** The package under V8's profiler, which writes a profile of each thread to `directory` when the gateway stops. */
export function profiled(t: Scope, directory: string): string {
  const command = join(temporaryDirectory(t), "brokerscope");
  const script = `#!/bin/sh\nNODE_OPTIONS="$NODE_OPTIONS --cpu-prof --cpu-prof-dir=${directory}" exec '${GATEWAY}' "$@"\n`;
  writeFileSync(command, script, { mode: 0o755 });
  return command;
}
