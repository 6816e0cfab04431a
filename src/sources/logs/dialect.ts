import type { Overrule } from "../../catalog/events.js";
import type { Labels } from "../../model/metric.js";
import type { Envelope, Message } from "./input.js";

/** What one line means. */
export interface Match {
  readonly event?: string;
  /** The event to count in its place when the line may be part of a client's name. */
  readonly unconfirmed?: string;
  /** The state that the line raises or ends, named after the event that raises it. */
  readonly sets?: string;
  readonly clears?: string;
  /** Like `clears`, for a line that is written of healthy subjects too: it ends only a state that is known. */
  readonly ends?: string;
  /** What the state is of, such as a queue. Each subject has a state of its own. */
  readonly subject?: Labels;
}

/** One kind of line, in a log that is told by its wording. */
export interface EventRule extends Omit<Match, "subject"> {
  /** Anchored at the start of the message, since what follows may come from a client. Named groups are the subject. */
  readonly message: RegExp;
  /** Makes it a rule for the later lines of an entry whose first line matches this. */
  readonly under?: RegExp;
  readonly meaning: string;
}

/** Text that a client chooses and the broker logs as it came, line feeds and all. */
export interface ClientText {
  /** Matches a line in which the text may end. */
  readonly end: RegExp;
  /** The most characters from the line that it starts in to the line that it ends in. */
  readonly longest: number;
}

export interface ParsedLine extends Pick<Envelope, "severity" | "time"> {
  /** It belongs to the entry before it, as the lines of a stack trace do. */
  readonly continues: boolean;
  /** What to forward. */
  readonly text: string;
  readonly match?: Match;
  /** A second meaning, where a whole entry is written on one line. */
  readonly laterMatch?: Match;
  /** It has none of the marks of this broker's lines. */
  readonly isForeign?: boolean;
  /** The text of a client's that starts in this line. */
  readonly opens?: ClientText;
}

/** How one kind of broker writes its log. It may remember the lines before. */
export interface Dialect {
  /** The events that are reported before they have happened. */
  readonly events: readonly string[];
  readonly overrule: Overrule;
  /** Takes a message out of its JSON form, if it is in that form. */
  unwrap?(text: string, outer: Envelope | undefined): Message | undefined;
  /** @param isLater The line is not the first of its envelope's message. */
  parse(line: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine;
}

export function eventsOf(rules: readonly EventRule[]): string[] {
  return [...new Set(rules.flatMap(({ event, unconfirmed }) => [event ?? [], unconfirmed ?? []].flat()))];
}

/** Finds the first entry whose anchored pattern matches. Most messages match none, which one joint pattern tells. */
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
