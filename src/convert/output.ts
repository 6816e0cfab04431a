/** Writes the converted configuration as YAML. */
import { Document, isMap as isMapNode, isPair, isScalar, isSeq, visit } from "yaml";
import { escaped } from "../config/load/expansion.js";
import { isMap } from "../schema/key-spec.js";

/** A part of the converted configuration. Keys whose value is `undefined` or empty are not written. */
export type Settings = Record<string, unknown>;

const ESCAPED_REFERENCE = /\$\$\{convert:([^}]*)\}/g;
/**
 * Matches a relabel rule's `replacement` or `target_label` in which every `${` refers to a regex group, such as `${1}`.
 * The configuration loader does not expand those as variables, so the text needs no escaping.
 */
const ONLY_GROUPS = /^(?:[^$]|\$(?![${])|\$\{(?:\d+|[a-z]\w*)\})*$/;
const RULE_LISTS = new Set(["relabel", "target_relabel"]);

/**
 * Returns a placeholder for a variable or file reference, which the YAML output writes as `${inside}`. Every other `${`
 * in the input is escaped, and so stays literal.
 */
export function reference(inside: string): string {
  return `\${convert:${inside}}`;
}

export function hasReference(text: string): boolean {
  return text.includes("${convert:");
}

/** Percent-encodes text for a url, but not the placeholders in it. */
export function encodeExceptReferences(text: string, encode: (text: string) => string): string {
  return text.replace(/\$\{convert:[^}]*\}|[^$]+|\$/g, (part) => (hasReference(part) ? part : encode(part)));
}

export function toYaml(settings: Settings): string {
  const document = new Document(prepared(settings, ""), { aliasDuplicateObjects: false });
  // Each rule and each list of plain values goes on one line, as in the manual.
  visit(document, {
    Collection(_key, node, ancestors) {
      const list = ancestors.at(-2);
      const isRule = isMapNode(node) && isPair(list) && RULE_LISTS.has(String(list.key));
      node.flow =
        isRule || node.items.length === 0 || (isSeq(node) && node.items.length <= 6 && node.items.every(isScalar));
    },
  });
  return document.toString({
    lineWidth: 0,
    flowCollectionPadding: false,
    blockQuote: false,
    doubleQuotedAsJSON: true,
    singleQuote: false,
  });
}

function prepared(value: unknown, key: string): unknown {
  if (typeof value === "string") {
    const isTemplate = key === "replacement" || key === "target_label";
    if (isTemplate && ONLY_GROUPS.test(value)) return value;
    // In a relabel rule's `replacement` or `target_label`, the configuration loader takes `${name}` for a regex group,
    // so a variable must be written as `${env:name}`.
    return escaped(value).replace(ESCAPED_REFERENCE, (_, inside: string) => `\${${isTemplate ? "env:" : ""}${inside}}`);
  }
  if (Array.isArray(value)) return value.map((item) => prepared(item, key));
  if (!isMap(value)) return value;
  const entries = Object.entries(value).map(([name, inner]) => [name, prepared(inner, name)] as const);
  // `sigv4: {}` switches signing on, with the region and credentials from the environment.
  const isEmpty = (inner: unknown): boolean => typeof inner === "object" && Object.keys(inner!).length === 0;
  return Object.fromEntries(
    entries.filter(([name, inner]) => inner !== undefined && (name === "sigv4" || !isEmpty(inner))),
  );
}
