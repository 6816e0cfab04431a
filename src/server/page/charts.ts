/** Which charts a broker, a host and a queue have. */
import type { Chart } from "../../alerting/incidents/incident.js";
import type { ChartSettings } from "./chart.js";
import { bytes, compact, exact, latency, percent } from "./format.js";

const CPU_MODES = { user: ["user", "nice"], system: ["system"], iowait: ["iowait"], steal: ["steal"] };
const powers = (base: number, count: number): number[] => Array.from({ length: count }, (_, power) => base ** power);
const ROUND_NUMBERS = powers(10, 14).flatMap((power) => [power, 2 * power, 5 * power]);
const COUNTS = { format: exact, brief: compact, steps: ROUND_NUMBERS, floor: 10 };
const SIZES = { format: bytes, steps: powers(2, 50), floor: 1 };

function named({ lines }: Chart, ...names: string[]): ChartSettings["lines"] {
  return names.map((name) => ({ label: name.replace("disk.", ""), values: lines[name] }));
}

/** The first three are those of the front page. */
export function brokerCharts(history: Chart, empty?: string): ChartSettings[] {
  const { timesMs, lines } = history;
  const depth = lines.ready ? named(history, "ready", "unacked") : [{ label: "spooled", values: lines.spoolMessages }];
  return [
    { ...COUNTS, title: "Messages held", lines: depth, empty },
    { ...COUNTS, title: "Messages a second", lines: named(history, "published", "delivered"), floor: 2, empty },
    {
      title: "Data disk latency",
      lines: named(history, "disk.write", "disk.read", "disk.flush"),
      format: latency,
      floor: 0.001,
      empty: "No operations seen",
    },
    { ...COUNTS, title: "Clients", lines: named(history, "connections", "consumers") },
    { ...SIZES, title: "Memory", lines: [{ label: "resident", values: lines.memory }] },
    { ...SIZES, title: "Disk", lines: [{ label: "free", values: lines.diskAvailable }] },
  ].map((settings) => ({ ...settings, timesMs }));
}

export function hostCharts({ timesMs, lines }: Chart): ChartSettings[] {
  const modes = Object.keys(lines).map((line) => line.replace("cpu.", ""));
  const other = modes.filter((mode) => mode !== "idle" && !Object.values(CPU_MODES).flat().includes(mode));
  const sum = (some: string[]): (number | null)[] | undefined => {
    const parts = some.map((mode) => lines[`cpu.${mode}`]).filter((values) => values !== undefined);
    return parts[0]?.map((first, at) => (first === null ? null : parts.reduce((all, part) => all + part[at]!, 0)));
  };
  const byMode = Object.entries({ ...CPU_MODES, other }).map(([label, some]) => ({ label, values: sum(some) }));
  return [{ title: "CPU by mode", timesMs, lines: byMode, format: percent, floor: 0.25 }];
}

export function queueCharts(history: Chart): ChartSettings[] {
  const shared = { ...COUNTS, timesMs: history.timesMs, empty: "Nothing has been recorded yet" };
  return [
    { ...shared, title: "The queue's messages", lines: named(history, "depth", "unacked") },
    { ...shared, title: "The queue's consumers", lines: named(history, "consumers"), floor: 4 },
  ];
}
