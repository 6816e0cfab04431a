import type { Labels, Metric } from "../model/metric.js";
import { patternMatcher, type Matcher } from "../model/patterns.js";
import { prometheusLabelName, prometheusName } from "../model/prometheus-names.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Scope } from "./scope.js";

/** By label, a regular expression for its whole value. */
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

/** Some series of one metric, both as PromQL and as a test on the store. */
export class Selector {
  readonly #matchers: { key: string; pattern: string; wanted: boolean; matches: Matcher }[];
  /** A word that the stored labels of a match must hold, which rules most series out without decoding them. */
  readonly #word: Buffer | undefined;
  readonly #verdicts = new WeakMap<SeriesTable, { generation: number; count: number; byLabelSet: Uint8Array }>();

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

  /** Whether a label set matches. Each is looked at once, not once a round. */
  admits({ labelSets }: SeriesTable, labelSet: number, verdicts: Uint8Array): boolean {
    if (verdicts[labelSet] === UNKNOWN) {
      verdicts[labelSet] = this.matches(labelSets.labels(labelSet)) ? MATCHES : DIFFERS;
    }
    return verdicts[labelSet] === MATCHES;
  }

  /** What `admits` has found so far, by label set. */
  verdictsOf(table: SeriesTable): Uint8Array {
    const { generation, labelSets } = table;
    const { count } = labelSets;
    const noted = this.#verdicts.get(table);
    const known = noted?.generation === generation ? noted : undefined;
    if (known?.count === count) return known.byLabelSet;
    let byLabelSet = known?.byLabelSet ?? new Uint8Array(count);
    if (byLabelSet.length < count) (byLabelSet = new Uint8Array(count * 2)).set(known!.byLabelSet);
    if (this.#word) {
      let id = known?.count ?? 0;
      byLabelSet.fill(DIFFERS, id, count);
      while ((id = labelSets.nextContaining(this.#word, id)) >= 0) byLabelSet[id++] = UNKNOWN;
    }
    this.#verdicts.set(table, { generation, count, byLabelSet });
    return byLabelSet;
  }
}
