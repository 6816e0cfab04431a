import { compacted } from "../bytes/shared-array.js";
import type { Run } from "../store/listing.js";
import { PointReader, subset, type Points } from "../formats/points.js";
import type { Commit, SeriesTable } from "../store/series-table.js";

/**
 * Whether a series was sent or skipped in the table's previous collection. Zero means that the backend has no current
 * value for the series.
 */
const [SENT, SKIPPED] = [1, 2];
/**
 * The share of the collection interval by which the next collection may overshoot `idle_interval`. Without this
 * tolerance, timing jitter would make the exporter resend its unchanged series one collection early.
 */
const JITTER = 0.1;

interface Series {
  readonly points: Points;
  readonly runs: readonly Run[];
}

interface TableState {
  /** `SENT`, `SKIPPED` or zero, by series id. */
  states: Uint8Array;
  spare: Uint8Array;
  commit: Commit | undefined;
  /** When the exporter last sent all of the table's series, including the unchanged ones. */
  allSentMs: number;
}

/** Implements `idle_interval`: it leaves out the series that have not changed, except once in each `intervalMs`. */
export class IdleSeries {
  readonly #tables = new WeakMap<SeriesTable, TableState>();

  constructor(private readonly intervalMs: number) {}

  /** Forgets which of a table's series were sent. Call this method when all of those series have gone stale. */
  forget(table: SeriesTable): void {
    this.#tables.get(table)?.states.fill(0);
  }

  /**
   * Picks the series to export from a table's latest collection. `changed` has the series whose values changed, and is
   * absent when every series is due to be sent. `resumed` has the previous values of the series that changed after
   * being left out, so that `rate()` shows when they rose.
   */
  filter(
    { table, points, runs }: Series & { table: SeriesTable },
    deltas: boolean,
  ): { changed?: Series; resumed: Series } {
    const tableState = this.#stateOf(table);
    const now = table.last!;
    const before = tableState.commit;
    if (before !== table.beforeLast || before?.commonLabels !== now.commonLabels) tableState.states.fill(0);
    const sendsAll = !before || this.#isDue(before, now, tableState.allSentMs);
    if (sendsAll) tableState.allSentMs = now.timeMs;
    const { count } = table.staging;
    const { states } = tableState;
    const next = tableState.spare.length >= count ? tableState.spare.fill(0) : new Uint8Array(count + (count >> 3));
    Object.assign(tableState, { states: next, spare: states, commit: now });

    const reader = new PointReader(points);
    const [changed, resumed] = [new Picker(), new Picker()];
    for (const run of runs) {
      const { kind } = run.entry.metric;
      const wakes = !deltas || (kind !== "counter" && kind !== "histogram");
      for (let from = run.from, to; from < run.to; from = to) {
        to = run.composite ? reader.pointEnd(from, run.to) : from + 1;
        let same = true;
        let skipped = wakes;
        for (let at = from; at < to; at++) {
          const state = states[reader.id(at)];
          same &&= Boolean(state) && Object.is(reader.value(at), reader.previous(at));
          skipped &&= state === SKIPPED;
        }
        for (let at = from; at < to; at++) {
          next[reader.id(at)] = same && !sendsAll ? SKIPPED : SENT;
          if (!same && !sendsAll) changed.positions.push(at);
          if (!same && skipped) resumed.positions.push(at);
        }
      }
      changed.endRun(run);
      resumed.endRun(run);
    }
    return { changed: sendsAll ? undefined : changed.of(points, false), resumed: resumed.of(points, true) };
  }

  /**
   * All series are due if waiting for the next collection would exceed the interval. They are also due when the broker
   * has restarted, since every counter then has a new start time.
   */
  #isDue(before: Commit, now: Commit, allSentMs: number): boolean {
    const stepMs = now.timeMs - before.timeMs;
    const restarted = before.starts.process !== now.starts.process || before.starts.service !== now.starts.service;
    return restarted || stepMs <= 0 || now.timeMs + stepMs * (1 - JITTER) > allSentMs + this.intervalMs;
  }

  #stateOf(table: SeriesTable): TableState {
    let tableState = this.#tables.get(table);
    if (!tableState) {
      tableState = { states: new Uint8Array(), spare: new Uint8Array(), commit: undefined, allSentMs: 0 };
      this.#tables.set(table, tableState);
      followRenumbering(table, new WeakRef(tableState));
    }
    return tableState;
  }
}

/**
 * Keeps the states in step with the table's series ids. The reference is weak, because the table outlives an exporter
 * that a reload replaces.
 */
function followRenumbering(table: SeriesTable, reference: WeakRef<TableState>): void {
  const stop = table.onRenumbering((series) => {
    const tableState = reference.deref();
    if (tableState) tableState.states = compacted(tableState.states, series);
    else stop();
  });
}

/** Collects chosen series of a table by position, and groups them into one contiguous range for each metric. */
class Picker {
  readonly positions: number[] = [];
  readonly #runs: Run[] = [];

  endRun(run: Run): void {
    const [from, to] = [this.#runs.at(-1)?.to ?? 0, this.positions.length];
    if (to > from) this.#runs.push({ ...run, from, to });
  }

  of(points: Points, earlier: boolean): Series {
    return { points: subset(points, new Int32Array(this.positions), earlier), runs: this.#runs };
  }
}
