import type { Overrule } from "../../catalog/events.js";
import type { Labels } from "../../model/metric.js";
import type { Envelope, Message } from "./input.js";

/** What one log line means: the event to count, and any lasting condition, such as an alarm, that it starts or ends. */
export interface Match {
  readonly event?: string;
  /**
   * The event to count in place of `event` if a client may have forged the line, by putting a line feed in its name.
   */
  readonly unconfirmed?: string;
  /**
   * The lasting condition, such as an alarm, that the line starts (`sets`) or ends (`clears`). A condition is named
   * after the event that starts it.
   */
  readonly sets?: string;
  readonly clears?: string;
  /**
   * Like `clears`, for a line that the broker also logs about healthy objects. The line ends the condition only if it
   * currently holds, and otherwise creates no series.
   */
  readonly ends?: string;
  /**
   * The labels of the object that the condition is about, such as a queue. The condition is tracked separately for each
   * object.
   */
  readonly subject?: Labels;
}

/** A rule that recognizes one kind of log line by its wording. */
export interface EventRule extends Omit<Match, "subject"> {
  /**
   * The pattern, anchored at the start of the message because a client may choose what follows. Its named groups become
   * the `subject` labels.
   */
  readonly message: RegExp;
  /** If this is set, the rule applies only to the continuation lines of an entry whose first line matches it. */
  readonly under?: RegExp;
  readonly meaning: string;
}

/** Text that a client chooses, such as a user name, and that the broker logs without escaping line feeds. */
export interface ClientText {
  /** Matches a log line in which the client's text, such as a user name with line feeds in it, may end. */
  readonly end: RegExp;
  /** The most characters between the line in which the text starts and the line in which it ends. */
  readonly longest: number;
}

export interface ParsedLine extends Pick<Envelope, "severity" | "time"> {
  /** Whether the line continues the previous entry, as the lines of a stack trace do. */
  readonly continues: boolean;
  /** The text to forward as a log record. */
  readonly text: string;
  readonly match?: Match;
  /**
   * A second recognized event in the same line. It occurs when the broker is configured to write a multi-line entry on
   * one line.
   */
  readonly laterMatch?: Match;
  /** Whether the line is in none of this broker's log formats. */
  readonly isForeign?: boolean;
  /** Set if text that a client chose starts in this line. */
  readonly opens?: ClientText;
}

/** The parser for one kind of broker's log. It may keep state between lines. */
export interface Dialect {
  /** The events whose counters are exported at 0 before they first happen. */
  readonly events: readonly string[];
  readonly overrule: Overrule;
  /** Extracts the message from a line in the broker's JSON log format. Returns `undefined` for any other line. */
  unwrap?(text: string, outer: Envelope | undefined): Message | undefined;
  /** @param isLater The line is not the first one of its syslog or journald message. */
  parse(line: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine;
}

export function eventsOf(rules: readonly EventRule[]): string[] {
  return [...new Set(rules.flatMap(({ event, unconfirmed }) => [event ?? [], unconfirmed ?? []].flat()))];
}

/**
 * Returns a function that finds the first entry whose pattern matches a message. Most messages match none, so one
 * combined pattern is tried first.
 */
export function finderOf<Entry extends { readonly message: RegExp }>(
  table: readonly Entry[],
): (message: string) => Entry | undefined {
  const sources = table.map(({ message }) => message.source.slice(1).replace(/\(\?<\w+>/g, "(?:"));
  const any = new RegExp(`^(?:${sources.join("|")})`, "s");
  return (text) => (any.test(text) ? table.find(({ message }) => message.test(text)) : undefined);
}

export function matcherOf(rules: readonly EventRule[]): (message: string) => Match | undefined {
  const find = finderOf(rules);
  return (message) => {
    const rule = find(message);
    const groups = rule?.message.exec(message)?.groups;
    return groups ? { ...rule, subject: { ...groups } } : rule;
  };
}

/** The fields of a line that is a JSON object. */
export function jsonObject(line: string): Record<string, unknown> | undefined {
  if (!line.startsWith('{"')) return undefined;
  try {
    return JSON.parse(line) as Record<string, unknown>;
  } catch {
    return undefined;
  }
}

/** The text fields of a line that is a JSON object. */
export function jsonFields(line: string): Partial<Record<string, string>> | undefined {
  const object = jsonObject(line);
  const isText = (entry: [string, unknown]): entry is [string, string] => typeof entry[1] === "string";
  return object && Object.fromEntries(Object.entries(object).filter(isText));
}
