/** All that the rest of the gateway knows of a way out. The backlog, order and retries are the same for each. */
import type * as z from "zod";
import type { Payload, Signal } from "../formats/payload.js";
import type { EncodeTask } from "../formats/plan.js";
import type { Problem } from "../model/errors.js";
import type { SeriesTable } from "../store/series-table.js";
import type { ExporterConfig } from "./config.js";

/** The most requests that one transport has under way. At a round trip of 100 ms that is 2,400,000 points a second. */
export const MAX_IN_FLIGHT = 16;

/** One row of the table of protocols. */
export interface Protocol<Config extends ExporterConfig = ExporterConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `exporters`, with `exporterKeys` among them. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  destination(config: Config): Destination;
  /** Whether its codecs can convert that format. A backlog never goes to a protocol that cannot. */
  reads(format: number): boolean;
  /** Imports the protocol's code. It must not wait for the backend. */
  connect(config: Config): Promise<Connection>;
}

/** What a backlog knows its exporter by, after the configuration has changed. */
export interface Destination {
  /** Where metrics go. */
  readonly url: URL;
  /** The protocol's own settings that tell two exporters to one url apart. */
  readonly traits: readonly unknown[];
}

export interface Connection {
  /** It is read before each use, so a getter may switch to another once the backend has shown what it takes. */
  readonly codec: Codec;
  readonly metrics: Transport;
  /** Without it, the exporter is given no log records. */
  readonly logs?: Transport;
  /** Nobody named the place for logs, so the backend may well have none. */
  readonly logsOptional?: boolean;
}

/** A payload from the backlog, with the format that it was written in. */
export interface Parcel extends Payload {
  readonly format: number;
}

/** Makes payloads of one format, each within `REQUEST_LIMITS`. It does no I/O, and throws what it cannot do. */
export interface Codec<Options = unknown, Note = unknown> {
  /**
   * Two bytes that the backlog stores with each payload, and that must keep their meaning for good. The low one names
   * the message: 0 is OTLP's protobuf, 1 its JSON, and 2 and 3 are remote write 1.0 and 2.0.
   */
  readonly format: number;
  /** Plain data for `encode`. Exporters whose format and options agree share the work. */
  readonly options: Options;
  /** It sends counters and histograms as changes. It is then given no series that have ended. */
  readonly deltas?: boolean;
  /** How much to plan into one request, reckoned as uncompressed OTLP protobuf. */
  readonly plannedBytes: number;
  /** The file in workers/ that runs `encode`. Without it, all encoding is on the main thread. */
  readonly workerTask?: string;
  /** Runs on the main thread, for what `encode` wants kept beside a table. The result must suit a message to a worker. */
  annotate?(table: SeriesTable): Note;
  encode(task: EncodeTask<Options, Note>): Payload[];
  /** From an OTLP export request in protobuf. Points that the format cannot carry are counted as `unsupported`. */
  fromOtlp(protobuf: Buffer, points: number, signal: Signal): { payloads: Payload[]; unsupported: number };
  /** From another format that the protocol `reads`. */
  convert(parcel: Parcel, signal: Signal): Payload[];
  /** Cuts a parcel of two or more points into at least two. */
  halve(parcel: Parcel, signal: Signal): Payload[];
  /** Cuts a parcel between its resources, so that one that is refused costs no other. `undefined` if it has only one. */
  separate(parcel: Parcel, signal: Signal): Payload[] | undefined;
}

/** Makes one attempt at one request. A rejection counts as a retry. */
export interface Transport {
  /** The parcel is in the codec's format, unless `convert` failed on it. */
  send(parcel: Parcel): Promise<Outcome>;
  /** Ends the requests that are under way. */
  close(): Promise<void>;
}

/** What the backend's answer means for a request. Its words have passed through `quoted`. */
export type Outcome =
  | { readonly kind: "accepted"; readonly rejected: number; readonly remark: string }
  | Retry
  | { readonly kind: "too_large" | "refused"; readonly problem: Problem }
  /** The connection has switched to another codec. The request is converted and sent again at once. */
  | { readonly kind: "switched" };

/** The data is kept. */
export interface Retry {
  readonly kind: "retry";
  readonly problem: Problem;
  /** The least wait that the backend asks for. */
  readonly afterMs?: number;
  /** Nothing is behind the url. */
  readonly wrongPath?: boolean;
  /** The content may be the cause, as of a 500. It is given up if it keeps failing while the backend takes other data. */
  readonly suspect?: boolean;
}
