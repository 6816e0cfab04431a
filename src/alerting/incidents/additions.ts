/** Merges new timeline entries and chart samples into an incident, within limits that keep a long incident small. */
import type { Chart, Incident, Step } from "./incident.js";
import { HISTORY_MS } from "./timeline.js";

const MAX_SAMPLES = 400;
/**
 * An incident's timeline keeps at most this many entries of each kind, so that a flood of log events cannot displace
 * entries of other kinds.
 */
const MAX_STEPS = 40;

export interface Additions {
  readonly steps: readonly Step[];
  readonly node?: Chart;
  readonly queue?: Chart;
}

export const NO_CHART: Chart = { timesMs: [], lines: {} };

export function withAdditions(incident: Incident, { steps, node, queue }: Additions): Incident {
  const fromMs = incident.startedMs - HISTORY_MS;
  const joined = (kept: Chart, recent: Chart): Chart => thinned(appended(kept, recent, fromMs), incident.startedMs);
  return {
    ...incident,
    course: courseOf([...incident.course, ...steps.filter(({ timeMs }) => timeMs >= fromMs)]),
    node: node ? joined(incident.node, node) : incident.node,
    queue: queue ? joined(incident.queue ?? NO_CHART, queue) : incident.queue,
  };
}

/** Sorts the timeline and removes duplicates. Of each kind it keeps the first 20 entries and the latest 20. */
function courseOf(steps: readonly Step[]): Step[] {
  const unique = [...new Map(steps.map((step) => [`${step.timeMs} ${step.text}`, step])).values()];
  const ordered = unique.sort((a, b) => a.timeMs - b.timeMs);
  const kinds = new Set(ordered.map(({ kind }) => kind));
  const middles = [...kinds].flatMap((kind) =>
    ordered.filter((step) => step.kind === kind).slice(MAX_STEPS / 2, -MAX_STEPS / 2),
  );
  return ordered.filter((step) => !middles.includes(step));
}

/**
 * Appends the recent samples to a stored chart. If they begin after the stored ones end, the gateway was restarted in
 * between, and a gap is inserted.
 */
function appended(kept: Chart, recent: Chart, fromMs: number): Chart {
  const lastMs = kept.timesMs.at(-1);
  const first = recent.timesMs.findIndex((timeMs) => timeMs > (lastMs ?? fromMs) + 1);
  if (first < 0) return kept;
  const gap = lastMs !== undefined && recent.timesMs[0]! > lastMs ? [lastMs + 1] : [];
  const valuesOf = ({ timesMs, lines }: Chart, name: string): (number | null)[] =>
    lines[name] ?? timesMs.map(() => null);
  const lineOf = (name: string): [string, (number | null)[]] => [
    name,
    [...valuesOf(kept, name), ...gap.map(() => null), ...valuesOf(recent, name).slice(first)],
  ];
  return {
    timesMs: [...kept.timesMs, ...gap, ...recent.timesMs.slice(first)],
    lines: Object.fromEntries(Object.keys({ ...kept.lines, ...recent.lines }).map(lineOf)),
  };
}

/**
 * Reduces a chart to `MAX_SAMPLES` by dropping samples where they are densest. The samples from before the fault and
 * the last sample are always kept.
 */
function thinned({ timesMs, lines }: Chart, startedMs: number): Chart {
  const kept = timesMs.map((_, index) => index);
  while (kept.length > MAX_SAMPLES) {
    const widths = kept.map((index, at) =>
      timesMs[index]! <= startedMs || at === 0 || at === kept.length - 1
        ? Infinity
        : timesMs[kept[at + 1]!]! - timesMs[kept[at - 1]!]!,
    );
    kept.splice(widths.indexOf(Math.min(...widths)), 1);
  }
  const some = <Value>(values: readonly Value[]): Value[] => kept.map((index) => values[index]!);
  return {
    timesMs: some(timesMs),
    lines: Object.fromEntries(Object.entries(lines).map(([name, values]) => [name, some(values)])),
  };
}
