/** Evaluates a threshold for every series of a metric that may have one for each of 200,000 queues. */
import type { Column } from "../store/column.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Selector } from "./selector.js";
import { keyOf, NOTHING, type Subject } from "./vector.js";
import { NO_INPUT, type NotTrue, type Verdict } from "./verdict.js";
import type { View } from "./view.js";

export interface EachSeries {
  /** The condition is true for a series whose value is above this. */
  readonly floor: number;
  /** Returns a further test for the series of a table that are above the floor. */
  readonly narrow?: (table: SeriesTable) => (labelSet: number, value: number) => boolean;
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
  readonly figures: Map<number, SeriesFigure>;
}

const newCaches = (): Map<SeriesTable, FigureCache> => new Map();

/** The figure of a label set, which is the same object from round to round. */
export function cachedFigure(
  view: View,
  selector: Selector,
  table: SeriesTable,
  labelSet: number,
  extra = {},
): SeriesFigure {
  const caches = view.remember(selector, newCaches);
  let cache = caches.get(table);
  if (cache?.generation !== table.generation)
    caches.set(table, (cache = { generation: table.generation, figures: new Map() }));
  let figure = cache.figures.get(labelSet);
  if (!figure) {
    const labels = { ...table.labelSets.labels(labelSet), ...extra };
    cache.figures.set(labelSet, (figure = { subject: { key: keyOf(labels), labels }, value: NaN }));
  }
  return figure;
}

export function evaluateEach(view: View, selector: Selector, { floor, narrow, whenAbsent }: EachSeries): Verdict {
  let holding: SeriesFigure[] | undefined;
  for (const { table, column } of view.places(selector.metric)) {
    let test: ReturnType<NonNullable<EachSeries["narrow"]>> | undefined;
    for (let at = 0; (at = nextAbove(column, at, floor)) < column.length; at++) {
      const [labelSet, value] = [column.labelSet(at), column.value(at)];
      if (!selector.admits(table, labelSet, selector.matchesIn(table))) continue;
      if (narrow && !(test ??= narrow(table))(labelSet, value)) continue;
      const figure = cachedFigure(view, selector, table, labelSet);
      figure.value = value;
      (holding ??= []).push(figure);
    }
  }
  if (!holding) view.forget(selector);
  const stateOf = ({ labels }: Subject): NotTrue => {
    const value = view.resource.value(selector.metric, labels);
    if (value === undefined) return whenAbsent === "false" ? "cleared" : "absent";
    return Number.isNaN(value) ? NO_INPUT : "false";
  };
  return { holding: holding ?? NOTHING, stateOf };
}

function nextAbove(column: Column, from: number, floor: number): number {
  let at = from;
  while (at < column.length && !(column.value(at) > floor)) at++;
  return at;
}
