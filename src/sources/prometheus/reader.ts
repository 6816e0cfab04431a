import { yieldEachChunk, CHUNK_LENGTH } from "../../bytes/chunks.js";
import { GatewayError } from "../../model/errors.js";
import { runYielding } from "../../runtime/yielding.js";
import type { Block, Blocks } from "../../formats/prometheus/block.js";
import { LineCutter } from "../../formats/prometheus/cutter.js";
import { LineTable, type LineRenumbering } from "./line-table.js";
import { Reply } from "./reply.js";
import { notMetrics, RowWriter, type PreviousReply, type RowLimits, type Syntax } from "./rows.js";
import { scan, type ScanTask } from "../../formats/prometheus/scan.js";

/** The workers that scan large replies, and the buffers that they share. */
export interface Scanners {
  readonly blocks: Blocks;
  /** @param replyBytes The length of the reply so far, which decides how many workers are used. */
  scan(task: ScanTask, replyBytes: number): Promise<number>;
}

export interface ReadOptions extends Syntax {
  /** Accept a last line without a line feed. Set this only if the transport itself detects a truncated body. */
  readonly mayEndOpen?: boolean;
}

/**
 * Parses the responses of one URL as they stream in. Full blocks of text are scanned in parallel on worker threads,
 * which do not modify the table of known lines. The main thread then applies their results in the order of the
 * response, so the outcome does not depend on the workers' timing. A response that fits in one block is scanned on the
 * main thread, so a small broker never starts a worker.
 */
export class TextReader {
  readonly table = new LineTable();
  readonly #previousReply: PreviousReply = { declared: undefined, verifiedHeaders: [] };

  constructor(
    private readonly scanners: Scanners,
    private readonly onRenumbering: (renumbering: LineRenumbering) => void,
  ) {}

  async read(
    body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
    options: ReadOptions,
    limits: RowLimits,
  ): Promise<Reply> {
    if (this.table.needsCompaction) {
      this.#previousReply.verifiedHeaders = [];
      this.onRenumbering(await runYielding(this.table.compact()));
    }
    this.table.round++;
    const reply = new Reply(this.table);
    try {
      const rows = new RowWriter(reply, options, limits, this.#previousReply);
      const endedOpen = await this.#scanAll(body, rows, options.rawLabels ?? false);
      rows.finish();
      if (reply.seen + reply.families.size === 0 && reply.skipped > 0 && reply.warnings.length === 0) {
        throw notMetrics(`text that starts with ${reply.quoteSkipped()}`);
      }
      if (options.openMetrics ? !rows.sawEof : endedOpen && !options.mayEndOpen) {
        throw new GatewayError("BODY_CUT_OFF", {
          message: `the reply was cut off: it ends ${options.openMetrics ? 'without "# EOF"' : "in the middle of a line"}`,
          hint: "look for a proxy timeout, or a crash of the source",
        });
      }
    } catch (error) {
      this.table.abandon();
      this.#previousReply.verifiedHeaders = [];
      throw error;
    }
    this.table.finish(reply.seen);
    return reply;
  }

  /** Returns whether the last line lacked its line feed. When the promise settles, no worker is reading the table. */
  async #scanAll(
    body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
    rows: RowWriter,
    rawLabels: boolean,
  ): Promise<boolean> {
    const { blocks } = this.scanners;
    const { table } = this;
    const cutter = new LineCutter(blocks.size, (start) => rows.tooLong(start));
    const taskFor = (block: Block): ScanTask => ({
      block,
      length: cutter.fill(block.text),
      names: { ...table.names.data },
      labels: { ...table.labels.data },
      lines: { ...table.lines.data },
      next: table.next,
      rawLabels,
    });

    let replyBytes = 0;
    let entered: Promise<void> | undefined;
    let failure: { error: unknown } | undefined;
    const dispatch = async (): Promise<void> => {
      const block = await blocks.take();
      const scanned = this.scanners.scan(taskFor(block), replyBytes);
      entered = Promise.allSettled([scanned, entered]).then(async ([result]) => {
        try {
          if (result.status === "rejected") throw result.reason;
          if (!failure)
            await runYielding(yieldEachChunk(result.value, (from, to) => rows.write(block, from, to), CHUNK_LENGTH));
        } catch (error) {
          failure ??= { error };
        }
        blocks.release(block);
      });
    };

    let endedOpen: boolean;
    try {
      for await (const chunk of body) {
        replyBytes += chunk.length;
        cutter.push(chunk);
        while (cutter.hasFullBlock && !failure) await dispatch();
        if (failure) break;
      }
      endedOpen = cutter.finish();
      while (entered && cutter.pendingBytes > 0 && !failure) await dispatch();
    } finally {
      await entered;
    }
    if (failure) throw failure.error;
    if (cutter.pendingBytes > 0) rows.write(blocks.inline, 0, scan(taskFor(blocks.inline)));
    return endedOpen;
  }
}
