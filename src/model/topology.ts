/**
 * Describes a broker's queues, exchanges, bindings, policies and consumers in the same way for every type of broker.
 * The timeline of configuration changes and `brokerscope audit` both read these types.
 */

/**
 * One complete list of a broker's queues, exchanges or other objects. A request that failed or was cut short never
 * becomes a `Listing`.
 */
export interface Listing<Item> {
  /** When the broker was asked for the list, by the wall clock. Each new fetch has a new time. */
  readonly listedMs: number;
  /** May be iterated any number of times, and does not change afterwards. */
  readonly items: Iterable<Item>;
  /**
   * Vhosts that exist but that the gateway's broker user may not list. An object in such a vhost may be missing from
   * `items` without having been deleted.
   */
  readonly hiddenVhosts?: ReadonlySet<string>;
  /**
   * For a list of bindings: returns `false` for a queue whose bindings the list does not cover, such as a queue whose
   * node is down.
   */
  coversQueue?(vhost: string, name: string): boolean;
  /**
   * For a list of exchanges: returns `false` if the list was fetched before a queue's dead-letter settings were, and so
   * may lack the dead-letter exchange that they name.
   */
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
  /**
   * The most unacknowledged messages that the consumer may hold, by its own limit or its channel's. `Infinity` without
   * a limit.
   */
  readonly prefetch?: number;
  /** `false` for a consumer in automatic acknowledgement mode, to which no prefetch applies. */
  readonly acknowledges: boolean;
  /** The consumer's connection has also published messages. */
  readonly connectionPublishes?: boolean;
}

/**
 * The latest complete list of each kind of object on a broker. A list is absent until it has been fetched, or if the
 * broker has no such objects.
 */
export interface Topology {
  readonly queues?: Listing<QueueDefinition>;
  readonly exchanges?: Listing<ExchangeDefinition>;
  readonly bindings?: Listing<BindingDefinition>;
  readonly policies?: Listing<PolicyDefinition>;
  readonly consumers?: Listing<ConsumerDefinition>;
}
