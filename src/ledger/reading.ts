/**
 * One sample of one queue's depth, taken together with its counters. A single object is filled for each queue in turn.
 */
export const reading = {
  time: 0,
  /** The seconds since the queue's counters were previously sampled. */
  gap: 0,
  /** By how many seconds the counters and the depth in this sample may differ in age. */
  delay: 0,
  depth: 0,
  unacked: 0,
  publishedIncludesRefused: false,
  /** The queue has consumers whose deliveries and acknowledgements the broker leaves out of the queue's counters. */
  hasUncountedConsumers: false,
  /**
   * A number that changes whenever a consumer that is missing from the queue's counters acknowledges or rejects a
   * message.
   */
  progressMark: NaN,
  /** The queue's settings, such as its TTL and length limit, have been fetched from the broker. */
  knowsSettings: false,
};

/**
 * How much each of the queue's counters has risen since the previous sample. NaN for a counter that the broker does not
 * report.
 */
export const rise = {
  published: NaN,
  consumed: NaN,
  delivered: NaN,
  redelivered: NaN,
  polls: NaN,
  rejected: NaN,
  expired: NaN,
  exhausted: NaN,
  overflowed: NaN,
  deleted: NaN,
  deadLettered: NaN,
  refused: NaN,
};
