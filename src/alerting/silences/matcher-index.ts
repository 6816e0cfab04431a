import type { Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { compileMatchers, requiredInfix, requiredPrefixes, type LabelMatcher } from "./matchers.js";

/**
 * Many alerts have the same value for these labels, so a silence is indexed by one of them only if it has no better
 * matcher.
 */
const COMMON_LABELS = ["severity", "broker_cluster", "vhost", "broker_node", "alertname", "team"];
const NONE: readonly string[] = [];

interface Entry {
  readonly id: string;
  /**
   * Silences are numbered in the order in which they were added, so that a cached lookup can skip those it has already
   * tried.
   */
  readonly number: number;
  readonly matches: (labels: Labels) => boolean;
}

/**
 * For one label name, the silences that require the label's value to start with a given text or to contain a given
 * text.
 */
class LabelIndex {
  readonly #byPrefix = new Map<string, Entry[]>();
  readonly #prefixLengths: number[] = [];
  readonly #withInfix: Entry[] = [];
  readonly #infixes: string[] = [];
  /** One regular expression that matches any of the required substrings. It is built when it is first needed. */
  #anyInfix: RegExp | undefined;

  addPrefix(prefix: string, entry: Entry): void {
    this.#byPrefix.set(prefix, [...(this.#byPrefix.get(prefix) ?? []), entry]);
    if (!this.#prefixLengths.includes(prefix.length)) this.#prefixLengths.push(prefix.length);
  }

  /**
   * @param infix A substring that the label's value must contain. Dots are the only regex metacharacters allowed in it.
   */
  addInfix(infix: string, entry: Entry): void {
    this.#withInfix.push(entry);
    this.#infixes.push(infix.replaceAll(".", "\\."));
    this.#anyInfix = undefined;
  }

  /**
   * Adds to `found` the lists of silences that might match a label with this value. The caller still has to test each
   * silence.
   */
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
 * Finds the silences that match an alert without testing every silence. Each silence is indexed by a text that one
 * label's value must start with or contain. The result for a `labels` object is cached, so that a later call tests only
 * the silences that were added since.
 */
export class MatcherIndex {
  readonly #byLabel = new Map<string, LabelIndex>();
  /**
   * The silences whose matchers require no fixed prefix or substring of any label. Each of them is tested on every
   * alert.
   */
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
