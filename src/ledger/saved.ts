/**
 * Saves each queue's usual behaviour and depth history to the gateway's state on disk, and loads them after a restart.
 */
import * as z from "zod";
import type { QueueCounter } from "../catalog/ledger-inputs.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { SeriesTable } from "../store/series-table.js";
import { backlog } from "./backlog.js";
import { PackedHabits, savedBacklog, savedHabits, type Memory, type SavedBacklog } from "./memory.js";
import { MAX_KEPT_BACKLOGS, type QueueTable } from "./queue-table.js";

const HABITS = "queue-habits";
const BACKLOGS = "queue-backlogs";
const savedBacklogs = z.object({ version: z.literal(1), queues: z.array(savedBacklog) });

/**
 * Older versions of the gateway saved the list of stuck queues in their `checks` state file. This schema reads that
 * list after an upgrade.
 */
const releasedChecks = z.object({
  standing: z
    .array(
      z.object({
        labels: z.record(z.string(), z.string()),
        movedMs: z.number(),
        counter: z.number(),
        left: z.number(),
      }),
    )
    .default([]),
});

const SAVE_SECONDS = 60;
/**
 * The usual behaviour of all a broker's queues is saved in one write, so the interval between saves grows with the
 * number of queues.
 */
const HABITS_SECONDS = { min: 300, perQueue: 0.02 };
/**
 * While the gateway runs, it saves the depth history of only this many queues, so that the save made every minute stays
 * small.
 */
const MAX_BACKLOGS_WHILE_RUNNING = 100;
/** The saved depth history of a queue that has been gone for this long is deleted. */
const KEPT_BACKLOG_SECONDS = 86_400;

export class SavedLedger {
  readonly #released: z.output<typeof releasedChecks>["standing"];
  #backlogsTime = -Infinity;
  #habitsTime = NaN;
  #hasBacklogs: boolean;

  constructor(
    private readonly state: SavedState,
    private readonly memory: Memory,
  ) {
    const habits = state.load(HABITS, savedHabits);
    if (habits) memory.load(habits);
    for (const saved of state.load(BACKLOGS, savedBacklogs)?.queues ?? []) memory.backlogs.set(saved.key, saved);
    this.#hasBacklogs = memory.backlogs.size > 0;
    this.#released = habits ? [] : (state.load("checks", releasedChecks)?.standing ?? []);
  }

  /**
   * The wall-clock time since which the current queue has been stuck, according to state saved by an older version of
   * the gateway. Undefined if messages have been consumed since.
   */
  releasedStandstillMs(table: SeriesTable, id: number, counter: (name: QueueCounter) => number): number | undefined {
    const found = this.#released.find(({ labels }) => table.labelSets.lookup(labels) === id);
    if (!found) return undefined;
    // Older versions of the gateway saved the count of acknowledgements, or of acknowledgements plus deliveries, or on
    // Solace the arrivals minus the depth.
    const [consumed, delivered] = [counter("consumed"), counter("delivered")];
    const isUnchanged = Number.isNaN(consumed)
      ? counter("published") >= found.counter && counter("published") - backlog.depth <= found.left
      : found.counter === consumed || found.counter === consumed + delivered;
    return isUnchanged ? found.movedMs : undefined;
  }

  saveIfDue(tables: readonly QueueTable[], now: number): void {
    if (now - this.#backlogsTime < SAVE_SECONDS) return;
    this.#backlogsTime = now;
    this.#saveBacklogs(tables, now, MAX_BACKLOGS_WHILE_RUNNING);
    const queueCount = tables.reduce((sum, { queueCount }) => sum + queueCount, 0);
    if (queueCount > 0) this.memory.tidy(queueCount);
    // The first save comes a minute after the start, since most of a queue's usual behaviour is learned from the first
    // samples.
    const period = Math.max(HABITS_SECONDS.min, queueCount * HABITS_SECONDS.perQueue);
    if (Number.isNaN(this.#habitsTime)) this.#habitsTime = now + SAVE_SECONDS - period;
    if (now - this.#habitsTime >= period && queueCount > 0) this.#saveHabits(tables, now);
  }

  saveAll(tables: readonly QueueTable[], now: number): void {
    this.#saveBacklogs(tables, now, MAX_KEPT_BACKLOGS);
    this.#saveHabits(tables, now);
  }

  #saveBacklogs(tables: readonly QueueTable[], now: number, maxCount: number): void {
    const { backlogs } = this.memory;
    for (const [key, saved] of backlogs)
      if (!(now - Number(saved.backlog.time) < KEPT_BACKLOG_SECONDS)) backlogs.delete(key);
    const queues: SavedBacklog[] = [];
    for (const table of tables) {
      for (let id = 0; id < table.end && queues.length < maxCount; id++) {
        if (table.concerns[id] === 0) continue;
        table.select(id);
        const saved = table.savedBacklog();
        if (saved) queues.push(saved);
      }
    }
    for (const saved of backlogs.values()) if (queues.length < maxCount) queues.push(saved);
    if (queues.length > 0 || this.#hasBacklogs) this.state.save(BACKLOGS, { version: 1, queues });
    this.#hasBacklogs = queues.length > 0;
  }

  #saveHabits(tables: readonly QueueTable[], now: number): void {
    const packed = new PackedHabits();
    this.memory.copyHabitsTo(packed);
    for (const table of tables)
      table.forEach((id) => packed.add(table.keyOf(id), table.baselines.get("published", id)));
    if (packed.length > 0) this.state.save(HABITS, packed.toSaved());
    this.#habitsTime = now;
  }
}
