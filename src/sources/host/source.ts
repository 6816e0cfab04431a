import { toProblem } from "../../model/errors.js";
import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import type { Source, SourceContext } from "../source.js";
import { Cpu } from "./cpu.js";
import { reportDisks } from "./disks.js";
import { DiskStats } from "./diskstats.js";
import { Filesystems } from "./filesystems.js";
import { firstReading } from "./first-reading.js";
import { hostRoot, readKernelNumber, readMaxMapCount } from "./kernel-files.js";
import { reportLoad } from "./load.js";
import { reportMemory } from "./memory.js";
import { reportNetwork } from "./network.js";
import { reportPressure } from "./pressure.js";

/**
 * Collects the metrics of the gateway's host. CPU, memory, disks and network are collected as one unit (an `Endpoint`),
 * because each separate unit adds overhead at every collection interval.
 */
export function hostSource(context: SourceContext): Source {
  const root = hostRoot(context);
  const cpu = new Cpu(root);
  const diskStats = new DiskStats(root, context.clock);
  const filesystems = new Filesystems(root);
  const prepare = firstReading(context, [() => cpu.read(), () => diskStats.read()]);
  const subjects: ((out: Collection) => Promise<void> | void)[] = [
    (out) => cpu.report(out),
    (out) => reportMemory(out, root),
    (out) => reportDisks(out, diskStats.read().values()),
    (out) => filesystems.report(out),
  ];

  async function collect(out: Collection): Promise<void> {
    await prepare();
    const faults: unknown[] = [];
    for (const report of subjects) {
      try {
        await report(out);
      } catch (error) {
        faults.push(error);
      }
    }
    if (faults.length === subjects.length) throw faults[0];
    for (const fault of faults) out.warn(toProblem(fault));

    reportNetwork(out, root);
    reportLoad(out, root);
    reportPressure(out, root);
    out.add(host.uptime, readKernelNumber(root, "proc/uptime"));
    out.add(host.maxMapCount, readMaxMapCount(root));
  }

  return { endpoints: [{ name: "host", collect }] };
}
