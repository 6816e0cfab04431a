import * as z from "zod";
import { events, START_SLACK_MS, type Overrule, type Polled } from "../../catalog/events.js";
import type { Collection } from "../../store/collection.js";
import type { Labels } from "../../model/metric.js";
import type { Resource } from "../../store/resource.js";
import type { SourceContext } from "../source.js";
import { startsByClock } from "../starts-by-clock.js";

export const savedStates = z.array(
  z.object({ labels: z.record(z.string(), z.string()), active: z.boolean(), timeMs: z.number() }),
);
type State = z.output<typeof savedStates>[number];

/**
 * A metric polled from the broker overrides what a log line said only if it was stored at least this long after the
 * line, which ensures that the broker was also asked after the line was written.
 */
const POLL_LAG_MS = 5000;
/**
 * When a logged condition of a queue, VPN or other object ends, its `broker.event.state` series is exported as 0 for
 * this long, and then removed.
 */
const LINGER_MS = 3_600_000;

/**
 * Tracks the conditions, such as an alarm, that one log event starts and another ends, for `broker.event.state`. A
 * condition has no series until a log line mentions it.
 */
export class States {
  readonly #active = new Map<string, State>();
  /**
   * The conditions that have ended, oldest first. When `max` conditions are tracked, the oldest ended one is removed.
   */
  readonly #ended = new Map<string, State>();

  constructor(
    private readonly max: number,
    private readonly overrule: Overrule,
    private readonly context: SourceContext,
    saved: readonly State[] = [],
  ) {
    for (const state of saved) this.set(state.labels, state.active, state.timeMs);
  }

  all(): State[] {
    return [...this.#active.values(), ...this.#ended.values()];
  }

  /**
   * Starts or ends a condition, such as an alarm. Returns false if it was to be started and `logs.max_states` left no
   * room for it.
   */
  set(labels: Labels, active: boolean, timeMs: number): boolean {
    if (!hasSubject(labels)) this.context.loggedStates.set(labels.event!, { active, timeMs });
    // The labels are copied, since a name that is a slice of a line would keep the whole line in memory.
    return this.#keep({ labels: structuredClone(labels), active, timeMs });
  }

  isActive(labels: Labels): boolean {
    return this.#active.has(keyOf(labels));
  }

  endAll(timeMs: number): void {
    for (const { labels } of [...this.#active.values()]) this.set(labels, false, timeMs);
  }

  /**
   * Reports `broker.event.state` for each condition. A metric that was polled from the broker after the condition's
   * last log line overrides that line, because the line that ends a condition can be lost or never written.
   */
  report(out: Collection): void {
    const { resource, clock } = this.context;
    const startMs = startsByClock(resource, clock).process - START_SLACK_MS;
    for (const state of this.all()) {
      const { labels, timeMs } = state;
      const polled = this.overrule(
        labels,
        polledAfter(resource, timeMs + POLL_LAG_MS),
        resource.role,
        clock.now() - timeMs,
      );
      const active = polled ?? (state.active && timeMs >= startMs);
      if (active === "gone" || (!active && !state.active && hasSubject(labels) && clock.now() - timeMs > LINGER_MS)) {
        this.#forget(keyOf(labels));
        continue;
      }
      if (active !== state.active) this.#keep({ labels, active, timeMs: active ? timeMs : clock.now() });
      out.add(events.state, Number(active), labels);
    }
  }

  #keep(state: State): boolean {
    const key = keyOf(state.labels);
    this.#forget(key);
    if (this.#active.size + this.#ended.size >= this.max) {
      const [oldest] = this.#ended.keys();
      if (oldest === undefined) return !state.active;
      this.#ended.delete(oldest);
    }
    (state.active ? this.#active : this.#ended).set(key, state);
    return true;
  }

  #forget(key: string): void {
    this.#active.delete(key);
    this.#ended.delete(key);
  }
}

function keyOf(labels: Labels): string {
  return JSON.stringify(labels);
}

function hasSubject(labels: Labels): boolean {
  return Object.keys(labels).length > 1;
}

function polledAfter(resource: Resource, afterMs: number): Polled {
  return (metric, labels) => {
    const columns = resource.columns(metric);
    const fresh = columns.filter((column) => !column.failing && column.timeMs > afterMs);
    if (labels) return fresh.map((column) => column.find(labels)).find((value) => value !== undefined);
    if (fresh.length === 0 || fresh.length < columns.length) return undefined;
    let lowest = Infinity;
    for (const column of fresh) {
      for (let index = 0; index < column.length; index++) lowest = Math.min(lowest, column.value(index));
    }
    return lowest;
  };
}
