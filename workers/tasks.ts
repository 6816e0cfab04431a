/** What the pool's workers run. A task changes nothing but its own output, so a worker may die at any moment. */
import type { Payload } from "../src/formats/payload.js";
import type { EncodeTask } from "../src/formats/plan.js";
import type { Options } from "../src/formats/remote-write/fields.js";
import type { SheetResult, SheetTask } from "../src/sources/solace/semp/sheet.js";

export { encodeAll } from "../src/formats/otlp/encode.js";
export { scan, scan as default } from "../src/formats/prometheus/scan.js";
export { readMetrics } from "../src/formats/otlp/read/read.js";

/** Only a gateway that sends remote write loads snappy. */
export async function encodeRemoteWrite(task: EncodeTask<Options>): Promise<Payload[]> {
  return (await import("../src/formats/remote-write/encode.js")).encodeAll(task);
}

/** Only a gateway that watches Solace loads its tables. */
export async function readSheet(task: SheetTask): Promise<SheetResult> {
  return (await import("../src/sources/solace/semp/sheet.js")).readSheet(task);
}
