/**
 * Converts the values of a configuration file into the types that the schema expects, and expands references such as
 * `${VAR}`. Every YAML scalar is read as a string, and the schema of its key decides the type: `007` is the number 7
 * for `workers` and a three-character string for `password`.
 */
import * as z from "zod";
import { BadValue, nearest, type Fault, type Path } from "../../schema/faults.js";
import { readText, resolvePath } from "../../schema/files.js";
import { conflictingLogin } from "../../schema/login.js";
import { escaped, Expansion, withGroupsEscaped } from "./expansion.js";
import { choicesOf, isMap, isSection, specOf } from "../../schema/key-spec.js";

export interface Origin {
  /** The directory against which relative paths are resolved. */
  readonly directory: string;
  /** Whether the value at `path` came from an `OTEL_*` variable. `${…}` is not expanded in such a value. */
  isLiteral?(path: Path): boolean;
  /** An error message if YAML may have cut off part of the unquoted secret at `path`. */
  quotingErrorAt?(path: Path): string | undefined;
}

const FLAGS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));
const NUMBER = /^[+-]?(?:\d+(?:_\d+)*(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?$/i;
/** Matches the keys whose value is a file path. */
const PATH_KEY = /^(?:state_dir|files?|\w+_file)$/;
/**
 * Matches the path keys whose values are not made absolute, because they are resolved under `host.root` or by another
 * program.
 */
const HOST_PATH_KEY = /^(?:data_dir|root|journal_directory)$/;
const REQUIRED_FILE_KEY = /_file$/;

/** Invalid values are reported and removed from the result, so that the schema can still check all the other values. */
export function normalize(schema: z.ZodType, value: unknown, origin: Origin): { value: unknown; faults: Fault[] } {
  const walk = new Normalizer(origin);
  return { value: walk.any(schema, value, []), faults: walk.faults };
}

class Normalizer {
  readonly faults: Fault[] = [];

  constructor(private readonly origin: Origin) {}

  any(schema: z.core.$ZodType, value: unknown, path: Path): unknown {
    if (value === undefined) return undefined;
    const { core, title } = specOf(schema);
    try {
      if (title === "secret") return this.#secret(value, path);
      if (title === "template" && typeof value === "string") value = withGroupsEscaped(value);
      if (core instanceof z.ZodUnion) return this.#union(core, value, path);
      if (isSection(core)) return value === null || isMap(value) ? this.#section(core, value ?? {}, path) : value;
      if (core instanceof z.ZodArray) return this.#list(core, value, path);
      if (value === null) throw new BadValue("has no value: give one, or remove the key");
      const text = this.#text(value, path);
      return text === undefined ? value : text === "" ? this.#emptyValue(value) : convert(core, text);
    } catch (error) {
      return this.#refuse(error, path);
    }
  }

  #refuse(error: unknown, path: Path): undefined {
    if (!(error instanceof BadValue)) throw error;
    this.faults.push({ path, message: error.message });
  }

  #expand(value: string, path: Path): Expansion {
    return new Expansion(this.origin.isLiteral?.(path) ? escaped(value) : value, this.origin.directory);
  }

  #text(value: unknown, path: Path): string | undefined {
    if (typeof value === "number" || typeof value === "boolean") return String(value);
    return typeof value === "string" ? this.#expand(value, path).text : undefined;
  }

  /** A reference that expands to nothing, such as `${VAR:-}`, unsets its key. A literal `""` stays an empty string. */
  #emptyValue(written: unknown): "" | undefined {
    return written === "" ? "" : undefined;
  }

  #secret(value: unknown, path: Path): unknown {
    const doubt = this.origin.quotingErrorAt?.(path);
    if (doubt) throw new BadValue(doubt);
    if (value === null || isMap(value) || Array.isArray(value))
      throw new BadValue(
        "is empty or is not text: give a value, in quotes if it starts with a sign such as # { [ or &",
      );
    if (typeof value !== "string") return this.#text(value, path) ?? value;
    const expansion = this.#expand(value, path);
    return expansion.text === "" ? this.#emptyValue(value) : expansion.toSecret();
  }

  #section(core: z.ZodObject | z.ZodRecord, value: Record<string, unknown>, path: Path): unknown {
    const keys = core instanceof z.ZodObject ? Object.keys(core.shape) : choicesOf(core.keyType as z.ZodType);
    const isOpen = core instanceof z.ZodRecord && keys.length === 0;
    const entries: [string, unknown][] = [];
    for (const [key, written] of Object.entries(value)) {
      const here = [...path, key];
      if (isOpen ? written === null : !keys.includes(key)) this.faults.push(unknownKeyFault(here, written, keys));
      else if (core instanceof z.ZodRecord) entries.push([key, this.any(core.valueType, written, here)]);
      else entries.push([key, this.#withAbsolutePath(this.any(core.shape[key] as z.ZodType, written, here), here)]);
    }
    if (keys.includes("cert_file") && !value.cert_file !== !value.key_file) {
      const missing = value.cert_file ? "key_file" : "cert_file";
      this.faults.push({ path: [...path, missing], message: "is required: a certificate and its key go together" });
    }
    const section = Object.fromEntries(entries.filter(([, normalized]) => normalized !== undefined));
    const conflict = keys.includes("oauth2") && conflictingLogin(section);
    if (conflict) this.faults.push({ path: [...path, conflict.key], message: conflict.message });
    return section;
  }

  /** Makes the value of a path key absolute, so that it does not depend on the gateway's working directory. */
  #withAbsolutePath(value: unknown, path: Path): unknown {
    const key = String(path.findLast((step) => typeof step === "string"));
    if (Array.isArray(value)) return value.map((item, index) => this.#withAbsolutePath(item, [...path, index]));
    if (typeof value !== "string" || !(PATH_KEY.test(key) || (HOST_PATH_KEY.test(key) && value[0] === "~")))
      return value;
    try {
      if (value === "" || value.includes("-----BEGIN")) throw new BadValue("expected a path");
      const file = resolvePath(this.origin.isLiteral?.(path) ? "." : this.origin.directory, value);
      if (REQUIRED_FILE_KEY.test(key)) readText(file);
      return file;
    } catch (error) {
      return this.#refuse(error, path);
    }
  }

  #list({ element }: z.ZodArray, value: unknown, path: Path): unknown {
    if (value === null) return undefined;
    const single = this.#text(value, path);
    if (single === "") return undefined;
    if (single?.includes(",")) throw new BadValue("expected a list: write [a, b], or one `- item` a line");
    const items: unknown = single === undefined ? value : [value];
    if (!Array.isArray(items)) return value;
    return items.map((item, index) => this.any(element, item, [...path, index]));
  }

  #union(core: z.ZodUnion, value: unknown, path: Path): unknown {
    const options = core.options.map((schema) => ({ schema, core: specOf(schema).core }));
    if (core instanceof z.ZodDiscriminatedUnion) {
      if (!isMap(value)) return value;
      const key = core.def.discriminator;
      const kind = this.any(z.string(), value[key], [...path, key]);
      const chosen = options.find(({ core: option }) =>
        choicesOf((option as z.ZodObject).shape[key] as z.ZodType).includes(String(kind).toLowerCase()),
      );
      return chosen ? this.any(chosen.schema, value, path) : { [key]: kind };
    }
    const text = this.#text(value, path);
    if (text === "") return this.#emptyValue(value);
    const chosen = options.find(({ schema, core: option }) => {
      if (isSection(option)) return value === null || isMap(value);
      if (option instanceof z.ZodArray) return Array.isArray(value);
      return text !== undefined && z.safeParse(schema, convert(option, text)).success;
    });
    return chosen ? this.any(chosen.schema, value, path) : (text ?? value);
  }
}

