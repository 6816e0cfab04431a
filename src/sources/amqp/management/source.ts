import type { Culprit, Inquiry } from "../../../model/culprit.js";
import { GatewayError } from "../../../model/errors.js";
import { quoted } from "../../../model/remote-text.js";
import type { Topology } from "../../../model/topology.js";
import { HttpClient, type HttpReply, type HttpRequest } from "../../../runtime/http/client.js";
import { waitAtMost } from "../../../runtime/waiting.js";
import type { Collection } from "../../../store/collection.js";
import { Cache, type CacheRule } from "../../shared/cache.js";
import type { QueueClients } from "../../shared/queue-clients.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { RequestBudget } from "../../shared/request-budget.js";
import type { Endpoint, Source, SourceContext } from "../../source.js";
import type { ManagementConfig } from "../config.js";
import { hasCode, withHint, type Hints } from "../../shared/hints.js";
import { Call, type CostModel, type JsonApi } from "../../shared/json-api.js";

const HINTS = { LOGIN_REFUSED: "check management.username and password; the user needs the tag monitoring" };
/**
 * The most HTTP connections to the management API. It exceeds the number of concurrent requests, so a request that
 * hangs never delays another. Connections are opened only when needed.
 */
const MAX_CONNECTIONS = 24;
const NODE_NAME_MAX_AGE_MS = 120_000;
/** A frozen cluster member can hang the request for the node's name, while the request for alarms still answers. */
const NODE_NAME_TIMEOUT_MS = 1500;
/** A list that seldom changes is fetched once in this many collection intervals. */
const SLOW_ROUNDS = 4;
/**
 * The share of the broker's CPU allowance for uncached requests. They are small and cannot be postponed, so they get a
 * larger share than the cached lists.
 */
const ENDPOINT_WEIGHT = 10;

/** How long a refusal or a missing plugin is remembered. Each refused request puts a line in the broker's log. */
export const REFUSAL_MAX_AGE_MS = 600_000;

/** A function that makes management API requests and writes the resulting series to `out`, once in each collection. */
export type Collect = (call: Call, out: Collection) => Promise<void>;

export interface ManagementOptions {
  readonly costs: CostModel;
  readonly budget: RequestBudget;
  /** The node's name according to its metrics and according to the API. The two must agree where both are known. */
  readonly nodeName: { inMetrics(): string | undefined; inApi(call: Call): Promise<string | undefined> };
  /** Whether the API's answers describe this node at the moment. Default: always. */
  readonly describesNode?: () => boolean;
}

/** Answers on-demand questions about clients: which of them cause an alert, and which use a given queue. */
export interface ClientFinder {
  culprits(call: Call, inquiries: readonly Inquiry[]): Promise<Culprit[][]>;
  queueClients(call: Call, queue: QueueName): Promise<QueueClients | undefined>;
}

/**
 * The cached reply to one kind of management API request. Each cache has its own share of the CPU time that the gateway
 * may cost the broker.
 */
export interface ApiCache<Value> {
  /** The cached reply. `undefined` before the first reply, and after a failed request. */
  readonly latest: Value | undefined;
  get(call: Call, rule: CacheRule<Value>, read: (call: Call) => Promise<Value>): Promise<Value>;
}

/**
 * The management API of a LavinMQ or RabbitMQ node. Every request is made through a `Call` from this class, so that all
 * requests count against one limit on the broker's CPU time. Each group of related requests can fail without affecting
 * the others.
 */
export class ManagementSource implements Source {
  readonly endpoints: Endpoint[] = [];
  readonly budget: RequestBudget;
  readonly #client: HttpClient;
  readonly #api: JsonApi;
  readonly #closing = new AbortController();
  readonly #topologyParts: (() => Topology)[] = [];
  readonly #nameInApi: Cache<string | undefined>;
  /** Settles when the request for the node's name has been answered or is late. Cleared once it has been answered. */
  #nameRequest: Promise<void> | undefined;
  /** The API has refused the login itself, rather than one path. */
  #isLoginRefused = false;
  #loginCheck: Promise<void> | undefined;
  #clients: ClientFinder | undefined;
  /** Makes the requests that are not part of a periodic collection, such as those for the status page. */
  readonly #backgroundCall: Call;

