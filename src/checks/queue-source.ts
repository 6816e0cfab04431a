import * as z from "zod";
import type { Labels } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Collection } from "../store/collection.js";
import { QueueWatch, type StandingQueue } from "./queue-watch.js";
import { keyOf } from "./vector.js";
import type { View } from "./view.js";

const NAME = "standing";
const document = z.object({
  standing: z.array(
    z.object({ labels: z.record(z.string(), z.string()), movedMs: z.number(), counter: z.number(), left: z.number() }),
  ),
});

/** Updates a broker's `QueueWatch` in each round, exports its figures and saves the queues that stand still. */
export class QueueSource {
  readonly #watch: QueueWatch;
  readonly #wallAtZeroMs: number;
  #isEmpty: boolean;

  constructor(
    private readonly view: View,
    private readonly state: SavedState,
    clock: Clock,
  ) {
    this.#watch = QueueWatch.of(view);
    this.#wallAtZeroMs = clock.now() - clock.monotonic();
    const { standing = [] } = state.load(NAME, document) ?? state.load("checks", document) ?? {};
    this.#watch.standing = shifted(standing, -this.#wallAtZeroMs);
    this.#isEmpty = standing.length === 0;
  }

  update(): void {
    this.#watch.update(this.view);
  }

  report(out: Collection, stuck: readonly Labels[]): void {
    this.#watch.report(this.view, out, stuck);
    const { standing } = this.#watch;
    if (standing.length === 0 && this.#isEmpty) return;
    this.#isEmpty = standing.length === 0;
    const sorted = standing.toSorted((a, b) => (keyOf(a.labels) < keyOf(b.labels) ? -1 : 1));
    this.state.save(NAME, { standing: shifted(sorted, this.#wallAtZeroMs) });
  }

  drainTime(queue: Labels): number | undefined {
    return this.#watch.drainTime(queue);
  }
}

function shifted(standing: readonly StandingQueue[], byMs: number): StandingQueue[] {
  return standing.map((queue) => ({ ...queue, movedMs: Math.round(queue.movedMs + byMs) }));
}