/**
 * Converts text to the number, boolean or enum value that the zod type `core` expects. Text that does not convert is
 * returned as is, and the schema rejects it later.
 */
function convert(core: z.ZodType, text: string): unknown {
  const word = text.trim().toLowerCase();
  if (core instanceof z.ZodNumber) {
    // "5.000" means five thousand in many countries, so it is rejected for an integer key and not read as 5.
    const isAmbiguous = core.isInt && /\.\d{3}$/.test(word);
    return NUMBER.test(word) && !isAmbiguous ? Number(word.replaceAll("_", "")) : text;
  }
  if (core instanceof z.ZodBoolean || (core instanceof z.ZodLiteral && typeof core.def.values[0] === "boolean"))
    return FLAGS.get(word) ?? text;
  return choicesOf(core).find((choice) => choice.toLowerCase() === word) ?? text;
}

/**
 * Builds the error for an unknown configuration key. In `{ password: a,b }` YAML reads `b` as a key without a value, so
 * a key without a value may be part of a password and is not printed.
 */
function unknownKeyFault(path: Path, value: unknown, keys: readonly string[]): Fault {
  const key = String(path.at(-1));
  const near = keys.length > 0 ? nearest(key, keys) : undefined;
  const isTypo = near?.isClose && key.length <= near.choice.length + 2;
  if (/[:=]/.test(key) || (value === null && !isTypo)) {
    return {
      path,
      hidesKey: true,
      message: "has an unknown or empty key: look for a missing space after a colon, or a comma in an unquoted value",
    };
  }
  if (/[^\S ]/.test(key)) return { path, message: "the key holds a no-break space or a tab: use plain spaces" };
  const advice = near!.isClose
    ? `did you mean "${near!.choice}"?`
    : `the nearest is "${near!.choice}", of: ${keys.join(", ")}`;
  return { path, message: `unknown key; ${advice}` };
}
