import { grown, sharedArray } from "../../../bytes/shared-array.js";
import { bufferOf, copyToShared } from "../../../bytes/words.js";
import type { Pool } from "../../../runtime/pool.js";
import { buffersDropped } from "../../../runtime/v8-tuning.js";
import { peekCookie, SempError } from "./reply.js";
import { readSheet, type Sheet, type SheetResult, type SheetTask } from "./sheet.js";

type Body = AsyncIterable<Uint8Array>;

/** Handing a task to a worker costs as much as parsing a page of 100 queues, so a task is several pages. */
const TASK_BYTES = 3 << 20;
const WORKER_FROM_BYTES = 128 << 10;
/** Shared memory is freed late, so the buffers that carry replies to the workers are used again. */
const spareBuffers: Uint8Array[] = [];
const MAX_SPARE_BYTES = 64 << 20;

/** Turns the pages of one listing into sheets, those of a long one on a worker. Call `close` when done. */
export class SheetReader {
  #buffer: Uint8Array | undefined;
  /** Where each page that waits in the buffer ends. */
  readonly #ends: number[] = [];

  constructor(private readonly pool: Pool) {}

  /**
   * Returns what asks for the next page, and the sheets that are ready, which after the last page are all the rest.
   * @param large The listing has proved to be long, or may be.
   */
  async read(
    body: Body,
    task: Omit<SheetTask, "pages">,
    large: boolean,
  ): Promise<{ sheets: Sheet[]; cookie?: string }> {
    if (!large) return unlessProblem(await readSheet({ ...task, pages: [body] }));
    const page = await this.#append(body);
    const length = this.#ends.at(-1)!;
    const cookie = length < TASK_BYTES ? await peekCookie(bufferOf(page), task.request) : undefined;
    if (cookie !== undefined) return { sheets: [], cookie };

    const ends = this.#ends.splice(0);
    const whole = { ...task, pages: ends.map((end, index) => [this.#buffer!.subarray(ends[index - 1] ?? 0, end)]) };
    return unlessProblem(await (length < WORKER_FROM_BYTES ? readSheet(whole) : this.pool.run("read-sheet", whole, 1)));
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

function unlessProblem(result: SheetResult): Exclude<SheetResult, { problem: unknown }> {
  if ("problem" in result) throw new SempError(result.problem);
  return result;
}
