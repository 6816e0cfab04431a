/**
 * Loaded into a gateway with `--import`, to step its clock and fill its disk. The JSON file that SOAK_CONTROL names has
 * `offsetMs`, and `quota`: the most bytes that the files under `directory` may have together, if there is a limit.
 */
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { isMainThread } from "node:worker_threads";

const DISK_BYTES = 2 ** 30;
const real = { ...fs, now: Date.now };
const read = () => JSON.parse(real.readFileSync(process.env.SOAK_CONTROL, "utf8"));
let control = read();

function freeBytes() {
  const { directory, quota } = control;
  const paths = real.readdirSync(directory, { recursive: true }).map((name) => join(directory, name));
  const stats = paths.map((path) => real.statSync(path, { throwIfNoEntry: false }));
  return Math.max(0, quota - stats.reduce((sum, stat) => sum + (stat?.isFile() ? stat.size : 0), 0));
}

function needRoom(file, end) {
  if (control.quota === undefined) return;
  const stat = typeof file === "number" ? real.fstatSync(file) : undefined;
  if (stat?.isFile() === false || end - (stat?.size ?? 0) <= freeBytes()) return;
  throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" });
}

if (isMainThread) {
  setInterval(() => (control = read()), 50).unref();
  Date.now = () => real.now() + control.offsetMs;
  fs.statfsSync = (path) =>
    control.quota === undefined ? real.statfsSync(path) : { bsize: 1, blocks: DISK_BYTES, bavail: freeBytes() };
  fs.writeSync = (file, bytes, from, length, position) => {
    if (typeof position === "number" && typeof length === "number") needRoom(file, position + length);
    return real.writeSync(file, bytes, from, length, position);
  };
  fs.writevSync = (file, buffers, position) => {
    needRoom(file, position + buffers.reduce((sum, { length }) => sum + length, 0));
    return real.writevSync(file, buffers, position);
  };
  fs.writeFileSync = (path, text, options) => {
    if (String(path).startsWith(control.directory)) needRoom(path, text.length);
    return real.writeFileSync(path, text, options);
  };
  syncBuiltinESMExports();
}
