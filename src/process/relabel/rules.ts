import type { Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { targetKey, type Rule } from "./config.js";
import { Draft, stepOf, type Step } from "./steps.js";

const NAME = "__name__";
/** All sources share the top-level rules, and with them the compiled patterns. */
const steps = new WeakMap<Rule, Step>();

/** A series under the name that `/metrics` shows, with the labels of its point as OTLP spells them. */
export interface Named {
  readonly name: string;
  readonly labels: Labels;
}

/** `job` and `instance`, which rules can read and cannot change. */
export interface Origin {
  readonly service: string;
  readonly instance: string;
}

/** Told the labels, `__name__` among them, at first and after each rule; `undefined` if that dropped the series. */
export type Trace = (labels: ReadonlyMap<string, string> | undefined) => void;

/** Applies rules to series. They see what `/metrics` shows, and what they leave alone keeps its OTLP spelling. */
export class Rules {
  readonly #steps: readonly Step[];

  constructor(private readonly rules: readonly Rule[]) {
    this.#steps = rules.map((rule) => steps.get(rule) ?? steps.set(rule, stepOf(rule)).get(rule)!);
  }

  /**
   * The same object if no rule changes it, and `undefined` if one drops it. The name is empty if the rules took it
   * away. It costs microseconds, so remember the answer for a series that comes again.
   */
  apply(series: Named, { service, instance }: Origin, trace?: Trace): Named | undefined {
    if (this.#steps.length === 0) return series;
    const shown = new Map<string, string>();
    const keys = new Map<string, string>();
    for (const key in series.labels) {
      const name = prometheusLabelName(key);
      shown.set(name, keys.has(name) ? `${shown.get(name)};${series.labels[key]}` : series.labels[key]!);
      keys.set(name, key);
    }
    const draft = new Draft(shown.set(NAME, series.name).set("job", service).set("instance", instance));
    trace?.(draft.labels);
    for (const step of this.#steps) {
      const kept = step(draft);
      trace?.(kept ? draft.labels : undefined);
      if (!kept) return undefined;
    }
    if (!draft.changed) return series;

    const labels: Record<string, string> = {};
    for (const [name, value] of draft.labels) {
      const isScratch = name.startsWith("__") && !keys.has(name);
      if (!isScratch && name !== "job" && name !== "instance") labels[keys.get(name) ?? name] = value;
    }
    return { name: draft.get(NAME), labels };
  }

  /** Whether some rule could set or remove a label, whatever the series. */
  mayChange(key: string): boolean {
    const name = prometheusLabelName(key);
    return this.rules.some((rule, index) => {
      const naming = targetKey(rule);
      if (naming) return rule[naming]!.includes("$") || prometheusLabelName(rule[naming]!) === name;
      const draft = new Draft([[name, "any"]]);
      this.#steps[index]!(draft);
      return draft.changed;
    });
  }
}
