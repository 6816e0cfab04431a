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
} as const;
