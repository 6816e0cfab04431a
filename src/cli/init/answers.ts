/** Gets the operator's answers for `init`, from flags or from questions on the terminal. */
import { createInterface, type Interface } from "node:readline";
import { Writable } from "node:stream";
import { GatewayError, toProblem } from "../../model/errors.js";
import { printable } from "../../model/peer-text.js";
import { readText } from "../../schema/files.js";

/** The flags by name. A repeatable flag has a list. */
export type Flags = Record<string, string | string[] | boolean | undefined>;

interface Question {
  /** The answer if the operator gives none. */
  readonly fallback?: string;
  /** The answer is not shown while it is typed. As a flag's value, `@FILE` reads it from a file. */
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

  /** @param mayAsk Whether to ask for what the flags leave out. */
  constructor(flags: Flags, mayAsk: boolean) {
    this.#flags = { ...flags };
    if (!mayAsk) return;
    // readline echoes what is typed to its output, so that output is muted during a secret.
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

  /** The flag's value, or else the answer to the question, or else the fallback. Each flag is used only once. */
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

  /** Runs a step that asks and tests. On a terminal, a step that fails prints the cause and runs again. */
  async untilItWorks<Result>(step: () => Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        return await step();
      } catch (error) {
        if (error instanceof Cancelled) throw initFailed("cancelled, and nothing was written");
        const { code, message: full, hint } = toProblem(error);
        // A validation error starts with a place such as `notify[0].`, in a file that the operator has not seen.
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
