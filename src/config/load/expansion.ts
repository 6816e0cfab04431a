/** Expands `${VAR}`, `${VAR:-default}` and `${file:PATH}` in one value. The inserted text is not expanded again. */
import { BadValue } from "../../schema/faults.js";
import { readText, resolvePath } from "../../schema/files.js";
import { Secret } from "../../schema/secret.js";

/**
 * Matches the escape `$${`, a reference such as `${VAR}` (with at most one level of nested references), or a `${` that
 * is never closed.
 */
const TOKEN = /\$\$\{|\$\{((?:[^{}]|\{[^{}]*\})*)\}|\$\{/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;
const ESCAPE_HINT = "for the characters themselves, write $${";

interface FilePart {
  path: string;
  text: string;
}

/** Escapes every `${` in `literal`, so that expansion leaves the text unchanged. */
export function escaped(literal: string): string {
  return literal.replaceAll("${", () => "$${");
}

/**
 * Matches the escape `$${`, or the `${` that starts a capture group reference: a number, or a name with a lower-case
 * letter.
 */
const GROUP = /\$\$\{|\$\{(?=\d+\}|[A-Z\d_]*[a-z]\w*\})/g;

/**
 * Escapes `${1}` and `${name}` in a relabel rule, where Prometheus uses them for capture groups. `${NAME}` stays a
 * variable.
 */
export function withGroupsEscaped(template: string): string {
  return template.replace(GROUP, (found) => (found === "$${" ? found : `$${found}`));
}

export class Expansion {
  readonly #parts: (string | FilePart)[] = [];

  /** @param directory The directory against which a relative `${file:PATH}` is resolved. */
  constructor(
    value: string,
    private readonly directory: string,
  ) {
    this.#add(value);
  }

  get text(): string {
    return this.#parts.map((part) => (typeof part === "string" ? part : part.text)).join("");
  }

  /**
   * Returns the expanded value as a Secret that rereads each `${file:PATH}` at every use. While a file is missing or
   * empty, as during rotation, its last content is used.
   */
  toSecret(): Secret {
    const files = this.#parts.filter((part) => typeof part !== "string");
    const read = (): string => {
      for (const file of files) {
        try {
          file.text = readValue(file.path);
        } catch (error) {
          if (!(error instanceof BadValue)) throw error;
        }
      }
      return this.text;
    };
    return new Secret(
      read,
      files.map(({ path }) => path),
    );
  }

  #add(value: string): void {
    let at = 0;
    for (const { 0: token, 1: inside = "", index } of value.matchAll(TOKEN)) {
      this.#parts.push(value.slice(at, index));
      at = index + token.length;
      if (token === "$${") this.#parts.push("${");
      else if (inside.startsWith("file:")) this.#addFile(inside.slice("file:".length));
      else this.#addVariable(inside, token === value);
    }
    this.#parts.push(value.slice(at));
  }

  #addFile(written: string): void {
    const path = resolvePath(this.directory, new Expansion(written.trim(), this.directory).text);
    this.#parts.push({ path, text: readValue(path) });
  }

  #addVariable(inside: string, isWholeValue: boolean): void {
    const [, name, fallback] = VARIABLE.exec(inside) ?? [];
    if (name === undefined)
      throw new BadValue(`has a \${ that starts none of \${VAR}, \${VAR:-default} and \${file:PATH}; ${ESCAPE_HINT}`);
    const found = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
    if (!found && fallback !== undefined) return this.#add(fallback);
    if (found === undefined || (found === "" && isWholeValue)) {
      // A password may contain `${abc}` by chance, so a lower-case name inside a longer value is not printed.
      const subject = isWholeValue || name === name.toUpperCase() ? `the variable ${name}` : "a variable in it";
      throw new BadValue(
        `${subject} is ${found === "" ? "empty" : "not set"}: set it, or give a default as in \${VAR:-default}; ${ESCAPE_HINT}`,
      );
    }
    this.#parts.push(found);
  }
}

/** Reads a file without the trailing line breaks that editors and `echo` add. */
function readValue(path: string): string {
  const text = readText(path).replace(/(?:\r?\n){1,8}$/, "");
  if (text === "") throw new BadValue(`${path} is empty`);
  return text;
}
