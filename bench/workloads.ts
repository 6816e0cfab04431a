/** Synthetic broker replies. A workload gives the body of each round, and the total depth that the body holds. */
import { join } from "node:path";
import { fixture, readBytes, seeded, SHARED } from "../tools/rig/basics.js";

/** The large reply of one round. */
export interface RoundBody {
  readonly chunks: readonly Buffer[];
  /** The sum of the depths of all queues in the reply. The benchmark checks that the same sum reaches the backend. */
  readonly depth: number;
}

export interface Workload {
  readonly type: "lavinmq" | "rabbitmq" | "scrape";
  readonly families?: readonly string[];
  /** The names under which the depths arrive, from the gateway and from vmagent. */
  readonly depthNames: readonly string[];
  /** The reply of `/metrics` in a given round. */
  readonly metrics?: (round: number) => Buffer;
  /** If this is set, the reply is sent in pieces of this size, with a pause after each. */
  readonly pieceBytes?: number;
  /**
   * The broker closes a connection that has been idle for this long. LavinMQ never does, and RabbitMQ 4.3 does after 5
   * seconds.
   */
  readonly idleMs?: number;
  /** The broker compresses its replies with gzip, as RabbitMQ does over a network. */
  readonly gzip?: boolean;
  next(): RoundBody;
}

export interface LavinmqOptions extends Pick<Workload, "idleMs" | "gzip"> {
  readonly queues: number;
  /** The share of queues that are replaced each round. */
  readonly churn?: number;
  /** Prints every family in a new order. */
  readonly shuffled?: boolean;
  readonly nameOf?: (name: string, serial: number) => string;
  readonly seed?: number;
}

interface Queue {
  readonly labels: string;
  readonly isBusy: boolean;
  readonly consumers: number;
  ready: number;
  unacked: number;
  delivered: number;
}

export const WORDS = "orders billing search audit email payments inventory shipping events reports".split(" ");
/** An `owners` list that gives every queue to one of ten teams. */
export const TEAMS = WORDS.map((team) => ({ team, queues: [`${team}.*`] }));
const VHOSTS = ["/", "production", "staging", "analytics"];
const QUEUE_FAMILIES: [name: string, type: string, read: (queue: Queue) => number][] = [
  ["queue_messages_ready", "gauge", (queue) => queue.ready],
  ["queue_messages_unacked", "gauge", (queue) => queue.unacked],
  ["queue_messages", "gauge", (queue) => queue.ready + queue.unacked],
  ["queue_messages_delivered_total", "counter", (queue) => queue.delivered],
  ["queue_messages_acked_total", "counter", (queue) => queue.delivered - queue.unacked],
  ["queue_consumers", "gauge", (queue) => queue.consumers],
];
const header = (name: string, type: string) =>
  `# TYPE lavinmq_detailed_${name} ${type}\n# HELP lavinmq_detailed_${name} Synthetic\n`;
const TELEMETRY = "# TYPE telemetry_scrape_duration_seconds gauge\ntelemetry_scrape_duration_seconds 0.01\n";
const MESSAGES_A_ROUND = 16_000;

function vhostStats(round: number): string {
  const published = 1000 + (round * MESSAGES_A_ROUND) / VHOSTS.length;
  const lines = VHOSTS.map(
    (vhost) => `lavinmq_detailed_vhost_messages_published_total{vhost="${vhost}"} ${published}\n`,
  );
  return header("vhost_messages_published_total", "counter") + lines.join("");
}

/** The uptime is set high, since a constant uptime of a few seconds would look like repeated restarts. */
const RECORDED_TOTALS = String(fixture("lavinmq/standalone/metrics.prom")).replace(
  /^(lavinmq_uptime) \d+/m,
  "$1 2000000",
);
const RISING_TOTALS = /^(lavinmq_global_messages_(?:delivered|acknowledged|confirmed)_total) (\d+)$/gm;
const totalsByRound: Buffer[] = [];

/** A recorded reply whose message counters rise, so that the gateway has to save them in every round. */
function lavinmqTotals(round: number): Buffer {
  const risen = (_: string, name: string, count: string) => `${name} ${Number(count) + round * MESSAGES_A_ROUND}`;
  return (totalsByRound[round] ??= Buffer.from(RECORDED_TOTALS.replace(RISING_TOTALS, risen)));
}

