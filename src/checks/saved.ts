/** The checks' timers on disk. Times are by the wall clock. */
import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { KeptEpisode } from "./alert.js";
import type { StandingQueue } from "./queue-watch.js";

const NAME = "checks";
const labels = z.record(z.string(), z.string());
const document = z.object({
  episodes: z.array(z.object({ alert: z.string(), labels, sinceMs: z.number(), firing: z.boolean() })),
  standing: z.array(z.object({ labels, movedMs: z.number(), counter: z.number(), left: z.number() })),
});

export interface Timers {
  readonly episodes: readonly KeptEpisode[];
  readonly standing: readonly StandingQueue[];
}

export class SavedTimers {
  #isEmpty = true;

  /** @param wallAtZeroMs The wall clock when the monotonic one was zero, which `standing` is by. */
  constructor(
    private readonly state: SavedState,
    private readonly wallAtZeroMs: number,
  ) {}

  load(): Timers {
    const { episodes = [], standing = [] } = this.state.load(NAME, document) ?? {};
    this.#isEmpty = episodes.length + standing.length === 0;
    return { episodes, standing: shifted(standing, -this.wallAtZeroMs) };
  }

  /** A resource that never had a timer gets no file. */
  save({ episodes, standing }: Timers): void {
    const isEmpty = episodes.length + standing.length === 0;
    if (isEmpty && this.#isEmpty) return;
    this.#isEmpty = isEmpty;
    // They come in the order of their figures, which would make every round a change.
    const inOrder = <T>(list: readonly T[]): T[] =>
      list
        .map((each) => JSON.stringify(each))
        .sort()
        .map((text) => JSON.parse(text) as T);
    this.state.save(NAME, { episodes: inOrder(episodes), standing: inOrder(shifted(standing, this.wallAtZeroMs)) });
  }
}

function shifted(standing: readonly StandingQueue[], byMs: number): StandingQueue[] {
  return standing.map((queue) => ({ ...queue, movedMs: Math.round(queue.movedMs + byMs) }));
}
