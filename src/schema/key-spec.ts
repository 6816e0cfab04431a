import * as z from "zod";

/** Describes one key of the schema. `core` is its zod type without the optional, default and pipe wrappers. */
export interface KeySpec {
  core: z.ZodType;
  /**
   * The name of the value's type in the configuration reference, such as `duration` or `secret`. values.ts sets these
   * names.
   */
  title?: string;
  description?: string;
  fallback?: unknown;
  isOptional: boolean;
}

export function specOf(schema: z.core.$ZodType): KeySpec {
  const spec: KeySpec = { core: schema as z.ZodType, isOptional: false };
  for (;;) {
    const { core } = spec;
    const meta = core.meta();
    spec.title ??= meta?.title;
    spec.description ??= meta?.description;
    if (core instanceof z.ZodPipe) spec.core = (core.in instanceof z.ZodTransform ? core.out : core.in) as z.ZodType;
    else if (core instanceof z.ZodOptional || core instanceof z.ZodDefault || core instanceof z.ZodPrefault) {
      spec.isOptional = true;
      if ("defaultValue" in core.def) spec.fallback ??= core.def.defaultValue;
      spec.core = core.unwrap() as z.ZodType;
    } else return spec;
  }
}

/** The strings that an enum or a literal allows. */
export function choicesOf(core: z.ZodType): string[] {
  const values = core instanceof z.ZodEnum ? core.options : core instanceof z.ZodLiteral ? [...core.values] : [];
  return values.filter((value) => typeof value === "string");
}

export function isSection(core: z.ZodType): core is z.ZodObject | z.ZodRecord {
  return core instanceof z.ZodObject || core instanceof z.ZodRecord;
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
