import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { compacted, GONE, grown, sharedArray, type Renumbering } from "../../bytes/shared-array.js";
import { forEachChunk, yieldEachChunk } from "../../bytes/chunks.js";
import { runYielding } from "../../runtime/yielding.js";
import type { SeriesTable } from "../../store/series-table.js";
import type { Staging } from "../../store/staging.js";
import { tooManyNames, type TextLimits } from "./limits.js";
import type { LineRenumbering, LineTable } from "./line-table.js";
import { Plans, type Plan, type Translator } from "./plans.js";
import type { Reply } from "./reply.js";
import { REPEATED } from "./rows.js";
import { LEFT_OUT, TextRoute, UNREADABLE } from "./text-route.js";

/**
 * In the arrays that map each scraped line to its stored series, this value marks a line that has not been mapped yet.
 * The other values are a series id plus one, `LEFT_OUT` or `UNREADABLE`.
 */
const UNBOUND = 0;

/**
 * How many scraped lines are written to the store between two turns of the event loop. The number is small because a
 * line that has not been seen before costs 100 times as much as a known line.
 */
const CHUNK_LINES = 1024;
/**
 * A response may add this many combinations of a metric name with an OpenTelemetry scope or a bucket bound for each
 * name that `max_metric_names` allows. Each combination takes as much memory as a name.
 */
const PARTS_PER_NAME = 2;

/**
 * Caches which stored series each scraped line is written to, so that the value of a line seen before is stored without
 * parsing its name and labels again.
 */
export class Binding {
  /** Unsubscribes from the series table, which may outlive this binding. */
  readonly close: () => void;
  readonly #plans = new Plans();
  /**
   * The ids of the stored series that scraped lines are written to. A line can be written to several series, so
   * `#columns[n][line]` describes its nth series.
   */
  #columns: Int32Array[] = [];
  /**
   * The caches from a line's raw label text to its stored label set. There is one cache for each way of parsing and
   * relabelling the text.
   */
  #texts: TextRoute[] = [];

