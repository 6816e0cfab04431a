import type { Metric } from "../model/metric.js";
import { broker, counter, gauge, type Mapping } from "./broker.js";

/**
 * Declares a counter that is read from the kernel, and so counts from the host's boot and not from the gateway's start.
 */
function sinceBoot(name: string, unit: string, help: string, labels: readonly string[]): Metric {
  return counter(name, unit, help, { labels, since: undefined });
}

function updown(name: string, unit: string, help: string, labels?: readonly string[]): Metric {
  return { name, kind: "updown", unit, help, labels };
}

const DEVICE = ["system.device"];
const DIRECTION = [...DEVICE, "disk.io.direction"];
const INTERFACE = ["network.interface.name", "network.io.direction"];
const MEMORY_STATE = ["system.memory.state"];
const PRESSURE = ["resource", "kind"];
const MOUNT = [...DEVICE, "system.filesystem.mountpoint", "system.filesystem.type", "system.filesystem.mode"];
const MOUNT_STATE = [...MOUNT, "system.filesystem.state"];

/** The host's metrics. They have the names of OpenTelemetry's semantic conventions wherever those define one. */
export const host = {
  cpuTime: sinceBoot(
    "system.cpu.time",
    "s",
    "Time of all CPUs in `user`, `nice`, `system`, `idle`, `iowait`, `interrupt`, `softirq` and `steal`.",
    ["cpu.mode"],
  ),
  cpuUtilization: gauge("system.cpu.utilization", "1", "Each mode's share of all CPU time since the last collection.", {
    labels: ["cpu.mode"],
  }),
  cpuCount: updown("system.cpu.logical.count", "{cpu}", "Logical CPUs that are online."),
  load1m: gauge(
    "system.cpu.load_average.1m",
    "{thread}",
    "Threads that run or wait for a CPU or a disk, over a minute.",
  ),
  load5m: gauge("system.cpu.load_average.5m", "{thread}", "The load average over 5 minutes."),
  load15m: gauge("system.cpu.load_average.15m", "{thread}", "The load average over 15 minutes."),
  uptime: gauge("system.uptime", "s", "Time since the host booted."),

  memoryAvailable: updown("system.memory.linux.available", "By", "Memory that programs can take without swapping."),
  memoryLimit: updown("system.memory.limit", "By", "All usable memory."),
  memoryUsage: updown(
    "system.memory.usage",
    "By",
    "Memory that is `used`, `free`, in `buffers` or `cached`.",
    MEMORY_STATE,
  ),
  memoryUtilization: gauge("system.memory.utilization", "1", "Each state's share of all memory.", {
    labels: MEMORY_STATE,
  }),
  maxMapCount: gauge("system.linux.max_map_count", "{mapping}", "The most memory maps that one process may have."),

  pressureTime: sinceBoot(
    "system.linux.pressure.time",
    "s",
    "Time in which `some` or all (`full`) tasks waited for `cpu`, `memory` or `io`.",
    PRESSURE,
  ),
  pressure: gauge("system.linux.pressure", "1", "The share of time spent so, averaged over a minute.", {
    labels: PRESSURE,
  }),

  diskIo: sinceBoot("system.disk.io", "By", "Bytes read and written.", DIRECTION),
  diskOperations: sinceBoot("system.disk.operations", "{operation}", "Reads and writes completed.", DIRECTION),
  diskMerged: sinceBoot("system.disk.merged", "{operation}", "Reads and writes merged into others.", DIRECTION),
  diskOperationTime: sinceBoot("system.disk.operation_time", "s", "Time that reads and writes took.", DIRECTION),
  diskIoTime: sinceBoot("system.disk.io_time", "s", "Time in which the device was busy.", DEVICE),
  diskFlushes: sinceBoot("system.disk.flushes", "{operation}", "Flushes completed.", DEVICE),
  diskFlushTime: sinceBoot("system.disk.flush_time", "s", "Time that flushes took.", DEVICE),
  diskPending: updown("system.disk.pending_operations", "{operation}", "Operations in flight.", DEVICE),
  diskLatency: gauge(
    "system.disk.latency",
    "s",
    "Time for one `read`, `write` or `flush` since the last collection; absent if there was none.",
    { labels: [...DEVICE, "operation"] },
  ),

  networkIo: sinceBoot("system.network.io", "By", "Bytes in the direction `receive` or `transmit`.", INTERFACE),
  networkPackets: sinceBoot("system.network.packet.count", "{packet}", "Packets received and sent.", INTERFACE),
  networkErrors: sinceBoot("system.network.errors", "{error}", "Errors in receiving and sending.", INTERFACE),
  networkDropped: sinceBoot("system.network.packet.dropped", "{packet}", "Packets dropped.", INTERFACE),

  filesystemUsage: updown("system.filesystem.usage", "By", "Space that is `used`, `free` or `reserved`.", MOUNT_STATE),
  filesystemUtilization: gauge("system.filesystem.utilization", "1", "Each state's share of the file system.", {
    labels: MOUNT_STATE,
  }),
  filesystemLimit: updown("system.filesystem.limit", "By", "Size of the file system.", MOUNT),
} as const;

