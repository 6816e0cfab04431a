import type { Culprit, Inquiry } from "../../../model/culprit.js";
import { GatewayError } from "../../../model/errors.js";
import { quoted } from "../../../model/peer-text.js";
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
import { Call, type CostModel, type JsonApi } from "./api.js";

const HINTS = { LOGIN_REFUSED: "check management.username and password; the user needs the tag monitoring" };
/** More than there are endpoints, so that a request that hangs never delays another. Only those in use are opened. */
const MAX_CONNECTIONS = 24;
const NODE_NAME_MAX_AGE_MS = 120_000;
/** A frozen cluster member can hang the request for the node's name, while the request for alarms still answers. */
const NODE_NAME_TIMEOUT_MS = 1500;
/** A list that seldom changes is read once in this many rounds. */
const SLOW_ROUNDS = 4;
/** The weight of an endpoint's own account. These requests are small and cannot wait, so they are repaid first. */
const ENDPOINT_WEIGHT = 10;

/** How long a refusal or a missing plugin is remembered. Each refused request puts a line in the broker's log. */
export const REFUSAL_MAX_AGE_MS = 600_000;

/** What one endpoint does in a round. */
export type Collect = (call: Call, out: Collection) => Promise<void>;

export interface ManagementOptions {
  readonly costs: CostModel;
  readonly budget: RequestBudget;
  /** The node's name according to its metrics and according to the API. The two must agree where both are known. */
  readonly nodeName: { inMetrics(): string | undefined; inApi(call: Call): Promise<string | undefined> };
  /** Whether the API's answers describe this node at the moment. Default: always. */
  readonly describesNode?: () => boolean;
}

/** Answers the questions about clients that the gateway asks between rounds. */
export interface ClientFinder {
  culprits(call: Call, inquiries: readonly Inquiry[]): Promise<Culprit[][]>;
  queueClients(call: Call, queue: QueueName): Promise<QueueClients | undefined>;
}

/** The cached answer to one kind of request, with an account of its own in the request budget. */
export interface ApiCache<Value> {
  /** `undefined` before the first answer, and after a failure. */
  readonly latest: Value | undefined;
  get(call: Call, rule: CacheRule<Value>, read: (call: Call) => Promise<Value>): Promise<Value>;
}

/**
 * The management API of a LavinMQ or RabbitMQ node. Every request to it is made through a `Call` from this class, and
 * so is charged to one request budget. Each group of requests is an endpoint, which fails without affecting the others.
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
  /** For work that no round started. */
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

  /** The `maxAgeMs` of a list that seldom changes. It is half a round short, because timers are never exact. */
  get slowMs(): number {
    return (SLOW_ROUNDS - 0.5) * this.context.intervalMs;
  }

  /**
   * Creates the cache for one list. The list is read again when its rule says so and the budget allows it.
   * @param weight The list's share of the budget while the budget is short.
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

  /** Adds an endpoint that runs in every round. */
  add(name: string, collect: Collect, hints?: Hints, intervalMs?: number): void {
    const account = this.budget.open(ENDPOINT_WEIGHT);
    this.endpoints.push({
      name,
      intervalMs,
      collect: (out, signal) => this.#run(new Call(this.#api, signal, account), (call) => collect(call, out), hints),
    });
  }

  /** Adds an endpoint that runs at `management.interval`, or in every round if that is not set. */
  addList(name: string, collect: Collect, hints?: Hints): void {
    this.add(name, collect, hints, this.config.interval);
  }

  /** Registers lists that `topology` returns. `part` must return what has already been read, without copying it. */
  addTopology(part: () => Topology): void {
    this.#topologyParts.push(part);
  }

  findClientsWith(clients: ClientFinder): void {
    this.#clients = clients;
  }

  /** A call that does not check whether the API describes this node. By default it ends when the source closes. */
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
      // While the login is refused, all endpoints share one request in each round, and none serves a cached answer.
      if (this.#isLoginRefused) await this.#checkLogin();
      await this.#requireSameNode(call);
      return await work(call);
    } catch (error) {
      throw withHint(error, { ...HINTS, ...hints });
    }
  }

  /** RabbitMQ answers 401 both to a wrong password and to a user who lacks a tag, so each 401 is followed up. */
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
