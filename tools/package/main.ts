/**
 * Writes the self-contained folder release/brokerscope, the packages made from it, an SBOM and checksums.
 *
 *   npm run package                 everything
 *   npm run package -- deb          only the named formats: deb, rpm or tar
 *   npm run package -- folder       only the folder, which takes a few seconds
 *   npm run package -- --out DIR    in place of release/
 */
import { createHash } from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { version } from "../../src/runtime/version.js";
import { ROOT } from "../rig/basics.js";
import { buildFolder, SBOM, write } from "./folder.js";
import { formats } from "./formats.js";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { out: { type: "string" } } });
const wanted = positionals.length > 0 ? positionals.filter((name) => name !== "folder") : Object.keys(formats);
const unknown = wanted.find((name) => !Object.hasOwn(formats, name));
if (unknown) throw new Error(`${unknown} is not one of: folder, ${Object.keys(formats).join(", ")}`);

const out = resolve(values.out ?? join(ROOT, "release"));
const folder = join(out, "brokerscope");
buildFolder(folder);
console.log(folder);

const checksums: string[] = [];
function publish(file: string): void {
  checksums.push(`${createHash("sha256").update(readFileSync(file)).digest("hex")}  ${basename(file)}\n`);
  write(join(out, "SHA256SUMS"), checksums.join(""));
  console.log(file);
}

if (wanted.length > 0) {
  const sbom = join(out, `brokerscope-${version}-${process.arch}.cdx.json`);
  copyFileSync(join(folder, SBOM), sbom);
  publish(sbom);
  for (const name of wanted) publish(formats[name]!(folder, out, version));
}