const STAT = "/proc/stat";
const MEMINFO = "/proc/meminfo";
const DISKSTATS = "/proc/diskstats";
const LOADAVG = "/proc/loadavg";
const NET_DEV = "/proc/1/net/dev";
const LATENCY = "the change in time over the change in operations";
const UNWRAPPED = "keeps rising when the kernel's 32-bit value wraps";

export const hostMappings: readonly Mapping[] = [
  { metric: host.cpuTime, from: STAT, note: "guest time is part of `user` and `nice`" },
  { metric: host.cpuUtilization, from: STAT },
  { metric: host.cpuCount, from: STAT },
  { metric: host.load1m, from: LOADAVG },
  { metric: host.load5m, from: LOADAVG },
  { metric: host.load15m, from: LOADAVG },
  { metric: host.uptime, from: "/proc/uptime" },
  { metric: host.memoryAvailable, from: MEMINFO, note: "MemAvailable" },
  { metric: host.memoryLimit, from: MEMINFO, note: "MemTotal" },
  { metric: host.memoryUsage, from: MEMINFO, note: "`used` is MemTotal minus MemAvailable" },
  { metric: host.memoryUtilization, from: MEMINFO },
  { metric: host.maxMapCount, from: "/proc/sys/vm/max_map_count" },
  { metric: host.pressureTime, from: "/proc/pressure/*" },
  { metric: host.pressure, from: "/proc/pressure/*", note: "avg60" },
  { metric: host.diskIo, from: DISKSTATS },
  { metric: host.diskOperations, from: DISKSTATS },
  { metric: host.diskMerged, from: DISKSTATS },
  { metric: host.diskOperationTime, from: DISKSTATS, note: UNWRAPPED },
  { metric: host.diskIoTime, from: DISKSTATS, note: UNWRAPPED },
  { metric: host.diskFlushes, from: DISKSTATS, note: "Linux 5.5 and later" },
  { metric: host.diskFlushTime, from: DISKSTATS, note: UNWRAPPED },
  { metric: host.diskPending, from: DISKSTATS },
  { metric: host.diskLatency, from: DISKSTATS, note: LATENCY },
  { metric: host.networkIo, from: NET_DEV, note: "without unused interfaces, and the links to containers" },
  { metric: host.networkPackets, from: NET_DEV },
  { metric: host.networkErrors, from: NET_DEV },
  { metric: host.networkDropped, from: NET_DEV },
  { metric: host.filesystemUsage, from: "statfs", note: "local file systems, each once" },
  { metric: host.filesystemUtilization, from: "statfs" },
  { metric: host.filesystemLimit, from: "statfs" },
  { metric: broker.dataDiskLatency, from: DISKSTATS, note: LATENCY },
  { metric: broker.dataDiskBusy, from: DISKSTATS },
  { metric: broker.dataDiskAvailable, from: "statfs of `data_dir`", note: "without the space reserved for root" },
  { metric: broker.dataDiskSize, from: "statfs of `data_dir`" },
];
