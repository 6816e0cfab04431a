import { GatewayError } from "../../model/errors.js";
import type { AmqpConfig } from "./config.js";
import { HttpClient } from "../../runtime/http/client.js";
import { broker } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { Role, StartTimes } from "../../model/metric.js";
import type { Reply } from "../prometheus/reply.js";
import type { Endpoint, Source, SourceContext, SourceDetails } from "../source.js";
import type { MetricsDialect, NodeInfo } from "./dialect.js";
import type { Fetched } from "./exposition-reader.js";
import { hasCode } from "../shared/hints.js";
import { NodePin } from "../shared/node-pin.js";
import type { QueueName } from "../shared/queue-name.js";
import { reporter } from "./translator.js";
import { NodeHistory } from "./node-history.js";
import { familyMissing, Exposition, type ExpositionOptions } from "./exposition.js";
import type { CounterRepair } from "../shared/counter-repair.js";
import { Selection } from "./selection.js";
import { PortCheck, wrongBroker } from "./setup-faults.js";
import { TrueNames } from "./names/true-names.js";

export interface MetricsOptions {
  readonly dialect: MetricsDialect;
  readonly repair: CounterRepair;
  /** The configuration shows that the node belongs to a cluster. */
  readonly clustered: boolean;
  /** Lists the true names of queues, if there is a management API. */
  readonly listNames: (() => Promise<QueueName[]>) | undefined;
  readonly supplement?: Supplement;
}

/**
 * Broker-specific values that need an extra request to the metrics port, in addition to the usual scrapes of `/metrics`
 * and `/metrics/detailed`.
 */
export interface Supplement {
  /** Called when the values of `/metrics` have been written to `out`. */
  amendTotals(out: Collection, reply: Reply, node: NodeInfo, serviceMs: number | undefined): void;
  /**
   * Called together with the scrape of `/metrics/detailed`, so that the extra request never delays the scrape of
   * `/metrics`.
   */
  addDetails(out: Collection, node: NodeInfo, signal: AbortSignal): Promise<void>;
}

/** The node as its latest complete reply of `/metrics` described it. */
interface Node extends NodeInfo {
  readonly role: Role;
  readonly starts: StartTimes;
}

/** The source that scrapes `/metrics` and `/metrics/detailed` of a LavinMQ or RabbitMQ node. */
export class MetricsSource implements Source {
  readonly endpoints: Endpoint[] = [];
  readonly #dialect: MetricsDialect;
  readonly #client: HttpClient;
  readonly #selection: Selection;
  readonly #history: NodeHistory;
  readonly #portCheck: PortCheck;
  readonly #pin: NodePin;
  /** The paths at which the metrics may be. Once a path has answered, only that path is kept. */
  #paths: readonly string[];
  #node: Node | undefined;
  #clusterId: string | undefined;

