export type Signal = "metrics" | "logs";

/** The body of one request, as it is sent. It owns its memory. */
export interface Payload {
  readonly body: Uint8Array;
  /** Data points, or log records. */
  readonly points: number;
}

/** Together these fit every known backend. */
export const REQUEST_LIMITS = { points: 15_000, unpackedBytes: 4_000_000, sentBytes: 500_000 } as const;
