import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { readOptionalKernelFile } from "./kernel-files.js";
import { knownLabels } from "./known-labels.js";

/**
 * Matches an interface's row of /proc/net/dev: bytes, packets, errors and drops, received and then sent. Virtual
 * interfaces of containers are skipped, because they come and go, and a real interface has already counted their
 * traffic.
 */
const INTERFACE = /^ *(?!veth|cali|lxc|azv|eni[\da-f]{11}|gke[\da-f]{11})([^\s:]+): *(\d+(?: +\d+){11})/gm;
const FIRST_COLUMN = { receive: 0, transmit: 8 };

/**
 * Reports the network interfaces that process 1 sees, because that process is in the host's network namespace. If the
 * `hidepid` mount option hides process 1, reports the gateway's own interfaces.
 */
export function reportNetwork(out: Collection, root: string): void {
  const text = readOptionalKernelFile(root, "proc/1/net/dev") ?? readOptionalKernelFile(root, "proc/net/dev") ?? "";
  for (const [, name = "", columns = ""] of text.matchAll(INTERFACE)) {
    if (!/[1-9]/.test(columns)) continue;
    const values = columns.split(/ +/);
    for (const direction of ["receive", "transmit"] as const) {
      const first = FIRST_COLUMN[direction];
      const labels = knownLabels(out, `${direction} ${name}`, () => ({
        "network.interface.name": name,
        "network.io.direction": direction,
      }));
      out.add(host.networkIo, Number(values[first]), labels);
      out.add(host.networkPackets, Number(values[first + 1]), labels);
      out.add(host.networkErrors, Number(values[first + 2]), labels);
      out.add(host.networkDropped, Number(values[first + 3]), labels);
    }
  }
}
