/** Lists a RabbitMQ or LavinMQ broker's exchanges, bindings and policies, for the timeline of changes and the audit. */
import type {
  BindingDefinition,
  ExchangeDefinition,
  Listing,
  PolicyDefinition,
  QueueDefinition,
  Topology,
} from "../../../model/topology.js";
import type { Clock } from "../../../runtime/clock.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import { queueKey } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
import { REFUSAL_MAX_AGE_MS, type Collect, type ManagementSource } from "./source.js";

const PATHS = {
  exchanges: "/api/exchanges?columns=name,vhost,type,arguments,policy,effective_policy_definition&disable_stats=true",
  bindings: "/api/bindings?columns=vhost,source,destination,destination_type,routing_key,arguments",
  policies: "/api/policies?columns=vhost,name,pattern,priority,apply-to,definition",
};
/**
 * The HTTP statuses that mean a list is not available to the gateway. Listing policies needs the user tag
 * `policymaker`, and a proxy may forward only some paths.
 */
const UNAVAILABLE = [401, 403, 404];

export interface TopologyApi {
  /**
   * Calls `onItem` for every item that a management API path lists, and returns their number. Returns `undefined` if
   * the HTTP status is in `absent`.
   */
  forEach(
    call: Call,
    path: string,
    onItem: (item: Item) => void,
    expected: number | undefined,
    absent: readonly number[],
  ): Promise<number | undefined>;
  /**
   * Whether `/api/bindings` includes each queue's implicit binding from the default exchange, as RabbitMQ's does. A
   * queue without that binding has then been left out of the reply.
   */
  readonly listsImplicitBindings: boolean;
}

/**
 * Returns the collector that refreshes the lists of exchanges, bindings and policies. If a request fails, the last
 * complete list stays in use.
 */
export function topologyCollector(source: ManagementSource, api: TopologyApi, clock: Clock): Collect {
  const reader = new TopologyReader(source, api, clock);
  source.addTopology(() => reader.topology);
  return (call) => reader.refresh(call);
}

class TopologyReader {
  topology: Pick<Topology, "exchanges" | "bindings" | "policies"> = {};
  readonly #routes;
  readonly #policies;
  /** The vhosts whose exchanges have ever been listed. */
  readonly #seenVhosts = new Set<string>();
  /**
   * The dead-letter exchanges and routing keys that the broker's queues name. `version` rises when a queue names a new
   * one.
   */
  #deadLetters: { queues?: Listing<QueueDefinition>; targets?: Set<string>; version: number } = { version: 0 };
  readonly #lengths = new Map<string, number | undefined>();

  constructor(
    private readonly source: ManagementSource,
    private readonly api: TopologyApi,
    private readonly clock: Clock,
  ) {
    this.#routes = source.cache<boolean>();
    this.#policies = source.cache<boolean>();
  }

  async refresh(call: Call): Promise<void> {
    const rule = { maxAgeMs: (wasListed: boolean) => (wasListed ? this.source.slowMs : REFUSAL_MAX_AGE_MS) };
    const deadLetters = this.#deadLetterTargets();
    // A dead-letter exchange is often declared together with the queue that names it. When a queue names a new one, the
    // exchanges and bindings are fetched again at once, so that the exchange is not reported as missing.
    const { version } = this.#deadLetters;
    await this.#routes.get(call, { ...rule, version }, (charged) => this.#readRoutes(charged, deadLetters));
    if (this.topology.exchanges) await this.#policies.get(call, rule, (charged) => this.#readPolicies(charged));
  }

