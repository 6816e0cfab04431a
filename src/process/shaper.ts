import type { Problem } from "../model/errors.js";
import type { Metric } from "../model/metric.js";
import { quoted } from "../model/remote-text.js";
import type { Logger } from "../runtime/log.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Loss, Shaper } from "../store/shaper.js";
import type { Origin } from "./relabel/rules.js";
import { ShapedTable, type ShapingContext } from "./shaped-table.js";
import { Shaping, type ShapingConfig } from "./shaping.js";
import { summedTotals } from "./collected-sum.js";
import type { SavedTotals } from "./totals.js";

const NO_LOSS: Loss = { droppedPoints: 0, warnings: [] };
const NAMES_SHOWN = 5;

export interface ShaperOptions extends ShapingConfig {
  readonly origin: Origin;
  /** Whether the sum of several series of a metric means something. */
  readonly addsUp: (metric: Metric) => boolean;
  readonly state: SavedState;
  readonly log: Logger;
}

/** Adds the `team` label and applies the relabel rules to the series of each endpoint of one target. */
export class TableShaper implements Shaper, ShapingContext {
  readonly shaping: Shaping;
  readonly totals: SavedTotals;
  readonly #tables = new Map<SeriesTable, ShapedTable>();
  readonly #losses = new Map<SeriesTable, Loss>();
  readonly #addsUp = new WeakMap<Metric, boolean>();
  #canonical = new WeakMap<Metric, Metric>();
  readonly #byName = new Map<string, Metric>();

  constructor(private readonly options: ShaperOptions) {
    this.shaping = new Shaping(options, options.origin);
    this.totals = summedTotals(options.state);
  }

  shapedOf(table: SeriesTable): SeriesTable {
    return this.#followerOf(table).table;
  }

  lossOf(table: SeriesTable): Loss {
    return this.#losses.get(table) ?? NO_LOSS;
  }

  async shape(table: SeriesTable): Promise<void> {
    const follower = this.#followerOf(table);
    await follower.follow();
    this.#report(table, follower.lost);
    if (this.totals.size === 0) return;
    this.totals.forgetUnused(table.last!.timeMs);
    this.totals.save();
  }

  addsUp(metric: Metric): boolean {
    if (!this.#addsUp.has(metric)) this.#addsUp.set(metric, this.options.addsUp(metric));
    return this.#addsUp.get(metric)!;
  }

  canonical(metric: Metric): Metric {
    let known = this.#canonical.get(metric);
    if (known) return known;
    const type = metric.kind === "updown" ? "gauge" : metric.kind;
    const key = JSON.stringify([this.shaping.nameOf(metric), type, metric.scope, metric.identity]);
    known = this.#byName.get(key);
    // The newer object replaces the known one, since a source may have changed the metric's help text or unit.
    if (!known || (known.name === metric.name && known.kind === metric.kind)) this.#byName.set(key, (known = metric));
    this.#canonical.set(metric, known);
    return known;
  }

  isTaken(own: SeriesTable, metric: Metric, labelSet: number): boolean {
    if (this.options.rules.length === 0) return false;
    for (const { table } of this.#tables.values()) {
      if (table === own || !table.hasMetric(metric)) continue;
      if (table.liveTest(metric)(table.labelSets.lookup(own.labelSets.labels(labelSet)))) return true;
    }
    return false;
  }

  #followerOf(table: SeriesTable): ShapedTable {
    let follower = this.#tables.get(table);
    if (follower) return follower;
    const commonKeys = table.commonKeys.filter((key) => !this.shaping.mayChange(key));
    this.#tables.set(table, (follower = new ShapedTable(table, commonKeys, this)));
    follower.table.onRenumbering(() => this.#forgetVanished());
    return follower;
  }

  #forgetVanished(): void {
    const tables = [...this.#tables.values()];
    for (const [key, metric] of this.#byName) {
      if (!tables.some(({ table }) => table.hasMetric(metric))) this.#byName.delete(key);
    }
    this.#canonical = new WeakMap();
    this.shaping.forget();
  }

  #report(table: SeriesTable, lost: ReadonlyMap<string, number>): void {
    const before = this.lossOf(table);
    if (lost.size === 0 && before.warnings.length === 0) return;
    const warnings = lost.size === 0 ? [] : [collision([...lost.keys()])];
    for (const { code, message, hint } of before.warnings.length === 0 ? warnings : []) {
      this.options.log.warn({ endpoint: table.name, code, hint }, message);
    }
    const droppedPoints = [...lost.values()].reduce((sum, count) => sum + count, before.droppedPoints);
    this.#losses.set(table, { droppedPoints, warnings });
  }
}

function collision(names: readonly string[]): Problem {
  const shown = names.slice(0, NAMES_SHOWN).map((name) => quoted(name));
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
  return {
    code: "RELABEL_COLLISION",
    message: `rules leave series of ${shown.join(", ")}${more} without a name, or make several identical whose values do not add up, so those are dropped`,
    hint: "keep __name__ and a label that tells them apart, or drop the metric; brokerscope once --explain NAME shows what each rule does",
  };
}
