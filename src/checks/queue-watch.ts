import { broker, unexported } from "../catalog/broker.js";
import { derived } from "../catalog/checks.js";
import type { Labels } from "../model/metric.js";
import { globPattern } from "../model/patterns.js";
import type { Collection } from "../store/collection.js";
import type { SeriesTable } from "../store/series-table.js";
import { spread, twinsOf } from "./by-label-set.js";
import { withConsumers } from "./conditions.js";
import { witnessOf, type Witness } from "./departures.js";
import { QueueRows, type Standstill } from "./queue-rows.js";
import { Selector } from "./selector.js";
import { SOLACE_NO_QUEUES } from "./table/solace-queues.js";
import { NO_HISTORY, type Unknown } from "./verdict.js";
import type { View } from "./view.js";
import { highest, type Measure } from "./worst.js";

/** Series that the queue budget has folded have no name. */
export const NO_QUEUES = ["", ...SOLACE_NO_QUEUES];
const namedQueues = new Selector(broker.queueDepth, { not: { queue: globPattern(NO_QUEUES) } });

/** Seconds after which a standstill is worth keeping through a restart. */
const NOTABLE_STANDSTILL = 120;
/** Rounds in which a queue's counters must come back for its standstill to go on. */
const RESUME_ROUNDS = 8;

export interface StandingQueue extends Standstill {
  readonly labels: Labels;
}

/** Follows every queue of a broker that holds messages, to tell which are stuck, draining or growing. */
export class QueueWatch {
  /** The queues that have long stood still. After a gap, they wait here for their counters to confirm it. */
  standing: readonly StandingQueue[] = [];
  #resumeRounds = RESUME_ROUNDS;
  readonly #tables: { rows: QueueRows; commit: unknown }[] = [];
  #witness: Witness | undefined;
  #isOverruled = false;
  #uncounted: number | undefined;
  #term = 0;

  static readonly #create = (): QueueWatch => new QueueWatch();

  static of(view: View): QueueWatch {
    return view.remember(QueueWatch, QueueWatch.#create);
  }

  /** Whether it can tell which queues are stuck. */
  get canSeeDepartures(): boolean | Unknown {
    return this.#witness !== undefined && (this.#isResuming ? NO_HISTORY : true);
  }

  get knowsGrowth(): boolean {
    return this.#tables.some(({ rows }) => rows.knowsGrowth);
  }

  get #isResuming(): boolean {
    return this.#resumeRounds > 0 && this.standing.length > 0;
  }

  rowsOf(table: SeriesTable): QueueRows {
    return this.#entryOf(table).rows;
  }

