/** What the pool's workers run. A task changes nothing but its own output, so a worker may die at any moment. */
import { move, transferableSymbol, valueSymbol } from "piscina";
import type { Encoding } from "../src/formats/otlp/encoding.js";
import { encodeAll } from "../src/formats/otlp/encode.js";
import type { Payload } from "../src/formats/payload.js";
import type { EncodeTask } from "../src/formats/plan.js";
import type { Options } from "../src/formats/remote-write/fields.js";
import type { SheetResult, SheetTask } from "../src/sources/solace/semp/sheet.js";

export { scan, scan as default } from "../src/formats/prometheus/scan.js";
export { readMetrics } from "../src/formats/otlp/read/read.js";

/** Hands the bodies over, since copies of them would stay in the worker until its next full garbage collection. */
function moved(payloads: Payload[]): object {
  return move({ [transferableSymbol]: payloads.map(({ body }) => body.buffer), [valueSymbol]: payloads });
}

export function encodeOtlp(task: EncodeTask<Encoding>): object {
  return moved(encodeAll(task));
}

/** Only a gateway that sends remote write loads snappy. */
export async function encodeRemoteWrite(task: EncodeTask<Options>): Promise<object> {
  return moved((await import("../src/formats/remote-write/encode.js")).encodeAll(task));
}

/** Only a gateway that watches Solace loads its tables. */
export async function readSheet(task: SheetTask): Promise<SheetResult> {
  return (await import("../src/sources/solace/semp/sheet.js")).readSheet(task);
}