  constructor(
    private readonly lines: LineTable,
    private readonly table: SeriesTable,
    private readonly limits: TextLimits,
  ) {
    this.close = table.onRenumbering((series) => this.#seriesRenumbered(series));
    table.originsOf = (metric) =>
      this.#plans.byName
        .filter(({ outputs: targets }) => targets.some((target) => target.metric.name === metric.name))
        .map(({ name }) => name);
  }

  linesRenumbered({ lines, names }: LineRenumbering): void {
    this.#columns = this.#columns.map((column) => compacted(column, lines));
    this.#texts = [];
    this.#plans.compact(names);
  }

  /**
   * Writes the values of a response to the series table, uncommitted. Lines that cannot be parsed or exported are
   * counted in `reply`.
   */
  async stage(reply: Reply, translator: Translator): Promise<void> {
    const { staging } = this.table;
    const maxParts = staging.partCount + PARTS_PER_NAME * this.limits.max_metric_names;
    this.#plan(reply, translator);
    if (staging.count === 0) staging.reserve(reply.seen);
    const stageLines = (from: number, to: number): void => {
      this.#stageLines(reply, from, to);
      if (staging.partCount > maxParts) throw tooManyNames(this.limits);
    };
    await runYielding(yieldEachChunk(this.lines.count, stageLines, CHUNK_LINES));
    const { lines, timesMs } = reply.timestamped;
    lines.forEach((line, index) => this.#eachSeries(line, (id) => staging.stageTime(id, timesMs[index]!)));
    reply.exemplars?.forEach((exemplar, line) => this.#eachSeries(line, (id) => staging.stageExemplar(id, exemplar)));
    if (this.#plans.hasParts)
      await runYielding(yieldEachChunk(this.lines.count, (from, to) => this.#findCountless(reply, from, to)));
  }

  /**
   * Works out which metrics each sample name is stored as. Where that has changed for a name, the cached series ids of
   * its lines are cleared.
   */
  #plan({ families }: Reply, translator: Translator): void {
    const { lines } = this;
    if (translator !== this.#plans.translator) this.#texts = [];
    const changed = this.#plans.update(lines.names, families, translator);
    for (let index = 0; index < this.#plans.width; index++) {
      this.#columns[index] = grown(this.#columns[index] ?? sharedArray(Int32Array, 0), lines.count);
    }
    if (changed.length === 0) return;
    const names = new Set(changed);
    for (let line = 0; line < lines.count; line++) {
      if (names.has(lines.nameOf(line))) for (const column of this.#columns) column[line] = UNBOUND;
    }
  }

  /**
   * Writes the values of a range of lines to the series table. Consecutive lines with the same sample name are handled
   * together, one destination metric at a time, so that the inner loop has nothing to look up.
   */
  #stageLines(reply: Reply, from: number, to: number): void {
    const { lines } = this;
    const nameOf = lines.lines.data.first;
    let unreadable: Set<number> | undefined;
    for (let start = from, end = from; start < to; start = end) {
      const name = nameOf[start]!;
      while (end < to && nameOf[end] === name) end++;
      const plan = this.#plans.byName[name]!;
      for (let index = 0; index < plan.outputs.length; index++) {
        const column = this.#columns[index]!;
        const { scale, sum, asGiven } = plan.outputs[index]!;
        for (let line = start; (line = stageBound(lines, column, this.table.staging, scale, sum, line, end)) < end;) {
          if (column[line] === UNBOUND) column[line] = this.#bind(plan, index, line);
          else if (column[line] === UNREADABLE) (unreadable ??= new Set()).add(line++);
          else if (asGiven) reply.leaveUnsent(line++, REPEATED);
          else line++;
        }
      }
    }
    for (const line of unreadable ?? []) reply.skip(reply.firstSkipped ?? lines.text(line));
  }

  #eachSeries(line: number, visit: (id: number) => void): void {
    const { length } = this.#plans.byName[this.lines.nameOf(line)]!.outputs;
    for (let index = 0; index < length; index++)
      if (this.#columns[index]![line]! > 0) visit(this.#columns[index]![line]! - 1);
  }

  /** Reports buckets, quantiles and sums that have no `_count`, since OTLP cannot carry such a histogram or summary. */
  #findCountless(reply: Reply, from: number, to: number): void {
    const { staging } = this.table;
    let whole = NOT_FOUND;
    for (let line = from; line < to; line++) {
      const { part, outputs: targets } = this.#plans.byName[this.lines.nameOf(line)]!;
      const id = (part === "bound" || part === "sum") && targets.length > 0 ? this.#columns[0]![line]! - 1 : NOT_FOUND;
      if (id < 0 || !this.lines.isCurrent(line) || (whole >= 0 && staging.isSamePoint(id, whole))) continue;
      const count = staging.sibling(id, "count");
      if (count !== NOT_FOUND && staging.isStaged(count)) whole = id;
      else reply.leaveUnsent(line, "has no _count, so OTLP cannot carry it");
    }
  }

  #bind(plan: Plan, index: number, line: number): number {
    const labelText = this.lines.labelsOf(line);
    const { metric, route, asPlainValue } = plan.outputs[index]!;
    const texts = (this.#texts[route] ??= new TextRoute(
      this.#plans.routes[route]!,
      this.lines.labels,
      this.table.labelSets,
      this.#plans.translator!.identity,
    ));
    const labelSet = texts.labelSetOf(labelText);
    if (labelSet < 0) return labelSet;
    const part = asPlainValue ? "value" : plan.part === "bound" ? texts.boundOf(labelText) : plan.part;
    return this.table.staging.seriesOf(texts.variantOf(labelText, metric), part, labelSet) + 1;
  }

  #seriesRenumbered({ ids }: Renumbering): void {
    for (const column of this.#columns) forEachChunk(column.length, (from, to) => rebind(column, ids, from, to));
    this.#texts = [];
  }
}

function rebind(column: Int32Array, ids: Int32Array, from: number, to: number): void {
  for (let line = from; line < to; line++) {
    const bound = column[line]!;
    if (bound > 0) column[line] = ids[bound - 1] === GONE ? UNBOUND : ids[bound - 1]! + 1;
  }
}

/**
 * Writes line values to their cached series, and stops at the first line that has no series yet, has malformed labels,
 * or gives a series a second, different value. Returns that line, or `to`.
 */
function stageBound(
  lines: LineTable,
  column: Int32Array,
  staging: Staging,
  scale: number,
  sum: boolean,
  from: number,
  to: number,
): number {
  const { rounds, round, values } = lines;
  for (let line = from; line < to; line++) {
    if (rounds[line] !== round) continue;
    const bound = column[line]!;
    if (bound > 0 ? !staging.stage(bound - 1, values[line]! * scale, sum) : bound !== LEFT_OUT) return line;
  }
  return to;
}
