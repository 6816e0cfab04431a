import { stripVTControlCharacters } from "node:util";
import { rabbitmqEvents, rabbitmqVerdict } from "./log-events.js";
import { eventsOf, firstMatch, jsonFields, type Dialect, type Match, type ParsedLine } from "../logs/dialect.js";
import type { Envelope, Message } from "../logs/input.js";
import { severityOfWord } from "../logs/severity.js";

/** Time, level and Erlang process. Every line of an entry repeats it, so a client cannot start an entry of its own. */
const PREFIX = /^(\d{4}-\d\d-\d\d[ T]\S+) \[([a-z]+)\] <[\d.]+>(?: |$)/;
const FIRST_LINE_RULES = rabbitmqEvents.filter(({ under }) => !under);
const LATER_LINE_RULES = rabbitmqEvents.filter(({ under }) => under);
/** In a syslog header, a process without a name: a connection or a channel, and none of the broker's monitors. */
const UNNAMED_PROCESS = /> - ?$/;
const ESCAPE = "\u001b";

export class RabbitmqDialect implements Dialect {
  readonly events = eventsOf(rabbitmqEvents);
  readonly verdict = rabbitmqVerdict;
  /** What the lines of the current entry start with. */
  #prefix: string | undefined;
  /** Its first line that is not empty. */
  #firstLine = "";
  /** An entry's later lines give one event at most. */
  #hasLaterMatch = false;

  unwrap(text: string): Message | undefined {
    const { msg, level, time } = jsonFields(text) ?? {};
    return msg === undefined ? undefined : { message: msg, severity: severityOfWord(level), time };
  }

  parse(coloured: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine {
    const line = coloured.startsWith(ESCAPE) ? stripVTControlCharacters(coloured) : coloured;
    const [prefix, time = envelope?.time, level] = (isLater ? null : PREFIX.exec(line)) ?? [];
    const message = prefix === undefined ? line : line.slice(prefix.length);
    const continues = isLater || this.#continues(prefix?.trimEnd(), envelope, message);
    if (!continues) {
      this.#firstLine = "";
      this.#hasLaterMatch = false;
    }
    const severity = severityOfWord(level) ?? envelope?.severity;
    // Text that came with neither prefix nor envelope, such as the banner, is nobody's first line.
    const match = this.#firstLine || (prefix ?? envelope) ? this.#match(message) : undefined;
    return { continues, text: continues ? message : line, severity, time, match };
  }

  #continues(prefix: string | undefined, envelope: Envelope | undefined, message: string): boolean {
    if (prefix === undefined && !envelope) return true;
    const before = this.#prefix;
    const header = (this.#prefix = prefix ?? envelope?.header);
    if (header === undefined || header !== before) return false;
    // Microseconds tell one entry from the next.
    if (prefix !== undefined || /\.\d{6}/.test(String(envelope?.time))) return true;
    // RFC 3164 has only seconds, within which a monitor may write several entries, and an HTTP request two.
    return UNNAMED_PROCESS.test(header) ? !message.startsWith("HTTP access denied: ") : message.startsWith("*");
  }

  #match(message: string): Match | undefined {
    if (this.#firstLine === "") return firstMatch(FIRST_LINE_RULES, (this.#firstLine = message));
    if (this.#hasLaterMatch) return undefined;
    const rule = LATER_LINE_RULES.find((later) => later.under!.test(this.#firstLine) && later.message.test(message));
    this.#hasLaterMatch = rule !== undefined;
    return rule;
  }
}
