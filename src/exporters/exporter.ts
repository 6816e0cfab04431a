import type { Payload, Signal } from "../formats/payload.js";
import type { Problem } from "../model/errors.js";
import type { Position } from "./backlog/queue.js";
import type { ExporterConfig } from "./config.js";
import type { Connection } from "./protocol.js";
import type { Selector } from "./selection.js";
import type { Cause, DropReason } from "./stats.js";

/** Requests that share no series, and so may be sent in parallel. */
export interface Batch {
  readonly signal: Signal;
  /**
   * The keys of the resources in the batch. Batches that share a key reach the backend in the order in which they were
   * enqueued.
   */
  readonly streams: readonly string[];
  /** The format of the codec that made the payloads. The exporter may have changed to another codec since. */
  readonly format: number;
  readonly payloads: readonly Payload[];
}

/** Received data that has been put in one exporter's backlog. */
export interface Receipt {
  readonly isOnDisk: boolean;
  /** Resolves with true once the data is on disk or delivered, and with false if it was evicted from memory first. */
  secured(): Promise<boolean>;
  /** Removes the data from the backlog again if it is only in memory, without counting it as lost. */
  withdraw(): void;
}

/** An exporter's state and counters. The counters are of points (or log records) since the gateway started. */
export interface ExporterStatus {
  name: string;
  /** The url, without credentials. */
  endpoint: string;
  sent: number;
  retried: number;
  /** Points that the backend refused in a partial success. */
  rejected: number;
  /** Lost points, by reason. Every reason is present from the start. */
  dropped: Record<string, number>;
  backlog: { bytes: number; points: number; oldestMs: number | undefined; storage: "disk" | "memory" };
  /** When the backend last accepted a request, also if that was before the gateway restarted. */
  lastSuccessMs: number | undefined;
  /** When points were last dropped or rejected. */
  lastLossMs?: number;
  /** Why delivery is failing now. */
  error: Problem | undefined;
}

export interface Exporter {
  readonly name: string;
  readonly config: ExporterConfig;
  readonly connection: Connection;
  readonly selector: Selector;
  /** Puts collected data in the backlog. Never waits for the backend, and never throws. */
  enqueue(batch: Batch): void;
  /** Where the backlog of collected metrics ends now. */
  backlogEnd(): Position;
  /** Whether the gateway's previous run enqueued metrics of `stream` after `backlogEnd` had returned `position`. */
  hadEnqueuedSince(position: Position, stream: string): boolean;
  /** Puts the batches of one request that a client pushed to a receiver in the backlog. */
  enqueueReceived(batches: readonly Batch[]): Receipt;
  /** Returns an error if the backlog cannot store `bytes` more of pushed data without a risk of loss. */
  refusalOfReceived(bytes: number): Error | undefined;
  /** Counts and logs points that were lost before they reached the backlog. */
  drop(reason: DropReason, points: number, cause?: Cause): void;
  status(): ExporterStatus;
}
