import type { EventRule, Verdict } from "../../catalog/events.js";
import type { Labels } from "../../model/metric.js";
import type { Envelope, Message } from "./input.js";

/** What one line means. */
export interface Match {
  readonly event?: string;
  readonly sets?: string;
  readonly clears?: string;
  /** What the state is of, such as a queue. */
  readonly subject?: Labels;
}

export interface ParsedLine extends Pick<Envelope, "severity" | "time"> {
  /** It belongs to the entry before it, as the lines of a stack trace do. */
  readonly continues: boolean;
  /** What to forward. */
  readonly text: string;
  readonly match?: Match;
}

/** How one kind of broker writes its log. It may remember the lines before. */
export interface Dialect {
  /** The events that are reported before they have happened. */
  readonly events: readonly string[];
  readonly verdict: Verdict;
  /** Takes a message out of its JSON form, if it is in that form. */
  unwrap?(text: string, outer: Envelope | undefined): Message | undefined;
  /** @param isLater The line is not the first of its envelope's message. */
  parse(line: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine;
}

export function eventsOf(rules: readonly EventRule[]): string[] {
  return rules.flatMap(({ event }) => event ?? []);
}

export function firstMatch(rules: readonly EventRule[], message: string): Match | undefined {
  for (const rule of rules) {
    const found = rule.message.exec(message);
    if (found) return found[1] === undefined ? rule : { ...rule, subject: { peer: found[1] } };
  }
  return undefined;
}

/** The text fields of a line that is a JSON object. */
export function jsonFields(line: string): Partial<Record<string, string>> | undefined {
  if (!line.startsWith('{"')) return undefined;
  try {
    const entries = Object.entries(JSON.parse(line) as object);
    return Object.fromEntries(entries.filter((entry): entry is [string, string] => typeof entry[1] === "string"));
  } catch {
    return undefined;
  }
}
