/** Decides how the samples of a scrape are stored: under their own names, with the labels that Prometheus would give. */
import { scrapeReport } from "../../catalog/scrape.js";
import type { NativeSeries } from "../../formats/prometheus/families.js";
import { parseLabels, parseSetLabels } from "../../formats/prometheus/labels.js";
import type { JobAndInstance, Labels, Metric } from "../../model/metric.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import type { Output, Translator } from "../prometheus/plans.js";

export const TARGET_INFO = "target_info";
const REPORT_NAMES = new Set(Object.values(scrapeReport).map(({ name }) => name));

export interface TranslatorOptions {
  /** For `honor_labels`: the target's identity and labels, which a sample gets only where it has none of its own. */
  readonly defaults: { readonly identity: JobAndInstance; readonly labels: Labels } | undefined;
  /**
   * Whether the gateway adds `up` and `scrape_*` series for this target. If so, unlabelled samples with those names in
   * the response are not stored a second time.
   */
  readonly hasReport: boolean;
  /** Whether the reply's `target_info` has become the resource's attributes. */
  readonly describesResource: boolean;
}

export function scrapeTranslator({ defaults, hasReport, describesResource }: TranslatorOptions): Translator {
  const relabel = defaults && ((labels: Labels): Labels => withDefaults(labels, defaults.labels));
  const unlessUnlabelled = (labels: Labels): Labels | undefined =>
    Object.keys(labels).length === 0 ? undefined : (relabel?.(labels) ?? labels);

  const outputs = ({ name, metric, part }: NativeSeries): Output[] => {
    if (hasReport && REPORT_NAMES.has(name)) return [{ metric, relabel: unlessUnlabelled }];
    if (name === TARGET_INFO && describesResource) return [{ metric: { ...metric, notInOtlp: true }, relabel }];
    if (part !== "created") return [{ metric, relabel }];
    // OTLP carries a `_created` sample as its point's start time, and Prometheus stores it as a series.
    const asSeries: Metric = {
      name,
      kind: "gauge",
      unit: "",
      help: "",
      prometheusType: "gauge",
      notInOtlp: true,
    };
    return [
      { metric, relabel },
      { metric: asSeries, relabel, asPlainValue: true },
    ];
  };
  // With `honor_labels`, an empty label matters: it removes the target's label of that name.
  return { outputs, decoder: () => (defaults ? parseLabels : parseSetLabels), identity: defaults?.identity };
}

/** An empty `job` or `instance` is kept, because it must still override the target's. */
function withDefaults(own: Labels, defaults: Labels): Labels {
  const missing = Object.entries(defaults).filter(
    ([key]) => !Object.hasOwn(own, key) && !Object.hasOwn(own, prometheusLabelName(key)),
  );
  const kept = Object.entries(own).filter(([key, value]) => value !== "" || key === "job" || key === "instance");
  return Object.fromEntries([...missing, ...kept]);
}
