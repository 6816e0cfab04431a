/** Gets the operator's answers for `init`, from flags or from questions on the terminal. */
import { createInterface, type Interface } from "node:readline";
import { Writable } from "node:stream";
import { GatewayError, toProblem } from "../../model/errors.js";
import { printable } from "../../model/remote-text.js";
import { readText } from "../../schema/files.js";

/** The command-line flags by name. The value of a repeatable flag is a list. */
export type Flags = Record<string, string | string[] | boolean | undefined>;

interface Question {
  /** The answer if the operator gives none. */
  readonly fallback?: string;
  /**
   * The answer is a secret, so it is not shown while it is typed. If it is given as a flag, the value `@FILE` reads it
   * from that file.
   */
  readonly secret?: boolean;
}

export function say(text: string): void {
  console.log(text.split("\n").map(printable).join("\n"));
}

export function initFailed(message: string, hint?: string): GatewayError {
  return new GatewayError("INIT_FAILED", { message, hint });
}

export class Answers {
  readonly #flags: Flags;
  readonly #terminal: { readline: Interface; lines: AsyncIterator<string> } | undefined;
  #isHidden = false;
  #isClosed = false;

  /** @param mayAsk Whether to ask on the terminal for values that no flag gives. */
  constructor(flags: Flags, mayAsk: boolean) {
    this.#flags = { ...flags };
    if (!mayAsk) return;
    // readline echoes typed characters to its output stream, so this stream drops them while the operator types a
    // secret.
    const output = new Writable({
      write: (chunk: Buffer, _, done) => {
        if (!this.#isHidden) process.stdout.write(chunk);
        done();
      },
    });
    const readline = createInterface({ input: process.stdin, output, terminal: true, historySize: 0 });
    // readline takes over the terminal, so Ctrl-C no longer sends a signal by itself.
    readline.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
    readline.on("close", () => (this.#isClosed = true));
    this.#terminal = { readline, lines: readline[Symbol.asyncIterator]() };
  }

  has(flag: string): boolean {
    return this.#flags[flag] !== undefined;
  }

  /**
   * Returns the flag's value, or else the operator's answer to the question, or else the fallback. A flag is used only
   * once, so a retry asks on the terminal.
   */
  async get(flag: string, question: string, { fallback = "", secret = false }: Question = {}): Promise<string> {
    const given = this.#flags[flag];
    delete this.#flags[flag];
    if (given === undefined)
      return (await this.#ask(`${question}${fallback && ` [${fallback}]`}: `, secret)) || fallback;
    const value = [given].flat().join(" ");
    // The error does not name the file, since the value may be a password that happens to start with @.
    return secret && value.startsWith("@")
      ? readText(value.slice(1), "the file named after @").trim()
      : value || fallback;
  }

  /**
   * Runs a step that asks for a setting and tests it. If the step fails on a terminal, prints the cause and runs the
   * step again. Without a terminal, throws.
   */
  async untilItWorks<Result>(step: () => Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        return await step();
      } catch (error) {
        if (error instanceof Cancelled) throw initFailed("cancelled, and nothing was written");
        const { code, message: full, hint } = toProblem(error);
        // Removes a leading key path such as `notify[0].` from a validation error, because it refers to a file that the
        // operator has not seen.
        const message = full.replace(/^\w+\[0\]\./, "");
        const advice = code === "UNEXPECTED" ? undefined : hint;
        if (!this.#terminal) throw initFailed(`${printable(message)}. Nothing was written.`, advice);
        say(`That does not work: ${message}${advice ? `\n  ${advice}` : ""}`);
      }
    }
  }

  close(): void {
    this.#terminal?.readline.close();
  }

  async #ask(prompt: string, secret: boolean): Promise<string> {
    if (!this.#terminal) return "";
    if (this.#isClosed) throw new Cancelled();
    this.#terminal.readline.setPrompt(prompt);
    this.#terminal.readline.prompt();
    this.#isHidden = secret;
    const line = await this.#terminal.lines.next();
    this.#isHidden = false;
    if (secret || line.done) say("");
    if (line.done) throw new Cancelled();
    return line.value.trim();
  }
}

/** The operator pressed Ctrl-D. */
class Cancelled extends Error {}
