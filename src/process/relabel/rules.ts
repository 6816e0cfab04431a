import type { Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { prometheusLabels } from "../../model/series-names.js";
import { targetKey, type Rule } from "./config.js";
import { LabelsBuilder, compileRule, type CompiledRule } from "./actions.js";

const NAME = "__name__";
/** All sources share the top-level rules, and with them the compiled patterns. */
const steps = new WeakMap<Rule, CompiledRule>();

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

/** What the rules made of some labels without regard to the name that came with them. */
interface Precedent {
  readonly given: Labels;
  readonly origin: Origin;
  readonly result: Labels;
  /** The steps that could have acted on another name, each with the labels that it met. */
  readonly probes: readonly { step: CompiledRule; draft: LabelsBuilder }[];
}

function involvesName({ action, source_labels = [], target_label = "" }: Rule): boolean {
  return action === "labelmap" || source_labels.includes(NAME) || target_label === NAME || target_label.includes("$");
}

/** Applies rules to series. They see what `/metrics` shows, and what they leave alone keeps its OTLP spelling. */
export class Rules {
  readonly #steps: readonly CompiledRule[];
  readonly #involvesName: readonly boolean[];
  #precedent: Precedent | undefined;

  constructor(private readonly rules: readonly Rule[]) {
    this.#steps = rules.map((rule) => steps.get(rule) ?? steps.set(rule, compileRule(rule)).get(rule)!);
    this.#involvesName = rules.map(involvesName);
  }

  /**
   * The same object if no rule changes it, and `undefined` if one drops it. The name is empty if the rules took it
   * away. It costs microseconds, so remember the answer for a series that comes again. Series that follow each other
   * with one object of labels share most of the work.
   */
  apply(series: Named, origin: Origin, trace?: Trace): Named | undefined {
    if (this.#steps.length === 0) return series;
    const shared = trace ? undefined : this.#byPrecedent(series, origin);
    if (shared) return shared === series.labels ? series : { name: series.name, labels: shared };

    const shown = prometheusLabels(series.labels)
      .set(NAME, series.name)
      .set("job", origin.service)
      .set("instance", origin.instance);
    const draft = new LabelsBuilder(
      [...shown].filter(([, value]) => value !== "").sort((a, b) => (a[0] < b[0] ? -1 : 1)),
    );
    let probes: { step: CompiledRule; draft: LabelsBuilder }[] | undefined = [];
    trace?.(draft.labels);
    for (let index = 0; index < this.#steps.length; index++) {
      const step = this.#steps[index]!;
      const changes = draft.changes;
      const kept = step(draft);
      trace?.(kept ? draft.labels : undefined);
      if (!kept) return undefined;
      if (!this.#involvesName[index]) continue;
      if (draft.changes === changes) probes?.push({ step, draft: new LabelsBuilder(draft.labels) });
      else probes = undefined;
    }
    const name = draft.get(NAME);
    const labels = draft.changes === 0 ? series.labels : spelledAs(series.labels, draft);
    if (probes && name === series.name) this.#precedent = { given: series.labels, origin, result: labels, probes };
    return draft.changes === 0 ? series : { name, labels };
  }

  /** The labels of the series before, if it was given the same and no rule tells the two names apart. */
  #byPrecedent({ name, labels }: Named, origin: Origin): Labels | undefined {
    const precedent = this.#precedent;
    if (precedent?.given !== labels || precedent.origin !== origin) return undefined;
    for (const { step, draft } of precedent.probes) {
      draft.labels.set(NAME, name);
      if (!step(draft)) return undefined;
      if (draft.changes > 0) return (this.#precedent = undefined);
    }
    return precedent.result;
  }

  /** Whether some rule could set or remove a label, whatever the series. */
  mayChange(key: string): boolean {
    const name = prometheusLabelName(key);
    return this.rules.some((rule, index) => {
      const naming = targetKey(rule);
      if (naming) return rule[naming]!.includes("$") || prometheusLabelName(rule[naming]!) === name;
      const draft = new LabelsBuilder([[name, "any"]]);
      this.#steps[index]!(draft);
      return draft.changes > 0;
    });
  }
}

/** The labels of a point after the rules. One that it had before keeps the key that it had. */
function spelledAs(before: Labels, draft: LabelsBuilder): Labels {
  const keys = new Map(Object.keys(before).map((key) => [prometheusLabelName(key), key]));
  const labels: Record<string, string> = {};
  for (const [name, value] of draft.labels) {
    const isScratch = name.startsWith("__") && !keys.has(name);
    if (!isScratch && name !== "job" && name !== "instance") labels[keys.get(name) ?? name] = value;
  }
  return labels;
}
