/**
 * Every V8 setting. V8's defaults suit a busy server, while the gateway works in bursts and keeps its series outside the
 * heap. BROKERSCOPE_V8_TUNING=off turns them all off. Each gain below was measured on the packaged Node.js 24, by leaving
 * that one setting out.
 */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** The flags that work only on Node.js's command line. The build writes them into the packages' launcher script. */
export const LAUNCH_FLAGS = [
  // V8 takes a process that works once every 15 seconds for idle, and shrinks its heap again and again. Turning that
  // off saves a quarter of the CPU for 200 brokers.
  "--no-memory-reducer",
  // A smaller young generation saves 100 MiB for 200 brokers.
  "--max-semi-space-size=8",
];

const IS_ON = process.env.BROKERSCOPE_V8_TUNING !== "off";
/** With this many targets or more, most of the gateway's memory is JavaScript objects. */
const FLEET_TARGETS = 50;

let isFleet = false;

/**
 * Call before any library is loaded, and again after each worker starts, since V8 resets its heap settings when it
 * creates an isolate.
 */
export function tuneV8(): void {
  if (!IS_ON) return;
  const flags = [
    // A young generation that does not grow saves about 15 MiB beside one broker. A gateway with many targets needs a larger
    // one, so that the objects of one collection die before the garbage collector copies them.
    `--semi-space-growth-factor=${isFleet ? 2 : 1}`,
    // On a host with much memory, V8 lets the heap grow to four times its live size between two full collections. This
    // limit saves 200 brokers from 7 to 50 MiB, more in a longer run.
    `--heap-growing-percent=${isFleet ? 40 : 70}`,
    // Optimizing undici's HTTP parser, which is WebAssembly, would take 30 MiB and gain nothing.
    "--no-wasm-tier-up --no-wasm-dynamic-tiering",
  ];
  // These free dropped buffers sooner on Node.js 20, which an installation from npm may run on. Node.js 24 gains nothing.
  if (process.versions.node.startsWith("20."))
    flags.push("--no-parallel-scavenge --no-concurrent-array-buffer-sweeping");
  setFlagsFromString(flags.join(" "));
}

export function tuneForTargets(count: number): void {
  if (isFleet === count >= FLEET_TARGETS) return;
  isFleet = !isFleet;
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
