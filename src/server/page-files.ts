/**
 * Bundles the status page. The build replaces this module with the result of `bundlePage`, so only a gateway that runs
 * from source needs esbuild.
 */
import { basename, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

export interface PageBundle {
  /** The contents of the page's files by name. All scripts are in `main.js`, and all styles in `style.css`. */
  readonly files: Record<string, string>;
  /** The paths of the bundled source files. The build reads them to find the libraries whose licences it must ship. */
  readonly inputs: string[];
}

export async function bundlePage(): Promise<PageBundle> {
  const folder = fileURLToPath(new URL("page/", import.meta.url));
  const { outputFiles, metafile } = await build({
    absWorkingDir: folder,
    metafile: true,
    entryPoints: ["./index.html", "./icon.svg", "./style.css", "./main.ts"],
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    outdir: "out",
    write: false,
  });
  return {
    files: Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text])),
    inputs: Object.keys(metafile.inputs).map((path) => relative(".", join(folder, path))),
  };
}
