import { bytesOf, type HttpClient, type HttpReply } from "../../runtime/http/client.js";
import type { Collection } from "../../store/collection.js";
import type { TextFeed } from "../prometheus/feed.js";
import type { LineTable } from "../prometheus/line-table.js";
import type { Reply } from "../prometheus/reply.js";
import type { MetricsDialect } from "./dialect.js";
import { findMultiLineLabels, MultiLineLabels } from "./names/multi-line-labels.js";
import type { TrueNames } from "./names/true-names.js";

export interface ExpositionRequest {
  readonly path: string;
  /** Whether the reply contains names that users choose, such as those of queues. */
  readonly hasNames: boolean;
  readonly signal: AbortSignal;
}

export interface Fetched extends Pick<HttpReply, "headers"> {
  readonly reply: Reply;
}

interface ReaderOptions {
  readonly dialect: MetricsDialect;
  readonly client: HttpClient;
  readonly trueNames: TrueNames | undefined;
}

const CHUNK_BYTES = 1 << 16;

/**
 * Fetches and parses Prometheus text, and makes sure that a name with a line feed in it is not read as samples or
 * headers.
 */
export class ExpositionReader {
  readonly multiLineLabels = new MultiLineLabels();
  #table: LineTable | undefined;
  /**
   * The lines that might belong to a name with a line feed, and that fetching the scrape a second time did not resolve.
   * These lines do not cause another fetch.
   */
  #unresolvedDoubts: ReadonlySet<string> = new Set();

  /** @param onStart Called as each reply starts to arrive. */
  constructor(
    private readonly feed: TextFeed,
    private readonly options: ReaderOptions,
    private readonly onStart: (table: LineTable) => void,
  ) {}

  async read(out: Collection, request: ExpositionRequest): Promise<Fetched> {
    const { headers, body } = await this.#fetch(request);
    let fetched: Fetched = { headers, reply: await this.#parse(out, body) };
    if (!request.hasNames) return fetched;
    if ([...fetched.reply.ambiguities].some((doubt) => !this.#unresolvedDoubts.has(doubt))) {
      fetched = await this.#refetch(out, request);
    }
    this.#unresolvedDoubts = fetched.reply.ambiguities;
    return fetched;
  }

  /**
   * Scrapes again and buffers the whole reply, which is needed to find the end of a new queue name that contains a line
   * feed. The first reply was parsed as a stream, so its bytes are gone.
   */
  async #refetch(out: Collection, request: ExpositionRequest): Promise<Fetched> {
    const { dialect, trueNames } = this.options;
    const { headers, body } = await this.#fetch(request);
    const whole = await bytesOf(body);
    this.multiLineLabels.add(await findMultiLineLabels(whole));
    let reply = await this.#parse(out, chunksOf(whole));

    // A name with a line feed is normally found by comparing two metrics that print it. If only one metric prints it,
    // the name is taken from the management API's list of queues.
    const known = reply.ambiguities.size > 0 ? await trueNames?.get(true) : undefined;
    const texts = known?.all.filter(({ vhost, name }) => (vhost + name).includes("\n")).map(dialect.queueLabelText);
    if (texts && this.multiLineLabels.add(texts)) reply = await this.#parse(out, chunksOf(whole));
    return { headers, reply };
  }

  #fetch({ path, signal }: ExpositionRequest): Promise<HttpReply> {
    // RabbitMQ answers 406 to a request for OpenMetrics alone.
    return this.options.client.request({ path, headers: { accept: "text/plain" }, signal });
  }

  async #parse(out: Collection, body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Reply> {
    const reply = await this.feed.read(out, this.#arriving(body), { rawLabels: true, strictFamilies: true });
    this.#table = reply.table;
    return reply;
  }

  async *#arriving(body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncIterable<Uint8Array> {
    if (this.#table) this.onStart(this.#table);
    yield* this.multiLineLabels.hide(body);
  }
}

function* chunksOf(bytes: Buffer): Iterable<Buffer> {
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES);
}
