/** When a check on one broker is worth a message. It has no timers and no IO: the caller brings the time. */
import * as z from "zod";
import { FLAP_MS } from "../incidents/firing.js";
import { formatDuration } from "../../model/format.js";
import { told, type Notice, type Told } from "./notice.js";

/** A check that flaps has ended when it has been quiet for this long. */
const QUIET_MS = 5 * 60_000;
/** An update waits this long after a message, and twice as long for each further one that is recent. */
const UPDATE_PAUSE_MS = 15_000;
const RECENT_MS = 15 * 60_000;

export const groupState = z.object({
  key: z.string(),
  /** The subjects that the service knows to be firing. */
  told: z.array(told),
  /** The source of each `Firing` behind them, by its id. */
  members: z.record(z.string(), z.string()),
  /** When the recent messages were decided on, oldest first. */
  toldAtMs: z.array(z.number()),
  isFlapping: z.boolean(),
  isClusterWide: z.boolean(),
});

export type GroupState = z.output<typeof groupState>;

export function keysOf(subjects: readonly Told[]): string[] {
  return subjects.map(({ key }) => key).sort();
}

export class Group {
  /** Since when what fires has differed from what was told. */
  differsSinceMs: number | undefined;
  #quietSinceMs: number | undefined;

  constructor(readonly state: GroupState) {}

  get lastToldMs(): number {
    return this.state.toldAtMs.at(-1) ?? 0;
  }

  /** Nothing fires, and a new start would not count as flapping. */
  isForgotten(nowMs: number): boolean {
    return this.state.told.length === 0 && Math.abs(nowMs - this.lastToldMs) > FLAP_MS;
  }

  /**
   * When a message about `subjects` is due: never, if it would say nothing new. A start is never held back.
   * @param isEager Updates are not spaced out.
   */
  dueMs(subjects: readonly Told[], nowMs: number, isEager: boolean): number {
    const { state } = this;
    // After the clock has stepped back, no pause may last until it has caught up.
    state.toldAtMs = state.toldAtMs.map((timeMs) => Math.min(timeMs, nowMs));
    this.#quietSinceMs = subjects.length > 0 ? undefined : Math.min(nowMs, this.#quietSinceMs ?? nowMs);
    if (keysOf(subjects).join() === keysOf(state.told).join()) {
      this.differsSinceMs = undefined;
      state.told = [...subjects];
      return Infinity;
    }
    this.differsSinceMs = Math.min(nowMs, this.differsSinceMs ?? nowMs);
    if (this.#quietSinceMs !== undefined) return this.#quietSinceMs + (state.isFlapping ? QUIET_MS : 0);
    if (state.told.length === 0 || isEager) return this.differsSinceMs;
    const recent = state.toldAtMs.filter((timeMs) => nowMs - timeMs < RECENT_MS).length;
    return Math.max(this.differsSinceMs, this.lastToldMs + Math.min(QUIET_MS, UPDATE_PAUSE_MS * 2 ** (recent - 1)));
  }

  /** Notes that `subjects` have been told, and returns the notice that tells them. */
  tell(subjects: readonly Told[], nowMs: number): Notice {
    const { state } = this;
    const [before, after] = [new Set(keysOf(state.told)), new Set(keysOf(subjects))];
    const kind = after.size === 0 ? "ended" : before.size === 0 ? "started" : "changed";
    if (kind === "started") state.isFlapping = nowMs - this.lastToldMs < FLAP_MS;
    const notice: Notice = {
      group: state.key,
      kind,
      timeMs: this.#quietSinceMs ?? nowMs,
      firing: subjects.toSorted((a, b) => Number(before.has(a.key)) - Number(before.has(b.key))),
      ended: state.told.filter(({ key }) => !after.has(key)),
    };
    if (kind === "started" && state.isFlapping)
      notice.remark = `It comes and goes. Its end is told when it has been quiet for ${formatDuration(QUIET_MS)}.`;
    state.told = [...subjects];
    state.toldAtMs = [...state.toldAtMs.slice(-7), nowMs];
    this.differsSinceMs = undefined;
    return notice;
  }
}
