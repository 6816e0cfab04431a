import * as z from "zod";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Resource } from "../store/resource.js";

const documentOf = (chunk: number): string => (chunk === 0 ? "inventory" : `inventory-${chunk}`);
/** Saving the list of series takes at most this fraction of wall time, however often the series change. */
const MAX_TIME_SHARE = 1 / 200;

/**
 * Whether the node is in a cluster. Another node may then take over its queues, so its series must end when it stops.
 */
export function isClusterMember({ role }: Resource): boolean {
  return role !== "standalone" && role !== "unknown";
}

/** Saves the list of a cluster member's series, so that after a kill the next process can mark them as stale. */
export class Inventory {
  #hasEndedEarlier = false;
  #saved: { role: string; revision: number } | undefined;
  #nextSaveMs = 0;
  /** How many saved documents the list takes up. */
  #chunks = 0;
  #busy = false;

  constructor(
    private readonly resource: Resource,
    private readonly state: SavedState,
    private readonly clock: Clock,
  ) {}

  /**
   * Ends the previous process's series on the first call, then saves the list if it has changed. Call after each round.
   */
  async update(): Promise<void> {
    if (this.#busy) return;
    this.#busy = true;
    try {
      if (!this.#hasEndedEarlier) await this.#endEarlier();
      if (!isClusterMember(this.resource)) this.clear();
      else if (this.#isDue()) await this.#save();
    } finally {
      this.#busy = false;
    }
  }

  /** Deletes the saved list. Call once the series have been ended. */
  clear(): void {
    this.#saved = undefined;
    this.#dropChunksFrom(0);
  }

  async #endEarlier(): Promise<void> {
    this.#hasEndedEarlier = true;
    try {
      for (let chunk; (chunk = this.state.load(documentOf(this.#chunks), z.unknown()));) {
        this.#chunks++;
        await this.resource.endEarlier(chunk);
      }
    } finally {
      this.#dropChunksFrom(0);
    }
  }

  #isDue(): boolean {
    const { role, revision } = this.resource;
    if (role !== this.#saved?.role) return true;
    return revision !== this.#saved.revision && this.clock.monotonic() >= this.#nextSaveMs;
  }

  async #save(): Promise<void> {
    const { resource, clock } = this;
    const saving = (this.#saved = { role: resource.role, revision: resource.revision });
    const startedMs = clock.monotonic();
    let count = 0;
    for await (const chunk of resource.inventory()) {
      if (this.#saved !== saving) return;
      this.state.save(documentOf(count++), chunk);
      this.#chunks = Math.max(this.#chunks, count);
    }
    this.#dropChunksFrom(count);
    this.#nextSaveMs = startedMs + (clock.monotonic() - startedMs) / MAX_TIME_SHARE;
  }

  #dropChunksFrom(first: number): void {
    while (this.#chunks > first) this.state.save(documentOf(--this.#chunks), null);
  }
}
