import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { program } from "../../src/cli/program.js";
import { ROOT } from "../rig/basics.js";
import { bashCompletion, manualPage, zshCompletion } from "./command-help.js";
import { addNode, type Component } from "./node-runtime.js";
import { run } from "./run.js";

export const SBOM = "dist/sbom.cdx.json";

export function write(path: string, content: string | Buffer, mode = 0o644): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode });
}

/** Builds the self-contained folder that every package installs as /opt/brokerscope. Its command is bin/brokerscope. */
export function buildFolder(folder: string): void {
  rmSync(folder, { recursive: true, force: true });
  run(process.execPath, join(ROOT, "scripts/build.js"), folder);
  const sbom = JSON.parse(readFileSync(join(folder, SBOM), "utf8")) as { components: Component[] };
  sbom.components.push(...addNode(join(folder, "node")));
  write(join(folder, SBOM), JSON.stringify(sbom, undefined, 2));

  for (const path of ["README.md", "CHANGELOG.md", "config", "docs"])
    cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  cpSync(join(ROOT, "deploy/systemd/brokerscope.service"), join(folder, "share/brokerscope.service"));
  write(join(folder, "share/man/man1/brokerscope.1.gz"), gzipSync(manualPage(program)));
  write(join(folder, "share/brokerscope.bash"), bashCompletion(program));
  write(join(folder, "share/brokerscope.zsh"), zshCompletion(program));
}
