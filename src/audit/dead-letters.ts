import type { QueueDefinition, Topology } from "../model/topology.js";
import { resolve } from "../sources/shared/dead-letter-routes.js";
import { queueKey } from "../sources/shared/queue-name.js";

export interface DeadLetterFault {
  /** Completes the sentence "Queue q dead-letters to …". */
  readonly text: string;
  readonly remedy: string;
}

/** Explains why the dead letters of a queue reach no other queue. */
export class DeadLetterFaults {
  readonly #exchanges: Set<string>;
  /** Caches the explanation for each vhost, dead-letter exchange and routing key, since many queues share them. */
  readonly #faults = new Map<string, DeadLetterFault | undefined>();

  constructor(private readonly topology: Topology) {
    this.#exchanges = new Set(Array.from(topology.exchanges?.items ?? [], queueKey));
  }

  /**
   * Returns why a queue's dead letters are lost. Returns `undefined` if they reach a queue, or if the known exchanges
   * and bindings are not enough to tell.
   */
  faultOf(queue: QueueDefinition): DeadLetterFault | undefined {
    const { vhost, settings } = queue;
    // Naming a dead message queue on Solace is like dead-lettering through the default exchange.
    const { deadLetterQueue } = settings;
    const exchange = deadLetterQueue === undefined ? settings.deadLetterExchange : "";
    const routingKey = deadLetterQueue ?? settings.deadLetterRoutingKey;
    if (exchange === undefined || (exchange && this.topology.exchanges?.coversDeadLettersOf?.(queue) === false))
      return undefined;
    const key = JSON.stringify([vhost, exchange, routingKey]);
    if (!this.#faults.has(key)) this.#faults.set(key, this.#explain(vhost, exchange, routingKey));
    return this.#faults.get(key);
  }

  #explain(vhost: string, exchange: string, routingKey: string | undefined): DeadLetterFault | undefined {
    if (resolve(this.topology, vhost, exchange, routingKey)?.length !== 0) return undefined;
    if (exchange === "")
      return {
        text: `queue ${routingKey}, which does not exist`,
        remedy: `Create queue ${routingKey}, or name one that exists`,
      };
    if (!this.#exchanges.has(queueKey({ vhost, name: exchange })))
      return {
        text: `exchange ${exchange}, which does not exist`,
        remedy: `Declare exchange ${exchange} and bind a queue to it`,
      };
    const withKey = routingKey === undefined ? "" : ` with key ${routingKey}`;
    return {
      text: `exchange ${exchange}${withKey}, which routes them to no queue`,
      remedy: `Bind a queue to exchange ${exchange}${withKey}`,
    };
  }
}
