/** Reads the sections of a Prometheus or vmagent file, and records every setting that is not carried over. */
import { resolve } from "node:path";
import { YamlFile } from "../config/load/yaml-file.js";
import { formatPath, invalidConfig, type Path } from "../schema/faults.js";
import { isMap } from "../schema/key-spec.js";
import { deadline, interval } from "../schema/values.js";
import { hasReference, reference } from "./output.js";

/** A setting that the converted configuration lacks. */
export interface Omission {
  readonly file: string;
  readonly line: number | undefined;
  /** The path of the key, such as `scrape_configs[0].sample_limit`. */
  readonly key: string;
  readonly reason: string;
}

interface InputFile {
  readonly name: string;
  readonly yaml: YamlFile;
  readonly omissions: Omission[];
}

const FLAGS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));

/** One map of the input. It tracks which keys were read, so that `finish` can report all the others. */
export class Section {
  readonly #read = new Set<string>();

  private constructor(
    private readonly file: InputFile,
    private readonly keyPath: Path,
    private readonly value: Record<string, unknown>,
  ) {}

  /** @param listKey If the whole file is a list, as vmagent's included files are, it is read as the value of this key. */
  static ofFile(name: string, omissions: Omission[], listKey?: string): Section {
    // vmagent replaces %{NAME} with an environment variable before it parses the file.
    const yaml = new YamlFile(name, (text) =>
      text.replace(/%\{(\w+)\}/g, (_, variable: string) => reference(variable)),
    );
    if (yaml.faults.length > 0) throw invalidConfig(yaml.faults, name);
    const value = listKey !== undefined && Array.isArray(yaml.value) ? { [listKey]: yaml.value } : (yaml.value ?? {});
    if (isMap(value)) return new Section({ name, yaml, omissions }, [], value);
    throw invalidConfig([{ path: [], message: "expected a Prometheus configuration, with scrape_configs" }], name);
  }

  get keys(): string[] {
    return Object.keys(this.value);
  }

  has(key: string): boolean {
    return !isEmpty(this.value[key]);
  }

  /** Whether the key's value is a YAML map. Unlike `has`, this is true for the empty map `{}`. */
  isSection(key: string): boolean {
    return isMap(this.value[key]);
  }

  isList(key: string): boolean {
    return Array.isArray(this.value[key]);
  }

  text(key: string): string | undefined {
    const value = this.#take(key);
    return value === undefined || typeof value === "string" ? value : this.refuse(key, "expected a single value");
  }

  requiredText(key: string): string {
    return this.text(key) || this.refuse(key, "is required");
  }

  flag(key: string): boolean | undefined {
    const text = this.text(key);
    return text === undefined
      ? undefined
      : (FLAGS.get(text.toLowerCase()) ?? this.refuse(key, "expected true or false"));
  }

  /** A path, made absolute so that it holds wherever the converted file is saved. */
  path(key: string): string | undefined {
    const path = this.text(key);
    return path ? this.resolve(path) : undefined;
  }

  resolve(path: string): string {
    return path.startsWith("${") ? path : resolve(this.file.yaml.directory, path);
  }

  /**
   * Returns a duration as the input file spells it. A duration that the gateway does not accept is reported as not
   * converted, and gives `undefined`.
   */
  duration(key: string, kind: "interval" | "deadline"): string | undefined {
    const text = this.text(key);
    if (!text || /^0[a-z]*$/.test(text)) return undefined;
    const { error } = { interval, deadline }[kind].safeParse(text);
    if (!error || hasReference(text)) return text;
    return void this.omit(key, error.issues[0]!.message);
  }

  texts(key: string): string[] {
    const value = this.#take(key) ?? [];
    const items = (Array.isArray(value) ? (value as unknown[]) : [value]).filter((item) => item !== null);
    return items.every((item) => typeof item === "string") ? items : this.refuse(key, "expected a list of values");
  }

  /** A map whose keys the user chooses, such as `labels`. Keys without a value are left out. */
  pairs(key: string): Record<string, string> {
    const section = this.section(key);
    return Object.fromEntries(
      section.keys.flatMap((name) => (section.text(name) ? [[name, section.text(name)!]] : [])),
    );
  }

  /** An absent section is read as an empty one. */
  section(key: string): Section {
    const value = this.#take(key) ?? {};
    return isMap(value)
      ? new Section(this.file, [...this.keyPath, key], value)
      : this.refuse(key, "expected a section");
  }

  sections(key: string): Section[] {
    const value = this.#take(key) ?? [];
    if (!Array.isArray(value) || !value.every(isMap)) return this.refuse(key, "expected a list of sections");
    return value.map((item, index) => new Section(this.file, [...this.keyPath, key, index], item));
  }

  /** Marks keys that only tune how Prometheus works, and so need no counterpart. */
  ignore(...keys: string[]): void {
    for (const key of keys) this.#read.add(key);
  }

  /** Reports that a key, or with `undefined` the whole section, is not carried over. */
  omit(key: string | undefined, reason: string): void {
    if (key !== undefined) this.#read.add(key);
    const path = key === undefined ? this.keyPath : [...this.keyPath, key];
    const { name, omissions } = this.file;
    omissions.push({ file: name, line: this.#lineOf(path), key: formatPath(path), reason });
  }

  /**
   * Reports as not converted each key of this section that was never read, unless its value is empty, `false` or zero.
   * @param advice Maps a key to the text that tells the user what to do instead.
   */
  finish(advice: Record<string, string> = {}): void {
    for (const key of this.keys) {
      const value = this.value[key];
      if (this.#read.has(key) || isEmpty(value) || (typeof value === "string" && /^(?:false|0[a-z]*)$/i.test(value)))
        continue;
      this.omit(key, Object.hasOwn(advice, key) ? advice[key]! : "the gateway has no such setting");
    }
  }

  /** Throws for an input that Prometheus would refuse too. */
  refuse(key: string, message: string): never {
    const path = [...this.keyPath, key];
    throw invalidConfig([{ path, line: this.#lineOf(path), message }], this.file.name);
  }

  #lineOf(path: Path): number | undefined {
    const { yaml } = this.file;
    return yaml.lineOf(Array.isArray(yaml.value) ? path.slice(1) : path);
  }

  #take(key: string): unknown {
    this.#read.add(key);
    return Object.hasOwn(this.value, key) ? (this.value[key] ?? undefined) : undefined;
  }
}

/** Whether a value sets nothing, like the `alerting` section of the file that Prometheus ships. */
function isEmpty(value: unknown): boolean {
  if (value === undefined || value === null || value === "") return true;
  if (Array.isArray(value)) return value.every((item) => isEmpty(item) && !isEmptyMap(item));
  return isMap(value) && Object.values(value).every(isEmpty);
}

/** In a list, `{}` is an entry with all defaults, such as a service discovery. */
function isEmptyMap(value: unknown): boolean {
  return isMap(value) && Object.keys(value).length === 0;
}
