import * as z from "zod";
import type { Labels } from "../model/metric.js";
import type { LineFile } from "../runtime/state/line-file.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import { hasOutgrown } from "../store/garbage.js";
import { inventory, unsavedSeries } from "../store/inventory.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";

/**
 * The file that lists the series a target has exported, so that the next run can mark vanished series as stale. Each
 * line is JSON: one chunk of the list, or a `SavedResource`.
 */
const FILE = "inventory-v1.jsonl";
/**
 * The file of exported series is rewritten only when it lists at least this many series that are no longer exported.
 */
const MIN_GARBAGE_SERIES = 2000;
/**
 * The name under which release 0.2.0 saved one chunk of the list of exported series. Those chunks are still read after
 * an upgrade.
 */
const documentOf = (chunk: number): string => (chunk === 0 ? "inventory" : `inventory-${chunk}`);

const labels = z.record(z.string(), z.string());
const resourceLine = z.object({
  identity: z.object({ service: z.string(), instance: z.string(), variant: z.string().optional(), attributes: labels }),
  reportedAttributes: labels,
  labels,
});

/** What is needed to send stale markers for a target that is no longer configured. */
export type SavedResource = z.output<typeof resourceLine>;

/** The resource that a target's saved series were last exported with, or `undefined` if no series are saved. */
export async function savedResource(state: SavedState): Promise<SavedResource | undefined> {
  let latest: SavedResource | undefined;
  for await (const line of state.lineFile(FILE)?.earlierLines() ?? []) {
    if (line.startsWith("{")) latest = resourceLine.safeParse(parsedOrUndefined(line)).data ?? latest;
  }
  return latest;
}

/**
 * Whether a broker node is in a cluster. Another node may then take over its queues, so the gateway must mark this
 * node's series as stale when it stops.
 */
export function isClusterMember({ role }: Resource): boolean {
  return role !== "standalone" && role !== "unknown";
}

/**
 * Saves the name and labels of each series of a target before its first point is exported. The next run of the gateway
 * can then mark as stale the series that have disappeared in the meantime, even after `kill -9`. A collection that has
 * no new series costs no write.
 */
export class Inventory {
  /**
   * The file that lists the exported series. It is `undefined` for commands that write no state, such as `once` and
   * `doctor`.
   */
  readonly #file: LineFile | undefined;
  /** How many series this run has written to the file. */
  #savedSeries = 0;
  /** The resource attributes that this run has last written to the file. */
  #savedAttributes: Labels | undefined;
  #hasEndedEarlier = false;

  constructor(
    private readonly resource: Resource,
    private readonly state: SavedState,
  ) {
    this.#file = state.lineFile(FILE);
    if (this.#file) resource.beforePublish = (tables) => this.#save(this.#file!, tables);
  }

  /** Marks as stale the series of earlier runs that this run does not have. Only the first call does anything. */
  async endEarlier(): Promise<void> {
    if (this.#hasEndedEarlier || !this.#file) return;
    let hasEarlier = false;
    try {
      for (let index = 0, chunk; (chunk = this.state.load(documentOf(index), inventory.nullable())); index++) {
        await this.resource.endEarlier(chunk);
        this.state.save(documentOf(index), null);
      }
      for await (const line of this.#file.earlierLines()) {
        hasEarlier = true;
        const { data: chunk } = inventory.safeParse(parsedOrUndefined(line));
        if (chunk) await this.resource.endEarlier(chunk);
      }
    } finally {
      this.#hasEndedEarlier = true;
      // The lines that earlier runs wrote to the file are no longer needed, so make the next save rewrite the file.
      if (hasEarlier) this.#savedSeries = Infinity;
    }
  }

  /** Deletes the file of exported series. Call this when all the target's series have been marked as stale. */
  clear(): void {
    this.#file?.remove();
  }

  async #save(file: LineFile, updated: readonly SeriesTable[]): Promise<void> {
    const tables = this.resource.exportedTables();
    const liveSeries = tables.reduce((sum, { live }) => sum + live.length, 0);
    if (this.#hasEndedEarlier && hasOutgrown(this.#savedSeries, liveSeries, MIN_GARBAGE_SERIES)) {
      this.#savedSeries = 0;
      this.#savedAttributes = undefined;
      this.resource.forgetSaved();
      return file.replace(this.#newLines(tables));
    }
    const changed = updated.filter((table) => table.mayHaveUnsaved);
    if (changed.length === 0 && this.#savedAttributes === this.resource.attributes) return;
    for await (const line of this.#newLines(changed)) file.append(line);
  }

  async *#newLines(tables: readonly SeriesTable[]): AsyncGenerator<string> {
    const { resource } = this;
    if (this.#savedAttributes !== resource.attributes) {
      this.#savedAttributes = resource.attributes;
      const { identity, reportedAttributes } = resource;
      yield JSON.stringify({ identity, reportedAttributes, labels: resource.commonLabels() } satisfies SavedResource);
    }
    for await (const { chunk, count } of unsavedSeries(tables)) {
      this.#savedSeries += count;
      yield JSON.stringify(chunk);
    }
  }
}

/** A kill or a full disk can leave a line incomplete. */
function parsedOrUndefined(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
