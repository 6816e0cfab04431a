import type { Labels, Metric } from "../model/metric.js";
import { patternMatcher, type Matcher } from "../model/patterns.js";
import { prometheusLabelName, prometheusName } from "../model/prometheus-names.js";
import type { SeriesTable } from "../store/series-table.js";

/** By label, a regular matches for its whole value, which JavaScript and PromQL must read alike. */
type Patterns = Readonly<Record<string, string>>;

export interface Matchers {
  readonly where?: Patterns;
  readonly not?: Patterns;
}

const UNKNOWN = 0;
const MATCHES = 1;
export const DIFFERS = 2;
const PLAIN_WORD = /^\w*$/;

/** Some series of one metric, both as PromQL and as a test on the store. */
export class Selector {
  readonly #matchers: { key: string; pattern: string; wanted: boolean; matches: Matcher }[];
  /** Words that the stored labels of a match must hold, which rules most series out without decoding them. */
  readonly #words: Buffer[];
  readonly #verdicts = new WeakMap<SeriesTable, { generation: number; byLabelSet: Uint8Array }>();

  constructor(
    readonly metric: Metric,
    { where = {}, not = {} }: Matchers = {},
  ) {
    this.#matchers = [where, not].flatMap((patterns) =>
      Object.entries(patterns).map(([key, pattern]) => ({
        key,
        pattern,
        wanted: patterns === where,
        matches: patternMatcher(pattern),
      })),
    );
    this.#words = Object.values(where)
      .filter((pattern) => PLAIN_WORD.test(pattern))
      .map((word) => Buffer.from(word));
  }

  get promql(): string {
    const matchers = this.#matchers.map(({ key, pattern, wanted }) => {
      const operator = PLAIN_WORD.test(pattern) ? (wanted ? "=" : "!=") : wanted ? "=~" : "!~";
      return `${prometheusLabelName(key)}${operator}${JSON.stringify(pattern)}`;
    });
    return prometheusName(this.metric) + (matchers.length > 0 ? `{${matchers.join(", ")}}` : "");
  }

  matches(labels: Labels): boolean {
    return this.#matchers.every(({ key, matches, wanted }) => matches(labels[key] ?? "") === wanted);
  }

  /** Whether a series matches. Each label set is looked at once, not once a round. */
  admits(table: SeriesTable, id: number): boolean {
    if (this.#matchers.length === 0) return true;
    const { labelSets, series } = table;
    const [verdicts, labelSet] = [this.verdictsOf(table), series.data.second[id]!];
    if (verdicts[labelSet] === UNKNOWN) {
      const bytes = labelSets.bytes(labelSet);
      const matches = this.#words.every((word) => bytes.includes(word)) && this.matches(labelSets.labels(labelSet));
      verdicts[labelSet] = matches ? MATCHES : DIFFERS;
    }
    return verdicts[labelSet] === MATCHES;
  }

  /** What `admits` has found so far, by label set. */
  verdictsOf(table: SeriesTable): Uint8Array {
    const { generation, labelSets } = table;
    const noted = this.#verdicts.get(table);
    const known = noted?.generation === generation ? noted.byLabelSet : undefined;
    if (known && known.length >= labelSets.count) return known;
    const byLabelSet = new Uint8Array(labelSets.count * 2);
    byLabelSet.set(known ?? []);
    this.#verdicts.set(table, { generation, byLabelSet });
    return byLabelSet;
  }
}
