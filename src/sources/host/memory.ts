import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { readKernelFile, unreadable } from "./kernel-files.js";
import { knownLabels } from "./known-labels.js";

const FIELD = /^(MemTotal|MemFree|MemAvailable|Buffers|Cached|SReclaimable): +(\d+) kB$/gm;

export function reportMemory(out: Collection, root: string): void {
  const bytes: Record<string, number> = {};
  for (const [, name, kibibytes] of readKernelFile(root, "proc/meminfo").matchAll(FIELD)) {
    bytes[name!] = Number(kibibytes) * 1024;
  }
  const { MemTotal: total, MemAvailable: available, MemFree: free, Buffers: buffers, Cached: cached } = bytes;
  if (!total) throw unreadable(root, "proc/meminfo", "has no MemTotal");

  out.add(host.memoryLimit, total);
  out.add(host.memoryAvailable, available);
  const states = {
    used: available === undefined ? undefined : Math.max(0, total - available),
    free,
    buffers,
    cached: cached === undefined ? undefined : cached + (bytes.SReclaimable ?? 0),
  };
  for (const [state, value] of Object.entries(states)) {
    if (value === undefined) continue;
    const labels = knownLabels(out, state, () => ({ "system.memory.state": state }));
    out.add(host.memoryUsage, value, labels);
    out.add(host.memoryUtilization, value / total, labels);
  }
}
