/** How a broker is set up, in terms that all brokers share. The timeline of changes and the audit both read it. */

/** One complete reading of a list. A list that failed or was cut short never becomes a `Listing`. */
export interface Listing<Item> {
  /** When the broker was asked, by the wall clock. A new reading has a new time. */
  readonly listedMs: number;
  /** May be iterated any number of times, and does not change afterwards. */
  readonly items: Iterable<Item>;
  /** Vhosts that exist but that the user may not list. An item that is missing there was not deleted. */
  readonly hiddenVhosts?: ReadonlySet<string>;
  /** For bindings: `false` for a queue of which this reading says nothing, such as one whose node is down. */
  coversQueue?(vhost: string, name: string): boolean;
  /** For exchanges: `false` if this reading is older than a queue's dead-letter settings, and may lack their target. */
  coversDeadLettersOf?(queue: QueueDefinition): boolean;
}

/** The settings in force for a queue, from its arguments and its policies together. An absent limit is no limit. */
export interface QueueSettings {
  /** As the broker names it, such as `classic`, `quorum` or `stream`. */
  readonly type?: string;
  /** The broker deletes the queue with its client: it is exclusive, auto-delete or (Solace) not durable. */
  readonly temporary?: boolean;
  /** The broker made the queue for its own use, as for a federation link or an MQTT session. */
  readonly internal?: boolean;
  /** `false` if a restart of the broker deletes the queue. */
  readonly durable?: boolean;
  readonly maxLength?: number;
  /** On Solace, the queue's spool quota. */
  readonly maxBytes?: number;
  /** What a full queue does with a new message. Absent means `drop-head`. */
  readonly overflow?: "drop-head" | "reject-publish" | "reject-publish-dlx";
  /** For a stream, its retention time. */
  readonly messageTtlMs?: number;
  /** The broker deletes the queue after it has been unused for this long. */
  readonly expiresMs?: number;
  /** How often a message is redelivered before it is dead-lettered or dropped. */
  readonly deliveryLimit?: number;
  /** `""` is the default exchange, which routes to the queue that the routing key names. */
  readonly deadLetterExchange?: string;
  readonly deadLetterRoutingKey?: string;
  /** Solace's dead message queue. Set it only where the queue can move messages there. */
  readonly deadLetterQueue?: string;
  /** `false` if the broker discards a message without telling its publisher (Solace's reject-msg-to-sender-on-discard). */
  readonly rejectsToSender?: boolean;
  /** The name of the policy that applies. */
  readonly policy?: string;
}

export interface QueueDefinition {
  readonly vhost: string;
  readonly name: string;
  /** Queues with equal settings may share one object. */
  readonly settings: QueueSettings;
  /** `down` if the queue's node is down, in which case its settings may be incomplete. */
  readonly state?: string;
  /** For a replicated queue: the node that leads it, and all the nodes that hold a replica. */
  readonly leader?: string;
  readonly members?: readonly string[];
}

export interface ExchangeDefinition {
  readonly vhost: string;
  /** `""` is the default exchange. */
  readonly name: string;
  /** Such as `direct`, `topic` or `fanout`. */
  readonly type: string;
  readonly alternateExchange?: string;
  /** A policy applies that the user may not read. It may give the exchange an alternate exchange. */
  readonly hasUnknownPolicy?: boolean;
}

/** A route into a queue or into another exchange. The implicit bindings of the default exchange are left out. */
export interface BindingDefinition {
  readonly vhost: string;
  /** The exchange. Absent for a topic subscription on Solace, which has no exchanges. */
  readonly source?: string;
  readonly destination: string;
  readonly destinationType: "queue" | "exchange";
  /** On Solace, the topic of the subscription. */
  readonly routingKey: string;
  /** The arguments as JSON, if there are any. They tell the bindings of a headers exchange apart. */
  readonly arguments?: string;
}

export interface PolicyDefinition {
  readonly vhost: string;
  readonly name: string;
  readonly pattern: string;
  readonly priority?: number;
  readonly applyTo?: string;
  readonly definition: Readonly<Record<string, unknown>>;
}

export interface ConsumerDefinition {
  readonly vhost: string;
  readonly queue: string;
  /** Identifies the consumer's connection, such as its address and port. */
  readonly connection?: string;
  readonly user?: string;
  /** The most unacknowledged messages that it may hold, by its own limit or its channel's. `Infinity` without a limit. */
  readonly prefetch?: number;
  /** `false` for a consumer in automatic acknowledgement mode, to which no prefetch applies. */
  readonly acknowledges: boolean;
  /** The consumer's connection has also published messages. */
  readonly connectionPublishes?: boolean;
}

/** The latest complete reading of each list. A list is absent while it has never been read, or if the broker has none. */
export interface Topology {
  readonly queues?: Listing<QueueDefinition>;
  readonly exchanges?: Listing<ExchangeDefinition>;
  readonly bindings?: Listing<BindingDefinition>;
  readonly policies?: Listing<PolicyDefinition>;
  readonly consumers?: Listing<ConsumerDefinition>;
}