  constructor(
    private readonly config: ManagementConfig,
    private readonly context: SourceContext,
    private readonly options: ManagementOptions,
  ) {
    const { clock, settings } = context;
    this.budget = options.budget;
    this.#client = new HttpClient(config.url, config, {
      maxBodyBytes: settings.limits.max_body_size,
      connections: MAX_CONNECTIONS,
    });
    this.#api = { costs: options.costs, request: (request) => this.#request(request) };
    this.#backgroundCall = new Call(this.#api, this.#closing.signal, this.budget.open(ENDPOINT_WEIGHT));
    this.#nameInApi = new Cache(clock);
  }

  /**
   * How long a list that seldom changes is cached. It is half an interval less than `SLOW_ROUNDS` intervals, so that
   * timer jitter does not delay the next fetch by a whole interval.
   */
  get slowMs(): number {
    return (SLOW_ROUNDS - 0.5) * this.context.intervalMs;
  }

  /**
   * Creates the cache for one list of the management API. An expired list is fetched again only when the limit on the
   * broker's CPU time allows it. `weight` is the list's share of that CPU time when there is not enough for all lists.
   */
  cache<Value>(weight = 1): ApiCache<Value> {
    const account = this.budget.open(weight);
    const isPacedByOperator = this.config.interval !== undefined;
    const cache = new Cache<Value>(this.context.clock, isPacedByOperator ? undefined : account);
    return {
      get latest() {
        return cache.latest;
      },
      get: (call, rule, read) => cache.get(rule, (meter) => read(call.chargedTo(meter))),
    };
  }

  /** Registers a function that collects from the management API, by default in every collection interval. */
  add(name: string, collect: Collect, hints?: Hints, intervalMs?: number): void {
    const account = this.budget.open(ENDPOINT_WEIGHT);
    this.endpoints.push({
      name,
      intervalMs,
      collect: (out, signal) => this.#run(new Call(this.#api, signal, account), (call) => collect(call, out), hints),
    });
  }

  /**
   * Registers a function that collects from the management API at `management.interval`, or in every collection
   * interval if that is not set.
   */
  addList(name: string, collect: Collect, hints?: Hints): void {
    this.add(name, collect, hints, this.config.interval);
  }

  /**
   * Registers a provider of lists, such as queues or bindings, for `topology` to return. `part` must return lists that
   * have already been fetched, without copying them.
   */
  addTopology(part: () => Topology): void {
    this.#topologyParts.push(part);
  }

  findClientsWith(clients: ClientFinder): void {
    this.#clients = clients;
  }

  /**
   * Creates API access that skips the test of whether `management.url` leads to the same node as `url`. By default its
   * requests are cancelled when this source closes.
   */
  uncheckedCall(signal = this.#closing.signal): Call {
    return new Call(this.#api, signal, this.#backgroundCall.account);
  }

  topology(): Topology {
    return this.#topologyParts.reduce<Topology>((all, part) => ({ ...all, ...part() }), {});
  }

  async culprits(inquiries: readonly Inquiry[], signal: AbortSignal): Promise<Culprit[][]> {
    const call = this.uncheckedCall(signal);
    return (await this.#run(call, async () => this.#clients?.culprits(call, inquiries))) ?? inquiries.map(() => []);
  }

  queueClients(vhost: string, name: string): Promise<QueueClients | undefined> {
    return this.#run(this.#backgroundCall, async (call) => this.#clients?.queueClients(call, { vhost, name }));
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#client.close();
  }

  /** Runs `work` if the API describes this node. Throws if the login is refused or the API belongs to another node. */
  async #run<Result>(call: Call, work: (call: Call) => Promise<Result>, hints?: Hints): Promise<Result | undefined> {
    if (this.options.describesNode?.() === false) return undefined;
    try {
      // While the login is refused, one login attempt in each collection serves all collectors, and none of them
      // reports cached data.
      if (this.#isLoginRefused) await this.#checkLogin();
      await this.#requireSameNode(call);
      return await work(call);
    } catch (error) {
      throw withHint(error, { ...HINTS, ...hints });
    }
  }

  /**
   * Sends a request. RabbitMQ answers 401 both to a wrong password and to a user who lacks a tag, so after each 401 the
   * login is tested with `/api/whoami`.
   */
  async #request(request: HttpRequest): Promise<HttpReply> {
    const { allow = [] } = request;
    if (allow === "any") return this.#client.request(request);
    const reply = await this.#client.request(request).catch(async (error: unknown) => {
      if (hasCode(error, "LOGIN_REFUSED")) await this.#checkLogin();
      throw error;
    });
    if (reply.status !== 401) return reply;
    await this.#checkLogin().catch(async (error: unknown) => {
      await reply.text();
      throw error;
    });
    return reply;
  }

  /** Throws if the API refuses the login. Every user who can log in may read `/api/whoami`. */
  #checkLogin(): Promise<void> {
    const check = async (): Promise<void> => {
      const reply = await this.#backgroundCall.get("/api/whoami", "any");
      await reply.text();
      this.#isLoginRefused = reply.status === 401;
      if (!this.#isLoginRefused) return;
      const user = this.config.username === undefined ? "" : ` of the user ${quoted(this.config.username)}`;
      throw new GatewayError("LOGIN_REFUSED", {
        message: `the management API refused the login${user} with 401 Unauthorized`,
      });
    };
    return (this.#loginCheck ??= check().finally(() => (this.#loginCheck = undefined)));
  }

  async #requireSameNode(call: Call): Promise<void> {
    const { nodeName } = this.options;
    const own = nodeName.inMetrics();
    if (own === undefined) return;
    const rule: CacheRule<string | undefined> = {
      version: own,
      maxAgeMs: (name) => (name === undefined || name === own ? NODE_NAME_MAX_AGE_MS : 0),
    };
    if (!this.#nameInApi.isUsable(rule)) {
      // A failure is ignored here, because each endpoint reports the failure of its own request.
      const read = (): Promise<string | undefined> => nodeName.inApi(call).catch(() => undefined);
      await (this.#nameRequest ??= waitAtMost(
        NODE_NAME_TIMEOUT_MS,
        this.#nameInApi.get(rule, read).finally(() => (this.#nameRequest = undefined)),
      ));
    }
    const other = this.#nameInApi.latest;
    if (other === undefined || other === own) return;
    throw new GatewayError("MANAGEMENT_MISMATCH", {
      message: `management.url is ${quoted(other)}, but url is ${quoted(own)}`,
      hint: "set management.url to the management port of the node that url names, never to a load balancer",
    });
  }
}