  /**
   * Fetches the bindings and then the exchanges. With this order, if the user loses access to a vhost between the two
   * requests, the vhost is seen to be inaccessible and its bindings do not look deleted.
   */
  async #readRoutes(call: Call, deadLetters: ReadonlySet<string> | undefined): Promise<boolean> {
    const listedMs = this.clock.now();
    const bindings: BindingDefinition[] = [];
    const coveredQueues = new Set<string>();
    const hasBindings = await this.#list(call, PATHS.bindings, (item) => {
      const binding = bindingOf(item);
      if (binding.source) bindings.push(binding);
      else coveredQueues.add(queueKey({ vhost: binding.vhost, name: binding.destination }));
    });
    const exchanges: ExchangeDefinition[] = [];
    if (!hasBindings || !(await this.#list(call, PATHS.exchanges, (item) => exchanges.push(this.#exchangeOf(item)))))
      return false;

    const hiddenVhosts = this.#hiddenVhosts(exchanges);
    const coversQueue = (vhost: string, name: string): boolean =>
      !this.api.listsImplicitBindings || coveredQueues.has(queueKey({ vhost, name }));
    // Whether these exchanges were fetched after the queue's dead-letter exchange was first seen. At the first
    // collection the queues are fetched at the same time as the exchanges, so the answer is then always yes.
    const coversDeadLettersOf = (queue: QueueDefinition): boolean => deadLetters?.has(deadLetterKey(queue)) ?? true;
    this.topology = {
      ...this.topology,
      exchanges: { listedMs, items: exchanges, hiddenVhosts, coversDeadLettersOf },
      bindings: { listedMs, items: bindings, hiddenVhosts, coversQueue },
    };
    return true;
  }

  #deadLetterTargets(): ReadonlySet<string> | undefined {
    const { queues } = this.source.topology();
    const before = this.#deadLetters;
    if (!queues || queues === before.queues) return before.targets;
    const targets = new Set<string>();
    for (const queue of queues.items) if (queue.settings.deadLetterExchange) targets.add(deadLetterKey(queue));
    const hasNew = [...targets].some((target) => !before.targets?.has(target));
    this.#deadLetters = { queues, targets, version: before.version + Number(hasNew) };
    return targets;
  }

  async #readPolicies(call: Call): Promise<boolean> {
    const listedMs = this.clock.now();
    const items: PolicyDefinition[] = [];
    if (!(await this.#list(call, PATHS.policies, (item) => items.push(policyOf(item))))) return false;
    const policies: Listing<PolicyDefinition> = {
      listedMs,
      items,
      hiddenVhosts: this.topology.exchanges?.hiddenVhosts,
    };
    this.topology = { ...this.topology, policies };
    return true;
  }

  async #list(call: Call, path: string, onItem: (item: Item) => void): Promise<boolean> {
    const length = await this.api.forEach(call, path, onItem, this.#lengths.get(path), UNAVAILABLE);
    this.#lengths.set(path, length);
    return length !== undefined;
  }

  /**
   * Finds the vhosts in which the user has no permission. RabbitMQ and LavinMQ answer 200 and silently leave those out.
   * Every vhost has built-in exchanges, so a known vhost with no listed exchange is one that the user may not see.
   */
  #hiddenVhosts(exchanges: readonly ExchangeDefinition[]): Set<string> {
    const { queues } = this.source.topology();
    const hidden = new Set([...this.#seenVhosts, ...(queues?.hiddenVhosts ?? [])]);
    for (const { vhost } of queues?.items ?? []) hidden.add(vhost);
    for (const { vhost } of exchanges) {
      hidden.delete(vhost);
      this.#seenVhosts.add(vhost);
    }
    return hidden;
  }

  /** RabbitMQ gives only the name of an exchange's policy, which may be what sets its alternate exchange. */
  #exchangeOf(item: Item): ExchangeDefinition {
    const [vhost = "", name = "", type = ""] = [textAt(item, "vhost"), textAt(item, "name"), textAt(item, "type")];
    const policy = textAt(item, "policy");
    const listed =
      policy && [...(this.topology.policies?.items ?? [])].find((one) => one.vhost === vhost && one.name === policy);
    const definition = item.effective_policy_definition ?? (listed ? listed.definition : undefined);
    const alternateExchange =
      textAt(item, "arguments", "alternate-exchange") ??
      textAt(item, "arguments", "x-alternate-exchange") ??
      textAt(definition, "alternate-exchange");
    return { vhost, name, type, alternateExchange, hasUnknownPolicy: policy !== undefined && definition === undefined };
  }
}

function deadLetterKey({ vhost, settings }: QueueDefinition): string {
  return JSON.stringify([vhost, settings.deadLetterExchange, settings.deadLetterRoutingKey]);
}

function bindingOf(item: Item): BindingDefinition {
  const args = Object.entries(item.arguments ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    vhost: textAt(item, "vhost") ?? "",
    source: textAt(item, "source"),
    destination: textAt(item, "destination") ?? "",
    destinationType: item.destination_type === "exchange" ? "exchange" : "queue",
    routingKey: textAt(item, "routing_key") ?? "",
    arguments: args.length > 0 ? JSON.stringify(Object.fromEntries(args)) : undefined,
  };
}

function policyOf(item: Item): PolicyDefinition {
  return {
    vhost: textAt(item, "vhost") ?? "",
    name: textAt(item, "name") ?? "",
    pattern: textAt(item, "pattern") ?? "",
    priority: numberAt(item, "priority"),
    applyTo: textAt(item, "apply-to"),
    definition: { ...(item.definition as object | undefined) },
  };
}
