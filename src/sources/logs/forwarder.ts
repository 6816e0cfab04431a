import * as z from "zod";
import { nanoseconds, ProtobufWriter } from "../../bytes/protobuf.js";
import { withoutSecrets } from "../../model/remote-text.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import { writeScope } from "../../formats/otlp/scope.js";
import { writeAttribute, writeAttributes } from "../../formats/attributes.js";
import type { SourceContext } from "../source.js";
import type { ParsedLine } from "./dialect.js";
import type { Sink } from "./input.js";
import { severityText } from "./severity.js";
import { timeOf } from "./time.js";

/** Fields of LogRecord. */
const TIME = 1;
const SEVERITY_NUMBER = 2;
const SEVERITY_TEXT = 3;
const BODY = 5;
const ATTRIBUTES = 6;
const OBSERVED_TIME = 11;

/** The size of one batch. It fits a backend's request limit even without compression. */
const BATCH_BYTES = 256 << 10;
/**
 * The most bytes that may wait for the exporters. Only UDP can reach this limit, since the other inputs wait for
 * `drained`.
 */
const MAX_WAITING_BYTES = 8 << 20;

/** A log entry: one line together with its continuation lines. */
export const logEntry = z.object({
  text: z.string(),
  severity: z.number().optional(),
  timeMs: z.number().optional(),
  event: z.string().optional(),
});
type LogEntry = z.output<typeof logEntry>;

/** Joins lines into entries, and hands those to the exporters as OTLP logs, in batches and in order. */
export class Forwarder {
  /** The latest entry, to which more lines may still be added. */
  open: LogEntry | undefined;
  #isQuiet = false;
  readonly #records = new ProtobufWriter();
  #count = 0;
  /** The fields that all records of the batch share. */
  readonly #shared = new ProtobufWriter();
  #sending: Promise<void> = Promise.resolve();
  #waitingBytes = 0;

  constructor(
    private readonly all: boolean,
    private readonly context: SourceContext,
    private readonly sink: Pick<Sink, "maxLineBytes" | "overflow">,
    saved: LogEntry | undefined,
  ) {
    this.open = saved;
  }

  add({ continues, text, severity, time, match, laterMatch }: ParsedLine): void {
    const event = match?.event ?? laterMatch?.event;
    const { open } = this;
    this.#isQuiet = false;
    if (continues && open && open.text.length + text.length < this.sink.maxLineBytes) {
      open.text += `\n${text}`;
      open.event ??= event;
      return;
    }
    this.closeEntry();
    // An entry that outgrows the limit goes on in a further record.
    this.open = continues && open ? { ...open, text } : { text, severity, timeMs: timeOf(time), event };
  }

  /**
   * Called every second. An entry that has not grown since the previous call is complete. Returns whether an entry was
   * completed.
   */
  tick(): boolean {
    const isComplete = this.#isQuiet && this.open !== undefined;
    if (isComplete) this.closeEntry();
    this.#isQuiet = true;
    return isComplete;
  }

  closeEntry(): void {
    const { open } = this;
    this.open = undefined;
    if (open && (this.all || open.event !== undefined)) this.#write(open);
  }

  /** Sends the complete entries. Like `drained`, it resolves when the exporters have taken everything sent so far. */
  flush(): Promise<void> {
    const count = this.#count;
    if (count === 0) return this.#sending;
    const request = this.#request();
    this.#records.length = this.#count = 0;
    buffersDropped(request.length);
    if (this.#waitingBytes > MAX_WAITING_BYTES) this.sink.overflow("forwarding", count);
    else {
      this.#waitingBytes += request.length;
      this.#sending = this.#sending
        .then(() => this.context.publishLogs(request, count))
        .catch(() => this.sink.overflow("forwarding", count))
        .finally(() => (this.#waitingBytes -= request.length));
    }
    return this.#sending;
  }

  drained(): Promise<void> {
    return this.#sending;
  }

  #write({ text, severity, timeMs, event }: LogEntry): void {
    const records = this.#records;
    if (this.#count++ === 0) {
      this.#shared.length = 0;
      this.#shared.fixed64(OBSERVED_TIME, nanoseconds(this.context.clock.now()));
      writeAttributes(this.#shared, ATTRIBUTES, this.context.resource.commonLabels());
    }
    const record = records.beginLong(2);
    records.fixed64(TIME, nanoseconds(timeMs ?? this.context.clock.now()));
    if (severity !== undefined) {
      records.uint32(SEVERITY_NUMBER, severity);
      records.string(SEVERITY_TEXT, severityText(severity));
    }
    records.raw(this.#shared.written());
    if (event !== undefined) writeAttribute(records, ATTRIBUTES, "event", event);
    const body = records.begin(BODY);
    records.string(1, withoutSecrets(text));
    records.end(body);
    records.endLong(record);
    if (records.length >= BATCH_BYTES) void this.flush();
  }

  /** An ExportLogsServiceRequest with one resource and one scope. */
  #request(): Buffer {
    const request = new ProtobufWriter(this.#records.length + 4096);
    const resourceLogs = request.beginLong(1);
    const resource = request.begin(1);
    writeAttributes(request, 1, this.context.resource.attributes);
    request.end(resource);
    const scopeLogs = request.beginLong(2);
    writeScope(request);
    request.raw(this.#records.written());
    request.endLong(scopeLogs);
    request.endLong(resourceLogs);
    return request.written();
  }
}
