import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { readOptionalKernelFile } from "./kernel-files.js";

export function reportLoad(out: Collection, root: string): void {
  const averages = /^(\d+\.\d+) (\d+\.\d+) (\d+\.\d+) /.exec(readOptionalKernelFile(root, "proc/loadavg") ?? "");
  if (!averages) return;
  out.add(host.load1m, Number(averages[1]));
  out.add(host.load5m, Number(averages[2]));
  out.add(host.load15m, Number(averages[3]));
}
