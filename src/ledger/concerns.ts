/** What a queue may have, as bits. A check looks only at the queues that have its concern, and most have none. */
export const CONCERNS = {
  backlog: 1,
  /** It has ready messages and no consumer. */
  unattended: 2,
  /** It has consumers and messages, and none was seen to be consumed in the last round. */
  still: 4,
  /** It has lately lost, refused or redelivered messages. */
  trouble: 8,
  /** It has a backlog and a limit. */
  limited: 16,
  grown: 32,
  /** It has been silent for far longer than is usual. */
  silent: 64,
  /** It has a backlog whose messages wait by design. */
  keeps: 128,
  /** Its counters have a balance, whose waiting time is exported in every round. */
  balance: 256,
  /** Its records have changed in this round, so its other concerns must be worked out again. */
  changed: 512,
} as const;

/** A queue with none of these, and with the same levels as in the round before, is passed over in most rounds. */
export const RESTLESS = CONCERNS.unattended | CONCERNS.limited | CONCERNS.keeps | CONCERNS.balance | CONCERNS.changed;
