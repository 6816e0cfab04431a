import * as z from "zod";
import type { Limits } from "../schema/limits.js";

/** A target as discovery finds it, before `target_relabel`: an address, usually `host:port`, and Prometheus's labels. */
export const discoveredTarget = z.object({ address: z.string(), labels: z.record(z.string(), z.string()) });
export type DiscoveredTarget = z.output<typeof discoveredTarget>;

/**
 * Lists the targets of one entry under `discovery`. The caller schedules the refreshes, applies `target_relabel`,
 * builds each target's configuration and applies sharding.
 */
export interface Discoverer {
  /**
   * The names of the files, Kubernetes namespaces or the like whose targets are listed separately. When one cannot be
   * read, its previous targets are kept and the others are still updated. Default: a single name, the empty string.
   */
  sources?(): Promise<readonly string[]> | readonly string[];
  /**
   * Lists every target of one file, namespace or other name that `sources` returned. Throws if the list cannot be read.
   */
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

/** Describes one type of service discovery, such as `file` or `dns`: its configuration keys and how to start it. */
export interface DiscoveryKind<Keys = object> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry, besides those that every type takes. */
  readonly schema: z.ZodType<Keys> & z.ZodObject;
  /** Imports what it needs on demand, so that a type that is not configured costs no memory. */
  open(config: Keys & SharedKeys, limits: Limits): Promise<Discoverer> | Discoverer;
}
