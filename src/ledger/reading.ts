/** One reading of one queue's counters. A single object is filled for each queue in turn. */
export const reading = {
  time: 0,
  /** The seconds since the queue's previous reading. */
  gap: 0,
  /** How far apart in time the figures of this reading may be. */
  delay: 0,
  depth: 0,
  unacked: 0,
  publishedIncludesRefused: false,
  /** The queue has consumers whose work moves none of its counters. */
  hasUncountedConsumers: false,
  /** Changes whenever such a consumer settles a message. */
  progressMark: NaN,
  /** The queue's settings have been listed. */
  knowsSettings: false,
};

/** How much each counter has risen since the queue's previous reading. NaN for one that the broker does not give. */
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
