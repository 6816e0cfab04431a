export interface Clock {
  /** Milliseconds since the epoch. May step either way. */
  now(): number;
  /** Milliseconds since some fixed moment. Never steps. */
  monotonic(): number;
}

export const systemClock: Clock = { now: () => Date.now(), monotonic: () => performance.now() };