  constructor(
    private readonly config: AmqpConfig,
    private readonly context: SourceContext,
    private readonly options: MetricsOptions,
  ) {
    const { settings, state, clock } = context;
    const { repair, listNames } = options;
    const dialect = (this.#dialect = options.dialect);
    const url = new URL(config.url);
    const path = url.pathname.replace(/\/$/, "");
    // The client gets the url without its "/metrics", and masks that part in errors, since it may hold a token.
    const suffix = path.endsWith("/metrics") ? "/metrics" : "";
    url.pathname = path.slice(0, path.length - suffix.length);
    // A path in the url may be the full path of the metrics, or a proxy's prefix before `/metrics`.
    this.#paths = config.hosted || path === "" ? [`${suffix}/metrics`] : [suffix, `${suffix}/metrics`];
    // Each concurrent scrape gets its own connection, so that a slow `/metrics/detailed` never delays `/metrics`.
    const client = (this.#client = new HttpClient(url.href, config.hosted ? config.management! : config, {
      maxBodyBytes: settings.limits.max_body_size,
      connections: 4,
    }));
    const { filter, vhosts } = (this.#selection = new Selection(config, dialect));
    this.#history = new NodeHistory(state, clock);
    this.#portCheck = new PortCheck(client, config, dialect.ports);
    this.#pin = new NodePin(clock);

    const trueNames = listNames && new TrueNames(listNames, clock);
    const add = (
      endpoint: string,
      gives: ExpositionOptions["gives"],
      collect: (exposition: Exposition, out: Collection, signal: AbortSignal) => Promise<void>,
    ): void => {
      const exposition = new Exposition({ dialect, endpoint, gives, filter, context, client, repair, trueNames });
      this.endpoints.push({ name: endpoint, collect: (out, signal) => collect(exposition, out, signal) });
    };
    add("metrics", { totals: true, rest: true }, (...args) => this.#collectMetrics(...args));
    add("detailed", { totals: vhosts.length === 0, rest: true }, (...args) => this.#collectDetails(...args));
    if (vhosts.length > 0) add("totals", { totals: true, rest: false }, (...args) => this.#collectTotals(...args));
  }

  details(): SourceDetails {
    return { clusterId: this.#clusterId, nodeName: this.#history.name };
  }

  /** Requests families of `/metrics/detailed` that are not exported, and returns the body of the reply. */
  async requestFamilies(families: readonly string[], signal: AbortSignal): Promise<AsyncIterable<Uint8Array>> {
    const path = `${this.#paths[0]}/detailed?${families.map((family) => `family=${family}`).join("&")}`;
    return (await this.#client.request({ path, headers: { accept: "text/plain" }, signal })).body;
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #collectMetrics(exposition: Exposition, out: Collection, signal: AbortSignal): Promise<void> {
    const { config } = this;
    const dialect = this.#dialect;
    const { reply, headers } = await this.#readMetrics(exposition, out, signal).catch(async (error: unknown) => {
      throw await this.#portCheck.explain(error, signal, this.#node !== undefined);
    });
    await this.#portCheck.confirm(headers, signal);
    const clustered = this.options.clustered || this.#history.clustered;
    const info = dialect.identify(reply, headers);
    if (!info) throw this.#unidentified(reply);
    if (info.serving && info.version === undefined && this.#node?.serving && this.#node.version !== undefined) {
      throw familyMissing("the broker's version");
    }
    // The address of a hosted cluster leads to another node after a failover, so any change of name is accepted there.
    const isAnother = this.#pin.admit(dialect.nodeName(reply), config.hosted ? 0 : info.uptimeSeconds);
    exposition.requireWhole(reply, info, (name) => dialect.steadyNames.test(name));

    if (this.#history.dependsOnWallClock(info)) this.options.repair.doubtRestart();
    const starts = this.#history.observe(info, isAnother);
    this.#clusterId = info.clusterId;
    const role = !info.serving ? "follower" : clustered || info.clustered ? dialect.clusterRole : "standalone";
    this.#node = { ...info, role, starts };
    out.role = role;
    out.starts = starts;
    await exposition.write(out, reply, info, starts.service);
    this.options.supplement?.amendTotals(out, reply, info, starts.service);

    const report = reporter(out, this.context);
    const { version } = info;
    report(broker.info, 1, { "broker.system": config.type, ...(version ? { "broker.version": version } : {}) });
    out.add(broker.restarts, this.#history.restarts);
    dialect.derive(reply, info, role, report, out);
    if (info.perObject) for (const problem of this.#selection.unmatched()) out.warn(problem);
  }

  async #readMetrics(exposition: Exposition, out: Collection, signal: AbortSignal, at = 0): Promise<Fetched> {
    const path = this.#paths[at]!;
    try {
      const fetched = await exposition.read(out, { path, hasNames: this.#node?.perObject ?? false, signal });
      if (this.#paths.length > 1) this.#paths = [path];
      return fetched;
    } catch (error) {
      if (at + 1 === this.#paths.length || !hasCode(error, "NOT_FOUND", "NOT_METRICS")) throw error;
      return this.#readMetrics(exposition, out, signal, at + 1);
    }
  }

  async #collectDetails(exposition: Exposition, out: Collection, signal: AbortSignal): Promise<void> {
    const selection = this.#selection;
    const node = this.#node;
    // `/metrics/detailed` is scraped only after `/metrics` has shown that this node is not a follower. Until then, the
    // reply could describe another node.
    if (!node?.serving) return;
    await this.options.supplement?.addDetails(out, node, signal);
    const families = this.#dialect.detailFamilies(node, selection.families);
    try {
      const asked = selection.withRepeatingFamily(families);
      const reply = await this.#collectFamilies(exposition, out, node, asked, selection.vhosts, signal);
      if (!reply) return;
      for (const problem of [...selection.silentFamilies(reply, families), ...selection.unmatched()]) out.warn(problem);
    } catch (error) {
      const cause = hasCode(error, "NOT_FOUND") && this.#dialect.lacksDetails?.(node);
      if (!cause) throw error;
      out.warn(cause);
    }
  }

  async #collectTotals(exposition: Exposition, out: Collection, signal: AbortSignal): Promise<void> {
    const dialect = this.#dialect;
    const node = this.#node;
    if (!node?.serving) return;
    const families = dialect.totalFamilies(dialect.detailFamilies(node, this.#selection.families), node.role);
    await this.#collectFamilies(exposition, out, node, families, [], signal);
  }

  async #collectFamilies(
    exposition: Exposition,
    out: Collection,
    node: Node,
    families: readonly string[],
    vhosts: readonly string[],
    signal: AbortSignal,
  ): Promise<Reply | undefined> {
    if (families.length === 0) return undefined;
    const dialect = this.#dialect;
    const parameters = (key: string, values: readonly string[]): string[] =>
      values.map((value) => `${key}=${encodeURIComponent(value)}`);
    const query = [...parameters("family", families), ...parameters("vhost", vhosts)].join("&");
    const { reply } = await exposition.read(out, {
      path: `${this.#paths[0]}/detailed?${query}`,
      hasNames: true,
      signal,
    });
    this.#pin.require(dialect.nodeName(reply));
    const steady = dialect.keepsHeaders(node.version)
      ? families.flatMap((name) => dialect.families.get(name) ?? [])
      : [];
    exposition.requireWhole(reply, node, (name) =>
      steady.some(({ names, transient }) => !transient && names.test(name)),
    );
    // A reply from before a broker restart is dropped, because its counters would be added to the totals of the new
    // process.
    if (this.#node?.starts.service !== node.starts.service) {
      throw new GatewayError("BROKER_RESTARTED", {
        message: "the broker restarted or changed its role during the request",
      });
    }
    this.#selection.dropUnasked(reply);
    await exposition.write(out, reply, node, node.starts.service);
    return reply;
  }

  #unidentified(reply: Reply): GatewayError {
    const error = wrongBroker(reply, this.config.type);
    const isBroken =
      this.#node && [...reply.families.keys()].every((name) => /^(?:telemetry|erlang|process)_/.test(name));
    if (isBroken) return familyMissing(`the metrics of ${this.#dialect.product}`);
    this.#node = undefined;
    return error;
  }
}
