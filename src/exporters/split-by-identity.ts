import type { Excerpt, Section } from "../formats/plan.js";

/**
 * Splits a resource's share of an export request by `job` and `instance`. Series that have their own values for those
 * labels, from `honor_labels` or a relabel rule, are grouped by that pair, and every protocol writes each group as a
 * separate resource.
 */
export function splitByIdentity(excerpt: Excerpt): Excerpt | Excerpt[] {
  if (!excerpt.sections.some(({ spans }) => spans.some(({ metric }) => metric.identity))) return excerpt;
  const { timeMs, native } = excerpt;
  const own: Excerpt = { ...excerpt, sections: [] };
  const others = new Map<string, Excerpt>();
  for (const section of excerpt.sections) {
    const parts = new Map<Excerpt, Section>();
    for (const span of section.spans) {
      const { identity } = span.metric;
      let owner = own;
      if (identity) {
        const key = JSON.stringify(identity);
        const attributes = { "service.name": identity.job, "service.instance.id": identity.instance };
        others.set(key, (owner = others.get(key) ?? { attributes, timeMs, native, gone: false, sections: [] }));
      }
      if (!parts.has(owner)) parts.set(owner, { ...section, spans: [] });
      parts.get(owner)!.spans.push(span);
    }
    for (const [owner, part] of parts) owner.sections.push(part);
  }
  return [own, ...others.values()];
}
