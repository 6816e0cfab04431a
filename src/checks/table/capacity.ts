/** Checks on what a broker can run out of: disk, memory, the kernel's limits and its own. */
import { broker } from "../../catalog/broker.js";
import { globPattern } from "../../model/patterns.js";
import { AMQP, BROKERS, PASSIVE, type Check, type Tuning } from "../check.js";
import { above, below, eachAbove, pastOwnThreshold } from "../conditions.js";
import { HOUR, MINUTE } from "../promql.js";
import { firstOf, level, minus, provided, scaled, timeLeft } from "../readings.js";
import { Selector } from "../selector.js";
import { slope } from "../trends.js";
import type { Reading } from "../view.js";

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const DISK_NEEDS = "the broker's own figure, or on a follower `data_dir`";

const free = firstOf(level(broker.diskAvailable), level(broker.dataDiskAvailable));
/** How many more bytes can be written to disk before the broker blocks publishers. */
const headroom = scaled(firstOf(minus(free, level(broker.diskFloor)), free), 1, 0);
/**
 * The default threshold of DiskLow. 15 GiB of free space suits a large disk. A small disk never has that much, so its
 * threshold is 15% of its size.
 */
const minHeadroom = firstOf(scaled(level(broker.dataDiskSize), 0.15, -Infinity, 15 * GIB), scaled(free, 0, GIB));
/**
 * The one-hour trend of free disk space still points down after the fall has stopped, so the forecast uses the slower
 * of the one-hour and 15-minute trends.
 */
const [hourly, latest] = [slope(free, HOUR), slope(free, 15 * MINUTE)];
const slower = minus(latest, scaled(minus(latest, hourly), 1, -Infinity, 0));
const timeToFull = timeLeft(headroom, slower);
/**
 * A heap rises and falls with every garbage collection, so its growth is computed only from at least 45 minutes of
 * samples.
 */
const heapGrowth = scaled(slope(level(broker.memoryHeap), HOUR, 45 * MINUTE), HOUR / 1000);

function used(limit: string): Reading {
  return level(broker.limitUtilization, { where: { limit } });
}

/** Resident memory includes mapped files, which the kernel frees before it kills a process. It cannot free the heap. */
const HEAP_SHARE = 0.4;
const memoryUsed = provided(used("memory"), used("memory_heap"), HEAP_SHARE);

/**
 * Limits that LimitReached and LimitHigh skip. File descriptors and memory have checks of their own. A Solace bridge is
 * only added by an operator, who gets an error at once if the limit is reached.
 */
const OTHER_LIMITS = "file_descriptors|memory_maps|memory_watermark|memory|memory_heap|(local_|remote_)?bridges";

function limits(except: string, { exclude }: Tuning): Selector {
  const excluded = exclude.length > 0 && { queue: globPattern(exclude), user: globPattern(exclude) };
  return new Selector(broker.limitUtilization, { not: { limit: except, ...excluded } });
}

const limit = {
  kinds: BROKERS,
  exceptRoles: PASSIVE,
  forMs: MINUTE,
  atOnce: true,
  perQueue: true,
  unit: "share",
  // To name the clients behind the alert, the code for each broker looks at the `limit` label, and lists the clients
  // that connect or hold messages if the limit is about connections or messages.
  suspects: "publishing",
  summary:
    "Limit {limit}[ of queue {queue}][ ({queue_type})][ of {disk}][ of user {user}][ in vhost {vhost}] is at {value}",
  needs: "the broker's limits",
} as const;

