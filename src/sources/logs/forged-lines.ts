import type { ClientText } from "./dialect.js";

/** A broker writes a whole entry at once, so after this many one-second ticks all of it has been read. */
const TICKS = 2;
/**
 * A syslog relay may have cut the end off a line longer than this, so the lines after it are not assumed to be the
 * client's text.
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
 * Detects log lines that a client may have forged by putting line feeds in a name. After a line in which such text
 * starts, every line counts as the client's text until one looks like the end of that entry. The client may have forged
 * that end too, so the following lines are suspect if a second end appears within the name's maximum length. Each match
 * is delayed until that is known, which takes at most two seconds.
 */
export class ForgedLineDetector<Meaning> {
  #at = 0;
  #tick = 0;
  /** The client texts that may still be going on, oldest first. */
  #opened: OpenText[] = [];
  #unfinished: OpenText | undefined;
  readonly #held: { meaning: Meaning; at: number; mayBeForged: boolean }[] = [];

  constructor(private readonly decide: (meaning: Meaning, mayBeForged: boolean) => void) {}

  get held(): Meaning[] {
    return this.#held.map(({ meaning }) => meaning);
  }

  /** Whether the next line is certainly part of a client's text. */
  get isInside(): boolean {
    return this.#unfinished !== undefined;
  }

  /** Must be called for every line, in order. */
  take(line: string, meaning: Meaning | undefined, opens?: ClientText): void {
    const at = this.#at;
    this.#at += line.length + 1;
    if (meaning !== undefined) this.#held.push({ meaning, at, mayBeForged: false });
    const matters = opens ?? this.#unfinished ?? this.#held[0];
    // The end of any open text counts here. Otherwise a client could forge a start whose end never comes, and so hide
    // real lines.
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

  /** Decides all the delayed matches, when no more lines will come. */
  finish(): void {
    this.#forget(() => true);
  }

  readonly #isOutOfReach = ({ to }: OpenText): boolean => to < this.#at;

  #open({ end, longest }: ClientText, isUnfinished: boolean): void {
    const opened = { end, from: this.#at, to: this.#at + longest, tick: this.#tick };
    if (isUnfinished) this.#unfinished = opened;
    // A text of a kind that is already open only extends the open one, so that a flood of them needs no more memory
    // than one.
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
