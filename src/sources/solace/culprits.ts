/** Finds the Solace clients that cause an alert. */
import { addAbortListener } from "node:events";
import { solace } from "../../catalog/solace.js";
import type { Culprit, Inquiry, Suspicion } from "../../model/culprit.js";
import { GatewayError } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import { quoted } from "../../model/peer-text.js";
import { BUFFERS } from "./groups/clients.js";
import { flowsPath } from "./groups/consumer-counts.js";
import { TopItems } from "./groups/top-items.js";
import type { Queues } from "./groups/queues.js";
import { clientTables } from "./mapping/clients.js";
import { readerOf } from "./mapping/values.js";
import type { Scheduling } from "./semp/connection.js";
import { PRIORITY } from "./semp/rate-limiter.js";
import { Poll, type PollReport } from "./semp/poll.js";
import { SempError } from "./semp/reply.js";
import { clients, listings, type Listing } from "./semp/requests.js";
import { v2Path, type NodeStatus, type Session } from "./semp/session.js";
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
const publishedIn = readerOf(clientTables.client, solace.clientDataMessages, "ingress");
const bufferedIn = readerOf(clientTables.clientBuffer, solace.bufferMessages);
const droppedIn = readerOf(clientTables.clientBuffer, solace.bufferDiscarded);
const sumOver = (parts: Part[], read: typeof bufferedIn): number =>
  parts.reduce((sum, { values }) => sum + (read(values) || 0), 0);

const SEARCHES: Record<"publishing" | "lag" | "connections", Search> = {
  publishing: {
    listing: clients("stats"),
    columns: { table: "client" },
    score(parts) {
      const publishRate = sumOver(parts, publishRateIn);
      return [publishRate, { publishRate, published: sumOver(parts, publishedIn) }];
    },
  },
  lag: {
    // SEMP v2 does not report egress buffers, but it does report the slow-subscriber flag.
    listing: { ...clients("stats queues"), v2: v2Forms.client },
    columns: BUFFERS,
    score(parts, isSlow) {
      const lag = sumOver(parts, bufferedIn);
      // Any busy client has a few messages in its buffers, so buffered messages count only together with discards or
      // the flag.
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
 * Chooses what to look for in clients. One check covers all of Solace's limits, and another all its discards, so the
 * alert's labels decide.
 */
function suspicionOf({ suspicion, labels }: Inquiry): keyof typeof SEARCHES | "unacked" | undefined {
  const { limit = "", direction, queue } = labels;
  if (/connections$/.test(limit)) return "connections";
  if (limit === "unacked") return "unacked";
  if (limit) return /spool|message_count|low_priority|ingress_message_rate/.test(limit) ? "publishing" : undefined;
  if (direction) return direction === "egress" ? "lag" : "publishing";
  if (suspicion === "bytes") return "publishing";
  if (suspicion === "redelivering" || suspicion === "unroutable") return undefined;
  if (suspicion === "channels" || suspicion === "queues") return undefined;
  return suspicion === "lag" && queue !== undefined ? "unacked" : suspicion;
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
  readonly #walks = new Map<Suspicion, { suspects: Promise<Suspect[]>; untilMs: number }>();

  /**
   * @param closing Aborts a listing when the gateway stops. A caller's timeout does not abort it, so the next caller
   * can use its result.
   */
  constructor(
    private readonly session: Session,
    private readonly queues: Queues,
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
    for (const queue of labels.queue === undefined ? this.queues.holders : [labels]) {
      const vhost = queue.vhost!;
      await unlessGone(
        this.session.walkV2(
          flowsPath(queue),
          "clientName,unackedMsgCount",
          scheduling,
          ({ clientName, unackedMsgCount }) => {
            const key = JSON.stringify([vhost, clientName]);
            const unacked = (byClient.get(key)?.score ?? 0) + Number(unackedMsgCount);
            if (unacked > 0)
              byClient.set(key, { vhost, culprit: { name: String(clientName), unacked }, score: unacked });
          },
        ),
      );
    }
    const worst = worstOf(byClient.values(), MAX_HOLDERS);
    for (const { vhost, culprit } of worst) {
      const path = `${v2Path("msgVpns", vhost, "clients", culprit.name)}?select=clientUsername,clientAddress`;
      const [client] = (await unlessGone(this.session.semp.get(path, scheduling)))?.objects ?? [];
      Object.assign(culprit, { user: client?.clientUsername?.toString(), address: client?.clientAddress?.toString() });
    }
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

/** Resolves to `undefined` if the queue or client was deleted before the request reached the broker. */
function unlessGone<Reply>(asked: Promise<Reply>): Promise<Reply | undefined> {
  return asked.catch((error: unknown) => {
    if (error instanceof SempError && error.code === "VPN_NOT_FOUND") return undefined;
    throw error;
  });
}

function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason as Error));
    void work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}
