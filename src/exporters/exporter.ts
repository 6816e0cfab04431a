import type { Problem } from "../model/errors.js";
import type { Payload, Signal } from "../formats/payload.js";
import type { ExporterConfig } from "./config.js";
import type { Connection } from "./protocol.js";
import type { Selector } from "./selection.js";
import type { Cause, DropReason } from "./tally.js";

/** Requests that may be sent side by side. */
export interface Batch {
  readonly signal: Signal;
  /** Batches that share a stream reach the backend in the order that they were given. */
  readonly streams: readonly string[];
  /** That of the codec which made the payloads. A reload or a fall-back may have replaced it since. */
  readonly format: number;
  readonly payloads: readonly Payload[];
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
  readonly config: ExporterConfig;
  readonly connection: Connection;
  readonly selector: Selector;
  /** Puts the batch in the backlog. Never waits for the backend, and never throws. */
  enqueue(batch: Batch): void;
  /** Counts and logs points that were lost before they reached the backlog. */
  drop(reason: DropReason, points: number, cause?: Cause): void;
  /** Whether it is behind, and that many more bytes would push older data out of the backlog. */
  isFull(bytes: number): boolean;
  status(): ExporterStatus;
}
