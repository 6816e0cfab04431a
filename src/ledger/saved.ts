/** The ledger's documents in a broker's saved state. */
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

/** Versions without a ledger kept the queues that stood still in the document of the checks. */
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
/** The habits of every queue are one document, so a broker with many queues saves them less often. */
const HABITS_SECONDS = { min: 300, perQueue: 0.02 };
/** While the gateway runs, only this many backlogs are saved, so that a minute's save stays small. */
const MAX_BACKLOGS_WHILE_RUNNING = 100;
/** A backlog whose queue has been gone for this long is forgotten. */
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

  /** The wall-clock time since which a version without a ledger saw the selected queue stand still, if it still does. */
  releasedStandstillMs(table: SeriesTable, id: number, counter: (name: QueueCounter) => number): number | undefined {
    const found = this.#released.find(({ labels }) => table.labelSets.lookup(labels) === id);
    if (!found) return undefined;
    // That version counted acknowledgements, or those and deliveries, or on Solace the arrivals less the depth.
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
    // The first save is soon after the start, since most of what is usual shows at once.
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
