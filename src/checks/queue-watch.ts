import { derived } from "../catalog/checks.js";
import { broker } from "../catalog/broker.js";
import { globPattern } from "../model/patterns.js";
import type { Collection } from "../store/collection.js";
import type { Labels } from "../model/metric.js";
import { History } from "./history.js";
import { MINUTE } from "./promql.js";
import { Selector } from "./selector.js";
import { keyOf, type View } from "./view.js";
import { highest, keepWorst } from "./worst.js";

const TREND_WINDOW_MS = 5 * MINUTE;
/** Series that the queue budget has folded have no name. A Solace replay log keeps its messages, as a stream does. */
export const NO_QUEUES = ["", "#REPLAY_LOG_*"];
const namedQueues = new Selector(broker.queueDepth, { not: { queue: globPattern(NO_QUEUES) } });

interface Departures {
  /** The broker's counter, which falls only when it is reset. */
  readonly counter: number;
  /** Rises when a message is delivered or leaves the queue. */
  readonly most: number;
}

interface Watched {
  readonly labels: Labels;
  readonly depths: History;
  departures?: Departures;
  movedMs: number;
}

/** Whether this node sees every message leave its queues. In a RabbitMQ cluster the consumer's node counts them. */
export function seesDepartures(view: View): boolean {
  const counters = [broker.queueDelivered, broker.queueAcknowledged, broker.queuePublished];
  return view.resource.role !== "peer" && counters.some((counter) => view.has(counter));
}

/** Follows the deepest queues of a broker, streams apart, to tell which are stuck, draining or growing. */
export class QueueWatch {
  #watched = new Map<string, Watched>();
  #committedMs = NaN;

  /** The followed queue that has gained most in the last minutes, if any has. */
  get fastestGrowing(): { labels: Labels; depth: number; perSecond: number } | undefined {
    return [...this.#watched.values()]
      .map(({ labels, depths }) => ({ labels, depth: depths.latest!.value, perSecond: depths.rate() }))
      .filter(({ perSecond }) => perSecond > 0)
      .sort((a, b) => b.perSecond - a.perSecond)[0];
  }

  update(view: View, out: Collection): void {
    const committedMs = view.committedMs(broker.queueDepth);
    if (committedMs !== this.#committedMs) this.#follow(view);
    this.#committedMs = committedMs;

    for (const { labels, depths, departures, movedMs } of this.#watched.values()) {
      const { timeMs, value: depth } = depths.latest!;
      const perSecond = depths.rate();
      if (departures) out.add(derived.queueStuckTime, Math.round((timeMs - movedMs) / 1000), labels);
      if (perSecond < 0) out.add(derived.queueDrainTime, Math.round(depth / -perSecond), labels);
    }
  }

  #follow(view: View): void {
    const { resource, nowMs } = view;
    const streams = new Set(view.streams.map(keyOf));
    const followed = [...this.#watched]
      .filter(([key]) => !streams.has(key))
      .map(([, { labels }]) => ({ labels, value: resource.value(broker.queueDepth, labels) ?? 0 }))
      .filter(({ value }) => value > 0);
    const deepest = highest(view, namedQueues, { floor: 0, exceptStreams: true });

    const counted = seesDepartures(view);
    const watched = new Map<string, Watched>();
    for (const { labels, value: depth } of keepWorst(followed, deepest.samples)) {
      const key = keyOf(labels);
      const queue = this.#watched.get(key) ?? { labels, depths: new History(TREND_WINDOW_MS), movedMs: nowMs };
      const [before, now] = [queue.departures, counted ? departuresOf(view, labels, depth) : undefined];
      const stands = before && now && now.counter >= before.counter && now.most <= before.most;
      if (!stands || depth < queue.depths.latest!.value) queue.movedMs = nowMs;
      queue.departures = stands ? { counter: now.counter, most: before.most } : now;
      queue.depths.add(nowMs, depth);
      watched.set(key, queue);
    }
    this.#watched = watched;
  }
}

function departuresOf({ resource }: View, labels: Labels, depth: number): Departures | undefined {
  const delivered = resource.value(broker.queueDelivered, labels);
  const acknowledged = resource.value(broker.queueAcknowledged, labels);
  const counter = (delivered ?? 0) + (acknowledged ?? 0);
  if (delivered !== undefined || acknowledged !== undefined) return { counter, most: counter };
  // Solace counts only arrivals, and less often than it gives the depth. The difference wobbles, so its peak counts.
  const published = resource.value(broker.queuePublished, labels);
  return published === undefined ? undefined : { counter: published, most: published - depth };
}
