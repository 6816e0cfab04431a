import type { Message } from "./input.js";
import { LINE_FEED, Pieces } from "./lines.js";
import { SEVERITY_OF_PRIORITY, severityOfWord } from "./severity.js";

/**
 * The header of RFC 5424: priority, time, host, program, process id, message id, structured data and a byte order mark.
 */
const RFC_5424 = /^<(\d{1,3})>1 (\S+)(?: \S+){4} (?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])+)(?: \uFEFF?|$)/;
/**
 * The header of RFC 3164: priority, time, host and tag, any of which a relay may leave out. In a file, the time may be
 * in ISO format and be followed by the priority in words. A tag ends with a colon, or with a process id and a dash.
 */
const RFC_3164 =
  /^(?:<(\d{1,3})>)?(?:(?:(\d{4}-\d\d-\d\dT\S+)|[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d) (?:<(?:local(\d)\.)?(\w+)> )?(?:\S*[^\s:] )?(?:\S+:(?: |$)|\S+\[\d+\] \S+ -(?: |$))?)?/;

export const LOCAL_0 = 16;

/** Takes the header off a message. RFC 3164's time has neither year nor zone, so it is not used. */
export function parseSyslog(text: string): Message {
  const [header, digits, time, local, word] = RFC_5424.exec(text) ?? RFC_3164.exec(text)!;
  const priority = digits === undefined ? undefined : Number(digits);
  return {
    message: text.slice(header.length),
    severity: priority === undefined ? severityOfWord(word) : SEVERITY_OF_PRIORITY[priority & 7],
    facility: priority === undefined ? (local === undefined ? undefined : LOCAL_0 + Number(local)) : priority >> 3,
    time,
    header,
  };
}

const SPACE = 0x20;
const ZERO = 0x30;
const MAX_LENGTH_DIGITS = 9;

/** Cuts a TCP stream into messages. Each either starts with its length or ends with a line feed (RFC 6587). */
export class SyslogFrames extends Pieces {
  /** The digits read so far at the start of a message, which may be its length prefix. */
  #digits: string | undefined = "";
  /** The number of bytes still to come in a message that has a length prefix. */
  #remaining = 0;

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length;) {
      if (this.#digits !== undefined) at = this.#readLength(chunk, at);
      else {
        const counted = this.#remaining > 0;
        const end = counted ? at + this.#remaining : chunk.indexOf(LINE_FEED, at) + 1 || Infinity;
        if (counted) this.#remaining = Math.max(0, end - chunk.length);
        if (end > chunk.length) return this.add(chunk, at);
        this.finish(chunk, at, end);
        this.#digits = "";
        at = end;
      }
    }
  }

  #readLength(chunk: Buffer, at: number): number {
    const digits = this.#digits!;
    const byte = chunk[at]!;
    if (byte >= ZERO && byte <= ZERO + 9 && digits.length < MAX_LENGTH_DIGITS) {
      this.#digits += String.fromCharCode(byte);
      return at + 1;
    }
    this.#digits = undefined;
    if (byte === SPACE && Number(digits) > 0) {
      this.#remaining = Number(digits);
      return at + 1;
    }
    // The digits were not a length prefix but the start of the message, such as a year.
    if (digits) this.add(Buffer.from(digits));
    return at;
  }
}
