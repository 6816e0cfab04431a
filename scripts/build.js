// Bundles the gateway into dist/. Against separate modules, that saves about 11 MiB of memory and half of the start-up.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build, buildSync } from "esbuild";
import { tsImport } from "tsx/esm/api";

process.chdir(join(import.meta.dirname, ".."));
rmSync("dist", { recursive: true, force: true });

// Names stay as they are, so that stack traces can be read.
const options = {
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20.19",
  minifySyntax: true,
  minifyWhitespace: true,
  lineLimit: 200,
  outbase: ".",
  outdir: "dist",
  // The package's dependencies: piscina starts workers from a file of its own, and snappy is native.
  external: Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies),
};
// As CommonJS, which spares each worker the loader for ES modules. Each task is a bundle of its own, since the constants
// of a module that a bundle loads on demand become variables, which V8 does not fold.
buildSync({ ...options, entryPoints: ["workers/*.ts"], format: "cjs" });
writeFileSync("dist/workers/package.json", JSON.stringify({ type: "commonjs" }));

// From source, this module bundles the status page. The package gets its result.
const pageFiles = await (await tsImport("../src/server/page-files.ts", import.meta.url)).pageFiles();
const page = {
  name: "page",
  setup: (bundler) =>
    bundler.onLoad({ filter: /server[\\/]page-files\.ts$/ }, () => ({
      contents: `export const pageFiles = () => (${JSON.stringify(pageFiles)});`,
    })),
};
const { metafile } = await build({
  plugins: [page],
  ...options,
  entryPoints: ["src/main.ts"],
  splitting: true,
  // As deep as the sources, so that paths from `import.meta.url` lead to the same files.
  chunkNames: "src/chunks/[name]-[hash]",
  mainFields: ["module", "main"],
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
  metafile: true,
});
chmodSync("dist/src/main.js", 0o755);

const packages = new Set(
  [...Object.keys(metafile.inputs), "node_modules/uplot"].flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  ),
);
const notices = [...packages].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const texts = readdirSync(folder)
    .filter((file) => /^licen[cs]e/i.test(file))
    .map((file) => readFileSync(join(folder, file), "utf8"));
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
});
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join("\n\n----\n\n"));
