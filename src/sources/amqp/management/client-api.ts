import type { Item } from "../../shared/json-list.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Call } from "./api.js";
import type { Channel, Connections, Consumers } from "./client-lists.js";

/** A queue or an exchange that clients publish to. */
export type Destination = { readonly vhost: string } & ({ readonly queue: string } | { readonly exchange: string });

/** What one channel has published to a destination. */
export interface Publication {
  readonly channel: Channel;
  readonly published: number;
  /** Messages a second. It is unknown at the first look at a channel that also publishes elsewhere. */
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
  /** The messages that it has acknowledged, if the broker counts them. */
  readonly acknowledged?: number;
}

/** What differs between the brokers in how clients are tied to queues and exchanges. */
export interface ClientApi {
  /** Whether this gateway reports for the node of that name. */
  isHere(node: string | undefined): boolean;
  channellessConsumers(
    call: Call,
    queue: QueueName,
    lists: { connections: Connections; consumers: Consumers },
  ): Promise<ChannellessConsumer[]>;
  /** The queues whose channelless consumer can be watched for being stuck without further requests. */
  sessionQueues?(): QueueName[];
  /** The channels on this node that have published to a destination. Absent if the broker does not record them. */
  publications?(call: Call, destination: Destination): Promise<Publication[]>;
  /** Says what the list of a queue's publishers leaves out. */
  publishersNote(): string | undefined;
  /** The consumers whose stream offsets the broker knows. */
  streamConsumers?(call: Call): Promise<Item[]>;
  /** The number of exclusive queues that each connection owns, by the connection's id. */
  exclusiveQueues?(): ReadonlyMap<string, number>;
  /** Whether the broker has `/api/user-limits`. */
  readonly hasUserLimits: boolean;
}
