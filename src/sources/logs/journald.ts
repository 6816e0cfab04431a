import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import * as z from "zod";
import { errorCode, GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { quoted } from "../../model/remote-text.js";
import type { Input, Sink } from "./input.js";
import { Lines } from "./lines.js";
import { SEVERITY_OF_PRIORITY } from "./severity.js";

/**
 * The saved position. There is no cursor until the unit has an entry. Until then `sinceMs` excludes old entries that
 * become visible later.
 */
const position = z.object({ unit: z.string(), cursor: z.string().optional(), sinceMs: z.number().optional() });

/** One entry of `journalctl`'s JSON output. A field that is not plain text comes as a list of bytes. */
const entry = z.object({
  __CURSOR: z.string(),
  __REALTIME_TIMESTAMP: z.string(),
  PRIORITY: z.unknown().optional(),
  MESSAGE: z.union([z.string(), z.array(z.number()).transform((bytes) => Buffer.from(bytes).toString())]).default(""),
});

/**
 * A JSON entry may be this many times longer than its message, since a byte can take four characters and there are
 * other fields.
 */
const JSON_GROWTH = 5;
const LOOKUP_TIMEOUT_MS = 10_000;
/** The most of `journalctl`'s standard error that is kept. Messages quote far less. */
const MAX_STDERR_LENGTH = 16_384;
const HINT = "check logs.journald, install journalctl, and put the gateway's user in the group systemd-journal";

/** Follows a systemd unit's journal by running `journalctl`. */
export class JournaldInput implements Input {
  position: z.output<typeof position> | undefined;
  #child: ChildProcess | undefined;
  #following: Promise<void> | undefined;
  #fault: GatewayError | undefined;
  /** What `journalctl` wrote to standard error, such as that it may not see the system's journal. */
  #stderr = "";

  /** @param location The options that tell `journalctl` where the journal is. */
  constructor(
    private readonly unit: string,
    private readonly location: readonly string[],
    private readonly sink: Sink,
    saved: unknown,
  ) {
    const { data } = position.safeParse(saved);
    this.position = data?.unit === unit ? data : undefined;
  }

  /** On the first start, reading begins after the unit's last entry. */
  async open(): Promise<void> {
    if (this.position) return;
    try {
      const args = this.#arguments("--lines=1", "--output-fields=PRIORITY");
      const sinceMs = Date.now();
      const { stdout } = await promisify(execFile)("journalctl", args, { timeout: LOOKUP_TIMEOUT_MS });
      const start = stdout.trim() ? { cursor: entry.parse(JSON.parse(stdout)).__CURSOR } : { sinceMs };
      this.position = { unit: this.unit, ...start };
      this.#fault = undefined;
    } catch (error) {
      this.#fault = this.#failure(error, z.object({ stderr: z.string() }).safeParse(error).data?.stderr);
    }
  }

  async check(): Promise<Problem[]> {
    await this.open();
    const fault = this.#fault;
    if (this.position && !this.#following) {
      this.#fault = undefined;
      this.#following = this.#follow().finally(() => (this.#following = undefined));
    }
    if (fault) throw fault;
    if (this.position?.cursor !== undefined) return [];
    const message = `the journal shows no entry of the unit ${this.unit} ${quoted(this.#stderr)}`.trim();
    return [{ code: "JOURNAL_EMPTY", message, hint: HINT }];
  }

  async close(): Promise<void> {
    this.#child?.kill("SIGKILL");
    await this.#following;
  }

  #arguments(...more: string[]): string[] {
    return [...this.location, `--unit=${this.unit}`, "--output=json", "--all", ...more];
  }

  /** Runs `journalctl --follow` until it exits. The promise never rejects. */
  async #follow(): Promise<void> {
    // --after-cursor is not used, since it skips an entry when the cursor's own entry has been deleted. --merge
    // includes earlier boots.
    const { cursor, sinceMs = 0 } = this.position!;
    const start = cursor === undefined ? `--since=@${Math.floor(sinceMs / 1000)}` : `--cursor=${cursor}`;
    const args = ["--follow", "--no-tail", "--merge", "--output-fields=MESSAGE,PRIORITY"];
    const child = spawn("journalctl", this.#arguments(...args, start), {
      stdio: ["ignore", "pipe", "pipe"],
    });
    this.#child = child;
    this.#stderr = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(0, MAX_STDERR_LENGTH);
    });
    const read = async (): Promise<void> => {
      const lines = new Lines(this.sink.maxLineBytes * JSON_GROWTH + 1024, (json) => this.#take(json));
      for await (const chunk of child.stdout) {
        lines.push(chunk as Buffer);
        await this.sink.drained();
      }
    };
    try {
      const [[status, signal]] = await Promise.all([once(child, "close") as Promise<unknown[]>, read()]);
      this.#fault = this.#failure(`it ended with ${String(status ?? signal)}`, this.#stderr);
    } catch (error) {
      child.kill("SIGKILL");
      this.#fault = this.#failure(error);
    }
  }

  #take(json: string): void {
    let fields: z.output<typeof entry>;
    try {
      fields = entry.parse(JSON.parse(json));
    } catch {
      return this.sink.overflow("unreadable");
    }
    if (fields.__CURSOR === this.position!.cursor) return;
    this.position = { unit: this.unit, cursor: fields.__CURSOR };
    if (fields.MESSAGE.length > this.sink.maxLineBytes) this.sink.overflow("line_size");
    this.sink.take(fields.MESSAGE.slice(0, this.sink.maxLineBytes), {
      severity: SEVERITY_OF_PRIORITY[Number(fields.PRIORITY)],
      time: Number(fields.__REALTIME_TIMESTAMP) / 1000,
    });
  }

  #failure(cause: unknown, said = ""): GatewayError {
    const why = errorCode(cause) === "ENOENT" ? "it is not installed" : said.trim() || toProblem(cause).message;
    return new GatewayError("JOURNAL_UNREADABLE", {
      message: `journalctl cannot follow the unit ${this.unit}: ${quoted(why)}`,
      hint: HINT,
      cause,
    });
  }
}