export const capacityChecks: readonly Check[] = [
  {
    name: "DiskLow",
    kinds: AMQP,
    severity: "critical",
    forMs: 10 * MINUTE,
    atOnce: true,
    unit: "bytes",
    threshold: "adaptive",
    condition: ({ threshold }) => below(headroom, Number.isNaN(threshold) ? minHeadroom : threshold),
    when:
      "free space above the broker's own floor is below the threshold. By default that is 15% of the disk, " +
      "15 GiB at most, or 1 GiB where no `data_dir` gives the disk's size",
    summary: "Free disk above the floor that stops publishers is down to {value}",
    advice:
      "Free space or grow the disk. Look for deep queues, streams without retention, " +
      "old unacknowledged messages and large messages fanned out to many queues.",
    needs: DISK_NEEDS,
  },
  {
    name: "DiskWillFill",
    kinds: AMQP,
    severity: "critical",
    forMs: 30 * MINUTE,
    fluctuates: true,
    unit: "seconds",
    threshold: 6 * 3600,
    condition: ({ threshold }) => below(timeToFull, threshold),
    when: "at the trend of both the last hour and the last 15 minutes, free space reaches the broker's floor sooner than the threshold",
    summary: "The disk will be full in {value}",
    advice:
      "Find what is writing to this disk: another program, or a queue, stream or fan-out that grows. " +
      "Give such a queue more consumers, or bound it by length or age.",
    needs: DISK_NEEDS,
  },
  {
    name: "DataDiskSlow",
    kinds: AMQP,
    settings: { lavinmq: "data_dir", rabbitmq: "data_dir" },
    severity: "warning",
    forMs: 10 * MINUTE,
    unit: "seconds",
    threshold: 0.05,
    condition: ({ threshold }) => above(level(broker.dataDiskLatency), threshold, broker.dataDiskBusy),
    when: "a read, write or flush on the data disk takes longer than the threshold",
    summary: "An operation on the data disk takes {value}",
    advice: "Publisher confirms wait for this disk. Use a faster one, confirm in batches, and keep queues short.",
    needs: "`data_dir`, on a block device",
  },
  {
    name: "MemoryNearWatermark",
    suspects: "bytes",
    kinds: ["rabbitmq"],
    severity: "warning",
    forMs: 5 * MINUTE,
    atOnce: true,
    unit: "share",
    threshold: 0.8,
    condition: ({ threshold }) => above(used("memory_watermark"), threshold),
    when: "memory is above this share of the high watermark",
    summary: "Memory is at {value} of the watermark",
    advice:
      "At 100% publishers are blocked. `rabbitmq-diagnostics memory_breakdown` shows what holds it: " +
      "usually long queues or many connections.",
    needs: "the broker's metrics",
  },
  {
    name: "MemoryNearLimit",
    kinds: ["lavinmq"],
    optional: true,
    severity: "warning",
    forMs: 5 * MINUTE,
    atOnce: true,
    unit: "share",
    threshold: 0.85,
    condition: ({ threshold }) => above(memoryUsed, threshold),
    when: `resident memory is above this share of the cgroup's or host's limit, and the heap above ${HEAP_SHARE * 100}%`,
    summary: "Memory is at {value} of its limit",
    advice:
      "At the limit the kernel kills the broker. Raise the limit, or keep fewer connections and unacked messages.",
    needs: "the broker's metrics",
  },
  {
    name: "HeapGrowing",
    kinds: AMQP,
    severity: "warning",
    forMs: 6 * HOUR,
    fluctuates: true,
    unit: "bytes",
    threshold: 16 * MIB,
    condition: ({ threshold }) => above(heapGrowth, threshold),
    when: "the heap's trend over the last hour is more than the threshold an hour",
    summary: "The heap grows by {value} an hour",
    advice: "Look for connections, channels or consumers that are never closed. If those are flat, report a leak.",
    needs: "the broker's metrics",
  },
  {
    name: "FileDescriptorsHigh",
    kinds: AMQP,
    exceptRoles: PASSIVE,
    severity: "warning",
    forMs: MINUTE,
    atOnce: true,
    unit: "share",
    threshold: 0.8,
    suspects: "connections",
    condition: ({ threshold }) => above(used("file_descriptors"), threshold),
    when: "more than this share of the file descriptors is open",
    summary: "{value} of the file descriptors are in use",
    advice: "Each connection holds one, so look for a client that leaks connections, or raise `LimitNOFILE`.",
    needs: "the broker's count of open descriptors",
  },
  {
    name: "MemoryMapsHigh",
    kinds: ["lavinmq"],
    exceptRoles: PASSIVE,
    severity: "warning",
    forMs: MINUTE,
    atOnce: true,
    unit: "share",
    threshold: 0.7,
    condition: ({ threshold }) => above(used("memory_maps"), threshold),
    when: "mapped files are above this share of `vm.max_map_count`",
    summary: "{value} of the kernel's memory maps are in use",
    advice: "Each segment of each queue is mapped. Raise `vm.max_map_count`, or keep fewer and shorter queues.",
    needs: "the gateway on the broker's host, to read `vm.max_map_count`",
  },
  {
    ...limit,
    name: "LimitReached",
    severity: "critical",
    threshold: 0.98,
    condition: (tuning) =>
      // Solace refuses nothing at the limit of a message rate, and only logs an event.
      eachAbove(limits(`${OTHER_LIMITS}|.*message_rate`, tuning), tuning.threshold, {
        canEvaluate: (view) => view.has(broker.limitUtilization),
      }),
    when: "an enforced limit of the broker, a vhost, a queue, a user or a connection is used above this share",
    advice: "At 100% the broker refuses more. Free what is in use, or raise the limit now.",
  },
  {
    ...limit,
    name: "LimitHigh",
    severity: "warning",
    inhibitedBy: ["LimitReached"],
    condition: (tuning) => pastOwnThreshold(limits(OTHER_LIMITS, tuning)),
    when:
      "such a limit reaches the broker's own set threshold, until it is back at the clear threshold " +
      "(80% and 60% where the broker names none)",
    advice: "Free what is in use, or raise the limit before it is reached.",
    adviceFor: { solace: "The thresholds are the broker's own." },
  },
];
