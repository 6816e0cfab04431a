/** Finds the Solace clients that cause an alert. */
import { addAbortListener } from "node:events";
import { solace } from "../../catalog/solace.js";
import type { Culprit, Inquiry } from "../../model/culprit.js";
import { GatewayError } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import { quoted } from "../../model/remote-text.js";
import { BUFFERS } from "./groups/clients.js";
import { identifyClient, mostUnacked, readFlows } from "./groups/flows.js";
import { TopItems } from "./groups/top-items.js";
import type { Resource } from "../../store/resource.js";
import { clientTables } from "./mapping/clients.js";
import { readerOf } from "./mapping/values.js";
import type { Scheduling } from "./semp/connection.js";
import { PRIORITY } from "./semp/rate-limiter.js";
import { Poll, type PollReport } from "./semp/poll.js";
import { clients, listings, type Listing } from "./semp/requests.js";
import type { NodeStatus, Session } from "./semp/session.js";
import type { FieldSelection, Part } from "./semp/parsed-page.js";
import { v2Forms } from "./semp/v2-forms.js";

const MAX_CULPRITS = 5;
/** The most consumers to name for one queue. Each costs one more request, for its user and address. */
const MAX_HOLDERS = 3;
/**
 * A listing of all clients is cached for this many times as long as it took, so that other requests get most of the
 * rate limit.
 */
const CACHE_FACTOR = 4;
const MAX_CLIENTS = 1_000_000;

interface Suspect {
  readonly vhost: string;
  readonly culprit: Culprit;
  readonly score: number;
}

/**
 * How to list and score the clients for one kind of cause. `isSlow` says that the broker has marked the client as a
 * slow subscriber.
 */
interface Search {
  readonly listing: Listing;
  readonly columns: FieldSelection;
  readonly score: (parts: Part[], isSlow: boolean, uptimeSeconds: number) => [score: number, Omit<Culprit, "name">];
}

const publishRateIn = readerOf(clientTables.client, solace.client.rates.averageMessages, "ingress");
const byteRateIn = readerOf(clientTables.client, solace.client.rates.averageBytes, "ingress");
const publishedIn = readerOf(clientTables.client, solace.clientDataMessages, "ingress");
const discardedIn = readerOf(clientTables.client, solace.client.discarded, "ingress");
const bufferedIn = readerOf(clientTables.clientBuffer, solace.bufferMessages);
const droppedIn = readerOf(clientTables.clientBuffer, solace.bufferDiscarded);
const sumOver = (parts: Part[], read: typeof bufferedIn): number =>
  parts.reduce((sum, { values }) => sum + (read(values) || 0), 0);

const SEARCHES: Record<"bytes" | "rate" | "discarded" | "lag" | "connections", Search> = {
  bytes: {
    listing: clients("stats"),
    columns: { table: "client" },
    score(parts) {
      const byteRate = sumOver(parts, byteRateIn);
      return [byteRate, { byteRate, publishRate: sumOver(parts, publishRateIn) }];
    },
  },
  rate: {
    listing: clients("stats"),
    columns: { table: "client" },
    score(parts) {
      const publishRate = sumOver(parts, publishRateIn);
      return [publishRate, { publishRate, published: sumOver(parts, publishedIn) }];
    },
  },
  discarded: {
    listing: clients("stats"),
    columns: { table: "client" },
    score(parts) {
      const publishRate = sumOver(parts, publishRateIn);
      // The discard counter covers the whole life of the connection, so a client that has stopped sending is not blamed
      // for its old discards.
      const isSending = publishRate > 0 || sumOver(parts, byteRateIn) > 0;
      return [isSending ? sumOver(parts, discardedIn) : 0, { publishRate, published: sumOver(parts, publishedIn) }];
    },
  },
  lag: {
    // SEMP v2 does not report egress buffers, but it does report the slow-subscriber flag.
    listing: { ...clients("stats queues"), v2: v2Forms.client },
    columns: BUFFERS,
    score(parts, isSlow) {
      const lag = sumOver(parts, bufferedIn);
      // Any busy client has a few messages in its buffers, so a client counts as behind only if it also has discards,
      // or if the broker has flagged it as a slow subscriber.
      const behind = isSlow || (lag > 0 && sumOver(parts, droppedIn) > 0);
      return [behind ? lag + 1 : 0, parts.length > 0 ? { lag } : {}];
    },
  },
  connections: {
    listing: listings.clientDetails,
    columns: { table: "client" },
    score: (_, __, uptimeSeconds) => [1, { connections: 1, opened: Number(uptimeSeconds < 60) }],
  },
};

/**
 * Chooses what to rank clients by for an alert, such as bytes sent or connections opened. One check covers all of
 * Solace's limits, and another all its discards, so the alert's `limit` and `direction` labels decide.
 */
function suspicionOf({ suspicion, labels }: Inquiry): keyof typeof SEARCHES | "unacked" | undefined {
  const { limit = "", direction, queue } = labels;
  if (/connections$/.test(limit)) return "connections";
  if (limit === "unacked") return "unacked";
  // Solace does not report who publishes to a queue, so only a queue's consumers can be named.
  if (queue !== undefined) return !limit && (suspicion === "unacked" || suspicion === "lag") ? "unacked" : undefined;
  if (/message_count|ingress_message_rate/.test(limit)) return "rate";
  if (limit) return /spool/.test(limit) ? "bytes" : undefined;
  if (direction) return direction === "egress" ? "lag" : "discarded";
  if (suspicion === "unroutable" || suspicion === "publishing") return "discarded";
  return suspicion === "redelivering" || suspicion === "channels" || suspicion === "queues" ? undefined : suspicion;
}

