import * as z from "zod";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/saved-state.js";
import type { Resource } from "../store/resource.js";

const DOCUMENT = "inventory";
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

  constructor(
    private readonly resource: Resource,
    private readonly state: SavedState,
    private readonly clock: Clock,
  ) {}

  /** Call after each round's commits. */
  async keep(): Promise<void> {
    const { resource, state, clock } = this;
    if (!this.#hasEndedEarlier) {
      this.#hasEndedEarlier = true;
      const earlier = state.load(DOCUMENT, z.unknown());
      if (earlier) await resource.endEarlier(earlier).finally(() => state.save(DOCUMENT, null));
    }
    if (!isClusterMember(resource)) return this.clear();
    const { role, revision } = resource;
    const startedMs = clock.monotonic();
    if (role === this.#saved?.role && (revision === this.#saved.revision || startedMs < this.#restsUntilMs)) return;
    state.save(DOCUMENT, resource.inventory());
    this.#saved = { role, revision };
    this.#restsUntilMs = startedMs + (clock.monotonic() - startedMs) / DUTY;
  }

  /** For when the series have ended. */
  clear(): void {
    if (this.#saved) this.state.save(DOCUMENT, null);
    this.#saved = undefined;
  }
}