  update(view: View): void {
    const places = view.places(broker.queueDepth);
    let witness = places.length > 0 ? witnessOf(view) : undefined;
    // Other counters cannot confirm what the management API has seen, so while it fails those queues wait for it.
    if (this.#isOverruled && !witness?.overruling && this.standing.length > 0) witness = undefined;
    if (witness) this.#isOverruled = witness.overruling !== undefined;
    if (witness !== this.#witness) this.#resumeRounds = RESUME_ROUNDS;
    this.#witness = witness;
    if (view.term !== this.#term) for (const { rows } of this.#tables) rows.forget();
    this.#term = view.term;

    const uncounted = view.value(unexported.uncountedDepartures);
    const mayHaveMoved = !witness?.overruling && uncounted !== this.#uncounted;
    let isNew = false;
    for (const { table, column } of places) {
      const entry = this.#entryOf(table);
      if (entry.commit === table.last) continue;
      [entry.commit, isNew] = [table.last, true];
      const departures = witness && {
        counters: spread(view, table, witness.metrics, witness.overruling),
        absent: witness.absent,
        areArrivals: witness.areArrivals,
        ageMs: Math.max(
          0,
          column.timeMs - Math.min(...witness.metrics.map((metric) => view.committedMs(metric) || Infinity)),
        ),
        mayHaveMoved,
      };
      entry.rows.update(column, departures, view.nowMs);
    }
    if (!isNew) return;
    this.#uncounted = uncounted;
    if (witness && this.#isResuming) this.#resume();
  }

  /** Exports the figures of the deepest queues, and those of the `stuck` ones. */
  report(view: View, out: Collection, stuck: readonly Labels[]): void {
    const followed = (table: SeriesTable): { steady: number[] } => ({ steady: this.rowsOf(table).deepest });
    const { found } = highest(view, namedQueues, { floor: 0, exceptWaiting: true }, followed);
    for (const { rows } of this.#tables) {
      const twins = twinsOf(view, rows.table, out.table);
      rows.deepest = found.filter(({ table }) => table === rows.table).map(({ labelSet }) => labelSet);
      for (const labelSet of rows.deepest) {
        const stood = rows.stood(labelSet);
        const pace = rows.pace(labelSet);
        if (stood >= 0) out.add(derived.queueStuckTime, stood, twins.of(labelSet, true));
        if (pace < 0) out.add(derived.queueDrainTime, drainTime(rows, labelSet), twins.of(labelSet, true));
      }
    }
    if (this.canSeeDepartures !== true) return;

    this.#resumeRounds = 0;
    const search = { floor: NOTABLE_STANDSTILL, measure: stood, narrow: withConsumers(true), exceptWaiting: true };
    const notable = highest(view, namedQueues, search).found.map(({ table, labelSet }) =>
      table.labelSets.cachedLabels(labelSet),
    );
    this.standing = [...new Set([...stuck, ...notable])].flatMap((labels) => {
      const { rows, labelSet } = this.#find(labels) ?? {};
      return rows && rows.stood(labelSet!) >= 0 ? { labels, ...rows.standstill(labelSet!) } : [];
    });
  }

  /** Seconds until a queue that is shrinking is empty. */
  drainTime(labels: Labels): number | undefined {
    const { rows, labelSet } = this.#find(labels) ?? {};
    return rows && rows.pace(labelSet!) < 0 ? drainTime(rows, labelSet!) : undefined;
  }

  /** The queue that has gained most in the last minutes, if any has. */
  fastestGrowing(view: View): { labels: Labels; perSecond: number } | undefined {
    const { found } = highest(view, namedQueues, { floor: 0, measure: pace, exceptWaiting: true });
    const [fastest] = found.sort((a, b) => b.value - a.value);
    return fastest && { labels: fastest.table.labelSets.cachedLabels(fastest.labelSet), perSecond: fastest.value };
  }

  #resume(): void {
    const waiting = this.standing.filter((queue) => {
      const { rows, labelSet } = this.#find(queue.labels) ?? {};
      if (rows && rows.stood(labelSet!) >= 0) rows.resume(labelSet!, queue);
      return rows && Number.isNaN(rows.stood(labelSet!));
    });
    this.#resumeRounds = waiting.length > 0 ? this.#resumeRounds - 1 : 0;
  }

  #find(labels: Labels): { rows: QueueRows; labelSet: number } | undefined {
    return this.#tables
      .map(({ rows }) => ({ rows, labelSet: rows.table.labelSets.lookup(labels) }))
      .find(({ rows, labelSet }) => rows.depth(labelSet) > 0);
  }

  #entryOf(table: SeriesTable): { rows: QueueRows; commit: unknown } {
    const tables = this.#tables;
    const known = tables.find(({ rows }) => rows.table === table);
    return known ?? tables[tables.push({ rows: new QueueRows(table), commit: undefined }) - 1]!;
  }
}

function drainTime(rows: QueueRows, labelSet: number): number {
  return Math.round(rows.depth(labelSet) / -rows.pace(labelSet));
}

function measure(figure: "stood" | "pace" | "growth"): Measure {
  return {
    of: broker.queueDepth,
    atMost: (view, table) => QueueWatch.of(view).rowsOf(table).most[figure],
    fill(view, column, labelSets, values) {
      const rows = QueueWatch.of(view).rowsOf(column.table);
      for (let index = 0; index < column.length; index++) {
        const id = labelSets[index]!;
        values[index] = !(rows.depth(id) > 0)
          ? 0
          : figure === "stood"
            ? rows.stood(id)
            : figure === "pace"
              ? rows.pace(id)
              : rows.growth(id);
      }
    },
  };
}

export const stood = measure("stood");
export const growth = measure("growth");
const pace = measure("pace");
