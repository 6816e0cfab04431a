import { isLocal } from "../../model/address.js";
import { GatewayError } from "../../model/errors.js";
import type { AmqpConfig } from "./config.js";
import { HttpClient } from "../../runtime/http/client.js";
import { broker } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { Role, StartTimes } from "../../model/metric.js";
import type { Reply } from "../../formats/prometheus/reply.js";
import { hostRoot } from "../host/kernel-files.js";
import { listQueueNames } from "./management/queue-names.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import type { Dialect, Sighting } from "./dialect.js";
import { NodeMemory } from "./node-memory.js";
import { lavinmqDialect } from "../lavinmq/dialect.js";
import { familyMissing, Page, type PageOptions } from "./page.js";
import { rabbitmqDialect } from "../rabbitmq/dialect.js";
import { CounterRepair } from "./repair.js";
import { Selection } from "./selection.js";
import { PortCheck, wrongBroker } from "./setup-faults.js";
import { TrueNames } from "./names/true-names.js";

/** The Prometheus port of a LavinMQ or RabbitMQ node. */
export function amqpSource(config: AmqpConfig, context: SourceContext): Source {
  return new AmqpSource(config, context);
}

/** The node as its latest whole reply of `/metrics` showed it. */
interface Node extends Sighting {
  readonly role: Role;
  readonly starts: StartTimes;
}

function hasClusterSettings(config: AmqpConfig): boolean {
  return config.cluster !== undefined || (config.type === "lavinmq" && config.etcd !== undefined);
}

class AmqpSource implements Source {
  readonly endpoints: Endpoint[] = [];
  readonly #dialect: Dialect;
  readonly #client: HttpClient;
  readonly #selection: Selection;
  readonly #memory: NodeMemory;
  readonly #portCheck: PortCheck;
  #node: Node | undefined;

  constructor(
    private readonly config: AmqpConfig,
    context: SourceContext,
  ) {
    const { settings, state, clock } = context;
    const { management } = config;
    const root = isLocal(config.url) ? hostRoot(context) : undefined;
    const dialect = (this.#dialect = config.type === "lavinmq" ? lavinmqDialect(root) : rabbitmqDialect());
    // One connection for each endpoint, so that slow details never hold up the totals.
    const client = (this.#client = new HttpClient(config.url.replace(/\/metrics\/?$/, ""), config, {
      maxBodyBytes: settings.limits.max_body_size,
      connections: 3,
    }));
    const { filter, vhosts } = (this.#selection = new Selection(config, dialect));
    this.#memory = new NodeMemory(state, clock);
    this.#portCheck = new PortCheck(client, config);

    const repair = new CounterRepair(state);
    const trueNames =
      management && new TrueNames((signal) => listQueueNames(management, settings.limits, signal), clock);
    const add = (
      endpoint: string,
      gives: PageOptions["gives"],
      collect: (page: Page, out: Collection, signal: AbortSignal) => Promise<void>,
    ): void => {
      const page = new Page({ dialect, endpoint, gives, filter, context, client, repair, trueNames });
      this.endpoints.push({ name: endpoint, collect: (out, signal) => collect(page, out, signal) });
    };
    add("metrics", { totals: true, rest: true }, (...args) => this.#collectMetrics(...args));
    add("detailed", { totals: vhosts.length === 0, rest: true }, (...args) => this.#collectDetails(...args));
    if (vhosts.length > 0) add("totals", { totals: true, rest: false }, (...args) => this.#collectTotals(...args));
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #collectMetrics(page: Page, out: Collection, signal: AbortSignal): Promise<void> {
    const { config } = this;
    const dialect = this.#dialect;
    const { reply, headers } = await page
      .read(out, { path: "/metrics", hasNames: this.#node?.perObject ?? false, signal })
      .catch(async (error: unknown) => {
        throw await this.#portCheck.explain(error, signal, this.#node !== undefined);
      });
    await this.#portCheck.confirm({ headers }, signal);
    const clustered = hasClusterSettings(config) || this.#memory.clustered;
    const sighting = dialect.sight(reply, headers["lavinmq-version"]?.toString(), { clustered });
    if (!sighting) throw this.#unidentified(reply);
    if (sighting.serving && sighting.version === undefined && this.#node?.serving && this.#node.version !== undefined) {
      throw familyMissing("the broker's version");
    }
    page.requireWhole(reply, sighting, (name) => dialect.steadyNames.test(name));

    const starts = this.#memory.observe(sighting);
    const role = !sighting.serving ? "follower" : clustered || sighting.clustered ? dialect.clusterRole : "standalone";
    this.#node = { ...sighting, role, starts };
    out.role = role;
    out.starts = starts;
    await page.write(out, reply, sighting, starts.service, signal);

    const report = page.reporter(out);
    const { version } = sighting;
    report(broker.info, 1, { "broker.system": config.type, ...(version ? { "broker.version": version } : {}) });
    dialect.derive(reply, sighting, role, report);
    if (sighting.perObject) for (const problem of this.#selection.silentVhosts()) out.warn(problem);
  }

  async #collectDetails(page: Page, out: Collection, signal: AbortSignal): Promise<void> {
    const selection = this.#selection;
    const node = this.#node;
    // Until `/metrics` has told the role, these could be another node's numbers.
    if (!node?.serving) return;
    const families = this.#dialect.detailFamilies(node, selection.families);
    const reply = await this.#collectFamilies(page, out, node, families, selection.vhosts, signal);
    if (!reply) return;
    for (const problem of [...selection.silentFamilies(reply, families), ...selection.silentVhosts()])
      out.warn(problem);
  }

  async #collectTotals(page: Page, out: Collection, signal: AbortSignal): Promise<void> {
    const dialect = this.#dialect;
    const node = this.#node;
    if (!node?.serving) return;
    const families = dialect.totalFamilies(dialect.detailFamilies(node, this.#selection.families), node.role);
    await this.#collectFamilies(page, out, node, families, [], signal);
  }

  async #collectFamilies(
    page: Page,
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
    const { reply } = await page.read(out, { path: `/metrics/detailed?${query}`, hasNames: true, signal });
    const steady = dialect.keepsHeaders(node.version)
      ? families.flatMap((name) => dialect.families.get(name) ?? [])
      : [];
    page.requireWhole(reply, node, (name) => steady.some(({ names, transient }) => !transient && names.test(name)));
    // A reply from before a restart would set the repaired totals of the new process.
    if (this.#node?.starts.service !== node.starts.service) {
      throw new GatewayError("BROKER_RESTARTED", { message: "the broker restarted or changed its role meanwhile" });
    }
    await page.write(out, reply, node, node.starts.service, signal);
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
