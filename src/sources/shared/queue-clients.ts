/**
 * The clients of one queue, as the gateway's `/api/queue/clients` serves them. A value that the broker does not report
 * is absent.
 */

/**
 * One client connection. Clients choose their own names, so these strings must be displayed as plain text and never
 * used as metric labels.
 */
export interface QueueClient {
  /** The name that the client gave its connection, or else the broker's name for the connection. */
  name: string;
  user?: string;
  /** The client's `host:port`. */
  address?: string;
  /** The connection's protocol, such as `AMQP 0-9-1`. */
  protocol?: string;
}

export interface QueuePublisher extends QueueClient {
  /** Messages that the connection publishes to the queue per second. */
  publish_rate?: number;
  /** The exchanges that the connection publishes to. An empty name is the default exchange. */
  exchanges?: string[];
}

export interface QueueConsumer extends QueueClient {
  /** The most unacknowledged messages that the connection's consumers may hold from this queue. 0 means no limit. */
  prefetch?: number;
  unacked?: number;
  /** Messages that the queue delivers to the connection per second. */
  deliver_rate?: number;
  /** Messages that the connection acknowledges per second. */
  ack_rate?: number;
}

/** An exchange that routes messages into the queue. */
export interface QueueExchange {
  /** The exchange's name, which is empty for the default exchange. */
  name: string;
  /** Messages a second that this exchange routes into the queue. */
  publish_rate?: number;
}

export interface QueueClients {
  /** The connections that publish to the queue, with the highest publish rate first. */
  publishers: QueuePublisher[];
  /** The connections that consume from the queue, with the most unacknowledged messages first. */
  consumers: QueueConsumer[];
  exchanges: QueueExchange[];
  /** When the broker was asked, in milliseconds since the epoch. */
  timeMs: number;
  /** Sentences that say what the lists leave out and why, such as "LavinMQ does not report who publishes to a queue." */
  notes: string[];
}
