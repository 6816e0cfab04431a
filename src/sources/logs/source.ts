import * as z from "zod";
import type { BrokerConfig } from "../broker-config.js";
import { waitAtMost } from "../../runtime/waiting.js";
import type { LogsConfig } from "./config.js";
import type { Collection } from "../../store/collection.js";
import { hostRoot } from "../host/kernel-files.js";
import type { BacklogPositions, Endpoint, Source, SourceContext, SourceDetails } from "../source.js";
import type { Dialect } from "./dialect.js";
import type { Input, Sink } from "./input.js";
import { Matcher, matcherCounts, matcherState } from "./matcher.js";

const ENDPOINT = "logs";
const TICK_MS = 1000;
/** The shortest time between two saves for an input that cannot be read again, such as syslog. */
const SAVE_GAP_MS = 50;
/** The longest time for which an input may delay a start, a reload or a stop. */
const TIMEOUT_MS = 5000;
const savedLog = z.object({
  position: z.unknown().optional(),
  matcher: matcherState,
  /**
   * Present while a collection is on its way to an exporter that sends deltas. Its `counts` replace those of `matcher`
   * if the collection got into that exporter's backlog, which the backlog itself shows after a kill.
   */
  ifQueued: z
    .object({ positions: z.record(z.string(), z.tuple([z.number(), z.number()]).readonly()), counts: matcherCounts })
    .optional(),
});

export type LoadDialect = () => Promise<Dialect>;

/**
 * Creates the collector that follows a broker's log. Only the code for the configured input and this broker's log
 * format is loaded.
 */
export async function logsSource(broker: BrokerConfig, context: SourceContext, dialect: LoadDialect): Promise<Source> {
  const { logs } = broker;
  if (!logs) return { endpoints: [] };
  if (context.passive) return { endpoints: logs.file === undefined ? [] : [readableCheck(logs.file)] };

  const saved = context.state.load(ENDPOINT, savedLog);
  if (saved?.ifQueued && context.hadDeltasSince(saved.ifQueued.positions))
    Object.assign(saved.matcher, saved.ifQueued.counts);
  const matcher = new Matcher(await dialect(), { ...broker, logs }, context, saved?.matcher);
  const input = await inputOf(logs, matcher, context, saved?.position);
  const source = new LogsSource(input, matcher, context);
  await source.open();
  return source;
}

async function inputOf(logs: LogsConfig, sink: Sink, context: SourceContext, position: unknown): Promise<Input> {
  const { file, journald, journal_directory: directory, syslog } = logs;
  if (file !== undefined) return new (await import("./file.js")).FileInput(file, sink, position);
  if (syslog) return new (await import("./syslog.js")).SyslogInput(syslog, sink, context.log);
  const root = hostRoot(context);
  const location = directory === undefined ? (root === "/" ? [] : [`--root=${root}`]) : [`--directory=${directory}`];
  return new (await import("./journald.js")).JournaldInput(journald!, location, sink, position);
}

/** Only checks that the log file can be read. `once` and `doctor` use this, since they do not follow the log. */
function readableCheck(path: string): Endpoint {
  return { name: ENDPOINT, collect: async () => (await import("./file.js")).checkReadable(path) };
}

class LogsSource implements Source, Endpoint {
  readonly name = ENDPOINT;
  readonly endpoints = [this];
  #timer: NodeJS.Timeout | undefined;
  #saveTimer: NodeJS.Timeout | undefined;
  #savedAt = -Infinity;
  /** While a stored collection waits to be queued as deltas: where the backlogs ended before it. */
  #positions: BacklogPositions | undefined;

  constructor(
    private readonly input: Input,
    private readonly matcher: Matcher,
    private readonly context: SourceContext,
  ) {
    if (!("position" in input)) matcher.onUnsavedChanges = () => this.#saveSoon();
  }

  async open(): Promise<void> {
    await waitAtMost(TIMEOUT_MS, this.input.open());
    await this.#save();
  }

  async collect(out: Collection): Promise<void> {
    // Reading starts with the first collection, so that the broker's cluster role is known and can label the first
    // forwarded lines.
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref();
    // A large number of unread lines, or a hung mount, must not delay the broker's other metrics.
    await waitAtMost(Math.min(TICK_MS, this.context.intervalMs / 4), this.input.poll?.());
    for (const warning of await this.input.check()) out.warn(warning);
    this.matcher.report(out);
    if (this.matcher.hasUnsavedChanges) await this.#save();
  }

  committing(): void {
    if (!this.#sendsDeltas) return;
    this.#positions = this.context.deltaPositions();
    void this.#save();
  }

  committed(): Promise<void> {
    this.#positions = undefined;
    this.matcher.commit();
    return this.#save();
  }

  details(): SourceDetails {
    return { events: this.matcher.recent() };
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await waitAtMost(TIMEOUT_MS, this.input.close());
    clearTimeout(this.#saveTimer);
    this.matcher.finish();
    await this.#save();
  }

  get #sendsDeltas(): boolean {
    return Object.keys(this.context.deltaPositions()).length > 0;
  }

  #tick(): void {
    this.matcher.tick();
    if (this.matcher.hasUnsavedChanges) void this.#save();
    void this.input.poll?.();
  }

  #saveSoon(): void {
    this.#saveTimer ??= setTimeout(
      () => {
        this.#saveTimer = undefined;
        this.#savedAt = performance.now();
        void this.#save();
      },
      Math.max(0, this.#savedAt + SAVE_GAP_MS - performance.now()),
    );
  }

  /**
   * Saves the position in the log together with the event counts that are not yet exported, so that after a kill the
   * next run neither misses an event nor counts it twice. They are saved only after the lines before that position have
   * been forwarded.
   */
  async #save(): Promise<void> {
    this.matcher.hasUnsavedChanges = false;
    const forwarded = this.matcher.forwarder?.flush();
    const positions = this.#positions;
    const document = {
      position: this.input.position,
      // The first value of a series gives no delta, so the next run must send again the counts that were not queued.
      matcher: this.matcher.state(!this.#sendsDeltas),
      ifQueued: positions && { positions, counts: this.matcher.counts(true) },
    } satisfies z.input<typeof savedLog>;
    await forwarded;
    this.context.state.save(ENDPOINT, document);
  }
}
