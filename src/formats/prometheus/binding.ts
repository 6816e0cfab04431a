import { PairSet } from "../../bytes/pair-set.js";
import { compacted, GONE, grown, sharedArray, type Renumbering } from "../../bytes/shared-array.js";
import { inSlices } from "../../runtime/slices.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { SeriesTable } from "../../store/series-table.js";
import type { Staging } from "../../store/staging.js";
import { parseLabels } from "./labels.js";
import type { LineRenumbering, LineTable } from "./line-table.js";
import { parseNumber } from "./number.js";
import { Plans, type Plan, type Translator } from "./plans.js";
import type { Reply } from "./reply.js";

/** In a column of series ids, which holds each id plus one. */
const UNBOUND = 0;
const LEFT_OUT = -1;
const UNREADABLE = -2;

const SCOPE_PREFIX = "otel_scope_";
const PLAIN_BOUND = /^([^"\\]*)"\}$/;
const SLICE_LINES = 8192;

/** Remembers which series each line feeds, so that a line seen before is staged without touching its text. */
export class Binding {
  /** Lets go of the table, which may outlive it. */
  readonly close: () => void;
  readonly #plans = new Plans();
  /** By position among its plan's targets, then by line. */
  #columns: Int32Array[] = [];
  /** Pairs of a shape and a label text, and what each came to. */
  readonly #texts = new PairSet();
  #labelSets: Int32Array = sharedArray(Int32Array, 16);
  #bounds: Float64Array = sharedArray(Float64Array, 0);
  readonly #scopes = new Map<number, Labels>();
  /** The buckets of a histogram mostly differ in nothing but the value of their last label, which follows `lead`. */
  #lastBucket: { shape: number; lead: string; labelSet: number } | undefined;
  readonly #scoped = new Map<string, Metric>();

  constructor(
    private readonly lines: LineTable,
    private readonly table: SeriesTable,
  ) {
    this.close = table.onRenumbering((series) => this.#seriesRenumbered(series));
    table.originsOf = (metric) =>
      this.#plans.byName
        .filter(({ targets }) => targets.some((target) => target.metric.name === metric.name))
        .map(({ name }) => name);
  }

  linesRenumbered({ lines, names }: LineRenumbering): void {
    this.#columns = this.#columns.map((column) => compacted(column, lines));
    this.#forgetTexts();
    this.#plans.compact(names);
  }

  /** Stages the values of a reply. Returns the lines whose labels could not be read. */
  async stage(reply: Reply, translator: Translator): Promise<Set<number>> {
    this.#plan(reply, translator);
    const unreadable = new Set<number>();
    await inSlices(this.lines.lines.count, SLICE_LINES, (from, to) => this.#stageLines(from, to, unreadable));
    for (const [line, { timeMs, exemplar }] of reply.tails) {
      const targets = this.#plans.byName[this.lines.lines.data.first[line]!]!.targets;
      for (const column of this.#columns.slice(0, targets.length)) {
        const id = column[line]! - 1;
        if (id >= 0 && timeMs !== undefined) this.table.staging.stageTime(id, timeMs);
        if (id >= 0 && exemplar) this.table.staging.stageExemplar(id, exemplar);
      }
    }
    return unreadable;
  }

  /** Brings the plans up to date, and unbinds the lines whose plan changed. */
  #plan({ families }: Reply, translator: Translator): void {
    if (translator !== this.#plans.translator) this.#forgetTexts();
    const changed = this.#plans.update(this.lines.names, families, translator);
    const { first: nameOf, count } = this.lines.lines.data;
    const width = this.#plans.byName.reduce((most, plan) => Math.max(most, plan.targets.length), this.#columns.length);
    for (let index = 0; index < width; index++) {
      this.#columns[index] = grown(this.#columns[index] ?? sharedArray(Int32Array, 16), count);
    }
    if (changed.size === 0) return;
    for (let line = 0; line < count; line++) {
      if (changed.has(nameOf[line]!)) for (const column of this.#columns) column[line] = UNBOUND;
    }
  }

  /** Takes each stretch of lines with one name target by target, so that the inner loop has nothing to look up. */
  #stageLines(from: number, to: number, unreadable: Set<number>): void {
    const nameOf = this.lines.lines.data.first;
    for (let start = from, end = from; start < to; start = end) {
      const name = nameOf[start]!;
      while (end < to && nameOf[end] === name) end++;
      const plan = this.#plans.byName[name]!;
      for (let index = 0; index < plan.targets.length; index++) {
        const column = this.#columns[index]!;
        const { scale, sum } = plan.targets[index]!;
        for (
          let line = start;
          (line = stageBound(this.lines, column, this.table.staging, scale, sum, line, end)) < end;
        ) {
          if (column[line] === UNBOUND) column[line] = this.#bind(plan, index, line);
          else unreadable.add(line++);
        }
      }
    }
  }

  #bind(plan: Plan, index: number, line: number): number {
    const labelText = this.lines.lines.data.second[line]!;
    const { metric, shape } = plan.targets[index]!;
    const known = this.#texts.count;
    const text = this.#texts.intern(shape, labelText);
    if (text === known) {
      this.#labelSets = grown(this.#labelSets, text + 1);
      this.#labelSets[text] = this.#labelSetOf(text, shape, labelText);
    }
    const labelSet = this.#labelSets[text]!;
    if (labelSet < 0) return labelSet;

    const part = plan.part === "bound" ? this.#bounds[text]! : plan.part;
    const scope = this.#scopes.size > 0 ? this.#scopes.get(text) : undefined;
    return this.table.staging.seriesOf(this.#inScope(metric, scope), part, labelSet) + 1;
  }

  #labelSetOf(text: number, shape: number, labelText: number): number {
    const { decode, relabel, boundLabel } = this.#plans.shapes[shape]!;
    const written = this.lines.labels.text(labelText);
    const sibling = this.#lastBucket;
    if (sibling?.shape === shape && written.startsWith(sibling.lead)) {
      const bound = PLAIN_BOUND.exec(written.slice(sibling.lead.length))?.[1];
      if (bound !== undefined) return this.#noteBound(text, bound) ? sibling.labelSet : UNREADABLE;
    }
    const decoded = decode(written);
    if (!decoded) return UNREADABLE;
    const labels = relabel ? relabel(decoded) : decoded;
    if (!labels) return LEFT_OUT;
    if (boundLabel === undefined && !written.includes(SCOPE_PREFIX)) return this.table.labelSets.idOf(labels);

    if (boundLabel !== undefined && !this.#noteBound(text, labels[boundLabel] ?? "")) return UNREADABLE;
    const entries = Object.entries(labels);
    const scope = entries.filter(([key]) => key.startsWith(SCOPE_PREFIX));
    if (scope.length > 0) this.#scopes.set(text, Object.fromEntries(scope));
    const own = entries.filter(([key]) => key !== boundLabel && !key.startsWith(SCOPE_PREFIX));
    const labelSet = this.table.labelSets.idOf(Object.fromEntries(own));
    if (decode === parseLabels && !relabel && scope.length === 0 && entries.at(-1)?.[0] === boundLabel) {
      const bound = `${labels[boundLabel!]}"}`;
      const lead = written.slice(0, -bound.length);
      if (written.endsWith(`${boundLabel}="${bound}`)) this.#lastBucket = { shape, lead, labelSet };
    }
    return labelSet;
  }

  #noteBound(text: number, written: string): boolean {
    this.#bounds = grown(this.#bounds, text + 1);
    return !Number.isNaN((this.#bounds[text] = parseNumber(written) ?? NaN));
  }

  #inScope(metric: Metric, scope: Labels | undefined): Metric {
    if (!scope) return metric;
    const key = JSON.stringify([metric, scope]);
    if (!this.#scoped.has(key)) this.#scoped.set(key, { ...metric, scope });
    return this.#scoped.get(key)!;
  }

  #seriesRenumbered({ ids }: Renumbering): void {
    for (const column of this.#columns) {
      for (let line = 0; line < column.length; line++) {
        if (column[line]! > 0) column[line] = ids[column[line]! - 1] === GONE ? UNBOUND : ids[column[line]! - 1]! + 1;
      }
    }
    this.#forgetTexts();
  }

  #forgetTexts(): void {
    this.#texts.clear();
    this.#scopes.clear();
    this.#lastBucket = undefined;
    this.#scoped.clear();
  }
}

/** Stages lines until one is `UNBOUND` or `UNREADABLE`, and returns that one, or `to`. */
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
    if (bound > 0) staging.stage(bound - 1, values[line]! * scale, sum);
    else if (bound !== LEFT_OUT) return line;
  }
  return to;
}
