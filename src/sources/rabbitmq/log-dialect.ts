import { eventsOf, jsonObject, matcherOf, type Dialect, type Match, type ParsedLine } from "../logs/dialect.js";
import type { Envelope, Message } from "../logs/input.js";
import { severityOfWord } from "../logs/severity.js";
import { rabbitmqEvents, rabbitmqOverrule } from "./log-events.js";

/**
 * Matches a time in any of RabbitMQ's `time_format`s: a date and a time, or the seconds or microseconds since the
 * epoch.
 */
const TIME = /^(?:\d{4}-\d\d-\d\d[ T]\S+|\d{10}(?:\.\d{1,6})?|\d{16})$/;
/**
 * Matches the time, level and Erlang process id that start a line. RabbitMQ repeats them on every line of an entry, so
 * a client cannot forge a new entry.
 */
const PREFIX = new RegExp(`^(${TIME.source.slice(1, -1)}) \\[([A-Za-z]+) ?\\] <[\\d.]+>(?: |$)`);
/** Matches a timestamp with microseconds, which is precise enough that two log entries never share it. */
const MICROSECONDS = /\.\d{6}|^\d{16}/;
/** The console's banner ends without a line feed, and the next entry shares its line. */
const BANNER = /^ *Starting broker\.\.\./;
const ESCAPE = "\u001b";
const COLOUR = new RegExp(`${ESCAPE}\\[[\\d;]{0,32}m`, "g");
const firstMatch = matcherOf(rabbitmqEvents.filter(({ under }) => !under));
const LATER_LINE_RULES = rabbitmqEvents.filter(({ under }) => under);
/**
 * Matches the syslog header of an Erlang process that has no registered name. Connection and channel processes have
 * none, whereas the broker's memory and disk monitors do.
 */
const UNNAMED_PROCESS = /> - ?$/;
/** Matches a line about a client. The following lines of its entry may contain text that the client chose. */
const ABOUT_CLIENT = /\b(?:connection|channel|client|consumer|user|queue|exchange|vhost|crash|terminating|HTTP)\b/i;
const HTTP_DENIAL = "HTTP access denied: ";
/** The text that stands between an entry's first and second line when `single_line` has joined them. */
const SEPARATOR = ":, ";
const ALARM = /^(\w+ resource limit alarm set on node [^\s,]+), [, *]*, (\*\*\* Publishers .*)/;
/** Matches a line that gives the name which a client chose for its connection, after the connection's two addresses. */
const NAMED_CONNECTION = /^[^(]*\(\S+ -> \S+ - /;

export class RabbitmqDialect implements Dialect {
  readonly events = eventsOf(rabbitmqEvents);
  readonly overrule = rabbitmqOverrule;
  /** The prefix that the lines of the current entry start with. */
  #prefix: string | undefined;
  /** The first line of the current entry that is not empty. */
  #firstLine = "";
  /**
   * Whether a line after the first of the current log entry has matched an event rule. At most one such line in an
   * entry is counted.
   */
  #hasLaterMatch = false;
  /** Whether any log line with the current timestamp, level and process id was about a client. */
  #isAboutClient = false;

  /**
   * Reads a line of the JSON log format. `field_map` can rename every field, so the fields are recognised by their
   * values.
   */
  unwrap(text: string): Message | undefined {
    const fields = jsonObject(undecorated(text));
    if (!fields) return undefined;
    const values = Object.values(fields).flatMap((value) => (typeof value === "object" ? [] : `${value as string}`));
    const time = values.find((value) => TIME.test(value));
    const severity = values.map(severityOfWord).find((found) => found !== undefined);
    const message = fields.msg ?? values.find((value) => value !== time && value.includes(" "));
    return typeof message === "string" ? { message, severity, time } : undefined;
  }

  parse(decorated: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine {
    const line = undecorated(decorated);
    const [prefix, time = envelope?.time, level] = (isLater ? null : PREFIX.exec(line)) ?? [];
    const message = prefix === undefined ? line : line.slice(prefix.length);
    const continues = isLater || this.#continues(prefix?.trimEnd(), envelope, message, String(time));
    if (!continues) {
      this.#firstLine = "";
      this.#hasLaterMatch = false;
    }
    const severity = severityOfWord(level) ?? envelope?.severity;
    const isForeign = prefix === undefined && !envelope;
    const parsed = { continues, text: continues ? message : line, severity, time, isForeign };
    if (this.#firstLine !== "") return { ...parsed, match: this.#laterMatch(message) };
    // A line that has neither RabbitMQ's timestamp prefix nor a syslog or journal header, such as the startup banner,
    // does not start a log entry.
    if (isForeign) return parsed;
    const [first, later] = splitEntry(message);
    this.#firstLine = first;
    const match = firstMatch(message);
    return { ...parsed, match, laterMatch: later === undefined ? undefined : this.#laterMatch(later) };
  }

  #continues(prefix: string | undefined, envelope: Envelope | undefined, message: string, time: string): boolean {
    if (prefix === undefined && !envelope) return true;
    const before = this.#prefix;
    const header = (this.#prefix = prefix ?? envelope?.header);
    const isSame = header !== undefined && header === before;
    if (header === undefined || MICROSECONDS.test(time)) return isSame;
    // Without microseconds in the timestamp, separate log entries can have the same prefix: the memory or disk monitor
    // may write several entries at once, and a connection or an HTTP request may write two.
    const wasAboutClient = isSame && this.#isAboutClient;
    this.#isAboutClient = wasAboutClient || ABOUT_CLIENT.test(message);
    if (!isSame) return false;
    if (prefix === undefined)
      return UNNAMED_PROCESS.test(header) ? !message.startsWith(HTTP_DENIAL) : message[0] === "*";
    if (!this.#hasLaterMatch && LATER_LINE_RULES.some(({ under }) => under!.test(message))) return false;
    return wasAboutClient ? !message.startsWith(HTTP_DENIAL) : !firstMatch(message);
  }

  #laterMatch(message: string): Match | undefined {
    if (this.#hasLaterMatch) return undefined;
    const rule = LATER_LINE_RULES.find((later) => later.under!.test(this.#firstLine) && later.message.test(message));
    this.#hasLaterMatch = rule !== undefined;
    const groups = rule?.message.exec(message)?.groups;
    return groups?.user === undefined ? rule : { ...rule, subject: { user: groups.user } };
  }
}

function undecorated(line: string): string {
  const bare = line[0] === " " ? line.replace(BANNER, "") || line : line;
  return bare[0] === ESCAPE ? bare.replace(COLOUR, "") : bare;
}

/**
 * Splits a multi-line log entry that RabbitMQ's `single_line` option has joined with commas. Returns the entry's first
 * line, and the later line that event rules can match.
 */
function splitEntry(message: string): [first: string, later?: string] {
  const alarm = ALARM.exec(message);
  if (alarm) return [alarm[1]!, alarm[2]];
  const at = message.indexOf(SEPARATOR);
  // A client can put the separator into its connection's name. If there are two separators, the entry is therefore not
  // split.
  if (at < 0 || (message.includes(SEPARATOR, at + 1) && NAMED_CONNECTION.test(message))) return [message];
  return [message.slice(0, at + 1), message.slice(at + SEPARATOR.length)];
}
