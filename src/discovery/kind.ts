import * as z from "zod";
import type { Limits } from "../schema/limits.js";

/** A target as discovery finds it, before `target_relabel`: an address, usually `host:port`, and Prometheus's labels. */
export const discoveredTarget = z.object({ address: z.string(), labels: z.record(z.string(), z.string()) });
export type DiscoveredTarget = z.output<typeof discoveredTarget>;

/** Lists the targets of one entry under `discovery`. Timers, rules, templates and shards are handled by its caller. */
export interface Discoverer {
  /**
   * The files, namespaces or the like that are listed separately. When one fails, only its own targets stay as they
   * were. Default: one source, named by the empty string.
   */
  sources?(): Promise<readonly string[]> | readonly string[];
  /** Every target of one source. Throws to fail. */
  find(source: string): Promise<DiscoveredTarget[]> | DiscoveredTarget[];
  /** Aborts the requests in progress. */
  close?(): Promise<void> | void;
}

/** The keys of an entry that every type of discovery takes, as far as a discoverer needs them. */
export interface SharedKeys {
  readonly refresh: number;
  readonly target_relabel: readonly { readonly source_labels?: readonly string[] }[];
  readonly scrape?: { readonly url: string };
}

/** One row of the table of discovery types. */
export interface DiscoveryKind<Keys = object> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry, besides those that every type takes. */
  readonly schema: z.ZodType<Keys> & z.ZodObject;
  /** Imports what it needs on demand, so that a type that is not configured costs no memory. */
  open(config: Keys & SharedKeys, limits: Limits): Promise<Discoverer> | Discoverer;
}
