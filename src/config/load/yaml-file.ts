import { dirname, resolve } from "node:path";
import * as Yaml from "yaml";
import type { Origin } from "./normalize.js";
import { BadValue, invalidConfig, type Fault, type Path } from "../../schema/faults.js";
import { readText } from "../../schema/files.js";

/**
 * The `yaml` library's messages quote the text around an error, which may be a password, so these messages replace
 * them.
 */
const QUOTE_IT =
  "put quotes around a value that starts with a sign such as ! & * @ % ` | > or holds a colon and a space";
const SYNTAX: Partial<Record<Yaml.ErrorCode, string>> = {
  TAB_AS_INDENT: "the line is indented with a tab: YAML needs spaces",
  DUPLICATE_KEY: "this key is given twice in its section: remove one",
  MULTIPLE_DOCS: "a second document starts here: remove the --- line",
  BAD_INDENT: "the indentation does not match the lines above, or a bracket above is not closed",
  BAD_DQ_ESCAPE: "a backslash between double quotes starts an escape: use single quotes",
  MISSING_CHAR: "a quote, bracket, comma, dash or the space after a colon is missing, or the indentation is off",
  MULTILINE_IMPLICIT_KEY: "expected `key: value`, with a space after the colon and in line with the keys around it",
  BLOCK_AS_IMPLICIT_KEY: "the next line is indented too far, or a value that holds a colon and a space needs quotes",
};
/**
 * Matches references such as `${VAR}`. Inside `{ }` or `[ ]`, YAML would parse their braces as a map, so the braces are
 * replaced by control characters while parsing.
 */