function worstOf(suspects: Iterable<Suspect>, max: number): Suspect[] {
  const top = new TopItems<Suspect>(max);
  for (const suspect of suspects) top.offer(suspect, suspect.score);
  return top.best;
}

function shown({ name, user, address, ...figures }: Culprit): Culprit {
  return {
    name: quoted(name),
    ...(user && { user: quoted(user) }),
    ...(address && { address: quoted(address) }),
    ...figures,
  };
}

export class Culprits {
  readonly #walks = new Map<keyof typeof SEARCHES, { suspects: Promise<Suspect[]>; untilMs: number }>();

  /**
   * @param closing Aborts a listing when the gateway stops. A caller's timeout does not abort it, so the next caller
   * can use its result.
   */
  constructor(
    private readonly session: Session,
    private readonly resource: Resource,
    private readonly closing: AbortSignal,
  ) {}

  async find(inquiries: readonly Inquiry[], node: NodeStatus, signal: AbortSignal): Promise<Culprit[][]> {
    const found = new Map<string, Suspect[]>();
    const answers: Culprit[][] = [];
    for (const inquiry of inquiries) {
      const { labels } = inquiry;
      const suspicion = suspicionOf(inquiry);
      const key =
        suspicion === "unacked" ? JSON.stringify([labels.vhost, labels.queue, labels.queue_type]) : `${suspicion}`;
      if (suspicion && !found.has(key)) {
        const scheduling = { priority: PRIORITY.health, signal };
        found.set(
          key,
          await (suspicion === "unacked"
            ? this.#holders(labels, scheduling)
            : unlessAborted(this.#walk(suspicion, node), signal)),
        );
      }
      const suspects = found.get(key)?.filter(({ vhost }) => vhost === (labels.vhost ?? vhost)) ?? [];
      answers.push(worstOf(suspects, MAX_CULPRITS).map(({ culprit }) => shown(culprit)));
    }
    return answers;
  }

  /**
   * The consumers with the most unacknowledged messages of one queue. Without a queue in `labels`, the queues with the
   * most unacknowledged messages are searched.
   */
  async #holders(labels: Labels, scheduling: Scheduling): Promise<Suspect[]> {
    const byClient = new Map<string, Suspect>();
    const queues = labels.queue === undefined ? mostUnacked(this.resource, MAX_HOLDERS).queues : [labels];
    for (const queue of queues) {
      const vhost = queue.vhost!;
      for (const flow of (await readFlows(this.session, queue, scheduling)) ?? []) {
        const key = JSON.stringify([vhost, flow.client]);
        const unacked = (byClient.get(key)?.score ?? 0) + flow.unacked;
        if (unacked > 0) byClient.set(key, { vhost, culprit: { name: flow.client, unacked }, score: unacked });
      }
    }
    const worst = worstOf(byClient.values(), MAX_HOLDERS);
    for (const { vhost, culprit } of worst)
      Object.assign(culprit, await identifyClient(this.session, vhost, culprit.name, scheduling));
    return worst;
  }

  #walk(suspicion: keyof typeof SEARCHES, node: NodeStatus): Promise<Suspect[]> {
    const { clock } = this.session;
    const startMs = clock.monotonic();
    const known = this.#walks.get(suspicion);
    if (known && startMs < known.untilMs) return known.suspects;
    const walk = { suspects: this.#search(suspicion, node), untilMs: Infinity };
    const setExpiry = (): void =>
      void (walk.untilMs = clock.monotonic() + (clock.monotonic() - startMs) * CACHE_FACTOR);
    walk.suspects.then(setExpiry, setExpiry);
    this.#walks.set(suspicion, walk);
    return walk.suspects;
  }

  /** Lists all clients, and returns those with the highest scores in each VPN. */
  async #search(suspicion: keyof typeof SEARCHES, node: NodeStatus): Promise<Suspect[]> {
    const { listing, columns, score: scoreOf } = SEARCHES[suspicion];
    const warnings: PollReport["warnings"] = [];
    const notes = { warnings, warn: warnings.push.bind(warnings), skipped: 0, askAgain: false, maxSeries: MAX_CLIENTS };
    const poll = new Poll(this.session, node, notes, { priority: PRIORITY.health, signal: this.closing });
    const texts = ["client-username", "client-address", "slow-subscriber", "uptime-seconds"];
    const byVpn = new Map<string, Map<string, Suspect>>();
    await poll.values(
      listing,
      { ...columns, texts },
      ({ vhost, name, key }, parts, [user, address, isSlow, uptime]) => {
        const [score, figures] = scoreOf(parts, isSlow === "true", Number(uptime));
        // The broker's own clients, such as `#client` and its bridges, are never blamed for a high number of
        // connections.
        if (score === 0 || (figures.connections && name.startsWith("#"))) return;
        if (!byVpn.has(vhost)) byVpn.set(vhost, new Map());
        const suspects = byVpn.get(vhost)!;
        if (!figures.connections)
          return void suspects.set(key, { vhost, culprit: { name, user, address, ...figures }, score });
        // Each connection has its own client name and port, so connections are grouped into applications by user and
        // host.
        const host = address?.replace(/:\d{1,5}$/, "");
        const application = JSON.stringify([user, host]);
        const { connections = 0, opened = 0, name: first = name } = suspects.get(application)?.culprit ?? {};
        const culprit = {
          name: first,
          user,
          address: host,
          connections: connections + 1,
          opened: opened + figures.opened!,
        };
        suspects.set(application, { vhost, culprit, score: culprit.connections });
      },
    );
    const [refusal] = warnings;
    if (refusal && byVpn.size === 0) throw new GatewayError(refusal.code, refusal);
    return structuredClone([...byVpn.values()].flatMap((suspects) => worstOf(suspects.values(), MAX_CULPRITS)));
  }
}

function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason as Error));
    void work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}
