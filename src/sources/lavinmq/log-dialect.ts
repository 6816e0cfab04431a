import { lavinmqEvents, lavinmqVerdict } from "./log-events.js";
import { eventsOf, firstMatch, type Dialect, type ParsedLine } from "../logs/dialect.js";
import type { Envelope } from "../logs/input.js";
import { SEVERITY_OF_PRIORITY, severityOfWord } from "../logs/severity.js";

/**
 * Time and level, or under systemd a priority, which journald takes off. Then the source, and metadata in brackets
 * whose values are quoted and escaped. The message follows.
 */
const HEAD = /^(?:(\d{4}-\d\d-\d\dT\S+) +([A-Z]+) |<([0-7])> | ?)lmq[\w.]*(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])* /;
/** A login's user name is logged as it came, line feeds and all. */
const OPEN_USER_NAME = /^(?:Authentication failure for user|User) "(?!.*"(?: not found)?$)/s;
const END_OF_USER_NAME = /"(?: not found)?$/;
/** LavinMQ refuses a larger login frame. */
const MAX_USER_NAME_LENGTH = 4096;
/** A longer line may have lost its closing quote to a syslog relay, and must not hide the lines after it. */
const UNCUT_LENGTH = 400;

export class LavinmqDialect implements Dialect {
  readonly events = eventsOf(lavinmqEvents);
  readonly verdict = lavinmqVerdict;
  #severity: number | undefined;
  /** While a user name runs on: how much more of it there can be. */
  #userNameLeft = 0;

  parse(line: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine {
    if (this.#userNameLeft > 0) {
      this.#userNameLeft = END_OF_USER_NAME.test(line) ? 0 : this.#userNameLeft - line.length;
      return { continues: true, text: line };
    }
    const [head, time, level, priority] = (isLater ? null : HEAD.exec(line)) ?? [];
    if (head === undefined || !(time ?? priority ?? envelope)) {
      // Each line of a stack trace is a message of its own in the journal, with the priority of the first.
      const continues = isLater || envelope?.severity === this.#severity;
      this.#severity = envelope?.severity;
      return { continues, text: line, severity: envelope?.severity, time: envelope?.time };
    }
    const message = line.slice(head.length);
    const match = firstMatch(lavinmqEvents, message);
    if (line.length < UNCUT_LENGTH && OPEN_USER_NAME.test(message)) this.#userNameLeft = MAX_USER_NAME_LENGTH;
    this.#severity = envelope?.severity;
    const severity = severityOfWord(level) ?? SEVERITY_OF_PRIORITY[Number(priority)] ?? envelope?.severity;
    return { continues: false, text: line, severity, time: time ?? envelope?.time, match };
  }
}
