/** What stands between an input, which knows where lines come from, and the code that knows what they say. */
import type { Problem } from "../../model/errors.js";
import type { Overflow } from "../../catalog/events.js";

/** What journald or a syslog header says about a message. */
export interface Envelope {
  severity?: number;
  facility?: number;
  /** Milliseconds since the epoch, or text: a date, a time and a zone, or the epoch's seconds or microseconds.
   It is parsed only if it is needed. */
  time?: number | string;
  /** A syslog header as it came. The lines of one entry that are sent one by one all have the same. */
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
  /** Resolves when the exporters have taken what was read so far. An input that can wait for this loses nothing. */
  drained(): Promise<void>;
}

export interface Input {
  /** Fixes where reading will start, or begins to listen. Never rejects: `check` reports what is wrong. */
  open(): Promise<void>;
  /** Takes in what is new, for an input that must ask. Called every second. Never rejects. */
  poll?(): Promise<void>;
  /** Called for each collection. Tries to mend a broken input, throws if it stays broken, and returns warnings. */
  check(): Promise<Problem[]>;
  /** Where to resume, just after the last line that the sink was given. It is saved as JSON. An input that cannot go back has none. */
  readonly position?: unknown;
  close(): Promise<void>;
}
