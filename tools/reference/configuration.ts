/**
 * Generates the JSON Schema for editors and the configuration reference page from the zod schema that validates the
 * gateway's configuration.
 */
import * as z from "zod";
import { brokerKeys } from "../../src/sources/broker-config.js";
import { OWN_LABELS } from "../../src/schema/labels.js";
import { remoteKeys } from "../../src/schema/remote.js";
import { schema } from "../../src/config/schema.js";
import { choicesOf, isMap, specOf, type KeySpec } from "../../src/schema/key-spec.js";
import { code, table } from "./markdown.js";

type JsonSchema = z.core.JSONSchema.BaseSchema;

const SHARED_SECTIONS = ["oauth2", "sigv4"];
const REFERENCE: JsonSchema = { type: "string", pattern: "\\$\\{.+\\}" };

/** A default that depends on the machine is not shown as a value. The key's description gives it, after "Default:". */
function fixedDefault({ fallback, description = "" }: KeySpec): unknown {
  return description.includes("Default:") || isMap(fallback) ? undefined : fallback;
}

/**
 * The JSON Schema describes the file as an editor's YAML parser sees it, where `007` is a number and `${VAR}` is a
 * string.
 */
export function jsonSchema(): JsonSchema {
  const generated = z.toJSONSchema(schema, {
    target: "draft-7",
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema: json }) {
      const spec = specOf(zodSchema);
      if (spec.isOptional) json.default = fixedDefault(spec);
    },
  });
  return { title: "Brokerscope configuration", ...withSharedDefinitions(loosened(generated)) };
}

/**
 * Sections such as `oauth2` are large, and repeat for every server that the gateway connects to. Moves each one into
 * the JSON Schema's `definitions`, and replaces its copies with `$ref`.
 */
function withSharedDefinitions(root: JsonSchema): JsonSchema {
  const definitions: Record<string, unknown> = {};
  const replacer = (key: string, value: unknown): unknown => {
    if (!SHARED_SECTIONS.includes(key) || !isMap(value) || !value.properties) return value;
    definitions[key] ??= value;
    return JSON.stringify(definitions[key]) === JSON.stringify(value) ? { $ref: `#/definitions/${key}` } : value;
  };
  return { ...(JSON.parse(JSON.stringify(root, replacer)) as JsonSchema), definitions };
}

function loosened({ title, description, default: fallback, ...json }: JsonSchema): JsonSchema {
  const inner = (part: unknown): JsonSchema => loosened(part as JsonSchema);
  const notes = { description, default: fallback };
  const { type, properties, additionalProperties, items, anyOf, oneOf } = json;
  if (title === "secret" || (type === "string" && !json.enum && !json.const))
    return { ...notes, type: ["string", "number", "boolean"] };
  if (anyOf ?? oneOf) return { ...notes, anyOf: (anyOf ?? oneOf)!.map(inner) };
  if (type === "array") return { ...notes, ...json, type: ["array", "string", "null"], items: inner(items) };
  if (type !== "object") return { ...notes, anyOf: [json, REFERENCE] };
  return {
    ...notes,
    ...json,
    type: ["object", "null"],
    properties: properties && Object.fromEntries(Object.entries(properties).map(([key, part]) => [key, inner(part)])),
    additionalProperties: isMap(additionalProperties) ? inner(additionalProperties) : additionalProperties,
  };
}

type Keys = Record<string, z.ZodType>;

/** Sets of configuration keys that many sections share. The reference page lists each set once and links to it. */
const GROUPS: { title: string; keys: Keys }[] = [
  { title: "Every broker", keys: brokerKeys },
  { title: "Every HTTP peer", keys: remoteKeys },
];

