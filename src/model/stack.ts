/**
 * Translates stack traces of the bundled gateway to positions in src/. Node's `--enable-source-maps` would load every
 * map at start-up and keep it in memory, so the maps are read here only when a stack is printed.
 */
import { existsSync, readFileSync } from "node:fs";
import { SourceMap, type SourceMapPayload } from "node:module";
import { fileURLToPath } from "node:url";

const MAX_FRAMES = 8;
const FRAME = /^\s+at (?:(.*?) \()?((?:file:\/\/)?\/.+?):(\d+):(\d+)\)?$/gm;

/**
 * Caches the source position of each position in the bundle, so that an error that repeats in every collection reads
 * its source map only once.
 */
const positions = new Map<string, string>();

/** The innermost frames of an error outside Node.js itself, each like `collect (src/gateway/round.ts:12:5)`. */
export function stackFrames(error: Error): string[] {
  // The message may hold text from a broker that looks like a frame.
  const frames = (error.stack ?? "").replace(error.message, "").matchAll(FRAME);
  return [...frames].slice(0, MAX_FRAMES).map(([, name, file, line, column]) => {
    const key = `${file}:${line}:${column}`;
    if (!positions.has(key)) positions.set(key, sourcePosition(file!, Number(line), Number(column)));
    return name ? `${name} (${positions.get(key)})` : positions.get(key)!;
  });
}

function sourcePosition(file: string, line: number, column: number): string {
  let path = file.startsWith("file:") ? fileURLToPath(file) : file;
  if (existsSync(`${path}.map`)) {
    const map = new SourceMap(JSON.parse(readFileSync(`${path}.map`, "utf8")) as SourceMapPayload);
    const origin = map.findOrigin(line, column);
    if ("fileName" in origin) ({ fileName: path, lineNumber: line, columnNumber: column } = origin);
  }
  // The installation directory is removed from the path, since these frames are also shown on the status page.
  const inProject = /.*\/(node_modules\/(?!brokerscope\/).*)|.*\/((?:src|workers)\/.*)/.exec(path);
  return `${inProject?.[1] ?? inProject?.[2] ?? path}:${line}:${column}`;
}
