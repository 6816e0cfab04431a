/**
 * V8's defaults suit a busy server, while the gateway works in bursts and keeps its series outside the heap. Flags are
 * set from code because a `bin` cannot portably pass any to Node.js. Each figure is the benchmark's, on Node.js 20.
 */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** From this many resources on, the gateway is as busy as a server, and its objects are most of its memory. */
const FLEET_RESOURCES = 50;
const hasMiddleTier = !process.versions.v8.startsWith("11.");
let isFleet = false;
let hasWorkers = false;

/** Call before libraries load. */
export function tuneHeap(): void {
  // A young generation that stays small, and is collected on one thread, saves 30 MiB at 120,000 series. With 200
  // brokers, letting it grow saves a quarter of the CPU, since a round's objects then die before they are copied.
  const growth = isFleet ? 2 : 1;
  setFlagsFromString(
    `--semi-space-growth-factor=${growth} --no-parallel-scavenge --no-concurrent-array-buffer-sweeping`,
  );
  // V8 counts buffers that wait to be freed against the heap's room to grow, which is a few megabytes by default and
  // up to three times a large heap. With 200 brokers, 40% in place of 70% saves 12 MiB for 2% more CPU.
  setFlagsFromString(`--heap-growing-percent=${isFleet ? 40 : 70}`);
}

/**
 * Node.js 20 has no middle tier, so it sends code that runs a few times a round to the optimizing compiler. Holding
 * that back saves a fifth of a small broker's CPU and 3 MiB, and costs a tenth with 200 brokers. The workers' loops
 * need V8's own measure of inlining, which saves 4 ms of remote write's round at 120,000 series.
 */
export function tuneCompiler(): void {
  if (hasMiddleTier) return;
  const [budget, inlined] = isFleet ? [135_168, 300] : [400_000, hasWorkers ? 920 : 400];
  setFlagsFromString(`--interrupt-budget=${budget} --max-inlined-bytecode-size-cumulative=${inlined}`);
}

export function tuneForResources(count: number): void {
  if (isFleet === count >= FLEET_RESOURCES) return;
  isFleet = !isFleet;
  tuneHeap();
  tuneCompiler();
}

/** Call after each worker starts, since a new isolate puts the flags of the heap back. */
export function tuneForWorker(): void {
  hasWorkers = true;
  tuneHeap();
  tuneCompiler();
}

const SWEEP_EVERY_BYTES = 4 << 20;
let unswept = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/**
 * Notes buffers that have become garbage. Their bytes hardly fill the young generation, so V8 would let them pile up
 * until a full collection. A minor one frees them, which saves 9 MiB at 120,000 series for the same CPU.
 */
export function buffersDropped(bytes: number): void {
  if ((unswept += bytes) < SWEEP_EVERY_BYTES * (isFleet ? 8 : 1)) return;
  unswept = 0;
  if (!collect) setFlagsFromString("--expose-gc");
  collect ??= runInNewContext("gc") as NonNullable<typeof collect>;
  collect({ type: "minor" });
}