/**
 * A LavinMQ with six series a queue. Each name holds a random id, counters reach millions and depths thousands, and a
 * third of the queues are busy: they change in every round.
 */
export function lavinmqWorkload(options: LavinmqOptions): Workload {
  const { queues: count, churn = 0, shuffled = false, nameOf = (name) => name, seed = 1, idleMs, gzip } = options;
  const random = seeded(seed);
  const id = () =>
    random
      .below(2 ** 32)
      .toString(16)
      .padStart(8, "0");
  let serial = 0;
  let round = 0;
  const newQueue = (): Queue => {
    const name = nameOf(`${random.pick(WORDS)}.${random.pick(WORDS)}.${id()}-${id().slice(4)}`, serial++);
    return {
      labels: `{queue="${name}", vhost="${random.pick(VHOSTS)}"}`,
      isBusy: random.below(3) === 0,
      ready: random.below(5000),
      unacked: random.below(20),
      delivered: 20 + random.below(5e6),
      consumers: 1 + random.below(8),
    };
  };
  let queues = Array.from({ length: count }, newQueue);
  return {
    type: "lavinmq",
    depthNames: ["broker.queue.depth", "broker_queue_depth", "lavinmq_detailed_queue_messages"],
    metrics: lavinmqTotals,
    idleMs,
    gzip,
    next() {
      queues = queues.filter(() => random.next() >= churn);
      while (queues.length < count) queues.push(newQueue());
      for (const queue of queues) {
        if (!queue.isBusy) continue;
        Object.assign(queue, {
          ready: random.below(5000),
          unacked: random.below(20),
          delivered: queue.delivered + 20 + random.below(1000),
        });
      }
      const families = QUEUE_FAMILIES.map(([name, type, read]) => {
        const lines = (shuffled ? random.shuffled(queues) : queues).map(
          (queue) => `lavinmq_detailed_${name}${queue.labels} ${read(queue)}\n`,
        );
        return Buffer.from(header(name, type) + lines.join(""));
      });
      const depth = queues.reduce((sum, queue) => sum + queue.ready + queue.unacked, 0);
      return { chunks: [...families, Buffer.from(vhostStats(round++) + TELEMETRY)], depth };
    },
  };
}

export const RECORDED_RABBITMQ =
  process.env.RECORDED_RABBITMQ ?? join(SHARED, "brokers/rabbitmq/4.3.6-10k-detailed.prom.gz");

/** A real RabbitMQ's reply for 10,000 queues, the same in every round. */
export function recordedRabbitmqWorkload(): Workload {
  const body = readBytes(RECORDED_RABBITMQ);
  const totals = readBytes(RECORDED_RABBITMQ.replace("detailed.prom.gz", "metrics.prom"));
  const depths = [...String(body).matchAll(/^rabbitmq_detailed_queue_messages\{.*\} (\d+)$/gm)];
  const round = { chunks: [body], depth: depths.reduce((sum, [, depth]) => sum + Number(depth), 0) };
  return {
    type: "rabbitmq",
    families: [
      "queue_coarse_metrics",
      "queue_consumer_count",
      "queue_metrics",
      "channel_metrics",
      "connection_coarse_metrics",
    ],
    depthNames: ["broker.queue.depth", "rabbitmq_detailed_queue_messages"],
    metrics: () => totals,
    next: () => round,
  };
}

/** An application with twelve-series histograms. */
export function histogramWorkload(histograms: number): Workload {
  const random = seeded(2);
  const bounds = ["0.005", "0.01", "0.05", "0.1", "0.25", "0.5", "1", "2.5", "10", "+Inf"];
  const buckets = Array.from({ length: histograms }, () => bounds.map(() => 0));
  return {
    type: "scrape",
    depthNames: [],
    next() {
      const lines = buckets.map((counts, index) => {
        const labels = `route="/${WORDS[index % 10]}/${index}",method="GET"`;
        counts[random.below(bounds.length)]! += random.below(100);
        let total = 0;
        const rows = bounds.map(
          (bound, at) => `request_seconds_bucket{${labels},le="${bound}"} ${(total += counts[at]!)}\n`,
        );
        return `${rows.join("")}request_seconds_sum{${labels}} ${total / 8}\nrequest_seconds_count{${labels}} ${total}\n`;
      });
      return { chunks: [Buffer.from(`# TYPE request_seconds histogram\n${lines.join("")}`)], depth: 0 };
    },
  };
}
