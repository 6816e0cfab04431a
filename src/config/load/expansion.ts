/** `${VAR}`, `${VAR:-default}` and `${file:PATH}` within one value. What they bring in is never looked at again. */
import { BadValue } from "../../schema/faults.js";
import { readText, resolvePath } from "../../schema/files.js";
import { Secret } from "../../schema/secret.js";

/** An escape, a reference (which may hold others, one deep), or the start of one that is never closed. */
const TOKEN = /\$\$\{|\$\{((?:[^{}]|\{[^{}]*\})*)\}|\$\{/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;
const ESCAPE_HINT = "for the characters themselves, write $${";

interface FilePart {
  path: string;
  text: string;
}

/** Text that expands to `literal`. */
export function escaped(literal: string): string {
  return literal.replaceAll("${", () => "$${");
}

/** An escape, or the start of a reference to a group of a pattern: a number, or a name with a small letter. */
const GROUP = /\$\$\{|\$\{(?=\d+\}|[A-Z\d_]*[a-z]\w*\})/g;

/** In a rule that is pasted from Prometheus, `${1}` and `${name}` are groups, while `${NAME}` stays a variable. */
export function withGroupsEscaped(template: string): string {
  return template.replace(GROUP, (found) => (found === "$${" ? found : `$${found}`));
}

export class Expansion {
  readonly #parts: (string | FilePart)[] = [];

  /** @param directory Where relative paths start. */
  constructor(
    value: string,
    private readonly directory: string,
  ) {
    this.#add(value);
  }

  get text(): string {
    return this.#parts.map((part) => (typeof part === "string" ? part : part.text)).join("");
  }

  /** A secret that follows its files. One that is missing or empty in the middle of a rotation keeps its last text. */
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
      // In the middle of a value, a name that does not look like a variable's may be a piece of a password.
      const subject = isWholeValue || name === name.toUpperCase() ? `the variable ${name}` : "a variable in it";
      throw new BadValue(
        `${subject} is ${found === "" ? "empty" : "not set"}: set it, or give a default as in \${VAR:-default}; ${ESCAPE_HINT}`,
      );
    }
    this.#parts.push(found);
  }
}

/** Editors and `echo` end a file with a line break, which is no part of the value. */
function readValue(path: string): string {
  const text = readText(path).replace(/(?:\r?\n){1,8}$/, "");
  if (text === "") throw new BadValue(`${path} is empty`);
  return text;
}
