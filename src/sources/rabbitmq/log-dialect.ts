import { eventsOf, jsonObject, matcherOf, type Dialect, type Match, type ParsedLine } from "../logs/dialect.js";
import type { Envelope, Message } from "../logs/input.js";
import { severityOfWord } from "../logs/severity.js";
import { rabbitmqEvents, rabbitmqOverrule } from "./log-events.js";

/** Every `time_format`: a date and a time, or the seconds or microseconds since the epoch. */
const TIME = /^(?:\d{4}-\d\d-\d\d[ T]\S+|\d{10}(?:\.\d{1,6})?|\d{16})$/;
/** Time, level and Erlang process. Every line of an entry repeats it, so a client cannot start an entry of its own. */
const PREFIX = new RegExp(`^(${TIME.source.slice(1, -1)}) \\[([A-Za-z]+) ?\\] <[\\d.]+>(?: |$)`);
/** Such a time tells one entry from the next. */
const MICROSECONDS = /\.\d{6}|^\d{16}/;
/** The console's banner ends without a line feed, and the next entry shares its line. */
const BANNER = /^ *Starting broker\.\.\./;
const ESCAPE = "\u001b";
const COLOUR = new RegExp(`${ESCAPE}\\[[\\d;]{0,32}m`, "g");
const firstMatch = matcherOf(rabbitmqEvents.filter(({ under }) => !under));
const LATER_LINE_RULES = rabbitmqEvents.filter(({ under }) => under);
/** In a syslog header, a process without a name: a connection or a channel, and none of the broker's monitors. */
const UNNAMED_PROCESS = /> - ?$/;
/** A line after which a client's text may follow. */
const ABOUT_CLIENT = /\b(?:connection|channel|client|consumer|user|queue|exchange|vhost|crash|terminating|HTTP)\b/i;
const HTTP_DENIAL = "HTTP access denied: ";
/** What `single_line` leaves of the end of a first line. */
const JOINT = ":, ";
const ALARM = /^(\w+ resource limit alarm set on node [^\s,]+), [, *]*, (\*\*\* Publishers .*)/;
/** After the two addresses of a connection, the name that its client gave it. */
const NAMED_CONNECTION = /^[^(]*\(\S+ -> \S+ - /;

export class RabbitmqDialect implements Dialect {
  readonly events = eventsOf(rabbitmqEvents);
  readonly overrule = rabbitmqOverrule;
  /** What the lines of the current entry start with. */
  #prefix: string | undefined;
  /** Its first line that is not empty. */
  #firstLine = "";
  /** An entry's later lines give one event at most. */
  #hasLaterMatch = false;
  /** Among the lines with this prefix, one was about a client. */
  #isAboutClient = false;

  /** `field_map` can rename every field, so they are told by their values. */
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
    // Text that came with neither prefix nor envelope, such as the banner, is nobody's first line.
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
    // Within a second or a millisecond, a monitor may write several entries, and a connection or an HTTP request two.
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
    return rule;
  }
}

function undecorated(line: string): string {
  const bare = line[0] === " " ? line.replace(BANNER, "") || line : line;
  return bare[0] === ESCAPE ? bare.replace(COLOUR, "") : bare;
}

/** The first line and the one that matters after it, of an entry that `single_line` has joined with commas. */
function splitEntry(message: string): [first: string, later?: string] {
  const alarm = ALARM.exec(message);
  if (alarm) return [alarm[1]!, alarm[2]];
  const at = message.indexOf(JOINT);
  // A connection's name stands before the true joint and may hold another, so where there are two, neither is believed.
  if (at < 0 || (message.includes(JOINT, at + 1) && NAMED_CONNECTION.test(message))) return [message];
  return [message.slice(0, at + 1), message.slice(at + JOINT.length)];
}
