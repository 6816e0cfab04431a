import { grown, sharedArray } from "../../../bytes/shared-array.js";
import { bufferOf, copyToShared } from "../../../bytes/words.js";
import type { Pool } from "../../../runtime/pool.js";
import { buffersDropped } from "../../../runtime/v8-tuning.js";
import { peekCookie, SempError } from "./reply.js";
import { parsePages, type ParsedPage, type ParseResult, type ParseTask } from "./parsed-page.js";

type Body = AsyncIterable<Uint8Array>;

/**
 * The XML to gather for one worker task. Handing over a task costs as much as parsing a page of 100 queues, so a task
 * holds several pages.
 */
const TASK_BYTES = 3 << 20;
const WORKER_FROM_BYTES = 128 << 10;
/** The buffers that carry replies to the workers are reused, because V8 frees shared memory late. */
const spareBuffers: Uint8Array[] = [];
const MAX_SPARE_BYTES = 64 << 20;

/** Parses the pages of one listing, on a worker if the listing is long. Call `close` when it has ended. */
export class PageReader {
  #buffer: Uint8Array | undefined;
  /** The end offset of each page that waits in the buffer. */
  readonly #ends: number[] = [];

  constructor(private readonly pool: Pool) {}

  /**
   * Reads one page. Returns the cookie for the next page, and the pages that have been parsed since the last call.
   * Pages may wait for a later call, but none waits after the last page.
   * @param large The listing is known or expected to be long.
   */
  async read(
    body: Body,
    task: Omit<ParseTask, "pages">,
    large: boolean,
  ): Promise<{ parsed: ParsedPage[]; cookie?: string }> {
    if (!large) return unlessProblem(await parsePages({ ...task, pages: [body] }));
    const page = await this.#append(body);
    const length = this.#ends.at(-1)!;
    const cookie = length < TASK_BYTES ? await peekCookie(bufferOf(page), task.request) : undefined;
    if (cookie !== undefined) return { parsed: [], cookie };

    const ends = this.#ends.splice(0);
    const whole = { ...task, pages: ends.map((end, index) => [this.#buffer!.subarray(ends[index - 1] ?? 0, end)]) };
    return unlessProblem(
      await (length < WORKER_FROM_BYTES ? parsePages(whole) : this.pool.run("parse-semp", whole, 1)),
    );
  }

  close(): void {
    if (this.#buffer && this.#buffer.length <= MAX_SPARE_BYTES) spareBuffers.push(this.#buffer);
  }

  async #append(body: Body): Promise<Uint8Array> {
    const start = this.#ends.at(-1) ?? 0;
    let end = start;
    this.#buffer ??= spareBuffers.pop() ?? sharedArray(Uint8Array, 1 << 20);
    for await (const chunk of body) {
      this.#buffer = grown(this.#buffer, end + chunk.length);
      copyToShared(chunk, bufferOf(this.#buffer), end, chunk.length);
      end += chunk.length;
    }
    buffersDropped(end - start);
    this.#ends.push(end);
    return this.#buffer.subarray(start, end);
  }
}

function unlessProblem(result: ParseResult): Exclude<ParseResult, { problem: unknown }> {
  if ("problem" in result) throw new SempError(result.problem);
  return result;
}
