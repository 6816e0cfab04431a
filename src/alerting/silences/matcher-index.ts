import type { Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { compileMatchers, requiredInfix, requiredPrefixes, type LabelMatcher } from "./matchers.js";

/** Many alerts share a value of these labels, so an index on them narrows the search least. */
const COMMON_LABELS = ["severity", "broker_cluster", "vhost", "broker_node", "alertname", "team"];
const NONE: readonly string[] = [];

interface Entry {
  readonly id: string;
  /** Entries are numbered in the order in which they were added. */
  readonly number: number;
  readonly matches: (labels: Labels) => boolean;
}

/** The entries that require one label to start with some text, or to contain some text. */
class LabelIndex {
  readonly #byPrefix = new Map<string, Entry[]>();
  readonly #prefixLengths: number[] = [];
  readonly #withInfix: Entry[] = [];
  readonly #infixes: string[] = [];
  /** Finds any of the infixes in one pass. It is built when it is first needed. */
  #anyInfix: RegExp | undefined;

  addPrefix(prefix: string, entry: Entry): void {
    this.#byPrefix.set(prefix, [...(this.#byPrefix.get(prefix) ?? []), entry]);
    if (!this.#prefixLengths.includes(prefix.length)) this.#prefixLengths.push(prefix.length);
  }

  /** @param infix Has no character that is special in a regular expression, except the dot. */
  addInfix(infix: string, entry: Entry): void {
    this.#withInfix.push(entry);
    this.#infixes.push(infix.replaceAll(".", "\\."));
    this.#anyInfix = undefined;
  }

  /** Adds to `found` the lists of entries that a label of this value may satisfy. */
  collect(value: string, found: Entry[][]): void {
    for (const length of this.#prefixLengths) {
      const entries = length <= value.length ? this.#byPrefix.get(value.slice(0, length)) : undefined;
      if (entries) found.push(entries);
    }
    if (this.#infixes.length > 0 && (this.#anyInfix ??= new RegExp(this.#infixes.join("|"))).test(value))
      found.push(this.#withInfix);
  }
}

/**
 * Finds the silences whose matchers an alert satisfies, without trying each of them. A silence is filed under the text
 * that one label must start with or contain. The answer for a `labels` object is cached, so that a later call tries only the
 * silences that were added since.
 */
export class MatcherIndex {
  readonly #byLabel = new Map<string, LabelIndex>();
  /** The entries that require no text of any label. Each of them is tried on every alert. */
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
      .map((matcher) => ({
        name: prometheusLabelName(matcher.name),
        prefixes: requiredPrefixes(matcher),
        infix: requiredInfix(matcher),
      }))
      .filter(({ prefixes, infix }) => prefixes.length > 0 || infix !== "")
      .sort((a, b) => rank(b) - rank(a));
    if (!key) return void this.#unindexed.push(entry);

    const index = this.#byLabel.get(key.name) ?? new LabelIndex();
    this.#byLabel.set(key.name, index);
    for (const prefix of key.prefixes) index.addPrefix(prefix, entry);
    if (key.infix !== "") index.addInfix(key.infix, entry);
  }

  idsMatching(labels: Labels): readonly string[] {
    if (this.#count === 0) return NONE;
    const cached = this.#cache.get(labels);
    if (cached?.triedCount === this.#count) return cached.ids;

    const triedCount = cached?.triedCount ?? 0;
    const candidates = [this.#unindexed];
    for (const [name, index] of this.#byLabel)
      if (Object.hasOwn(labels, name)) index.collect(labels[name]!, candidates);
    let ids = cached?.ids ?? NONE;
    for (const entries of candidates) {
      for (const { id, number, matches } of entries)
        if (number >= triedCount && matches(labels) && !ids.includes(id)) ids = [...ids, id];
    }
    this.#cache.set(labels, { triedCount: this.#count, ids });
    return ids;
  }
}
