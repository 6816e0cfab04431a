/** Follows a queue's dead-letter exchange through the bindings, to the queues that its dead letters can reach. */
import type { BindingDefinition, Listing, QueueDefinition, Topology } from "../../model/topology.js";
import { queueKey } from "./queue-name.js";

const MAX_TARGETS = 5;
/**
 * The lists of queues, exchanges and bindings count as equally recent if they were fetched within this time of each
 * other.
 */
const SAME_ROUND_MS = 2000;

interface Route {
  readonly targets: readonly string[];
  /** Whether the broker's exchanges and bindings show that no dead-lettered message can reach a queue. */
  readonly leadsNowhere: boolean;
}

const UNKNOWN: Route = { targets: [], leadsNowhere: false };

export class DeadLetterRoutes {
  #topology: Topology = {};
  /** A cache of where dead letters go, by vhost, dead-letter exchange and routing key, which many queues share. */
  #routes = new Map<string, Route>();
  /** When each combination of dead-letter exchange and routing key first appeared in a list of queues. */
  #firstSeenMs = new Map<string, number>();

  update(topology: Topology): void {
    const before = this.#topology;
    const { queues, exchanges, bindings } = (this.#topology = topology);
    if (queues === before.queues && exchanges === before.exchanges && bindings === before.bindings) return;
    this.#firstSeenMs = new Map([...this.#firstSeenMs].filter(([key]) => this.#routes.has(key)));
    this.#routes = new Map();
  }

  /**
   * The names of up to five queues that this queue's dead letters can reach. Empty if there are none, or if they are
   * not known.
   */
  targetsOf(queue: QueueDefinition): readonly string[] {
    return this.#routeOf(queue).targets;
  }

  leadsNowhere(queue: QueueDefinition): boolean {
    return this.#routeOf(queue).leadsNowhere;
  }

  #routeOf({ vhost, settings }: QueueDefinition): Route {
    const { deadLetterExchange: exchange, deadLetterRoutingKey: routingKey } = settings;
    const { queues, exchanges, bindings } = this.#topology;
    if (exchange === undefined || !queues) return UNKNOWN;
    const key = `${queueKey({ vhost, name: exchange })}\n${routingKey}`;
    let route = this.#routes.get(key);
    if (route) return route;

    if (!this.#firstSeenMs.has(key)) this.#firstSeenMs.set(key, queues.listedMs);
    const targets = resolve(this.#topology, vhost, exchange, routingKey);
    // A list of exchanges or bindings that is older than the queue's dead-letter settings may lack the exchange or
    // binding that was declared together with those settings.
    const listedMs = exchange === "" ? queues.listedMs : Math.min(exchanges?.listedMs ?? 0, bindings?.listedMs ?? 0);
    const isCurrent = listedMs + SAME_ROUND_MS >= this.#firstSeenMs.get(key)!;
    route = targets ? { targets: targets.slice(0, MAX_TARGETS), leadsNowhere: isCurrent && !targets.length } : UNKNOWN;
    this.#routes.set(key, route);
    return route;
  }
}

/**
 * The queues that a message can reach from an exchange, or `undefined` if the known exchanges and bindings do not tell.
 * Pass `undefined` as `routingKey` if each message keeps its own key, so that any binding may match.
 */
export function resolve(
  { queues, exchanges, bindings }: Topology,
  vhost: string,
  exchange: string,
  routingKey: string | undefined,
): string[] | undefined {
  if (exchange === "") {
    if (routingKey === undefined || !queues) return undefined;
    return indexOf(queues, queueKey).has(queueKey({ vhost, name: routingKey })) ? [routingKey] : [];
  }
  if (!exchanges || !bindings || exchanges.hiddenVhosts?.has(vhost) || bindings.hiddenVhosts?.has(vhost))
    return undefined;

  const targets = new Set<string>();
  const visited = new Set([exchange]);
  for (const name of visited) {
    const key = queueKey({ vhost, name });
    const [definition] = indexOf(exchanges, queueKey).get(key) ?? [];
    if (!definition) continue;
    const matching = (indexOf(bindings, sourceKey).get(key) ?? []).filter((binding) =>
      mayMatch(definition.type, binding.routingKey, routingKey),
    );
    for (const { destination, destinationType } of matching) {
      (destinationType === "queue" ? targets : visited).add(destination);
    }
    if (matching.length === 0 && definition.hasUnknownPolicy) return undefined;
    if (matching.length === 0 && definition.alternateExchange) visited.add(definition.alternateExchange);
  }
  return [...targets];
}

function sourceKey({ vhost, source = "" }: BindingDefinition): string {
  return queueKey({ vhost, name: source });
}

/**
 * Whether a binding may match a routing key. Only direct and topic exchanges route by that key's text, so for other
 * types any binding may match.
 */
function mayMatch(exchangeType: string, bindingKey: string, routingKey: string | undefined): boolean {
  if (routingKey === undefined) return true;
  if (exchangeType === "direct") return bindingKey === routingKey;
  return exchangeType !== "topic" || matchesTopic(bindingKey.split("."), routingKey.split("."));
}

/** In a pattern, `*` stands for one word and `#` for any number of words. */
function matchesTopic(pattern: readonly string[], words: readonly string[]): boolean {
  // `matched[n]` is whether the pattern so far matches the first n words.
  let matched = [true, ...words.map(() => false)];
  for (const part of pattern) {
    const before = matched;
    const first = before.indexOf(true);
    matched = before.map((_, n) =>
      part === "#" ? first >= 0 && n >= first : n > 0 && before[n - 1]! && (part === "*" || part === words[n - 1]),
    );
  }
  return matched.at(-1)!;
}

const indexes = new WeakMap<Listing<unknown>, Map<string, unknown[]>>();

/**
 * Groups a list's items by a key, and caches the result. Callers must always pass the same `keyOf` for the same list.
 */
function indexOf<Item>(listing: Listing<Item>, keyOf: (item: Item) => string): ReadonlyMap<string, Item[]> {
  let index = indexes.get(listing) as Map<string, Item[]> | undefined;
  if (index) return index;
  indexes.set(listing, (index = new Map<string, Item[]>()));
  for (const item of listing.items) {
    const key = keyOf(item);
    if (!index.has(key)) index.set(key, []);
    index.get(key)!.push(item);
  }
  return index;
}
