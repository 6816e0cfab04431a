import type { ClientText } from "./dialect.js";

/**
 * How many seconds to wait for the rest of a log entry. A broker writes a whole entry at once, so after this time all
 * of it has been read.
 */
const TICKS = 2;
/**
 * A log line that ends in the middle of a client-chosen name usually means that the name contains a line feed. For a
 * line of this length or more that is not assumed, since a syslog relay may have cut its end off.
 */
const UNCUT_LENGTH = 400;

interface OpenText {
  readonly end: RegExp;
  /**
   * Offsets in the log, in characters: the start of the line after the opening one, and the furthest point that the
   * client's text can reach.
   */
  readonly from: number;
  readonly to: number;
  readonly tick: number;
}

/**
 * Detects log lines that a client may have forged by putting line feeds in a name that the broker logs. After the line
 * in which the name starts, every line counts as part of the name until one looks like the end of that log entry. The
 * client may have forged that end too, so the following lines are suspect if a second end appears within the name's
 * maximum length. Each recognized event is held back until that is known, which takes at most two seconds.
 */
export class ForgedLineDetector<Meaning> {
  #at = 0;
  #tick = 0;
  /** The client-chosen names that began in earlier log lines and may not have ended yet, oldest first. */
  #opened: OpenText[] = [];
  #unfinished: OpenText | undefined;
  readonly #held: { meaning: Meaning; at: number; mayBeForged: boolean }[] = [];

  constructor(private readonly decide: (meaning: Meaning, mayBeForged: boolean) => void) {}

  get held(): Meaning[] {
    return this.#held.map(({ meaning }) => meaning);
  }

  /** Whether the next log line is certainly part of a name that a client chose. */
  get isInside(): boolean {
    return this.#unfinished !== undefined;
  }

  /** Must be called for every line, in order. */
  take(line: string, meaning: Meaning | undefined, opens?: ClientText): void {
    const at = this.#at;
    this.#at += line.length + 1;
    if (meaning !== undefined) this.#held.push({ meaning, at, mayBeForged: false });
    const matters = opens ?? this.#unfinished ?? this.#held[0];
    // A line that could end any of the unfinished client-chosen names is accepted as the end. Otherwise a client could
    // forge the start of a name whose end never comes, and so hide real log lines.
    const ended = matters && this.#opened.find(({ end }) => end.test(line));
    if (ended) {
      this.#unfinished = undefined;
      for (const held of this.#held) held.mayBeForged ||= held.at >= ended.from;
    }
    if (opens) this.#open(opens, !ended && line.length < UNCUT_LENGTH && !opens.end.test(line));
    if (this.#opened.length > 0 || this.#held.length > 0) this.#forget(this.#isOutOfReach);
  }

  /** Called every second. */
  tick(): void {
    this.#tick++;
    this.#forget(({ tick }) => this.#tick - tick >= TICKS);
  }

  /** Passes on all the events that are still held back. Call this when no more log lines will come. */
  finish(): void {
    this.#forget(() => true);
  }

  readonly #isOutOfReach = ({ to }: OpenText): boolean => to < this.#at;

  #open({ end, longest }: ClientText, isUnfinished: boolean): void {
    const opened = { end, from: this.#at, to: this.#at + longest, tick: this.#tick };
    if (isUnfinished) this.#unfinished = opened;
    // If a client-chosen name with the same end pattern is already being tracked, its record is extended instead of
    // adding another, so that a flood of such log lines needs no more memory.
    const same = this.#opened.findIndex((other) => other.end === end && other.from > (this.#held.at(-1)?.at ?? -1));
    if (same < 0) this.#opened.push(opened);
    else this.#opened[same] = { ...opened, to: Math.max(opened.to, this.#opened[same]!.to) };
  }

  #forget(isOver: (opened: OpenText) => boolean): void {
    if (this.#opened.some(isOver)) this.#opened = this.#opened.filter((opened) => !isOver(opened));
    if (this.#unfinished && isOver(this.#unfinished)) this.#unfinished = undefined;
    for (let next; (next = this.#held[0]); this.#held.shift()) {
      const { meaning, at, mayBeForged } = next;
      if (!mayBeForged && this.#opened.some(({ from }) => from <= at)) return;
      this.decide(meaning, mayBeForged);
    }
  }
}
