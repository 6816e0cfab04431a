import type { Culprit, Inquiry } from "../../../model/culprit.js";
import { GatewayError } from "../../../model/errors.js";
import { quoted } from "../../../model/peer-text.js";
import { HttpClient } from "../../../runtime/http/client.js";
import { waitAtMost } from "../../../runtime/waiting.js";
import type { Endpoint, Source, SourceContext } from "../../source.js";
import type { ManagementConfig } from "../config.js";
import { withHint, withHints, type Hints } from "../hints.js";
import type { Ask, Call } from "./api.js";
import type { Culprits } from "./culprits.js";
import { Cache } from "../../shared/cache.js";

const HINTS = { LOGIN_REFUSED: "check management.username and password; the user needs the tag monitoring" };
const IDENTITY_LIFETIME_MS = 120_000;
/** A frozen peer can hang the call for the name, while the one for alarms still answers. */
const IDENTITY_TIMEOUT_MS = 1500;
/** What is calm and seldom changes is asked for once in so many rounds. */
const CALM_ROUNDS = 4;

/** What a node is called: in its metrics, and by the management API. Either may not tell. */
export interface Naming {
  inMetrics(): string | undefined;
  inApi(call: Call): Promise<string | undefined>;
}

export interface ManagementOptions {
  readonly naming: Naming;
  readonly culprits: Culprits;
  /** Whether the API speaks for this node now. Default: always. */
  readonly speaks?: () => boolean;
  /** Drops what the API has told, once it is found to be another node's. */
  readonly forget: () => void;
}

/** What no metric shows. Each group of calls is an endpoint, so a hung one costs only itself. */
export class ManagementSource implements Source {
  readonly endpoints: Endpoint[] = [];
  readonly #clients: HttpClient[] = [];
  readonly #apiName: Cache<string | undefined>;
  /** Settles when the call for the name has answered, or is late. Gone once it has answered. */
  #naming: Promise<void> | undefined;
  #namingClient: HttpClient | undefined;
  #culpritsClient: HttpClient | undefined;

  constructor(
    private readonly config: ManagementConfig,
    private readonly context: SourceContext,
    private readonly options: ManagementOptions,
  ) {
    const isOwn = (name: string | undefined): boolean => name === undefined || name === options.naming.inMetrics();
    this.#apiName = new Cache(context.clock, (name) => (isOwn(name) ? IDENTITY_LIFETIME_MS : 0));
  }

  /** Half a round less, since timers are never exact. */
  get calmMs(): number {
    return (CALM_ROUNDS - 0.5) * this.context.intervalMs;
  }

  /** Keeps a list's answer for as long as `reuseMs` says, unless `management.interval` sets the pace. */
  keep<Answer>(reuseMs: (answer: Answer) => number): Cache<Answer> {
    return new Cache(this.context.clock, this.config.interval === undefined ? reuseMs : () => 0);
  }

  /** Adds an endpoint that runs in every round. */
  add(name: string, ask: Ask, hints?: Hints, intervalMs?: number): void {
    const client = this.connect();
    const collect: Endpoint["collect"] = async (out, signal) => {
      if (await this.#speaks(signal)) await ask({ client, signal }, out);
    };
    this.endpoints.push({ name, intervalMs, collect: withHints({ ...HINTS, ...hints }, collect) });
  }

  /** Adds an endpoint that follows `management.interval`. */
  addList(name: string, ask: Ask, hints?: Hints): void {
    this.add(name, ask, hints, this.config.interval);
  }

  async culprits(inquiries: readonly Inquiry[], signal: AbortSignal): Promise<Culprit[][]> {
    const call = { client: (this.#culpritsClient ??= this.connect()), signal };
    try {
      return (await this.#speaks(signal)) ? await this.options.culprits.find(call, inquiries) : inquiries.map(() => []);
    } catch (error) {
      throw withHint(error, HINTS);
    }
  }

  /** A connection of its own, which ends with the source. */
  connect(): HttpClient {
    const { config } = this;
    const client = new HttpClient(config.url, config, { maxBodyBytes: this.context.settings.limits.max_body_size });
    this.#clients.push(client);
    return client;
  }

  close(): Promise<unknown> {
    return Promise.all(this.#clients.map((client) => client.close()));
  }

  /** Throws if the API is another node's. */
  async #speaks(signal: AbortSignal): Promise<boolean> {
    const { naming, speaks, forget } = this.options;
    if (speaks?.() === false) return false;
    const own = naming.inMetrics();
    if (own === undefined) return true;
    if (!this.#apiName.holds(own)) await (this.#naming ??= this.#askName(own, signal));
    const other = this.#apiName.latest;
    if (other === undefined || other === own) return true;
    forget();
    throw new GatewayError("MANAGEMENT_MISMATCH", {
      message: `management.url is ${quoted(other)}, but url is ${quoted(own)}`,
      hint: "set management.url to the management port of the node that url names, never to a load balancer",
    });
  }

  #askName(own: string, signal: AbortSignal): Promise<void> {
    const call = { client: (this.#namingClient ??= this.connect()), signal };
    // Where the API fails, each endpoint finds that out for itself.
    const asked = this.#apiName.get(() => this.options.naming.inApi(call).catch(() => undefined), own);
    return waitAtMost(
      IDENTITY_TIMEOUT_MS,
      asked.finally(() => (this.#naming = undefined)),
    );
  }
}
