/**
 * The scanner describes each line of Prometheus text with one row of integers in `Block.rows`. These constants are the
 * positions within a row. `START`, `NAME_END`, `KEY_END` and `TAIL` hold offsets into `Block.text`.
 */
export const LINE = 0;
export const START = 1;
/**
 * The offsets at which the metric name and the labels end. They are needed only for a series that has not been seen
 * before (`UNSEEN`).
 */
export const NAME_END = 2;
export const KEY_END = 3;
/** Where the line's timestamp or exemplar starts. Zero if it has neither. */
export const TAIL = 4;
export const ROW_WIDTH = 5;

/**
 * The `LINE` field of a row holds the id of a known series in `LineTable`, or one of these negative codes. `UNSEEN` is
 * a well-formed sample whose name and labels are not in `LineTable` yet.
 */
export const UNSEEN = -1;
export const COMMENT = -2;
export const MALFORMED = -3;
export const BLANK = -4;

/**
 * A buffer of whole lines from a scraped response, with room for the scan results and the sample value of each line.
 * All three arrays are shared with the worker threads.
 */
export interface Block {
  readonly text: Uint8Array;
  readonly rows: Int32Array;
  readonly values: Float64Array;
}

/** The scanner reads four bytes at a time, so it may read up to this far past the last line feed. */
const PADDING = 8;

/**
 * Allocates a block for `size` bytes of text. It has room for the worst case, in which every byte is a line of its own.
 * Memory pages that are never written cost nothing.
 */
export function createBlock(size: number): Block {
  return {
    text: new Uint8Array(new SharedArrayBuffer(size + PADDING)),
    rows: new Int32Array(new SharedArrayBuffer((size + 1) * ROW_WIDTH * 4)),
    values: new Float64Array(new SharedArrayBuffer(size * 8)),
  };
}

/**
 * A small pool of the buffers in which scraped text is scanned. It limits the memory of all responses being read,
 * however many targets there are.
 */
export class Blocks {
  readonly #free: Block[] = [];
  readonly #waiting: ((block: Block) => void)[] = [];
  #made = 0;
  #inline: Block | undefined;

  constructor(
    readonly size: number,
    private readonly maxBlocks: () => number,
  ) {}

  /** The block for scans on the main thread. Those are synchronous, so all targets can share one block. */
  get inline(): Block {
    return (this.#inline ??= createBlock(this.size));
  }

  async take(): Promise<Block> {
    const block = this.#free.pop();
    if (block) return block;
    if (this.#made >= this.maxBlocks()) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#made++;
    return createBlock(this.size);
  }

  release(block: Block): void {
    const waiter = this.#waiting.shift();
    if (waiter) waiter(block);
    else this.#free.push(block);
  }
}
