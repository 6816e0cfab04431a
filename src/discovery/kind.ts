import * as z from "zod";
import type { Limits } from "../schema/limits.js";

/** What was found, as Prometheus writes it: a host with or without a port, and labels. */
export const target = z.object({ address: z.string(), labels: z.record(z.string(), z.string()) });
export type Target = z.output<typeof target>;

/** Asks for the targets of one entry under `discovery`. It knows nothing of timers, templates or shards. */
export interface Finder {
  /** The files, namespaces or the like to look in. Each keeps its own last list when it fails. Default: one. */
  places?(): Promise<readonly string[]> | readonly string[];
  /** Every target of a place. Throws to fail. */
  find(place: string): Promise<Target[]> | Target[];
  /** Ends what is under way. */
  close?(): Promise<void> | void;
}

/** One row of the table of discoveries. */
export interface DiscoveryKind<Keys = object> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry, besides those that every kind takes. */
  readonly schema: z.ZodType<Keys> & z.ZodObject;
  /** Imports what it needs on demand, so that a kind that is not configured costs no memory. */
  open(config: Keys & { refresh: number }, limits: Limits): Promise<Finder> | Finder;
}
