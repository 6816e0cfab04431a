import type { Item } from "../../shared/json-list.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
import type { Channel, Connections, Consumers } from "./client-lists.js";

/** A queue or an exchange that clients publish to. */
export type Destination = { readonly vhost: string } & ({ readonly queue: string } | { readonly exchange: string });

/** What one channel has published to one queue or exchange. */
export interface Publication {
  readonly channel: Channel;
  readonly published: number;
  /**
   * Messages a second. If the channel also publishes to other queues or exchanges, the rate is unknown until its
   * counters have been read twice.
   */
  readonly rate: number | undefined;
  /** For an exchange: the messages that matched no queue. */
  readonly unroutable: number;
  /** For a queue: the exchanges through which the messages came, each with its rate if that is known. */
  readonly exchanges: ReadonlyMap<string, number | undefined>;
}

/** A consumer of MQTT or AMQP 1.0, which has no channel to count its messages. */
export interface ChannellessConsumer {
  readonly connectionId: string;
  readonly unacked: number | undefined;
  readonly prefetch?: number;
  /** The number of messages that the consumer has acknowledged, if the broker counts them. */
  readonly acknowledged?: number;
}

/** The broker-specific code that finds out which clients use a queue or an exchange. */
export interface ClientApi {
  /** Whether this gateway reports for the node of that name. */
  isHere(node: string | undefined): boolean;
  channellessConsumers(
    call: Call,
    queue: QueueName,
    lists: { connections: Connections; consumers: Consumers },
  ): Promise<ChannellessConsumer[]>;
  /**
   * The MQTT session queues that hold unacknowledged messages, if the broker needs no extra request to identify their
   * consumers.
   */
  sessionQueues?(): QueueName[];
  /**
   * The channels on this node that have published to a queue or an exchange. Absent if the broker does not record where
   * channels publish.
   */
  publications?(call: Call, destination: Destination): Promise<Publication[]>;
  /** A sentence for the user that says which publishers of a queue the broker does not report. */
  publishersNote(): string | undefined;
  /** The consumers whose stream offsets the broker knows. */
  streamConsumers?(call: Call): Promise<Item[]>;
  /** The number of exclusive queues that each connection owns, by the connection's id. */
  exclusiveQueues?(): ReadonlyMap<string, number>;
  /** Whether the broker has `/api/user-limits`. */
  readonly hasUserLimits: boolean;
}
