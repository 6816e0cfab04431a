/**
 * A simulated host: a folder with the /proc files that the gateway reads. Its counters advance when the caller asks.
 */
import { mkdirSync, realpathSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { deviceNumber } from "../../src/sources/host/space.js";
import { temporaryDirectory } from "../rig/basics.js";

const CPUS = 4;
const TICKS_PER_SECOND = 100;
const DATA_DIR = "/simulated-data";

/**
 * The simulated load. `user`, `system` and `iowait` are shares of all CPU time, and `writeMs` is the duration of one
 * disk write.
 */
type Load = Partial<Record<"user" | "system" | "iowait" | "writeMs", number>>;

export interface SimulatedHost {
  /** The `host` section of a configuration that makes the gateway read this simulated host. */
  readonly config: { root: string };
  /** A directory on the simulated disk, to use as a broker's `data_dir` setting. */
  readonly dataDir: string;
  readonly advance: (seconds: number, load?: Load) => void;
}

/**
 * Creates a simulated host in a temporary folder. Free space is not simulated: the gateway sees that of the real disk
 * under the folder.
 */
export function simulateHost(t: Parameters<typeof temporaryDirectory>[0]): SimulatedHost {
  const root = realpathSync(temporaryDirectory(t));
  mkdirSync(join(root, DATA_DIR));
  const device = deviceNumber(statSync(root, { bigint: true }).dev);
  const write = (path: string, text: string): void => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    // The file is replaced by a rename, because a gateway in another process must never read it half written.
    writeFileSync(join(root, "next"), text);
    renameSync(join(root, "next"), join(root, path));
  };
  // The temporary folder may be on a file system without a block device, such as tmpfs. The simulated mount table
  // therefore says btrfs, for which the gateway finds the device by its name and not by its number.
  write("proc/1/mountinfo", `30 1 ${device} / / rw - btrfs /dev/sda rw\n`);
  write("proc/sys/vm/max_map_count", "1048576\n");
  write(
    "proc/meminfo",
    "MemTotal: 16000000 kB\nMemFree: 6000000 kB\nMemAvailable: 11000000 kB\nBuffers: 200000 kB\nCached: 4800000 kB\n",
  );

  const ticks = { user: 0, nice: 0, system: 0, idle: 0, iowait: 0, irq: 0, softirq: 0, steal: 0 };
  const disk = { reads: 1, readMs: 0, writes: 1, writeMs: 0 };
  function advance(seconds: number, { user = 0.15, system = 0.05, iowait = 0.01, writeMs = 1.2 }: Load = {}): void {
    const shares = { user, system, iowait, idle: 1 - user - system - iowait };
    for (const [mode, share] of Object.entries(shares))
      ticks[mode as keyof typeof shares] += share * seconds * TICKS_PER_SECOND * CPUS;
    disk.reads += 40 * seconds;
    disk.readMs += 40 * seconds * 0.4;
    disk.writes += 200 * seconds;
    disk.writeMs += 200 * seconds * writeMs;

    const row = (values: number[]): string => values.map(Math.floor).join(" ");
    const cpus = Array.from({ length: CPUS }, (_, cpu) => `cpu${cpu} 0 0 0 0 0 0 0 0 0 0\n`).join("");
    const reads = [disk.reads, 0, disk.reads * 8, disk.readMs];
    const writes = [disk.writes, 0, disk.writes * 64, disk.writeMs];
    const busyMs = (disk.readMs + disk.writeMs) / 2;
    write("proc/stat", `cpu  ${row(Object.values(ticks))} 0 0\n${cpus}`);
    write("proc/diskstats", `${device.replace(":", " ")} sda ${row([...reads, ...writes, 0, busyMs, busyMs])}\n`);
  }
  advance(60);
  return { config: { root }, dataDir: DATA_DIR, advance };
}
