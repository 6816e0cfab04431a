/** The interface that each export protocol implements. The backlog, the order and the retries are shared by all. */
import type * as z from "zod";
import type { Payload, Signal } from "../formats/payload.js";
import type { EncodeTask } from "../formats/plan.js";
import type { Problem } from "../model/errors.js";
import type { SeriesTable } from "../store/series-table.js";
import type { ExporterConfig } from "./config.js";

/**
 * The most requests that one transport has in flight. At a round trip of 100 ms, that allows 2,400,000 points a second.
 */
export const MAX_IN_FLIGHT = 16;

/** An export protocol, such as OTLP or remote write, as listed in table.ts. */
export interface Protocol<Config extends ExporterConfig = ExporterConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `exporters`, with `exporterKeys` among them. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  destination(config: Config): Destination;
  /**
   * Whether the protocol can send requests that the backlog stored under this format number. An exporter never takes
   * over a backlog with other formats.
   */
  reads(format: number): boolean;
  /** Loads the protocol's code and creates its transports, without waiting for the backend. */
  connect(config: Config): Promise<Connection>;
}

/** What is used to match a stored backlog with its exporter after the configuration has changed. */
export interface Destination {
  /** Where metrics go. */
  readonly url: URL;
  /** The protocol's own settings that tell apart two exporters with the same url. */
  readonly distinguishingSettings: readonly unknown[];
}

export interface Connection {
  /**
   * The encoder in use. Callers must not cache it, because a connection switches encoders when the backend turns out
   * not to support a feature, such as remote write 2.0.
   */
  readonly codec: Codec;
  readonly metrics: Transport;
  /** Without a transport for logs, the exporter is given no log records. */
  readonly logs?: Transport;
  /** The url for logs was derived and not configured, so the backend may well take no logs. */
  readonly logsOptional?: boolean;
}

/** A payload from the backlog, with the format that it was written in. */
export interface StoredPayload extends Payload {
  readonly format: number;
}

/** Makes payloads of one format, each within `REQUEST_LIMITS`. It does no I/O, and throws if it cannot encode. */
export interface Codec<Options = unknown, Note = unknown> {
  /**
   * Two bytes that the backlog stores with each payload, so their meaning must never change. The low byte names the
   * message: 0 is OTLP's protobuf, 1 is OTLP's JSON, and 2 and 3 are remote write 1.0 and 2.0.
   */
  readonly format: number;
  /** Plain data for `encode`. Data is encoded once for all exporters whose format and options are equal. */
  readonly options: Options;
  /** The codec sends counters and histograms as deltas. It is then given no stale markers. */
  readonly deltas?: boolean;
  /**
   * The protocol has no deltas, and identifies a resource only by `job` and `instance`. Data from receivers is adapted
   * to both limits before it is encoded.
   */
  readonly prometheusModel?: boolean;
  /** How much data to put into one request, measured as uncompressed OTLP protobuf. */
  readonly plannedBytes: number;
  /** The file in workers/ that runs `encode`. Without one, all encoding is done on the main thread. */
  readonly workerTask?: string;
  /** Gives `encode` extra data about a table. It runs on the main thread, and its result is copied to the worker. */
  annotate?(table: SeriesTable): Note;
  encode(task: EncodeTask<Options, Note>): Payload[];
  /**
   * Encodes an OTLP export request in protobuf. The caller may yield to the event loop between two payloads.
   * @param gzipped The same request compressed with gzip, if the caller already has those bytes.
   */
  fromOtlp(protobuf: Buffer, points: number, signal: Signal, gzipped?: Uint8Array): Iterable<Payload>;
  /** Encodes a payload anew, from any format that the protocol `reads`. */
  convert(payload: StoredPayload, signal: Signal): Payload[];
  /** Cuts a payload of two or more points into at least two parts. */
  halve(payload: StoredPayload, signal: Signal): Payload[];
  /** Cuts a payload in two between its resources. `undefined` if it has only one. */
  splitByResource(payload: StoredPayload, signal: Signal): Payload[] | undefined;
  /** Cuts a payload into its earlier and its later points. `undefined` if all have the same timestamp. */
  splitByTime?(payload: StoredPayload, signal: Signal): Payload[] | undefined;
}

/**
 * Sends requests to a backend, with one attempt for each call. A rejected promise means that the request is retried.
 */
export interface Transport {
  /** The payload is in the codec's format, unless `convert` failed on it. */
  send(payload: StoredPayload): Promise<Outcome>;
  /** Aborts the requests that are in flight. */
  close(): Promise<void>;
}

/** What the backend's reply means for a request. Any text from the backend has had secrets removed by `quoted`. */
export type Outcome =
  | { readonly kind: "accepted"; readonly rejected: number; readonly warning: string }
  | Retry
  | Refusal
  | { readonly kind: "too_large"; readonly problem: Problem }
  /** The connection has switched to another codec. The request is converted and sent again at once. */
  | { readonly kind: "switched" };

/** The backend will never take the request as it is. */
export interface Refusal {
  readonly kind: "refused";
  readonly problem: Problem;
  /**
   * Set if the backend may have refused the whole request because of a few points, and the other points can safely be
   * sent again. With `time`, the backend refuses every point of some timestamps. With `series`, any single point may be
   * the cause.
   */
  readonly cause?: "time" | "series";
}

/** The data is kept and sent again later. */
export interface Retry {
  readonly kind: "retry";
  readonly problem: Problem;
  /** The wait that the backend asks for. */
  readonly afterMs?: number;
  /** The backend answered that the url's path does not exist. */
  readonly wrongPath?: boolean;
  /** The content may be the cause, as with a 500. The request is dropped if it keeps failing while others succeed. */
  readonly suspect?: boolean;
}
