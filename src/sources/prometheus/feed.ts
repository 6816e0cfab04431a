import { quoted } from "../../model/remote-text.js";
import type { Collection } from "../../store/collection.js";
import { Binding } from "./binding.js";
import type { TextLimits } from "./limits.js";
import type { Translator } from "./plans.js";
import { TextReader, type ReadOptions, type Scanners } from "./reader.js";
import type { Reply } from "./reply.js";

/**
 * Parses the Prometheus text of one URL and stores its series: call `read`, inspect the parsed response, then call
 * `write`. Keep one `TextFeed` for each URL, because a response is parsed quickly only when it resembles the previous
 * one.
 */
export class TextFeed {
  readonly #reader: TextReader;
  #binding: Binding | undefined;

  constructor(
    scanners: Scanners,
    private readonly limits: TextLimits,
  ) {
    this.#reader = new TextReader(scanners, (renumbering) => this.#binding?.linesRenumbered(renumbering));
  }

  read(out: Collection, body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>, options: ReadOptions): Promise<Reply> {
    return this.#reader.read(body, options, { ...this.limits, maxSeries: out.maxSeries });
  }

  /**
   * Removes this object's listener from the series table. The call is needed only if the table lives longer than this
   * object.
   */
  close(): void {
    this.#binding?.close();
  }

  /**
   * Writes the values of a parsed response to `out`, and counts and warns about the lines that were skipped. Call it
   * once for each response.
   */
  async write(out: Collection, reply: Reply, translator: Translator): Promise<void> {
    this.#binding ??= new Binding(reply.table, out.table, this.limits);
    await this.#binding.stage(reply, translator);
    out.skipped += reply.skipped + reply.unsent;
    for (const warning of reply.warnings) out.warn(warning);
    if (reply.skipped > 0) {
      out.warn({
        code: "LINES_SKIPPED",
        message: `some lines could not be read and were skipped, the first being ${reply.quoteSkipped()}`,
      });
    }
    if (reply.firstUnsent) {
      const { line, why } = reply.firstUnsent;
      out.warn({
        code: "SAMPLES_DROPPED",
        message: `some samples cannot be sent and count as skipped lines, the first being ${quoted(reply.table.text(line))}, which ${why}`,
        hint: "correct what the source prints",
      });
    }
  }
}
