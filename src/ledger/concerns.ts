/**
 * Bit flags for the states of a queue that checks look for, such as holding messages. Each check visits only the queues
 * that have its flag set, and most queues have no flag set.
 */
export const CONCERNS = {
  backlog: 1,
  /** The queue has ready messages and no consumer. */
  unattended: 2,
  /** The queue has consumers and messages, but no message was seen to be consumed in the last collection. */
  still: 4,
  /** The queue has lost, refused or redelivered messages in the last few minutes. */
  trouble: 8,
  /** The queue holds messages and has a length or size limit. */
  limited: 16,
  grown: 32,
  /** No message has arrived in the queue for far longer than is usual for it. */
  silent: 64,
  /** The queue holds messages by design, as a stream or a delay queue does. */
  keeps: 128,
  /**
   * The queue's counters are being reconciled with its depth, so the age of its oldest message is exported in every
   * collection.
   */
  balance: 256,
  /** The queue's data changed in this collection, so its other flags must be computed again. */
  changed: 512,
} as const;

/**
 * A queue that has none of these flags, and whose message and consumer counts have not changed, is skipped in most
 * collections.
 */
export const RESTLESS = CONCERNS.unattended | CONCERNS.limited | CONCERNS.keeps | CONCERNS.balance | CONCERNS.changed;
