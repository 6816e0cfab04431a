import type { Problem } from "../model/errors.js";
import type { Encoding, OtlpRequest, Signal } from "../formats/otlp/encoding.js";

/** The requests of one collection. They may be sent side by side. */
export interface Batch {
  readonly signal: Signal;
  /** Batches of one stream must reach the backend in the order that they were given. */
  readonly stream: string;
  readonly requests: readonly OtlpRequest[];
}

/** Counts are of points (or log records) since the gateway started. */
export interface ExporterStatus {
  name: string;
  /** Without credentials. */
  endpoint: string;
  sent: number;
  retried: number;
  /** Refused in a partial success. */
  rejected: number;
  /** By reason. Every reason is present from the start. */
  dropped: Record<string, number>;
  backlog: { bytes: number; points: number; oldestMs: number | undefined; storage: "disk" | "memory" };
  lastSuccessMs: number | undefined;
  /** Why delivery is failing now. */
  error: Problem | undefined;
}

export interface Exporter {
  readonly encoding: Encoding;
  /** Resolves once the batch is safe in the backlog. Never waits for the backend, and never rejects. */
  enqueue(batch: Batch): Promise<void>;
  status(): ExporterStatus;
}
