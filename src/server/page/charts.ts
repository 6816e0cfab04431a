/** Defines the charts of a broker, a host and a queue. */
import type { Chart } from "../../alerting/incidents/incident.js";
import type { ChartSettings } from "./chart.js";
import { amount, bytes, compact, elapsedSeconds, latency, percent } from "./format.js";

export const NO_HISTORY: Chart = { timesMs: [], lines: {} };

const CPU_MODES = { user: ["user", "nice"], system: ["system"], iowait: ["iowait"], steal: ["steal"] };
const powers = (base: number, count: number): number[] => Array.from({ length: count }, (_, power) => base ** power);
const ROUND_NUMBERS = powers(10, 14).flatMap((power) => [power, 2 * power, 5 * power]);
const ROUND_SECONDS = [5, 10, 15, 30, 60, 120, 300, 600, 1200, 1800, ...powers(2, 16).map((hours) => hours * 3600)];
const COUNTS = { format: amount, axisFormat: compact, gridSteps: ROUND_NUMBERS, minTop: 10 };
const SIZES = { format: bytes, gridSteps: powers(2, 50), minTop: 1 };

function linesNamed({ lines }: Chart, ...names: string[]): ChartSettings["lines"] {
  return names.map((name) => ({ label: name.replace("disk.", ""), values: lines[name] }));
}

/**
 * The charts of one broker, of which the overview shows the first three. `empty` is the text that replaces the two
 * message charts on a node without queues, such as a follower.
 */
export function brokerCharts(history: Chart, empty?: string): ChartSettings[] {
  const { timesMs, lines } = history;
  const held = lines.ready
    ? linesNamed(history, "ready", "unacked")
    : [{ label: "spooled", values: lines.spoolMessages }];
  return (
    [
      { ...COUNTS, title: "Messages held", lines: held, empty },
      { ...COUNTS, title: "Messages a second", lines: linesNamed(history, "published", "delivered"), minTop: 2, empty },
      {
        title: "Data disk latency",
        lines: linesNamed(history, "disk.write", "disk.read", "disk.flush"),
        format: latency,
        minTop: 0.001,
      },
      { ...COUNTS, title: "Clients", lines: linesNamed(history, "connections", "consumers") },
      { ...SIZES, title: "Memory", lines: [{ label: "resident", values: lines.memory }] },
      { ...SIZES, title: "Disk", lines: [{ label: "free", values: lines.diskAvailable }] },
    ]
      // Disk latency is measured only for a broker with `data_dir`.
      .filter(({ title, lines }) => title !== "Data disk latency" || lines.some(({ values }) => values))
      .map((settings) => ({ ...settings, timesMs }))
  );
}

export function hostCharts({ timesMs, lines }: Chart): ChartSettings[] {
  const modes = Object.keys(lines).map((line) => line.replace("cpu.", ""));
  const other = modes.filter((mode) => mode !== "idle" && !Object.values(CPU_MODES).flat().includes(mode));
  const sum = (some: string[]): (number | null)[] | undefined => {
    const parts = some.map((mode) => lines[`cpu.${mode}`]).filter((values) => values !== undefined);
    return parts[0]?.map((first, at) => (first === null ? null : parts.reduce((all, part) => all + part[at]!, 0)));
  };
  const byMode = Object.entries({ ...CPU_MODES, other }).map(([label, some]) => ({ label, values: sum(some) }));
  return [{ title: "CPU by mode", timesMs, lines: byMode, format: percent, minTop: 0.25 }];
}

export function queueCharts(history: Chart): ChartSettings[] {
  const { timesMs, lines } = history;
  const empty = lines.depth ? "Not known for this queue" : "Nothing has been recorded yet";
  return [
    {
      title: "Waiting time",
      lines: [{ label: "oldest ready message", values: lines.wait }],
      format: elapsedSeconds,
      gridSteps: ROUND_SECONDS,
      minTop: 10,
    },
    { ...COUNTS, title: "Depth", lines: linesNamed(history, "depth", "unacked") },
    {
      ...COUNTS,
      title: "Arrivals and consumption a second",
      lines: linesNamed(history, "arrived", "consumed"),
      minTop: 2,
    },
    { ...COUNTS, title: "Consumers", lines: linesNamed(history, "consumers"), minTop: 4 },
  ].map((settings) => ({ ...settings, timesMs, empty }));
}
