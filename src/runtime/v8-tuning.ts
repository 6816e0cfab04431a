/**
 * V8's defaults suit a busy server, while the gateway works in bursts and keeps its series outside the heap. Flags are
 * set from code because a `bin` cannot portably pass any to Node.js.
 */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** Keeps the young generation from growing to 32 MiB. Call before libraries load, and again after a worker starts. */
export function keepHeapSmall(): void {
  // With so little to collect, waking other threads to help costs more than the work.
  setFlagsFromString("--semi-space-growth-factor=1 --no-parallel-scavenge --no-concurrent-array-buffer-sweeping");
}

/**
 * Node.js 20 has no middle tier, so it sends code that runs a few times a round to the optimizing compiler, whose
 * work costs more CPU and memory than it saves. The loops over series are hot enough under any budget.
 */
export function optimizeHotCodeOnly(): void {
  if (!process.versions.v8.startsWith("11.")) return;
  setFlagsFromString("--interrupt-budget=400000 --max-inlined-bytecode-size-cumulative=400");
}

const SWEEP_EVERY_BYTES = 4 << 20;
let unswept = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/**
 * Notes buffers that have become garbage. Their bytes hardly fill the young generation, so V8 would let tens of
 * megabytes pile up and then run a full collection, which cost a quarter of a large scrape. A minor one frees them.
 */
export function buffersDropped(bytes: number): void {
  if ((unswept += bytes) < SWEEP_EVERY_BYTES) return;
  unswept = 0;
  // V8 counts the buffers that wait for this against the heap's room to grow, which is a few megabytes by default.
  if (!collect) setFlagsFromString("--expose-gc --heap-growing-percent=70");
  collect ??= runInNewContext("gc") as NonNullable<typeof collect>;
  collect({ type: "minor" });
}
