import { resolve } from "node:path";
import { readKernelFile, readOptionalKernelFile } from "./kernel-files.js";

export interface Mount {
  /** The device number, as `major:minor`. */
  readonly number: string;
  /** The mount point as the host sees it. */
  readonly point: string;
  /** The mount point as this process sees it, under `host.root`. */
  readonly path: string;
  /** Whether the whole file system is mounted here. False for a bind mount of one of its directories or files. */
  readonly whole: boolean;
  readonly type: string;
  readonly source: string;
  /** Whether the file system itself is read-only, as after an I/O error. A read-only bind mount does not count. */
  readonly readOnly: boolean;
}

/** Matches a line of mountinfo, which has any number of optional fields before the `-`. */
const LINE = /^\d+ \d+ (\d+:\d+) (\S+) (\S+) (?:\S+ )+?- (\S+) (\S*) (\S+)/gm;

/** The host's mount table, which is that of process 1. If `hidepid` hides process 1, this process's own table. */
export function readMountTable(root: string): string {
  return readOptionalKernelFile(root, "proc/1/mountinfo") ?? readKernelFile(root, "proc/self/mountinfo");
}

/** Parses a mount table. Of several mounts on one mount point, only the last and visible one is returned. */
export function parseMounts(table: string, hostRoot: string): Mount[] {
  const root = resolve(hostRoot);
  const rows = [...table.matchAll(LINE)];
  // A table that lists `host.root` as a mount point is this container's own, so its paths already start with that
  // prefix.
  const prefixed = root !== "/" && rows.some((row) => unescape(row[3]!) === root);
  const mounts = new Map<string, Mount>();
  for (const [, number = "", part, written = "", type = "", source = "", options = ""] of rows) {
    const listed = unescape(written);
    if (prefixed && !isWithin(listed, root)) continue;
    const point = prefixed ? listed.slice(root.length) || "/" : listed;
    mounts.set(point, {
      number,
      point,
      path: resolve(root, `.${point}`),
      whole: part === "/",
      type,
      source: unescape(source),
      readOnly: options.split(",")[0] === "ro",
    });
  }
  return [...mounts.values()];
}

/** The mount that holds `path`. The path must not contain symbolic links. */
export function mountOf(path: string, mounts: readonly Mount[]): Mount | undefined {
  return mounts.filter((mount) => isWithin(path, mount.path)).sort((a, b) => b.path.length - a.path.length)[0];
}

function isWithin(path: string, directory: string): boolean {
  return directory === "/" || path === directory || path.startsWith(`${directory}/`);
}

function unescape(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}
