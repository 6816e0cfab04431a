import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { readOptionalKernelFile } from "./kernel-files.js";
import { knownLabels } from "./known-labels.js";

const LINE = /^(some|full) avg10=\S+ avg60=(\d+\.\d+) avg300=\S+ total=(\d+)/gm;

/** Pressure stall information, which many kernels are built or booted without. */
export function reportPressure(out: Collection, root: string): void {
  for (const resource of ["cpu", "memory", "io"]) {
    const text = readOptionalKernelFile(root, `proc/pressure/${resource}`) ?? "";
    for (const [, kind, percent, microseconds] of text.matchAll(LINE)) {
      // For a whole system this one is undefined, and the kernel prints zeros.
      if (resource === "cpu" && kind === "full") continue;
      const labels = knownLabels(out, `${kind} ${resource}`, () => ({ resource, kind: kind! }));
      out.add(host.pressure, Number(percent) / 100, labels);
      out.add(host.pressureTime, Number(microseconds) / 1e6, labels);
    }
  }
}
