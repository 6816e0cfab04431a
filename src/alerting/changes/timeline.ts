import * as z from "zod";
import { formatCount } from "../../checks/wording.js";
import type { Labels } from "../../model/metric.js";
import { printable } from "../../model/remote-text.js";
import type { Clock } from "../../runtime/clock.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { timelineEntry, type TimelineEntry } from "./change.js";
import type { Batch } from "./topology-changes.js";

/**
 * The files that hold recorded changes, and the most entries in each. Consumer counts change far more often than
 * anything else, so they have their own file and cannot crowd out other changes.
 */
const DOCUMENTS = { "timeline.v1": 1000, "consumers.v1": 300 };
const MAX_AGE_MS = 30 * 86_400_000;
/**
 * If more changes of one kind than this are found at once, they are recorded as one entry, such as "10,000 queues were
 * declared".
 */
const MAX_SINGLE_ENTRIES = 20;
const MAX_NAMED_QUEUES = 50;
const MAX_TEXT_LENGTH = 1000;

const NOUNS: Partial<Record<TimelineEntry["kind"], Record<TimelineEntry["change"], string>>> = {
  queue: { added: "queues were declared", removed: "queues were deleted", changed: "queues changed their settings" },
  binding: { added: "bindings were added", removed: "bindings were removed", changed: "bindings changed" },
  policy: {
    added: "policies were added",
    removed: "policies were removed",
    changed: "policies or their queues changed",
  },
  consumers: {
    added: "queues gained consumers",
    removed: "queues lost consumers",
    changed: "queues changed consumers",
  },
};

/**
 * A recorded change, with the key of the broker node on which it was seen. Several nodes of a cluster may see the same
 * change.
 */
export const observedEntry = timelineEntry.extend({ observer: z.string() });
export type ObservedEntry = z.output<typeof observedEntry>;

type DocumentName = keyof typeof DOCUMENTS;

/** The changes that this gateway has recorded, bounded in number and age. */
export class Timeline {
  /** In the order in which they were recorded. */
  readonly #entries: Record<DocumentName, ObservedEntry[]>;
  readonly #unsaved = new Set<DocumentName>();

  constructor(
    private readonly state: SavedState,
    private readonly clock: Clock,
  ) {
    const load = (name: DocumentName): ObservedEntry[] => state.load(name, z.array(observedEntry)) ?? [];
    this.#entries = { "timeline.v1": load("timeline.v1"), "consumers.v1": load("consumers.v1") };
  }

  all(): ObservedEntry[] {
    const oldestMs = this.clock.now() - MAX_AGE_MS;
    return Object.values(this.#entries).flatMap((entries) => entries.filter(({ timeMs }) => timeMs >= oldestMs));
  }

  add(observer: string, entry: TimelineEntry): void {
    const name = documentOf(entry);
    const entries = this.#entries[name];
    entries.push({ ...entry, text: printable(entry.text.slice(0, MAX_TEXT_LENGTH)), observer });
    entries.splice(0, entries.length - DOCUMENTS[name]);
    this.#unsaved.add(name);
  }

  /**
   * Records changes of one kind that were found together: one entry each if they are few, and one summary entry if they
   * are many. Declaring thousands of queues can span several polls of the broker, so the summary also takes in changes
   * of the same kind from the polls just before and after.
   */
  addBatch(observer: string, batch: Batch, teamOf: (labels: Labels) => string | undefined): void {
    const { kind, change, timeMs, afterMs, count } = batch;
    const entries = Array.from({ length: Math.min(count, MAX_NAMED_QUEUES) }, (_, index): TimelineEntry => {
      const { labels, text } = batch.entryAt(index);
      const team = teamOf(labels);
      return { timeMs, afterMs, kind, change, labels: team ? { ...labels, team } : labels, text };
    });
    const name = documentOf(batch);
    const isLarge = count > MAX_SINGLE_ENTRIES;
    const shapes = new Set(entries.map(({ labels }) => shapeOf(labels.queue)));
    const previous = this.#entries[name]
      .filter(
        (one) => one.observer === observer && one.kind === kind && one.change === change && one.timeMs === afterMs,
      )
      // A few changes found just before or after a bulk change count as part of it only if the queue names are alike,
      // such as `orders.17` and `orders.4711`.
      .filter(({ queues, labels }) => {
        if (!queues) return isLarge && shapes.has(shapeOf(labels.queue));
        return isLarge || [...shapes].every((shape) => queues.some((queue) => shapeOf(queue) === shape));
      });
    if (!isLarge && previous.length === 0) return entries.forEach((entry) => this.add(observer, entry));

    this.#entries[name] = this.#entries[name].filter((one) => !previous.includes(one));
    const parts = [...previous, ...entries];
    const total = previous.reduce((sum, one) => sum + (one.count ?? 1), count);
    const queues = [...new Set(parts.flatMap((one) => one.queues ?? one.labels.queue ?? []))].slice(
      0,
      MAX_NAMED_QUEUES,
    );
    // The summary keeps only the labels that all its changes share. The last change is checked too, because brokers
    // sort by vhost, so the first changes may all be in one vhost while later ones are not.
    const samples = [...parts.map((one) => one.labels), batch.entryAt(count - 1).labels];
    const isShared = ([label, value]: [string, string]): boolean => samples.every((labels) => labels[label] === value);
    const labels = Object.fromEntries(Object.entries(samples[0]!).filter(isShared));
    const examples =
      queues.length > 0 ? `, such as ${kind === "binding" ? "those of " : ""}${queues.slice(0, 3).join(", ")}` : "";
    const text = `${formatCount(total)} ${NOUNS[kind]![change]}${examples}`;
    this.add(observer, { timeMs, afterMs: parts[0]!.afterMs, kind, change, labels, text, count: total, queues });
  }

  save(): void {
    for (const name of this.#unsaved) this.state.save(name, this.#entries[name]);
    this.#unsaved.clear();
  }
}

function documentOf({ kind }: Pick<TimelineEntry, "kind">): DocumentName {
  return kind === "consumers" ? "consumers.v1" : "timeline.v1";
}

/** A queue's name without its numbers and ids, so that `orders.17` and `orders.4711` have the same shape. */
function shapeOf(queue = ""): string {
  return queue.replace(/[\da-f-]{8,}|\d+/gi, "#");
}
