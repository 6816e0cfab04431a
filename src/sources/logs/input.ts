/**
 * The interfaces between a log input (a file, journald or syslog), which reads lines, and the code that recognizes
 * events in those lines.
 */
import type { Problem } from "../../model/errors.js";
import type { Overflow } from "../../catalog/events.js";

/** What journald or a syslog header says about a message. */
export interface Envelope {
  severity?: number;
  facility?: number;
  /**
   * Milliseconds since the epoch, or text that is parsed only when needed. The text is a date with a time and zone, or
   * seconds or microseconds since the epoch.
   */
  time?: number | string;
  /**
   * The unparsed syslog header. When the lines of one entry are sent as separate messages, they all have the same
   * header.
   */
  header?: string;
}

export interface Message extends Envelope {
  message: string;
}

export interface Sink {
  readonly maxLineBytes: number;
  /** Takes a line of a file, or a message of one or more lines with its envelope. */
  take(text: string, envelope?: Envelope): void;
  overflow(reason: Overflow, count?: number): void;
  /**
   * Resolves when the exporters have taken what was read so far. An input that waits for this before reading on loses
   * no line.
   */
  drained(): Promise<void>;
}

export interface Input {
  /** Decides where reading will start, or begins to listen. It never rejects, and `check` reports any failure. */
  open(): Promise<void>;
  /** Reads new lines, for an input that has to be polled. It is called every second, and never rejects. */
  poll?(): Promise<void>;
  /** Called for each collection. It tries to reopen a failed input, throws if that fails, and returns any warnings. */
  check(): Promise<Problem[]>;
  /**
   * The position in the log just after the last line that was passed on, which is saved as JSON. An input that cannot
   * resume, such as syslog, has no position.
   */
  readonly position?: unknown;
  close(): Promise<void>;
}
