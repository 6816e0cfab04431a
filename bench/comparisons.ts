/** Compares the gateway with vmagent and Prometheus, on the same bytes in the same run. */
import { setTimeout as sleep } from "node:timers/promises";
import { existsSync } from "node:fs";
import { SEED } from "./rig.js";
import {
  lavinmqScript,
  prepare,
  steadyState,
  type Measured,
  type Pace,
  type RunOptions,
  type Script,
} from "./steady.js";
import type { Peer } from "./rig.js";
import { ratio, table } from "./table.js";
import { lavinmqWorkload, RECORDED_RABBITMQ, recordedRabbitmqWorkload } from "./workloads.js";

interface Comparison {
  readonly name: string;
  readonly script: () => Script;
  readonly options: RunOptions;
  /** Default: vmagent alone. */
  readonly peers?: readonly Peer[];
  /** Other settings of the gateway, each compared with the same run of the peer. */
  readonly variants?: Readonly<Record<string, RunOptions>>;
}

export interface Compared {
  readonly name: string;
  readonly ours: Measured;
  readonly peer: Measured;
}

const REAL_INTERVAL_MS = 15_000;
const REAL_INTERVAL = { interval: `${REAL_INTERVAL_MS / 1000}s`, measured: 6 };
const ZSTD = { exporter: { compression: "zstd" } };
const LARGE = { queues: 20_000 };

const sidecar = (pace: Pace): Comparison => ({
  name: "One broker of 100 queues, and its host",
  script: () => lavinmqScript({ queues: 100 }, pace),
  options: { withHost: true, minPoints: 600 },
});
export const fleet = (pace: Pace): Comparison => ({
  name: "200 brokers of 100 queues",
  script: () => lavinmqScript({ brokers: 200, queues: 100 }, pace),
  options: { minPoints: 120_000 },
});
const large = (name: string, script: () => Script, variants?: Comparison["variants"]): Comparison => ({
  name,
  script,
  options: { minPoints: 120_000 },
  variants,
});

/** Typical relabel rules: most match few series, and a few rewrite or drop many. */
export const TEN_RULES = [
  { source_labels: ["queue"], regex: "([a-z]+)\\..*", target_label: "app" },
  { source_labels: ["__name__"], regex: "system_cpu_.*", action: "drop" },
  ...Array.from({ length: 8 }, (_, index) => ({ source_labels: ["queue"], regex: `tmp${index}\\..*`, action: "drop" })),
];

export const largest = (): Script =>
  lavinmqScript({ queues: 200_000 }, { warm: 3, measured: 4, distinct: 3, interval: "3s" });

const LARGEST: Comparison = { name: "1,200,000 series", script: largest, options: { minPoints: 1_200_000 } };
const CENTRAL: Comparison = {
  name: "2,000 brokers of 100 queues, backend 300 ms away",
  script: () => lavinmqScript({ brokers: 2000, queues: 100 }, { ...REAL_INTERVAL, warm: 2, measured: 2, distinct: 1 }),
  options: { roundTripMs: 300, minPoints: 1_200_000 },
};
const REAL_LARGE = large("120,000 series", () => lavinmqScript(LARGE, REAL_INTERVAL), { "with zstd": ZSTD });

/** One workload of each shape and size. The two largest would compete for the cores if they ran side by side. */
export const MAIN_WORKLOADS = [
  { name: "One broker and its host", comparison: sidecar(REAL_INTERVAL), sideBySide: true },
  { name: "200 brokers", comparison: fleet(REAL_INTERVAL), sideBySide: true },
  { name: "2,000 brokers", comparison: CENTRAL, sideBySide: false },
  { name: "120,000 series", comparison: REAL_LARGE, sideBySide: true },
  { name: "1,200,000 series", comparison: LARGEST, sideBySide: false },
];

export const COMPARISONS = {
  small: [sidecar({ measured: 20 }), fleet({ interval: "2s" })],
  large: [
    large("120,000 series", () => lavinmqScript(LARGE), {
      "by remote write": { exporter: { type: "prometheus_remote_write" } },
      "by gRPC": { exporter: { protocol: "grpc" } },
      "with `idle_interval: 2m`": { exporter: { idle_interval: "2m" }, minPoints: 25_000 },
      "with ten `relabel` rules": { settings: { relabel: TEN_RULES } },
      "with zstd": ZSTD,
    }),
  ],
  hard: [
    large("120,000 series, sent while they are printed", () =>
      prepare([{ ...lavinmqWorkload({ ...LARGE, seed: SEED }), pieceBytes: 32_768 }]),
    ),
    large("120,000 series, 5% of queues replaced", () => lavinmqScript({ ...LARGE, churn: 0.05 })),
    large("120,000 series, lines in a new order", () => lavinmqScript({ ...LARGE, shuffled: true })),
    ...(existsSync(RECORDED_RABBITMQ)
      ? [large("A real RabbitMQ's reply for 10,000 queues", () => prepare([recordedRabbitmqWorkload()]))]
      : []),
    LARGEST,
  ],
  real: [
    sidecar(REAL_INTERVAL),
    { ...fleet(REAL_INTERVAL), peers: ["vmagent", "Prometheus"], variants: { "with zstd": ZSTD } },
    {
      ...fleet(REAL_INTERVAL),
      name: "The same, with gzip and new connections",
      script: () => lavinmqScript({ brokers: 200, queues: 100, idleMs: 5000, gzip: true }, REAL_INTERVAL),
    },
    REAL_LARGE,
  ],
  central: [CENTRAL],
} satisfies Record<string, readonly Comparison[]>;

/**
 * Measures each of `runs` on the same bytes.
 * @param sideBySide Runs all the collectors at once. At the real interval they are idle nearly all the time.
 */
export async function measureAll(
  { name, script: render, options }: Comparison,
  runs: readonly RunOptions[],
  sideBySide: boolean,
): Promise<Measured[]> {
  console.error(`... ${name}`);
  const script = render();
  const started: Promise<Measured>[] = [];
  for (const own of runs) {
    started.push(steadyState(script, { ...options, ...own }));
    // Side by side, the starts are spread so that the rounds of two gateways compete little for the cores.
    await (sideBySide ? sleep(REAL_INTERVAL_MS / runs.length) : started.at(-1));
  }
  return Promise.all(started);
}

export async function compare(comparisons: readonly Comparison[], sideBySide = false): Promise<Compared[]> {
  const results: Compared[] = [];
  for (const comparison of comparisons) {
    const { name, peers = ["vmagent" as const], variants = {} } = comparison;
    const runs = [...peers.map((peer) => ({ peer })), {}, ...Object.values(variants)];
    const measured = await measureAll(comparison, runs, sideBySide);
    const [first, ...others] = measured.splice(0, peers.length) as [Measured, ...Measured[]];
    const [ours, ...varied] = measured as [Measured, ...Measured[]];
    results.push(
      { name, ours, peer: first },
      ...Object.keys(variants).map((variant, index) => ({
        name: `${name}, ${variant}`,
        ours: varied[index]!,
        peer: first,
      })),
      ...others.map((peer, index) => ({ name: `${name}, against ${peers[index + 1]}`, ours, peer })),
    );
  }
  return results;
}

export function comparisonTable(results: readonly Compared[]): string {
  return table(
    ["Gateway / peer", "CPU a round, ms", "Peak RSS, MiB", "Sent a round, KB"],
    results.map(({ name, ours, peer }) => [
      name,
      ratio(ours.cpuMs, peer.cpuMs),
      ratio(ours.rssMib, peer.rssMib),
      ratio(ours.bytes / 1000, peer.bytes / 1000),
    ]),
  );
}
