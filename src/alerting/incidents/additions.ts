/** How an incident takes in what has happened since it was last written. However long it lasts, it stays small. */
import type { Chart, Incident, Step } from "./incident.js";
import { HISTORY_MS } from "./timeline.js";

const MAX_SAMPLES = 400;
/** Of each kind, so that a flood of events pushes out nothing else. */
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

/** In order, each once, and of each kind the first and the latest. */
function courseOf(steps: readonly Step[]): Step[] {
  const unique = [...new Map(steps.map((step) => [`${step.timeMs} ${step.text}`, step])).values()];
  const ordered = unique.sort((a, b) => a.timeMs - b.timeMs);
  const kinds = new Set(ordered.map(({ kind }) => kind));
  const middles = [...kinds].flatMap((kind) =>
    ordered.filter((step) => step.kind === kind).slice(MAX_STEPS / 2, -MAX_STEPS / 2),
  );
  return ordered.filter((step) => !middles.includes(step));
}

/** A history that does not reach back to what is kept has been begun by a restart, so a gap goes between the two. */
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

/** Drops samples where they are densest. Those from before the start, and the last, always stay. */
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