const REFERENCE = /\$\{\w+(?::(?:[^{}\s"']|\$\{\w+\})*)?\}/g;
const [OPEN, CLOSE] = ["\u0011", "\u0012"];
/** The limit on YAML alias expansions. It is high enough for thousands of brokers that each merge the same anchor. */
const MAX_ALIAS_COUNT = 100_000;

/** A parsed configuration file. Every scalar is a string, exactly as typed. */
export class YamlFile implements Origin {
  readonly directory: string;
  readonly value: unknown;
  /**
   * Duplicate-key errors, which do not prevent reading the rest of the file. The constructor throws for any other YAML
   * error.
   */
  readonly faults: Fault[];
  readonly #lines = new Yaml.LineCounter();
  /**
   * Caches the YAML node that each alias refers to, because the `yaml` library's own lookup searches the whole document
   * for every alias.
   */
  readonly #aliasedNodes = new Map<Yaml.Alias, Yaml.Node>();
  readonly #text: string;
  readonly #document: Yaml.Document;

  /**
   * @param preprocess Changes the file's text before it is parsed. It must not add or remove lines, since errors give
   * line numbers.
   */
  constructor(file: string, preprocess = (text: string): string => text) {
    this.directory = dirname(resolve(file));
    try {
      // Line endings are normalized, because the `yaml` library does not treat a lone carriage return as a line break.
      // A comment would then extend over the following lines.
      this.#text = preprocess(readText(file, "the file").replace(/\r\n?/g, "\n"));
      // An empty file is rejected, because a reload that reads a half-written file would otherwise remove every broker.
      if (this.#text.trim() === "") throw new BadValue("the file is empty: for the defaults alone, write {}");
    } catch (error) {
      throw error instanceof BadValue ? invalidConfig([{ path: [], message: error.message }], file) : error;
    }
    const masked = this.#text.replace(REFERENCE, (found) => found.replaceAll("{", OPEN).replaceAll("}", CLOSE));
    const document = (this.#document = Yaml.parseDocument(masked, {
      schema: "failsafe",
      customTags: ["null"],
      merge: true,
      stringKeys: true,
      prettyErrors: false,
      logLevel: "error",
      lineCounter: this.#lines,
    }));

    const errors = [...document.errors, ...document.warnings];
    const faultOf = ({ code, pos }: Yaml.YAMLError): Fault =>
      this.#faultAt(
        pos[0],
        this.#pasteError(pos[0]) ?? SYNTAX[code] ?? `this is not valid YAML: check the indentation, and ${QUOTE_IT}`,
      );
    this.faults = errors.filter(({ code }) => code === "DUPLICATE_KEY").map(faultOf);
    // One syntax error causes follow-up errors, so only the tab errors, or else the first error, are reported.
    const tabs = errors.filter(({ code }) => code === "TAB_AS_INDENT");
    const broken = tabs.length > 0 ? tabs : errors.filter(({ code }) => code !== "DUPLICATE_KEY").slice(0, 1);
    const fatal = [...broken.map(faultOf), ...this.#unmask()];
    if (fatal.length > 0) throw invalidConfig([...this.faults, ...fatal], file);
    try {
      this.value = document.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
    } catch {
      const message = "its aliases expand too far, or a << merges something that is not a section";
      throw invalidConfig([{ path: [], message }], file);
    }
  }

  /** The line of the key at `path`. If the file lacks that key, the line of the nearest enclosing section. */
  lineOf(path: Path): number | undefined {
    const { offset } = this.#find(path);
    return offset === undefined ? undefined : this.#lines.linePos(offset).line;
  }

  quotingErrorAt(path: Path): string | undefined {
    const { node } = this.#find(path);
    if (!Yaml.isScalar(node) || node.type !== "PLAIN" || typeof node.value !== "string") return undefined;
    if (node.anchor !== undefined && ![...this.#aliasedNodes.values()].includes(node))
      return "starts with &, which YAML takes for an anchor: put the value in quotes";
    const isCut = /^[ \t]+#/.test(this.#text.slice(node.range![1])) && !/\$\{.*\}$/.test(node.value);
    return isCut ? 'is followed by " #", where YAML ends it: put the value in quotes, comment or not' : undefined;
  }

  /**
   * Restores the braces of `${…}` references, which were replaced during parsing. Returns an error for each YAML alias
   * that has no anchor.
   */
  #unmask(): Fault[] {
    const faults: Fault[] = [];
    const anchors = new Map<string, Yaml.Node>();
    Yaml.visit(this.#document, {
      Value: (_, node) => {
        if (node.anchor) anchors.set(node.anchor, node);
        if (Yaml.isScalar(node) && typeof node.value === "string")
          node.value = node.value.replaceAll(OPEN, "{").replaceAll(CLOSE, "}");
      },
      Alias: (_, node) => {
        const target = anchors.get(node.source);
        if (target) this.#aliasedNodes.set(node, target);
        else faults.push(this.#faultAt(node.range![0], "a value that starts with * needs quotes, or an anchor above"));
      },
    });
    return faults;
  }

  /** A message if the line holds something left over from copying a web page: a Markdown fence or a no-break space. */
  #pasteError(offset: number): string | undefined {
    const line = this.#text.split("\n")[this.#lines.linePos(offset).line - 1] ?? "";
    if (line.startsWith("```")) return "this is a Markdown fence: remove it";
    return line.includes("\u00A0") ? "the line holds a no-break space: use plain spaces" : undefined;
  }

  #faultAt(offset: number, message: string): Fault {
    return { path: [], message, line: this.#lines.linePos(offset).line };
  }

  /**
   * Looks up a key path in the YAML document. `offset` is the position in the text of the deepest key found, and `node`
   * is set only if the whole path exists.
   */
  #find(path: Path): { node?: unknown; offset?: number } {
    let node: unknown = this.#document.contents;
    let offset: number | undefined;
    for (const step of path) {
      const child = this.#child(node, step);
      if (!child) return { offset };
      node = child.value;
      offset = (child.key as Yaml.Node | null)?.range?.[0] ?? offset;
    }
    return { node: this.#resolved(node), offset };
  }

  #child(parent: unknown, step: PropertyKey): { key: unknown; value: unknown } | undefined {
    const { isMap, isScalar, isSeq } = Yaml;
    const node = this.#resolved(parent);
    if (isSeq(node)) return { key: node.items[step as number], value: node.items[step as number] };
    if (!isMap(node)) return undefined;
    const named = (name: PropertyKey): Yaml.Pair | undefined =>
      node.items.findLast(({ key }) => isScalar(key) && key.source === name);
    const merged = named("<<")?.value;
    const sources = isSeq(merged) ? merged.items : merged ? [merged] : [];
    return named(step) ?? sources.map((source) => this.#child(source, step)).find(Boolean);
  }

  #resolved(node: unknown): unknown {
    return Yaml.isAlias(node) ? this.#aliasedNodes.get(node) : node;
  }
}
