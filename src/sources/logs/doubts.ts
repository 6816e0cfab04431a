import type { ClientText } from "./dialect.js";

/** A broker writes an entry at once, so after this many ticks all of it has been read. */
const TICKS = 2;
/** A longer line may have lost its end to a syslog relay, and must not hide the lines after it. */
const UNCUT_LENGTH = 400;

interface Opened {
  readonly end: RegExp;
  /** Counted in characters of the log: where the line after the opening one starts, and how far the text can reach. */
  readonly from: number;
  readonly to: number;
  readonly tick: number;
}

/**
 * Follows the text that clients choose past its line feeds. Until a line looks like its end, all lines are part of it.
 * That line may itself be the client's, so a later one is in doubt if another such end follows within the text's
 * reach. What a line means is held back until that is known, which takes two ticks at most.
 */
export class Doubts<Meaning> {
  #at = 0;
  #tick = 0;
  /** The oldest first. */
  #opened: Opened[] = [];
  #unfinished: Opened | undefined;
  readonly #held: { meaning: Meaning; at: number; isDoubtful: boolean }[] = [];

  constructor(private readonly decide: (meaning: Meaning, isDoubtful: boolean) => void) {}

  get held(): Meaning[] {
    return this.#held.map(({ meaning }) => meaning);
  }

  /** Whether the next line is part of a client's text for certain. */
  get isInside(): boolean {
    return this.#unfinished !== undefined;
  }

  /** Call it for every line, in order. */
  take(line: string, meaning: Meaning | undefined, opens?: ClientText): void {
    const at = this.#at;
    this.#at += line.length + 1;
    if (meaning !== undefined) this.#held.push({ meaning, at, isDoubtful: false });
    const matters = opens ?? this.#unfinished ?? this.#held[0];
    // The end of any text counts, or a client could imitate a start whose end never comes, and hide true lines.
    const ended = matters && this.#opened.find(({ end }) => end.test(line));
    if (ended) {
      this.#unfinished = undefined;
      for (const held of this.#held) held.isDoubtful ||= held.at >= ended.from;
    }
    if (opens) this.#open(opens, !ended && line.length < UNCUT_LENGTH && !opens.end.test(line));
    if (this.#opened.length > 0 || this.#held.length > 0) this.#forget(this.#isOutOfReach);
  }

  /** Called every second. */
  tick(): void {
    this.#tick++;
    this.#forget(({ tick }) => this.#tick - tick >= TICKS);
  }

  /** The log has been read to its end for good. */
  finish(): void {
    this.#forget(() => true);
  }

  readonly #isOutOfReach = ({ to }: Opened): boolean => to < this.#at;

  #open({ end, longest }: ClientText, isUnfinished: boolean): void {
    const opened = { end, from: this.#at, to: this.#at + longest, tick: this.#tick };
    if (isUnfinished) this.#unfinished = opened;
    // While one of a kind is open, a further one only extends its reach, so a flood of them costs no more than one.
    const same = this.#opened.findIndex((other) => other.end === end && other.from > (this.#held.at(-1)?.at ?? -1));
    if (same < 0) this.#opened.push(opened);
    else this.#opened[same] = { ...opened, to: Math.max(opened.to, this.#opened[same]!.to) };
  }

  #forget(isOver: (opened: Opened) => boolean): void {
    if (this.#opened.some(isOver)) this.#opened = this.#opened.filter((opened) => !isOver(opened));
    if (this.#unfinished && isOver(this.#unfinished)) this.#unfinished = undefined;
    for (let next; (next = this.#held[0]); this.#held.shift()) {
      const { meaning, at, isDoubtful } = next;
      if (!isDoubtful && this.#opened.some(({ from }) => from <= at)) return;
      this.decide(meaning, isDoubtful);
    }
  }
}
