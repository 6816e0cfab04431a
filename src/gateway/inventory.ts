import * as z from "zod";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Resource } from "../store/resource.js";

const documentOf = (chunk: number): string => (chunk === 0 ? "inventory" : `inventory-${chunk}`);
/** Saving takes at most this share of the time, however many series come and go. */
const DUTY = 1 / 200;

/** Whether another node may take over what this one holds, so that its series must not outlast it. */
export function isClusterMember({ role }: Resource): boolean {
  return role !== "standalone" && role !== "unknown";
}

/** Saves which series a member of a cluster has, so that the next start can end them if this process is killed. */
export class Inventory {
  #hasEndedEarlier = false;
  #saved: { role: string; revision: number } | undefined;
  #restsUntilMs = 0;
  /** How many documents hold a chunk. */
  #chunks = 0;
  #busy = false;

  constructor(
    private readonly resource: Resource,
    private readonly state: SavedState,
    private readonly clock: Clock,
  ) {}

  /** Call after each round's commits. */
  async keep(): Promise<void> {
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

  /** For when the series have ended. */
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
    return revision !== this.#saved.revision && this.clock.monotonic() >= this.#restsUntilMs;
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
    this.#restsUntilMs = startedMs + (clock.monotonic() - startedMs) / DUTY;
  }

  #dropChunksFrom(first: number): void {
    while (this.#chunks > first) this.state.save(documentOf(--this.#chunks), null);
  }
}
