// Bundles the gateway. Compared with separate modules, a bundle saves about 11 MiB of memory and half of the start-up.
//
//   node scripts/build.js          writes dist/, which loads the `dependencies` of package.json from node_modules
//   node scripts/build.js FOLDER   writes a self-contained FOLDER for the packages and the image, without Node.js
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";
import { tsImport } from "tsx/esm/api";

/** These cannot be bundled: piscina starts workers from a file of its own, and snappy is a native addon. */
const NEVER_BUNDLED = ["piscina", "snappy"];
/**
 * fastify loads these only for routes with a schema and for `inject`. The gateway has neither, so the packages leave
 * them out.
 */
const NEVER_LOADED = ["@fastify/ajv-compiler", "@fastify/fast-json-stringify-compiler", "light-my-request"];

const folder = process.argv[2] && resolve(process.argv[2]);
process.chdir(join(import.meta.dirname, ".."));
const dist = join(folder ?? ".", "dist");
const manifestOf = (directory) => JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
const project = manifestOf(".");

rmSync(dist, { recursive: true, force: true });
const included = [...(await bundle()), ...(folder ? await makeSelfContained() : [])];
describeContents([...new Set(included)].sort());

/** Writes dist/, and returns the folders of the libraries in it. */
async function bundle() {
  const options = {
    // esbuild's default is the working folder from before `chdir`.
    absWorkingDir: process.cwd(),
    bundle: true,
    platform: "node",
    target: "node20.19",
    // Identifiers are not minified, so that function names stay in stack traces.
    minifySyntax: true,
    minifyWhitespace: true,
    lineLimit: 200,
    sourcemap: true,
    sourcesContent: false,
    outbase: ".",
    outdir: dist,
    external: folder ? [...NEVER_BUNDLED, ...NEVER_LOADED] : Object.keys(project.dependencies),
    metafile: true,
  };
  // Workers are CommonJS, so that none loads the ES module loader. Each task is a separate bundle, because esbuild turns
  // the constants of a lazily loaded module into variables, which V8 does not fold.
  const workers = await build({ ...options, entryPoints: ["workers/*.ts"], format: "cjs" });
  writeFileSync(join(dist, "workers/package.json"), JSON.stringify({ type: "commonjs" }));

  // page-files.ts bundles the status page when the gateway runs from source. The build replaces it with its result.
  const pageBundle = await (await tsImport("../src/server/page-files.ts", import.meta.url)).bundlePage();
  const page = {
    name: "page",
    setup: (bundler) =>
      bundler.onLoad({ filter: /server[\\/]page-files\.ts$/ }, () => ({
        contents: `export const bundlePage = () => (${JSON.stringify({ files: pageBundle.files })});`,
      })),
  };
  const main = await build({
    ...options,
    plugins: [page],
    entryPoints: ["src/main.ts"],
    format: "esm",
    splitting: true,
    // Chunks are two folders deep like the sources, so that paths relative to `import.meta.url` reach the same files.
    chunkNames: "src/chunks/[name]-[hash]",
    mainFields: ["module", "main"],
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  });
  chmodSync(join(dist, "src/main.js"), 0o755);

  const inputs = [main, workers].flatMap(({ metafile }) => Object.keys(metafile.inputs));
  // dagre's published file has graphlib compiled into it.
  inputs.push(...pageBundle.inputs, "node_modules/@dagrejs/graphlib");
  return inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
}

/** Adds the launcher and the libraries that are not bundled, and returns those libraries' folders. */
async function makeSelfContained() {
  // npm has installed only the optional dependencies that suit this platform.
  const withDependencies = (name) => {
    const directory = join("node_modules", name);
    if (!existsSync(directory)) return [];
    const { dependencies, optionalDependencies } = manifestOf(directory);
    return [directory, ...Object.keys({ ...dependencies, ...optionalDependencies }).flatMap(withDependencies)];
  };
  const libraries = NEVER_BUNDLED.flatMap(withDependencies);
  for (const path of [...libraries, "LICENSE"])
    cpSync(path, join(folder, path), { recursive: true, dereference: true });
  const { name, version, license, type, exports } = project;
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name, version, license, type, exports }, undefined, 2));
  const { LAUNCH_FLAGS } = await tsImport("../src/runtime/v8-tuning.ts", import.meta.url);
  const launcher = readFileSync("deploy/launcher.sh", "utf8").replace("@LAUNCH_FLAGS@", LAUNCH_FLAGS.join(" "));
  mkdirSync(join(folder, "bin"), { recursive: true });
  writeFileSync(join(folder, "bin/brokerscope"), launcher, { mode: 0o755 });
  return libraries;
}

/** Writes the licences of the libraries in these folders, and a CycloneDX bill of materials that lists them. */
function describeContents(directories) {
  const notices = directories.map((directory) => {
    const { name, version, license } = manifestOf(directory);
    const texts = readdirSync(directory)
      .filter((file) => /^licen[cs]e/i.test(file))
      .map((file) => readFileSync(join(directory, file), "utf8"));
    return [`${name} ${version} (${license})`, ...texts].join("\n\n");
  });
  writeFileSync(join(dist, "THIRD-PARTY-LICENSES.txt"), notices.join("\n\n----\n\n"));

  const component = (type, { name, version, license }) => ({
    type,
    name,
    version,
    purl: `pkg:npm/${name.replace("@", "%40")}@${version}`,
    licenses: license && [{ expression: license }],
  });
  const libraries = directories.map((directory) => component("library", manifestOf(directory)));
  const sbom = {
    bomFormat: "CycloneDX",
    specVersion: "1.5",
    version: 1,
    metadata: { component: component("application", project) },
    components: [...new Map(libraries.map((library) => [library.purl, library])).values()],
  };
  writeFileSync(join(dist, "sbom.cdx.json"), JSON.stringify(sbom, undefined, 2));
}
