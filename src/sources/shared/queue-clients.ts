/** The clients of one queue, as `/api/queue/clients` serves them. A figure that the broker does not report is absent. */

/** One connection. The client chooses its own texts, so they must be shown as text and never used as labels. */
export interface QueueClient {
  /** The name that the client gave its connection, or else the broker's name for the connection. */
  name: string;
  user?: string;
  /** `host:port`. */
  address?: string;
  /** Such as `AMQP 0-9-1`. */
  protocol?: string;
}

export interface QueuePublisher extends QueueClient {
  /** Messages a second. */
  publish_rate?: number;
  /** The exchanges that the connection publishes to. An empty name is the default exchange. */
  exchanges?: string[];
}

export interface QueueConsumer extends QueueClient {
  /** The most unacknowledged messages that the connection's consumers may hold from this queue. 0 means no limit. */
  prefetch?: number;
  unacked?: number;
  /** Messages a second. */
  deliver_rate?: number;
  /** Messages a second. */
  ack_rate?: number;
}

/** An exchange that routes messages into the queue. */
export interface QueueExchange {
  /** An empty name is the default exchange. */
  name: string;
  /** Messages a second that this exchange routes into the queue. */
  publish_rate?: number;
}

export interface QueueClients {
  /** The busiest first. */
  publishers: QueuePublisher[];
  /** Those that hold the most unacknowledged messages first. */
  consumers: QueueConsumer[];
  exchanges: QueueExchange[];
  /** When the broker was asked, in milliseconds since the epoch. */
  timeMs: number;
  /** Sentences that say what the lists leave out and why, such as "LavinMQ does not report who publishes to a queue." */
  notes: string[];
}
