import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { readOptionalKernelFile } from "./kernel-files.js";
import { knownLabels } from "./known-labels.js";

const LINE = /^(some|full) avg10=\S+ avg60=(\d+\.\d+) avg300=\S+ total=(\d+)/gm;

/** Reports pressure stall information (PSI). Many kernels are built or booted without it. */
export function reportPressure(out: Collection, root: string): void {
  for (const resource of ["cpu", "memory", "io"]) {
    const text = readOptionalKernelFile(root, `proc/pressure/${resource}`) ?? "";
    for (const [, kind, percent, microseconds] of text.matchAll(LINE)) {
      // The CPU's `full` line is undefined for a whole system, and the kernel prints zeros for it.
      if (resource === "cpu" && kind === "full") continue;
      const labels = knownLabels(out, `${kind} ${resource}`, () => ({ resource, kind: kind! }));
      out.add(host.pressure, Number(percent) / 100, labels);
      out.add(host.pressureTime, Number(microseconds) / 1e6, labels);
    }
  }
}
