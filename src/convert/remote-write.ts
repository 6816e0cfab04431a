/** Converts `remote_write` and `external_labels`. */
import { relabel } from "../process/relabel/config.js";
import { HTTP_ADVICE, httpSettings, splitLogin } from "./http.js";
import { reference, type Settings } from "./output.js";
import { asNameFilter, rulesOf, type WrittenRule } from "./rules.js";
import type { Section } from "./section.js";

/**
 * Converts `remote_write` entries to exporters. If all entries have the same `write_relabel_configs`, and an exporter's
 * `metrics` filter cannot express them, they are returned as top-level relabel rules.
 */
export function exportersOf(sections: readonly Section[]): { exporters: Settings[]; rules: WrittenRule[] } {
  const ruleLists = sections.map((section) => rulesOf(section.sections("write_relabel_configs"), relabel));
  const filters = ruleLists.map(asNameFilter);
  // Top-level rules apply to every exporter, so they can stand in only for rules that all exporters share.
  const sharesRules = new Set(ruleLists.map((rules) => JSON.stringify(rules))).size === 1 && !filters[0];

  const exporters = sections.map((section, index) => {
    if (!filters[index] && !sharesRules) {
      const reason =
        "the gateway's rules apply to all exporters, so this one would get every series: use its metrics filter, or run a second gateway";
      section.omit("write_relabel_configs", reason);
    }
    const { url, login } = splitLogin(section.requiredText("url"));
    const exporter = {
      type: "prometheus_remote_write",
      name: section.text("name") || undefined,
      endpoint: url,
      version: section.text("protobuf_message") === "io.prometheus.write.v2.Request" ? "2.0" : undefined,
      timeout: section.duration("remote_timeout", "deadline") ?? "30s",
      target_info: false,
      metrics: filters[index],
      // The other keys of queue_config tune Prometheus's queue, which the gateway's backlog replaces.
      max_age: section.section("queue_config").duration("sample_age_limit", "interval"),
      ...httpSettings(section),
      ...login,
    };
    section.ignore("metadata_config", "send_exemplars", "send_native_histograms", "round_robin_dns");
    section.finish(HTTP_ADVICE);
    return exporter;
  });
  return { exporters, rules: sharesRules ? ruleLists[0]! : [] };
}

/**
 * Prometheus adds an external label only to series that lack it, and after the jobs' rules. The gateway's `labels` would
 * override a series' own label instead, so each external label becomes a top-level rule.
 */
export function externalLabelRules(global: Section): WrittenRule[] {
  return Object.entries(global.pairs("external_labels")).flatMap(([name, value]) => {
    // Prometheus expands $NAME and ${NAME} here. `$$` is a dollar sign both to Prometheus and in a replacement.
    const replacement = value.replace(
      /\$\{convert:[^}]*\}|\$\$|\$(?:(\w+)|\{(\w+)\})/g,
      (found, bare?: string, braced?: string) =>
        (bare ?? braced) === undefined ? found : reference((bare ?? braced)!),
    );
    const rule = { source_labels: [name], regex: "", target_label: name, replacement };
    if (relabel.safeParse([rule]).success) return [rule];
    global.section("external_labels").omit(name, "the gateway cannot set a label of this name on every series");
    return [];
  });
}
