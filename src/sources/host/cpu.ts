import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { readKernelFile, unreadable } from "./kernel-files.js";
import { knownLabels } from "./known-labels.js";

/** The first eight columns of /proc/stat. The last two, guest and guest_nice, are already included in user and nice. */
const MODES = ["user", "nice", "system", "idle", "iowait", "interrupt", "softirq", "steal"];
const IDLE = MODES.indexOf("idle");
const TICKS_PER_SECOND = 100;
/**
 * The kernel's CPU counters can decrease slightly, which is ignored. If idle time falls by this many ticks or more,
 * CPUs were removed, and that is treated as a counter reset.
 */
const RESET_TICKS = 3 * TICKS_PER_SECOND;

/** Reports CPU time by mode, and each mode's share of the CPU time since /proc/stat was last read. */
export class Cpu {
  #ticks: number[] | undefined;

  constructor(private readonly root: string) {}

  /** Reads /proc/stat. `moved` holds each CPU mode's increase in ticks since the previous call. */
  read(): { ticks: number[]; moved: number[] | undefined; count: number | undefined } {
    const text = readKernelFile(this.root, "proc/stat");
    const line = /^cpu +(\d+(?: \d+){3,7})/.exec(text)?.[1];
    if (line === undefined) throw unreadable(this.root, "proc/stat", "has no cpu line");
    const raw = line.split(" ").map(Number);
    const last = this.#ticks;
    const before = last?.length === raw.length && last[IDLE]! - raw[IDLE]! < RESET_TICKS ? last : undefined;
    const ticks = (this.#ticks = raw.map((value, mode) => Math.max(value, before?.[mode] ?? 0)));
    return {
      ticks,
      moved: before?.map((value, mode) => ticks[mode]! - value),
      count: text.match(/^cpu\d/gm)?.length,
    };
  }

  report(out: Collection): void {
    const { ticks, moved = [], count } = this.read();
    const total = moved.reduce((sum, value) => sum + value, 0);
    ticks.forEach((value, mode) => {
      const labels = knownLabels(out, MODES[mode]!, () => ({ "cpu.mode": MODES[mode]! }));
      out.add(host.cpuTime, value / TICKS_PER_SECOND, labels);
      if (total > 0) out.add(host.cpuUtilization, moved[mode]! / total, labels);
    });
    out.add(host.cpuCount, count);
  }
}
