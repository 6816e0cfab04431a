import { createHash } from "node:crypto";
import { GatewayError, toProblem, type Problem } from "../model/errors.js";
import { patternMatcher, type Matcher } from "../model/patterns.js";
import type { DiscoveryConfig } from "./config.js";
import type { DiscoveredTarget, Discoverer } from "./kind.js";
import { resolveTarget, type ResolvedTarget } from "./template.js";

/** The latest list of targets from each source of an entry, such as each file. */
export type Lists = Record<string, DiscoveredTarget[]>;

const NOT_IN_ID = ["broker", "scrape", "refresh", "max_targets"];

/**
 * Identifies a discovery entry by where it looks for targets and by its `target_relabel` rules, which together decide
 * its list of targets. The list is saved under this id, so it survives a restart or a change to the entry's `broker` or
 * `scrape` section.
 */
export function listingId(config: DiscoveryConfig): string {
  const rules = config.target_relabel.length > 0 ? [config.scrape?.name, config.target_relabel] : undefined;
  const keys = Object.entries({ ...config, target_relabel: rules });
  const where = Object.fromEntries(keys.filter(([key]) => !NOT_IN_ID.includes(key)));
  return createHash("sha256").update(JSON.stringify(where)).digest("hex").slice(0, 16);
}

/**
 * The current targets of one entry under `discovery`. If a file, namespace or server cannot be read, its previous
 * targets are kept.
 */
export class Listing {
  /** The errors of the latest refresh. */
  failures: Problem[] = [];
  /** The refresh in progress. */
  refreshing: Promise<boolean> | undefined;
  /**
   * The configuration built for each discovered target, keyed by the target's address and labels as JSON, so that an
   * unchanged target keeps the same configuration object.
   */
  #resolved = new Map<string, ResolvedTarget>();
  readonly #isLabelUsed: Matcher;

  constructor(
    readonly config: DiscoveryConfig,
    private readonly discoverer: Discoverer,
    private readonly intervalMs: number,
    public lists: Lists = {},
  ) {
    this.#isLabelUsed = usedLabels(config);
    this.#resolve();
  }

  get targets(): ResolvedTarget[] {
    return [...this.#resolved.values()];
  }

  /** Resolves with whether the targets have changed. Errors go to `failures`, so the promise never rejects. */
  refresh(): Promise<boolean> {
    return (this.refreshing ??= this.#refresh().finally(() => (this.refreshing = undefined)));
  }

  async close(): Promise<void> {
    await this.discoverer.close?.();
  }

  async #refresh(): Promise<boolean> {
    const failures: Problem[] = [];
    try {
      const lists: Lists = {};
      for (const source of (await this.discoverer.sources?.()) ?? [""]) {
        lists[source] = await this.#find(source).catch((error: unknown) => {
          failures.push(toProblem(error));
          return Object.hasOwn(this.lists, source) ? this.lists[source]! : [];
        });
      }
      this.lists = lists;
    } catch (error) {
      failures.push(toProblem(error));
    }
    this.failures = failures;
    return this.#resolve();
  }

  /**
   * Lists the targets of one file, namespace or server. Targets that `target_relabel` drops are left out, so they are
   * neither saved nor counted against `max_targets`.
   */
  async #find(source: string): Promise<DiscoveredTarget[]> {
    let targets = (await this.discoverer.find(source)).map(({ address, labels }) => ({
      address,
      labels: Object.fromEntries(Object.entries(labels).filter(([name]) => this.#isLabelUsed(name))),
    }));
    if (this.config.target_relabel.length > 0) {
      targets = targets.filter((target) => Object.keys(this.#resolvedOf(target)).length > 0);
    }
    if (targets.length <= this.config.max_targets) return targets;
    throw new GatewayError("TOO_MANY_TARGETS", {
      message: `${source || "the list"} has ${targets.length} targets, which is more than max_targets`,
      hint: "raise max_targets, and use shard to split so many targets among replicas",
    });
  }

  #resolvedOf(target: DiscoveredTarget): ResolvedTarget {
    return this.#resolved.get(JSON.stringify(target)) ?? resolveTarget(this.config, target, this.intervalMs);
  }

  /** Brings `targets` in line with `lists`. Returns whether they have changed. */
  #resolve(): boolean {
    const before = this.#resolved;
    const targets = Object.values(this.lists).flat();
    this.#resolved = new Map(targets.map((target) => [JSON.stringify(target), this.#resolvedOf(target)]));
    return before.size !== this.#resolved.size || [...before.keys()].some((key) => !this.#resolved.has(key));
  }
}

/**
 * Matches the labels that can have any effect. `__meta_*` labels that no rule reads are discarded early, because a pod's
 * annotations can be large, change often and hold secrets, and the lists are saved to disk.
 */
function usedLabels({ target_relabel: rules }: DiscoveryConfig): Matcher {
  const named = new Set(rules.flatMap(({ source_labels = [], target_label = "" }) => [...source_labels, target_label]));
  const mapped = rules.flatMap(({ action, regex }) => (action === "labelmap" ? patternMatcher(regex) : []));
  return (name) => !name.startsWith("__meta_") || named.has(name) || mapped.some((matches) => matches(name));
}
