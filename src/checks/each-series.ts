/** Evaluates a threshold for every series of a metric that may have one for each of 200,000 queues. */
import type { Labels } from "../model/metric.js";
import type { SeriesTable } from "../store/series-table.js";
import { copyOf } from "./by-label-set.js";
import { DIFFERS, type Selector } from "./selector.js";
import { keyOf, NOTHING, type Subject } from "./vector.js";
import { NO_INPUT, type NotTrue, type Unknown, type Verdict } from "./verdict.js";
import type { View } from "./view.js";
import { formatCount, nameOf } from "./wording.js";
import { columnsToSearch, searchColumn, type Search } from "./worst.js";

export interface EachSeries extends Search {
  /** Why a series' value is NaN. If this is given, such series also make the check unjudged. */
  readonly whyUnknown?: (view: View, labels: Labels) => Unknown;
  /** Gives the end of the summary. It is asked for listed subjects only. */
  readonly remark?: (view: View, labels: Labels) => string;
  /** `false` for a metric that has a series only while something is wrong. */
  readonly whenAbsent?: "false" | "absent";
}

interface SeriesFigure {
  readonly subject: Subject;
  value: number;
}

/** The figures of a table's true series by label set, so that a fault that lasts decodes its labels only once. */
interface FigureCache {
  readonly generation: number;
  figures: Map<number, SeriesFigure>;
}

const [ABSENT, FALSE, UNKNOWN] = [0, 1, 2];
const newCaches = (): Map<SeriesTable, FigureCache> => new Map();

export function evaluateEach(view: View, selector: Selector, search: EachSeries): Verdict {
  const { whyUnknown, remark, whenAbsent } = search;
  let states: Map<SeriesTable, Uint8Array> | undefined;
  const stateOf = ({ labels }: Subject): NotTrue => {
    let state = ABSENT;
    for (const [table, byLabelSet] of (states ??= statesOf(view, selector, search))) {
      state = Math.max(state, byLabelSet[table.labelSets.lookup(labels)] ?? ABSENT);
    }
    if (state === UNKNOWN) return whyUnknown?.(view, labels) ?? NO_INPUT;
    return state === FALSE ? "false" : whenAbsent === "false" ? "cleared" : "absent";
  };
  return {
    holding: trueSeries(view, selector, search),
    stateOf,
    unknown: whyUnknown && firstUnknown(view, selector, search),
    remarkOf: remark && (({ labels }) => remark(view, labels)),
  };
}

function trueSeries(view: View, selector: Selector, search: Search): readonly SeriesFigure[] {
  let holding: SeriesFigure[] | undefined;
  for (const column of columnsToSearch(view, selector, search)) {
    const { table } = column;
    const { ids, values } = searchColumn(view, column, search);
    if (ids.length === 0) continue;
    const matches = selector.matchesIn(table);
    const figures = cachedFigures(view.remember(selector, newCaches), table, ids.length);
    for (let at = 0; at < ids.length; at++) {
      const labelSet = ids[at]!;
      if (!selector.admits(table, labelSet, matches)) continue;
      let figure = figures.get(labelSet);
      if (!figure) {
        const labels = table.labelSets.labels(labelSet);
        figures.set(labelSet, (figure = { subject: { key: keyOf(labels), labels }, value: NaN }));
      }
      figure.value = values[labelSet]!;
      (holding ??= []).push(figure);
    }
  }
  if (!holding) view.forget(selector);
  return holding ?? NOTHING;
}

/** The cache is dropped when the table renumbers its label sets, and when most of its figures are no longer true. */
function cachedFigures(
  caches: Map<SeriesTable, FigureCache>,
  table: SeriesTable,
  trueCount: number,
): Map<number, SeriesFigure> {
  let cache = caches.get(table);
  if (cache?.generation !== table.generation || cache.figures.size > 2 * trueCount) {
    caches.set(table, (cache = { generation: table.generation, figures: new Map() }));
  }
  return cache.figures;
}

/** For each table and label set: whether its series is absent, known or unknown. */
function statesOf(view: View, selector: Selector, search: Search): Map<SeriesTable, Uint8Array> {
  const { measure, narrow, floor, below } = search;
  const states = new Map<SeriesTable, Uint8Array>();
  for (const { table, column } of view.places(measure?.of ?? selector.metric)) {
    // `narrow` and `fill` may both use the scratch memory of `copyOf`, so the two arrays are copied.
    const copy = copyOf(column);
    measure?.fill(view, column, copy.labelSets, copy.values);
    const [labelSets, values] = [copy.labelSets.slice(0, column.length), copy.values.slice(0, column.length)];
    const test = narrow?.(view, table);
    const byLabelSet = states.get(table) ?? new Uint8Array(table.labelSets.count);
    for (let at = 0; at < column.length; at++) {
      const [labelSet, value] = [labelSets[at]!, values[at]!];
      const isWithin = below ? value >= floor : value <= floor;
      const passes = isWithin ? false : test ? test(labelSet, value) : true;
      byLabelSet[labelSet] = passes === undefined || (passes && Number.isNaN(value)) ? UNKNOWN : FALSE;
    }
    states.set(table, byLabelSet);
  }
  return states;
}

/** Names the first subject whose value is unknown. The count of the others may include some that are excluded. */
function firstUnknown(view: View, selector: Selector, search: EachSeries): Unknown | undefined {
  let first: Labels | undefined;
  let others = 0;
  for (const { table, column } of view.places(search.measure?.of ?? selector.metric)) {
    const { ids } = searchColumn(view, column, search, "unknown");
    if (ids.length === 0) continue;
    const matches = selector.matchesIn(table);
    for (let at = 0; at < ids.length; at++) {
      if (first) others += Number(matches[ids[at]!] !== DIFFERS);
      else if (selector.admits(table, ids[at]!, matches)) first = table.labelSets.cachedLabels(ids[at]!);
    }
  }
  if (!first) return undefined;
  const why = search.whyUnknown!(view, first);
  return { ...why, about: nameOf(first) + (others > 0 ? ` and ${formatCount(others)} more` : "") };
}
