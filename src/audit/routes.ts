import type { ExchangeDefinition, QueueDefinition, Topology } from "../model/topology.js";
import { queueKey } from "../sources/shared/queue-name.js";

export interface DeadLetterFault {
  /** Completes "dead-letters to …". */
  readonly text: string;
  readonly remedy: string;
}

/** A broker's queues, exchanges and bindings, indexed to tell whether dead letters reach a queue. */
export class Routes {
  readonly #queues = new Set<string>();
  readonly #exchanges = new Map<string, ExchangeDefinition>();
  /** The routing keys of the bindings that start at each exchange. */
  readonly #bindingKeys = new Map<string, Set<string>>();

  private constructor(private readonly topology: Topology) {}

  static *of(topology: Topology): Generator<void, Routes> {
    const routes = new Routes(topology);
    let count = 0;
    for (const queue of topology.queues?.items ?? []) {
      if (++count % 2000 === 0) yield;
      routes.#queues.add(queueKey(queue));
    }
    for (const exchange of topology.exchanges?.items ?? []) routes.#exchanges.set(queueKey(exchange), exchange);
    for (const { vhost, source: name = "", routingKey } of topology.bindings?.items ?? []) {
      if (++count % 2000 === 0) yield;
      const key = queueKey({ vhost, name });
      routes.#bindingKeys.set(key, (routes.#bindingKeys.get(key) ?? new Set<string>()).add(routingKey));
    }
    return routes;
  }

  /** Why a queue's dead letters reach no queue. `undefined` if they do, or if the lists at hand cannot tell. */
  deadLetterFault({ vhost, settings }: QueueDefinition): DeadLetterFault | undefined {
    const { deadLetterExchange: name, deadLetterRoutingKey: routingKey } = settings;
    const target = settings.deadLetterQueue ?? (name === "" ? routingKey : undefined);
    if (target !== undefined && !this.#queues.has(queueKey({ vhost, name: target })))
      return {
        text: `queue ${target}, which does not exist`,
        remedy: `Create queue ${target}, or name one that exists`,
      };

    const { exchanges, bindings } = this.topology;
    if (!name || !exchanges || exchanges.hiddenVhosts?.has(vhost)) return undefined;
    const exchange = this.#exchanges.get(queueKey({ vhost, name }));
    if (!exchange)
      return {
        text: `exchange ${name}, which does not exist`,
        remedy: `Declare exchange ${name} and bind a queue to it`,
      };
    if (!bindings || bindings.hiddenVhosts?.has(vhost) || exchange.alternateExchange !== undefined) return undefined;

    const keys = this.#bindingKeys.get(queueKey(exchange));
    if (!keys) return { text: `exchange ${name}, which has no binding`, remedy: `Bind a queue to exchange ${name}` };
    // Without a dead-letter routing key each message keeps its own, which the gateway cannot know.
    if (routingKey === undefined || routesKey(exchange.type, keys, routingKey)) return undefined;
    return {
      text: `exchange ${name} with key ${routingKey}, which no binding matches`,
      remedy: `Bind a queue to exchange ${name} with key ${routingKey}`,
    };
  }
}

/** Other types of exchange ignore the key or use it in ways of their own, and are assumed to route the message. */
function routesKey(type: string, bindingKeys: ReadonlySet<string>, routingKey: string): boolean {
  if (type === "topic") return [...bindingKeys].some((pattern) => matchesTopic(pattern, routingKey));
  return type !== "direct" || bindingKeys.has(routingKey);
}

/** AMQP's topic match: `*` stands for one word, and `#` for any number of words. */
export function matchesTopic(pattern: string, routingKey: string): boolean {
  const words = routingKey === "" ? [] : routingKey.split(".");
  // `reached[n]` says that the pattern so far can match the first n words.
  let reached = [true, ...words.map(() => false)];
  for (const part of pattern === "" ? [] : pattern.split(".")) {
    const first = reached.indexOf(true);
    const before = reached;
    reached = before.map((_, n) =>
      part === "#" ? first >= 0 && n >= first : n > 0 && before[n - 1]! && (part === "*" || part === words[n - 1]),
    );
  }
  return reached[words.length]!;
}
