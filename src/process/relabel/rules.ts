import type { JobAndInstance, Labels } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { prometheusLabels } from "../../model/series-names.js";
import { compiled, LabelsBuilder, type CompiledRule } from "./actions.js";
import { targetKey, type Rule } from "./config.js";

const NAME = "__name__";
/** The series that say whether a target is down. If a rule removed one, an outage would look like silence. */
const NEVER_DROPPED = new Set(["up", "broker_up"]);
/** Labels such as `__tmp` are scratch values. Names such as `__replica__`, which backends interpret, are not. */
const SCRATCH_LABEL = /^__(?!.*__$)/;

/**
 * A series as it enters or leaves the relabel rules. Its name is spelled as on `/metrics`, and its label keys as in
 * OTLP, such as `broker.role`.
 */
export interface Named {
  readonly name: string;
  readonly labels: Labels;
  /** The series' own `job` and `instance`, if they differ from those of the target that it came from. */
  readonly identity?: JobAndInstance;
  /** It is `up` or a `scrape_*` series that the gateway added to a scrape. */
  readonly isScrapeReport?: boolean;
}

/** The target that a series came from. Relabel rules see these two values as the labels `job` and `instance`. */
export interface Origin {
  readonly service: string;
  readonly instance: string;
}

/** Called with all labels, including `__name__`, before the first rule and after each. `undefined` means dropped. */
export type Trace = (labels: ReadonlyMap<string, string> | undefined) => void;

/** The result for the previous series, which can be reused for another metric with the same labels. */
interface CachedResult {
  readonly given: Named;
  readonly origin: Origin;
  readonly result: Named;
  /**
   * The rules that involve `__name__`, each with the labels that it saw. Only these rules are run again for a series
   * with the same labels and another metric name.
   */
  readonly nameRules: readonly { rule: CompiledRule; builder: LabelsBuilder }[];
}

function involvesName({ action, source_labels = [], target_label = "" }: Rule): boolean {
  return action === "labelmap" || source_labels.includes(NAME) || target_label === NAME || target_label.includes("$");
}

/**
 * Applies relabel rules to series. The rules see names as `/metrics` spells them, such as `broker_role`. A label that
 * the series already had keeps its OTLP key in the result, such as `broker.role`.
 */
export class Rules {
  readonly #compiled: readonly CompiledRule[];
  readonly #involvesName: readonly boolean[];
  #cached: CachedResult | undefined;

  /**
   * @param scrapeRules How many of the first rules are a scrape's own. Like Prometheus's `metric_relabel_configs`, those
   * can set `job` and `instance`, and do not apply to `up` and `scrape_*`.
   */
  constructor(
    private readonly rules: readonly Rule[],
    private readonly scrapeRules = 0,
  ) {
    this.#compiled = rules.map(compiled);
    this.#involvesName = rules.map(involvesName);
  }

  /**
   * Returns the same object if no rule changes the series, and `undefined` if one drops it. The name is empty if the
   * rules removed it. A call costs microseconds, so cache the result for a series that comes again. Consecutive series
   * with the same `labels` object share most of the work.
   */
  apply(series: Named, origin: Origin, trace?: Trace): Named | undefined {
    if (this.rules.length === 0) return series;
    const isProtected = series.isScrapeReport === true || NEVER_DROPPED.has(series.name);
    const reused = trace || isProtected ? undefined : this.#fromCache(series, origin);
    if (reused) return reused;

    const { job = origin.service, instance = origin.instance } = series.identity ?? {};
    const builder = LabelsBuilder.of(
      prometheusLabels(series.labels).set(NAME, series.name).set("job", job).set("instance", instance),
    );
    let nameRules: { rule: CompiledRule; builder: LabelsBuilder }[] | undefined = isProtected ? undefined : [];
    trace?.(builder.labels);
    for (let index = 0; index < this.rules.length; index++) {
      const rule = this.#compiled[index]!;
      const changes = builder.changes;
      const isScrapeRule = index < this.scrapeRules;
      // `labeldrop` and `labelkeep` never remove job and instance, or series of different targets would collide.
      builder.locksIdentity = !isScrapeRule || !targetKey(this.rules[index]!);
      if (isProtected) {
        if (!(series.isScrapeReport && isScrapeRule)) applyWithoutDropping(rule, builder, series);
      } else if (!rule(builder)) return void trace?.(undefined);
      trace?.(builder.labels);
      if (!this.#involvesName[index]) continue;
      if (builder.changes === changes) nameRules?.push({ rule, builder: builder.copy() });
      else nameRules = undefined;
    }
    const result = builder.changes === 0 ? series : resultOf(series, origin, builder);
    if (nameRules && result.name === series.name) this.#cached = { given: series, origin, result, nameRules };
    return result;
  }

  /** Reuses the previous result if the series differs only in its name, and no rule tells the two names apart. */
  #fromCache(series: Named, origin: Origin): Named | undefined {
    const cached = this.#cached;
    const { name, labels, identity } = series;
    if (cached?.given.labels !== labels || cached.given.identity !== identity || cached.origin !== origin) {
      return undefined;
    }
    for (const { rule, builder } of cached.nameRules) {
      builder.labels.set(NAME, name);
      if (!rule(builder)) return undefined;
      if (builder.changes > 0) return (this.#cached = undefined);
    }
    return cached.result === cached.given ? series : { ...cached.result, name };
  }

  /** Whether any rule could set or remove this label on some series. */
  mayChange(key: string): boolean {
    const name = prometheusLabelName(key);
    return this.rules.some((rule, index) => {
      const naming = targetKey(rule);
      if (naming) return rule[naming]!.includes("$") || prometheusLabelName(rule[naming]!) === name;
      const builder = LabelsBuilder.of([[name, "any"]]);
      this.#compiled[index]!(builder);
      return builder.changes > 0;
    });
  }
}

/**
 * Applies a relabel rule to a series that must never be dropped, such as `up`. The rule may change its labels, but may
 * not rename the `up` and `scrape_*` series that the gateway adds to a scrape.
 */
function applyWithoutDropping(rule: CompiledRule, builder: LabelsBuilder, { isScrapeReport }: Named): void {
  const name = builder.get(NAME);
  rule(builder);
  if (builder.get(NAME) === "" || (isScrapeReport && builder.get(NAME) !== name)) builder.set(NAME, name);
}

/** The series after the rules. A label that it had before keeps its original key, such as `broker.role`. */
function resultOf(before: Named, origin: Origin, builder: LabelsBuilder): Named {
  const keys = new Map(Object.keys(before.labels).map((key) => [prometheusLabelName(key), key]));
  const labels: Record<string, string> = {};
  for (const [name, value] of builder.labels) {
    if (name === NAME || name === "job" || name === "instance") continue;
    if (keys.has(name) || !SCRATCH_LABEL.test(name)) labels[keys.get(name) ?? name] = value;
  }
  const [name, job, instance] = [builder.get(NAME), builder.get("job"), builder.get("instance")];
  return job === origin.service && instance === origin.instance
    ? { name, labels }
    : { name, labels, identity: { job, instance } };
}