const INTRODUCTION = `# Configuration reference

Every key of the configuration file. [Configuration](../configuration.md) shows how to use them. This page is
generated from the schema by \`npm run generate\`.

| Kind | Written as |
|---|---|
| duration | \`500ms\`, \`15s\`, \`1m30s\`, \`2h\`, \`1d\`. A bare number up to 300 is seconds |
| size | \`64KiB\`, \`512MiB\`, \`1GiB\`, or \`KB\`, \`MB\`, \`GB\` for powers of 1,000 |
| url | \`http://host:port\` or \`https://host:port\`. The scheme may be left out for loopback |
| address | \`host:port\`. A port alone is on loopback; \`:port\` is every IPv4 interface |
| flag | \`true\` or \`false\`; also \`yes\`, \`no\`, \`on\`, \`off\` |
| secret | Text that is never shown. With \`\${file:PATH}\`, the file is read again at each use |
`;

export function configurationReference(): string {
  const top = Object.entries(schema.shape).map(([key, part]) => ({ key, part, variants: sectionsOf(part) }));
  const plain = top.filter(({ variants }) => variants.length === 0);
  const sections = top.flatMap(({ key, part, variants }) =>
    variants.map(({ shape }) => {
      const kind = variants.length > 1 ? ` of type \`${choicesOf(shape.type!)[0]}\`` : "";
      return section(`\`${key}\`${kind}`, shape, variants.length > 1 ? undefined : specOf(part).description);
    }),
  );
  const own = [...OWN_LABELS].toSorted().map(code);
  return [
    INTRODUCTION,
    section("Top level", Object.fromEntries(plain.map(({ key, part }) => [key, part]))),
    ...sections,
    ...GROUPS.map(({ title, keys }) => section(title, keys)),
    `## Reserved label names\n\nThe gateway sets these, so \`labels\` may not: ${own.join(", ")}.\n`,
  ].join("\n");
}

/** The sets of keys that a value may have, whether it is a section, a list of sections or a union of sections. */
function sectionsOf(part: z.core.$ZodType): z.ZodObject<Keys>[] {
  const { core } = specOf(part);
  if (core instanceof z.ZodArray) return sectionsOf(core.element);
  if (core instanceof z.ZodUnion) return core.options.flatMap(sectionsOf);
  return core instanceof z.ZodObject ? [core] : [];
}

function section(title: string, keys: Keys, description?: string): string {
  const listed = table(["Key", "Kind", "Default", "Meaning"], rows(keys, ""));
  return [`## ${title}`, description, listed].filter(Boolean).join("\n\n") + "\n";
}

function rows(keys: Keys, prefix: string): string[][] {
  const group = GROUPS.find(
    (shared) => shared.keys !== keys && Object.entries(shared.keys).every(([key, part]) => keys[key] === part),
  );
  const own = Object.entries(keys).filter(([key]) => !group || !(key in group.keys));
  const lines = own.flatMap(([key, part]) => {
    const spec = specOf(part);
    const fallback = fixedDefault(spec);
    const shown = typeof fallback === "string" ? fallback : JSON.stringify(fallback);
    const standard = !spec.isOptional ? "required" : fallback === undefined ? "" : `\`${shown}\``;
    const cells = [code(prefix + key), kindOf(spec), standard, spec.description ?? ""];
    if (spec.title === "template") return [cells];
    return [cells, ...sectionsOf(part).flatMap((inner) => rows(inner.shape, `${prefix}${key}.`))];
  });
  if (!group) return lines;
  const link = `[${group.title.replace("Every", "every")}](#${group.title.toLowerCase().replaceAll(" ", "-")})`;
  return [...lines, [code(`${prefix}…`), "", "", `The keys of ${link}.`]];
}

function kindOf({ core, title }: KeySpec): string {
  const choices = core instanceof z.ZodLiteral ? [...core.values] : choicesOf(core);
  if (title) return title;
  if (choices.length > 0) return choices.map((choice) => `\`${String(choice)}\``).join(", ");
  if (core instanceof z.ZodArray) return `list of ${kindOf(specOf(core.element))}`;
  if (core instanceof z.ZodRecord) return `map of ${kindOf(specOf(core.valueType))}`;
  if (core instanceof z.ZodUnion) return core.options.map((option) => kindOf(specOf(option))).join(" or ");
  const names: Record<string, string> = { object: "section", string: "text", boolean: "flag" };
  return names[core.def.type] ?? core.def.type;
}
