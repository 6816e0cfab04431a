/**
 * Every V8 setting that is made from code. V8's defaults suit a busy server, while the gateway works in bursts and keeps
 * its series outside the heap. The settings that must be made before Node.js starts are in deploy/launcher.sh.
 * BROKERSCOPE_V8_TUNING=off turns off both kinds. Each gain below was measured by leaving that one setting out.
 */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const IS_ON = process.env.BROKERSCOPE_V8_TUNING !== "off";
const IS_NODE_20 = process.versions.node.startsWith("20.");
/** With this many targets or more, most of the gateway's memory is JavaScript objects. */
const FLEET_TARGETS = 50;

let isFleet = false;
let hasWorkers = false;

/** Call before any library is loaded. */
export function tuneV8(): void {
  if (!IS_ON) return;
  const flags = [
    // A young generation that does not grow saves 12 MiB at 120,000 series. A gateway with many targets needs a larger
    // one, so that the objects of one collection die before the garbage collector copies them.
    `--semi-space-growth-factor=${isFleet ? 2 : 1}`,
    // Optimizing undici's HTTP parser, which is WebAssembly, would take 26 MiB (43 on Node.js 20) and gain nothing.
    "--no-wasm-tier-up --no-wasm-dynamic-tiering",
    ...(IS_NODE_20 ? node20Flags() : []),
  ];
  setFlagsFromString(flags.join(" "));
}

/**
 * V8 flags that help only on Node.js 20, which an installation from npm may run on. The gateway's own packages bundle
 * Node.js 24, where none of these flags gains anything.
 */
function node20Flags(): string[] {
  return [
    // Collecting the young generation on one thread saves memory at 120,000 series.
    "--no-parallel-scavenge --no-concurrent-array-buffer-sweeping",
    // A smaller step of heap growth saves 12 MiB with 200 brokers, for 2% more CPU.
    `--heap-growing-percent=${isFleet ? 40 : 70}`,
    // Making V8 optimize functions later saves a fifth of the gateway's CPU time with one small broker. With many
    // targets it would cost a tenth more, so the budget is then lower.
    `--interrupt-budget=${isFleet ? 135_168 : 400_000}`,
    // Less inlining makes optimization cheaper, but the workers' loops need V8's default of 920.
    `--max-inlined-bytecode-size-cumulative=${isFleet ? 300 : hasWorkers ? 920 : 400}`,
  ];
}

export function tuneForTargets(count: number): void {
  if (isFleet === count >= FLEET_TARGETS) return;
  isFleet = !isFleet;
  tuneV8();
}

/** Call after each worker starts, since V8 resets its heap settings when it creates an isolate. */
export function tuneForWorker(): void {
  hasWorkers = true;
  tuneV8();
}

const COLLECT_EVERY_BYTES = 4 << 20;
let droppedBytes = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/**
 * Reports buffers that have become garbage, and runs a minor garbage collection after every few megabytes of them. V8
 * would otherwise keep them until a full collection, because their bytes are outside the young generation.
 */
export function buffersDropped(bytes: number): void {
  if (!IS_ON || (droppedBytes += bytes) < COLLECT_EVERY_BYTES * (isFleet ? 8 : 1)) return;
  droppedBytes = 0;
  if (!collect) setFlagsFromString("--expose-gc");
  collect ??= runInNewContext("gc") as NonNullable<typeof collect>;
  collect({ type: "minor" });
}
