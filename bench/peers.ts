/** The gateway against vmagent, in turn, on the same bytes. */
import { existsSync } from "node:fs";
import { prepare, steadyState } from "./steady.js";
import { figure, table, target, whole } from "./table.js";
import { lavinmqWorkload, RECORDED_RABBITMQ, recordedRabbitmqWorkload } from "./workloads.js";

const lavinmq = (options, pace) => () => prepare(lavinmqWorkload(options), pace);
export const LARGEST = lavinmq({ queues: 200_000 }, { warm: 3, measured: 6, distinct: 3, interval: "5s" });

/** `cpu` and `rss` are a floor and a goal, as ratios to vmagent. */
const WORKLOADS = [
  { name: "600 series", series: 600, prepare: lavinmq({ queues: 100 }) },
  {
    name: "120,000 series",
    series: 120_000,
    prepare: lavinmq({ queues: 20_000 }, { warm: 40, distinct: 20 }),
    cpu: [0.8, 0.5],
    rss: [1.3, 1],
    main: true,
  },
  {
    name: "sent while it is printed",
    series: 120_000,
    prepare: () => prepare({ ...lavinmqWorkload({ queues: 20_000 }), pieceBytes: 32_768 }),
  },
  {
    name: "5% of queues replaced",
    series: 120_000,
    prepare: lavinmq({ queues: 20_000, churn: 0.05 }),
    cpu: [0.5, 0.25],
  },
  {
    name: "lines in a new order",
    series: 120_000,
    prepare: lavinmq({ queues: 20_000, shuffled: true }),
    cpu: [1, 0.5],
  },
  {
    name: "recorded RabbitMQ reply",
    series: 190_000,
    prepare: () => prepare(recordedRabbitmqWorkload()),
    cpu: [0.8, 0.5],
    needs: RECORDED_RABBITMQ,
  },
  { name: "1,200,000 series", series: 1_200_000, prepare: LARGEST, cpu: [0.8, 0.5], rss: [0.75, 0.5] },
];

export async function againstVmagent(progress) {
  const results = [];
  const targets = [];
  const notes = [];
  for (const { name, series, cpu, rss, main, needs, ...workload } of WORKLOADS) {
    if (needs && !existsSync(needs)) {
      notes.push(`The ${name} was not run: set RECORDED_RABBITMQ.`);
      continue;
    }
    progress(name);
    const run = workload.prepare();
    const peer = await steadyState(run, { peer: true, leastPoints: series });
    const ours = await steadyState(run, { leastPoints: series });
    results.push({ name, ours, peer });
    if (cpu) targets.push(target(`CPU, ${name}`, ours.cpuMs / peer.cpuMs, "×", ...cpu));
    if (rss) targets.push(target(`Peak RSS, ${name}`, ours.rssMib / peer.rssMib, "×", ...rss));
    if (!main) continue;
    targets.push(target(`Bytes sent, ${name}`, ours.bytes / peer.bytes, "×", 0.7, 0.6));
    if (process.env.NODE_24) {
      const zstd = await steadyState(run, {
        leastPoints: series,
        node: process.env.NODE_24,
        exporter: { compression: "zstd" },
      });
      results.push({ name: `${name}, zstd on Node.js 24`, ours: zstd, peer });
    } else notes.push("zstd was not run: set NODE_24 to a Node.js 24 binary.");
  }

  const pair = (ours, peer) => `${figure(ours)} / ${figure(peer)} = ${(ours / peer).toFixed(2)}`;
  const rows = results.map(({ name, ours, peer }) => [
    name,
    pair(ours.cpuMs, peer.cpuMs),
    pair(ours.rssMib, peer.rssMib),
    pair(ours.bytes / 1000, peer.bytes / 1000),
    `${whole(ours.points)} / ${whole(peer.points)}`,
  ]);
  const head = ["Gateway / vmagent", "CPU a scrape, ms", "Peak RSS, MiB", "Sent a scrape, KB", "Points a scrape"];
  return { text: [table(head, rows), ...notes].join("\n\n"), targets, results };
}
