import type { Labels, Metric } from "../model/metric.js";
import { patternMatcher, type Matcher } from "../model/patterns.js";
import { prometheusLabelName, prometheusName } from "../model/prometheus-names.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Scope } from "./scope.js";

/** For each label, a regular expression that must match the label's whole value. */
type Patterns = Readonly<Record<string, string>>;

export interface Matchers {
  readonly where?: Patterns;
  readonly not?: Patterns;
}

const UNKNOWN = 0;
const MATCHES = 1;
export const DIFFERS = 2;
const PLAIN_WORD = /^\w*$/;
const LITERAL_START = /^(?:\w|\\\.)+(?![*?{])/;

/** Selects series of one metric by their labels, both as a PromQL selector and as a test on stored label sets. */
export class Selector {
  readonly #matchers: { key: string; pattern: string; wanted: boolean; matches: Matcher }[];
  /** Literal text that every matching label set contains. Searching for it rules out most series without decoding. */
  readonly #word: Buffer | undefined;
  readonly #cachedMatches = new WeakMap<SeriesTable, { generation: number; count: number; byLabelSet: Uint8Array }>();

  constructor(
    readonly metric: Metric,
    private readonly given: Matchers = {},
    private readonly scope?: Scope,
  ) {
    const { where = {}, not = {} } = given;
    this.#matchers = [where, not].flatMap((patterns) =>
      Object.entries(patterns).map(([key, pattern]) => ({
        key,
        pattern,
        wanted: patterns === where,
        matches: PLAIN_WORD.test(pattern) ? (text: string) => text === pattern : patternMatcher(pattern),
      })),
    );
    [this.#word] = Object.values(where)
      .flatMap((pattern) => (pattern.includes("|") ? [] : (LITERAL_START.exec(pattern)?.[0] ?? [])))
      .map((word) => Buffer.from(word.replaceAll("\\", "")));
  }

  within(scope: Scope): Selector {
    return new Selector(this.metric, this.given, scope);
  }

  get promql(): string {
    const matchers = this.#matchers.map(({ key, pattern, wanted }) => {
      const operator = PLAIN_WORD.test(pattern) ? (wanted ? "=" : "!=") : wanted ? "=~" : "!~";
      return `${prometheusLabelName(key)}${operator}${JSON.stringify(pattern)}`;
    });
    const name = prometheusName(this.metric);
    const selector = name + (matchers.length > 0 ? `{${matchers.join(", ")}}` : "");
    return this.scope?.promql(selector, name) ?? selector;
  }

  matches(labels: Labels): boolean {
    const fits = this.#matchers.every(({ key, matches, wanted }) => matches(labels[key] ?? "") === wanted);
    return fits && (this.scope?.admits(labels) ?? true);
  }

  /** Whether a label set matches. The result is cached in `matches`, so each label set is decoded only once. */
  admits({ labelSets }: SeriesTable, labelSet: number, matches: Uint8Array): boolean {
    if (matches[labelSet] === UNKNOWN) {
      matches[labelSet] = this.matches(labelSets.labels(labelSet)) ? MATCHES : DIFFERS;
    }
    return matches[labelSet] === MATCHES;
  }

  /** The cached results of `admits` for a table, indexed by label set. */
  matchesIn(table: SeriesTable): Uint8Array {
    const { generation, labelSets } = table;
    const { count } = labelSets;
    const noted = this.#cachedMatches.get(table);
    const known = noted?.generation === generation ? noted : undefined;
    if (known?.count === count) return known.byLabelSet;
    let byLabelSet = known?.byLabelSet ?? new Uint8Array(count);
    if (byLabelSet.length < count) (byLabelSet = new Uint8Array(count * 2)).set(known!.byLabelSet);
    if (this.#word) {
      let id = known?.count ?? 0;
      byLabelSet.fill(DIFFERS, id, count);
      while ((id = labelSets.nextContaining(this.#word, id)) >= 0) byLabelSet[id++] = UNKNOWN;
    }
    this.#cachedMatches.set(table, { generation, count, byLabelSet });
    return byLabelSet;
  }
}
