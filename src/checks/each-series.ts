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
  /**
   * Returns an extra test that a series above `floor` must also pass. It is called once for each endpoint's table of
   * series.
   */
  readonly narrow?: (table: SeriesTable) => (labelSet: number, value: number) => boolean;
  /**
   * What a missing series means. Use `false` for a metric that has a series only while something is wrong. By default,
   * the queue or other object is taken to be gone.
   */
  readonly whenAbsent?: "false" | "absent";
}

interface SeriesFigure {
  readonly subject: Subject;
  value: number;
}

/**
 * The labels and value of each series that is above the threshold, by label set id, so that the labels are decoded only
 * once while a fault lasts.
 */
interface FigureCache {
  readonly generation: number;
  readonly figures: Map<number, SeriesFigure>;
}

const newCaches = (): Map<SeriesTable, FigureCache> => new Map();

/**
 * Returns the cached object that holds a series' decoded labels and its value. The same object is reused in every
 * evaluation.
 */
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
