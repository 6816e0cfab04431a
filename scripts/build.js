// Bundles the gateway into dist/. Against separate modules, that saves about 11 MiB of memory and half of the start-up.
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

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
};
// As CommonJS, which spares each worker the loader for ES modules.
buildSync({ ...options, entryPoints: ["workers/tasks.ts"], format: "cjs" });
writeFileSync("dist/workers/package.json", JSON.stringify({ type: "commonjs" }));
const { metafile } = buildSync({
  ...options,
  entryPoints: ["src/main.ts"],
  splitting: true,
  // As deep as the sources, so that paths from `import.meta.url` lead to the same files.
  chunkNames: "src/chunks/[name]-[hash]",
  mainFields: ["module", "main"],
  // piscina starts workers from a file of its own.
  external: ["piscina", "undici", "@opentelemetry/exporter-metrics-otlp-http"],
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
  metafile: true,
});
cpSync("src/server/page", "dist/src/server/page", { recursive: true });
chmodSync("dist/src/main.js", 0o755);

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
);
const notices = [...packages].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const texts = readdirSync(folder)
    .filter((file) => /^licen[cs]e/i.test(file))
    .map((file) => readFileSync(join(folder, file), "utf8"));
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
});
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join("\n\n----\n\n"));
