import fs from "node:fs/promises";
import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { temporaryDirectory } from "../../../../tools/rig/basics.js";

/** A row of /proc/diskstats. `flush: null` gives the eleven values of an old kernel. */
export function diskRow(number, name, { read = [1, 1], write = [1, 1], flush = [0, 0], busy = 0 } = {}) {
  const values = [read[0], 3, 8, read[1], write[0], 5, 16, write[1], 2, busy, 0];
  return `  ${number.replace(":", "   ")} ${name} ${[...values, ...(flush ? [0, 0, 0, 0, ...flush] : [])].join(" ")}\n`;
}

export function mountRow(number, point, type, source, { part = "/", options = "rw", optional = "shared:1 " } = {}) {
  return `30 1 ${number} ${part} ${point} rw,relatime ${optional}- ${type} ${source} ${options}\n`;
}

/** A synthetic host root. `mount` makes a directory in it answer `stat` and `statfs` like a file system of its own. */
export function fakeHost(t) {
  const root = realpathSync(temporaryDirectory(t));
  const write = (files) => {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
  };
  const link = (path, target) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    symlinkSync(target, join(root, path));
  };
  const mounts = new Map();
  const mount = (point, number, statfs = async () => ({ bsize: 4096, blocks: 1000, bfree: 400, bavail: 300 })) => {
    const [major, minor] = number.split(":").map(BigInt);
    const path = join(root, point).replace(/\/$/, "");
    mkdirSync(path, { recursive: true });
    mounts.set(path, {
      dev: (major << 8n) | (minor & 0xffn) | ((minor >> 8n) << 20n),
      isDirectory: () => true,
      statfs,
    });
  };
  const { stat, statfs } = fs;
  t.mock.method(fs, "stat", async (path, options) => mounts.get(path) ?? stat(path, options));
  t.mock.method(fs, "statfs", (path) => mounts.get(path)?.statfs() ?? statfs(path));

  write({
    "proc/stat": "cpu  100 0 50 1000 20 0 0 0 30 0\ncpu0 1 0 1 1 1 0 0 0 0 0\ncpu1 1 0 1 1 1 0 0 0 0 0\nintr 1\n",
    "proc/meminfo":
      "MemTotal:  1000 kB\nMemFree:  100 kB\nMemAvailable:  600 kB\nBuffers:  50 kB\nCached:  400 kB\nSwapCached:  7 kB\nSReclaimable:  20 kB\n",
    "proc/diskstats": diskRow("8:0", "sda"),
    "proc/1/mountinfo": mountRow("8:1", "/", "ext4", "/dev/sda1"),
    "proc/uptime": "1234.50 99.00\n",
    "proc/sys/vm/max_map_count": "65530\n",
  });
  mount("/", "8:1");
  return { root, write, link, mount };
}
