export type Signal = "metrics" | "logs";

/** The body of one request, as it is sent. It shares its memory with no other live buffer. */
export interface Payload {
  readonly body: Uint8Array;
  /** The number of data points or log records. */
  readonly points: number;
}

/** A request within all three limits is taken by every known backend. */
export const REQUEST_LIMITS = { points: 15_000, unpackedBytes: 4_000_000, sentBytes: 500_000 } as const;
