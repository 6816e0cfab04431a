/** The columns of one row of `Block.rows`. Offsets are into `Block.text`. */
export const LINE = 0;
export const START = 1;
/** Where the name and the labels end. Set for `UNSEEN` rows only. */
export const NAME_END = 2;
export const KEY_END = 3;
/** Where the line's timestamp or exemplar starts. Zero if it has neither. */
export const TAIL = 4;
export const ROW_WIDTH = 5;

/** The values of the `LINE` column other than a line id. `UNSEEN` is a well-formed sample that the line table lacks. */
export const UNSEEN = -1;
export const COMMENT = -2;
export const MALFORMED = -3;
export const BLANK = -4;

/** Whole lines of a reply, and room for one row and one value per line. All of it is shared with the workers. */
export interface Block {
  readonly text: Uint8Array;
  readonly rows: Int32Array;
  readonly values: Float64Array;
}

/** The scanner reads four bytes at a time, so it may read up to this far past the last line feed. */
const PADDING = 8;

/** There is room for the worst case, one row for each byte. Memory pages that are never written cost nothing. */
export function createBlock(size: number): Block {
  return {
    text: new Uint8Array(new SharedArrayBuffer(size + PADDING)),
    rows: new Int32Array(new SharedArrayBuffer((size + 1) * ROW_WIDTH * 4)),
    values: new Float64Array(new SharedArrayBuffer(size * 8)),
  };
}

/** A small pool of blocks, which limits the memory of all replies being read, however many targets there are. */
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
