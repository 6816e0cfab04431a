/** The build replaces this module with what it returns, so only a gateway that runs from source needs esbuild. */
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** The status page's files by name, with its script and its styles each bundled into one. */
export async function pageFiles(): Promise<Record<string, string>> {
  const { outputFiles } = await build({
    absWorkingDir: fileURLToPath(new URL("page/", import.meta.url)),
    entryPoints: ["./index.html", "./icon.svg", "./style.css", "./main.ts"],
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    outdir: "out",
    write: false,
  });
  return Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));
}
