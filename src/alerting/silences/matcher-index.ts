import type { Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { compileMatchers, requiredPrefixes, type LabelMatcher } from "./matchers.js";

/** Many alerts share a value of these labels, so an index on them narrows the search least. */
const COMMON_LABELS = ["severity", "broker_cluster", "vhost", "broker_node", "alertname", "team"];
const NONE: readonly string[] = [];

interface Entry {
  readonly id: string;
  /** Entries are numbered in the order in which they were added. */
  readonly number: number;
  readonly matches: (labels: Labels) => boolean;
}

/** The entries that require one label to start with some text. */
interface LabelIndex {
  readonly byPrefix: Map<string, Entry[]>;
  readonly prefixLengths: Set<number>;
}

/**
 * Finds the silences whose matchers an alert satisfies, without trying each of them. A silence is filed under the text
 * with which one label must start. The answer for a `labels` object is cached, so that a later call tries only the
 * silences that were added since.
 */
export class MatcherIndex {
  readonly #byLabel = new Map<string, LabelIndex>();
  /** The entries that require no prefix of any label. Each of them is tried on every alert. */
  readonly #unindexed: Entry[] = [];
  readonly #cache = new WeakMap<Labels, { triedCount: number; ids: readonly string[] }>();
  #count = 0;

  get size(): number {
    return this.#count;
  }

  /** Throws `BAD_REQUEST` for a matcher that cannot be used. */
  add(id: string, matchers: readonly LabelMatcher[]): void {
    const entry = { id, matches: compileMatchers(matchers), number: this.#count++ };
    const rank = ({ name }: { name: string }): number => COMMON_LABELS.indexOf(name) >>> 0;
    const [key] = matchers
      .map((matcher) => ({ name: prometheusLabelName(matcher.name), prefixes: requiredPrefixes(matcher) }))
      .filter(({ prefixes }) => prefixes.length > 0)
      .sort((a, b) => rank(b) - rank(a));
    if (!key) return void this.#unindexed.push(entry);

    const index = this.#byLabel.get(key.name) ?? { byPrefix: new Map<string, Entry[]>(), prefixLengths: new Set() };
    this.#byLabel.set(key.name, index);
    for (const prefix of key.prefixes) {
      index.byPrefix.set(prefix, [...(index.byPrefix.get(prefix) ?? []), entry]);
      index.prefixLengths.add(prefix.length);
    }
  }

  idsMatching(labels: Labels): readonly string[] {
    if (this.#count === 0) return NONE;
    const cached = this.#cache.get(labels);
    if (cached?.triedCount === this.#count) return cached.ids;

    const triedCount = cached?.triedCount ?? 0;
    let ids = withMatches(cached?.ids ?? NONE, this.#unindexed, labels, triedCount);
    for (const [name, { byPrefix, prefixLengths }] of this.#byLabel) {
      const value = Object.hasOwn(labels, name) ? labels[name]! : "";
      for (const length of prefixLengths) {
        const entries = length <= value.length ? byPrefix.get(value.slice(0, length)) : undefined;
        if (entries) ids = withMatches(ids, entries, labels, triedCount);
      }
    }
    this.#cache.set(labels, { triedCount: this.#count, ids });
    return ids;
  }
}

function withMatches(ids: readonly string[], entries: Entry[], labels: Labels, triedCount: number): readonly string[] {
  for (const { id, number, matches } of entries)
    if (number >= triedCount && matches(labels) && !ids.includes(id)) ids = [...ids, id];
  return ids;
}
