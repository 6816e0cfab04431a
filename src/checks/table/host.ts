/** Checks on the host: its memory, and where its CPU time goes. */
import { host } from "../../catalog/host.js";
import type { Check } from "../check.js";
import { above, below } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { level, rate, share } from "../readings.js";

const memoryAvailable = share(level(host.memoryAvailable), level(host.memoryLimit));
const allCpuTime = rate(host.cpuTime);

function cpu(name: string, mode: string, threshold: number, advice: string): Check {
  const spent = share(rate(host.cpuTime, { where: { "cpu.mode": mode } }), allCpuTime);
  return {
    name,
    kinds: ["host"],
    severity: "warning",
    forMs: 15 * MINUTE,
    unit: "share",
    threshold,
    condition: (tuning) => above(spent, tuning.threshold),
    when: `more than this share of all CPU time is \`${mode}\``,
    summary: `{value} of CPU time is ${mode}`,
    advice,
    needs: "/proc/stat",
  };
}

export const hostChecks: readonly Check[] = [
  {
    name: "HostMemoryLow",
    kinds: ["host"],
    severity: "critical",
    forMs: 10 * MINUTE,
    atOnce: true,
    unit: "share",
    threshold: 0.2,
    condition: ({ threshold }) => below(memoryAvailable, threshold),
    when: "less than this share of the host's memory is available",
    summary: "Only {value} of the host's memory is available",
    advice: "Deliveries become disk reads, and then the kernel kills processes. Find what holds memory, or add some.",
    needs: "/proc/meminfo",
  },
  cpu("CpuUserHigh", "user", 0.8, "The broker is near capacity. Add CPU, spread the load, or publish in batches."),
  cpu(
    "CpuSystemHigh",
    "system",
    0.4,
    "Usually connection churn or many small frames. Reuse connections, or put a proxy in front.",
  ),
  cpu(
    "CpuIowaitHigh",
    "iowait",
    0.2,
    "Confirms wait for a slow disk, or a backlog is read back. Use a faster disk, batch confirms, shorten queues.",
  ),
  cpu("CpuStealHigh", "steal", 0.1, "A neighbour on shared hardware takes the CPU. Move to dedicated hardware."),
];
