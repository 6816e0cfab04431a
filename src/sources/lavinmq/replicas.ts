import { broker } from "../../catalog/broker.js";
import { management } from "../../catalog/management.js";
import { explain } from "../../catalog/reasons.js";
import { HttpClient } from "../../runtime/http/client.js";
import { NO_CREDENTIALS } from "../../runtime/http/credentials.js";
import type { Collection } from "../../store/collection.js";
import { hasCode, withHints } from "../shared/hints.js";
import { unexpectedReply } from "../shared/json-api.js";
import { Cache } from "../shared/cache.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import type { EtcdConfig } from "./config.js";
import { Etcd, NoQuorum, readHealth, type Health } from "./etcd.js";
import { leaderInEtcd, quorumInHealth, writeFinding } from "./leadership.js";
import { isServing } from "./role.js";

const HINTS = {
  TIMEOUT: "check `etcdctl endpoint health --cluster`: without a quorum in etcd, the LavinMQ leader exits",
  LOGIN_REFUSED: "check etcd.username and password; the user must be able to read PREFIX/isr and PREFIX/leader/",
};
const MEMBERS_MAX_AGE_MS = 60_000;

/**
 * Reads a cluster's leader and its in-sync replica set (ISR) from etcd. The clustering secret lies under the same
 * prefix, so only the key `isr` and the names under `leader/` are ever asked for.
 */
export class EtcdSource implements Source {
  readonly endpoints: Endpoint[] = [
    { name: "etcd", collect: withHints(HINTS, (...args) => this.#collectReplicas(...args)) },
    { name: "etcd-health", collect: (...args) => this.#collectHealth(...args) },
  ];
  readonly #client: HttpClient;
  readonly #etcd: Etcd;
  /**
   * The client urls of each etcd member. `undefined` if the gateway's etcd user may not list the members, which some
   * etcd releases allow only to root.
   */
  readonly #members: Cache<string[][] | undefined>;
  /** Lets the collection of replicas and the collection of etcd's health share one request to `/health`. */
  readonly #health: Cache<Health | undefined>;
  #maxNodes = 0;

  constructor(
    private readonly config: EtcdConfig,
    private readonly context: SourceContext,
  ) {
    this.#client = this.#connect(config.url, { username: undefined, password: undefined });
    this.#etcd = new Etcd(this.#client, config);
    this.#members = new Cache(context.clock);
    this.#health = new Cache(context.clock);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #readHealth(signal: AbortSignal): Promise<Health | undefined> {
    return this.#health.get({ maxAgeMs: 0 }, () => readHealth(this.#client, signal));
  }

  /**
   * Reports etcd's quorum and alarms. It never throws, so that a lost quorum is still reported. `#collectReplicas`
   * reports why a request to etcd failed.
   */
  async #collectHealth(out: Collection, signal: AbortSignal): Promise<void> {
    const health = await this.#readHealth(signal).catch((error: unknown) =>
      hasCode(error, "CONNECTION_REFUSED") ? this.#askOthers(signal) : undefined,
    );
    if (!health) return;
    writeFinding(out, quorumInHealth, health.noQuorum);
    if (health.noQuorum !== undefined) return;
    out.add(management.etcdAlarm, Number(health.alarm !== undefined));
    explain(out, management.etcdAlarm, health.alarm);
  }

  async #collectReplicas(out: Collection, signal: AbortSignal): Promise<void> {
    const noQuorum = (await this.#readHealth(signal))?.noQuorum;
    if (noQuorum !== undefined) throw new NoQuorum(noQuorum);
    const { prefix, expected_replicas: configured } = this.config;
    const { resource } = this.context;
    const key = `${prefix}/isr`;
    const isr = await this.#etcd.value(key, signal);
    const members = await this.#members.get({ maxAgeMs: MEMBERS_MAX_AGE_MS }, () =>
      this.#etcd.members(signal).catch((error: unknown) => {
        if (!hasCode(error, "LOGIN_REFUSED", "NOT_FOUND")) throw error;
        return undefined;
      }),
    );
    const serves = isServing(resource);
    const expected = configured ?? members?.length;
    if (serves) out.add(broker.replicasExpected, expected);
    if (isr === undefined) {
      return void out.warn({
        code: "ISR_MISSING",
        message: `etcd has no key ${JSON.stringify(key)}, so the leader and the nodes in sync are unknown`,
        hint: "set etcd.prefix to the cluster's etcd_prefix in lavinmq.ini, and check etcd.url",
      });
    }
    const ids = new Set(isr.split(",").filter(Boolean));
    if (![...ids].every((id) => /^[0-9a-z]{1,10}$/.test(id))) throw unexpectedReply(key, "is not a list of node ids");

    const candidates = new Set(await this.#etcd.namesIn(`${prefix}/leader`, signal));
    this.#maxNodes = Math.max(this.#maxNodes, ids.size, candidates.size);
    if (serves) {
      // A dead follower stays in etcd's in-sync replica set until the leader's next write, so two other signs are
      // checked. A crashed follower's connection to the leader ends at once, and a frozen follower's election key in
      // etcd expires with its lease. The election key has the node's id in hex, and the replica set has it in base 36.
      const standing = [...ids].filter((id) => candidates.has(parseInt(id, 36).toString(16))).length;
      const inSync = Math.min(standing, (resource.total(broker.replicasConnected) ?? Infinity) + 1);
      out.add(broker.replicasInSync, inSync);
      out.add(management.replicasStale, ids.size - inSync);
      if (expected === undefined) this.#guessExpected(out);
    }
    writeFinding(out, leaderInEtcd, candidates.size > 0 ? undefined : "no node that is in sync stands for election");
  }

  #guessExpected(out: Collection): void {
    out.add(broker.replicasExpected, this.#maxNodes);
    out.warn({
      code: "ETCD_MEMBERS_HIDDEN",
      message: `etcd does not list its members to this user, so the expected number of nodes is the highest that has been seen, ${this.#maxNodes}`,
      hint: "set etcd.expected_replicas to the number of LavinMQ nodes",
    });
  }

  /**
   * Asks the other etcd members for their health, without a login, when the configured member is down. That member's
   * failure may be what cost etcd its quorum.
   */
  async #askOthers(signal: AbortSignal): Promise<Health | undefined> {
    const urls = (this.#members.latest ?? []).flatMap(([url]) => (url && URL.canParse(url) ? [url] : []));
    const answers = await Promise.all(
      urls.map(async (url) => {
        const client = this.#connect(url, NO_CREDENTIALS);
        return readHealth(client, signal)
          .catch(() => undefined)
          .finally(() => client.close());
      }),
    );
    return answers.find((health) => health && health.noQuorum === undefined) ?? answers.find(Boolean);
  }

  #connect(url: string, without: Partial<EtcdConfig>): HttpClient {
    const maxBodyBytes = this.context.settings.limits.max_body_size;
    return new HttpClient(url, { ...this.config, ...without }, { maxBodyBytes });
  }
}
